package crowding

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/internal/lifecycle"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/storage/lock"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// smallDisk is filled by the files in dir, and by taken.
type smallDisk struct {
	vfs.FS
	dir   string
	size  uint64
	taken atomic.Uint64
	looks atomic.Int64 // at the room in dir
}

func newDisk(t *testing.T, size uint64) *smallDisk {
	return &smallDisk{FS: vfs.NewMem(), dir: t.TempDir(), size: size}
}

func (d *smallDisk) use(c *Config) { c.Test.FS, c.Files = d, d.dir }

func (d *smallDisk) fileBytes() (bytes uint64) {
	_ = filepath.WalkDir(d.dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != lock.Name {
			if info, err := entry.Info(); err == nil { // a refused upload may just have gone
				bytes += uint64(info.Size())
			}
		}
		return nil
	})
	return bytes
}

func (d *smallDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	if path == d.dir {
		d.looks.Add(1)
	}
	return vfs.DiskUsage{TotalBytes: d.size, AvailBytes: d.size - min(d.size, d.taken.Load()+d.fileBytes())}, nil
}

// stream posts a body without saying its size, and returns the status.
func stream(t testing.TB, url, token string, body io.Reader) int {
	request, _ := http.NewRequest(http.MethodPost, url, io.MultiReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}

func TestTheQuotaGoesByTheDiskAndSparesTheAdminKey(t *testing.T) {
	t.Parallel()
	const quota = 1 << 20
	s := Start(t, newDisk(t, 20*quota).use)
	ann, backend := s.User("ann"), s.Admin()
	ann.Post("/v1/files", make([]byte, quota))
	ann.Fails("too_large", http.MethodPost, "/v1/files", "x")
	backend.Header.Set("X-Act-As", "ann")
	backend.Post("/v1/files", make([]byte, quota+1))
	s.Restart(func(c *Config) { c.FileQuota = imserver.NoLimit })
	ann.Post("/v1/files", make([]byte, quota+1))
}

func TestTheQuotaOnALargeDiskIs5GiB(t *testing.T) {
	t.Parallel()
	large := &stores.Stores{Options: stores.Options{Hooks: hooks.Hooks{FS: newDisk(t, 1<<40)}, Steps: &lifecycle.Steps{}}}
	testenv.Must(t, large.OpenUploads(t.Context(), t.TempDir(), false))
	if quota := large.DefaultFileQuota(); quota != 5<<30 {
		t.Errorf("it is %d bytes", quota)
	}
}

func TestUnfinishedUploadsAreHeldToTheQuota(t *testing.T) {
	t.Parallel()
	const quota, each = 100 << 10, 40 << 10
	disk := newDisk(t, 1<<30)
	s := Start(t, patient, disk.use, func(c *Config) { c.FileQuota = quota })
	token, answers := s.User("ann").Token, make(chan string, 6)
	for range cap(answers) {
		conn := dial(t, s.URL)
		_, err := fmt.Fprintf(conn, "POST /v1/files HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, each+1, make([]byte, each))
		testenv.Must(t, err)
		go func() {
			status, _ := io.ReadAll(io.LimitReader(conn, int64(len("HTTP/1.1 413"))))
			answers <- string(status)
		}()
	}
	testenv.Eventually(t, "all but two to be refused", func() bool { return len(answers) >= 4 })
	for range 4 {
		if answer := <-answers; answer != "HTTP/1.1 413" {
			t.Errorf("an upload got %q", answer)
		}
	}
	if stored := disk.fileBytes(); stored > quota {
		t.Errorf("they have %d bytes on disk", stored)
	}
	s.User("bob").Post("/v1/files", make([]byte, quota))
}

func TestUploadsAndImportsStopWhileMessagesHaveRoom(t *testing.T) {
	t.Parallel()
	const size, forMessages, forUploads = 64 << 20, 16 << 20, 24 << 20 // the free space at which each stops
	disk := newDisk(t, size)
	s := Start(t, disk.use, func(c *Config) { c.FileQuota = imserver.NoLimit })
	ann, backend := s.User("ann"), s.Admin()
	backend.Header.Set("X-Act-As", "ann")
	disk.taken.Store(size - forUploads - 3<<20)
	ann.Fails("unavailable", http.MethodPost, "/v1/files", make([]byte, 4<<20))
	before := disk.looks.Load()
	ann.Post("/v1/files", make([]byte, 1<<20))
	if looks := disk.looks.Load() - before; looks > 5 {
		t.Errorf("the disk was looked at %d times, want once and then once for each 256 KiB", looks)
	}

	var uploading sync.WaitGroup
	for range 8 {
		uploading.Go(func() {
			if status := stream(t, s.URL+"/v1/files", ann.Token, strings.NewReader(strings.Repeat("x", 4<<20))); status != http.StatusServiceUnavailable {
				t.Errorf("an upload that cannot fit got %d", status)
			}
		})
	}
	uploading.Wait()
	if stored := disk.fileBytes(); stored != 1<<20 {
		t.Errorf("%d bytes are on disk", stored)
	}

	disk.taken.Store(size - forMessages - 2<<20)
	const line = `{"user":"bob"}`
	ann.Fails("unavailable", http.MethodPost, "/v1/files", "x")
	backend.Fails("unavailable", http.MethodPost, "/v1/files", "x")
	s.Admin().Fails("unavailable", http.MethodPost, "/v1/admin/import", line)
	ann.Post("/v1/messages", M{"to": "ann", "text": "chat goes on"})

	disk.taken.Store(0)
	Expect(t, s.Admin().Post("/v1/admin/import", line), M{"imported": 1})
	ann.Post("/v1/files", "x")
}
