package operations

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/internal/repair"
	"github.com/imserver/imserver/storage/lock"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func watched(store *timeline.Store) Option {
	return func(c *Config) {
		c.Test.WrapStore = func(opened timeline.Store) timeline.Store { *store = opened; return opened }
	}
}

func TestRetentionHidesSyncEventsAndThenDeletesThem(t *testing.T) {
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, s *Server) {
		s.User(bob)
		sender := s.User(alice).Connect("")
		const sent = 600 // more than one partition holds
		for first := 0; first < sent; first += 100 {
			var ids []int
			for i := range 100 {
				ids = append(ids, sender.Send("message.send", numbered(first+i)))
			}
			for _, id := range ids {
				Expect(t, sender.Reply(id), M{"error": nil})
			}
		}
		s.Settle()
		early := as(s, bob).Get("/v1/sync?limit=1").At("next_cursor").Str()
		caughtUp := as(s, bob).Get("/v1/sync?cursor=now").At("next_cursor").Str()

		var store timeline.Store
		s.Restart(watched(&store), func(c *Config) { c.SyncRetention = time.Millisecond })
		as(s, bob).Fails("cursor_expired", "GET", "/v1/sync?cursor="+early, nil)
		Expect(t, as(s, bob).Get("/v1/sync"), M{"items": []M{}})
		testenv.Eventually(t, "the rows to go", func() bool {
			time.Sleep(500 * time.Millisecond) // each look reads the whole store
			return len(rowsOf(t, store, named(" sync@"))) == 0
		})

		s.Restart(func(c *Config) { c.SyncRetention = time.Hour })
		as(s, bob).Fails("cursor_expired", "GET", "/v1/sync?cursor="+early, nil)
		as(s, alice).Post("/v1/messages", numbered(sent))
		Expect(t, as(s, bob).Get("/v1/sync?wait=50&cursor="+caughtUp).At("items"), []M{{"seq": sent + 1}})
		if kept := as(s, bob).All(Path("/v1/conversations/%s/messages?limit=500", direct)); len(kept) != sent+1 {
			t.Fatalf("%d messages are left", len(kept))
		}
		expectSound(t, runCheck(t, s, repair.Options{}))
	})
}

func TestRecalledTextLeavesWithTheAuditLog(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, retention := range []time.Duration{time.Millisecond, 0} {
		var store timeline.Store
		s := Start(t, auditedFor(time.Hour), watched(&store))
		holdsText := func() bool {
			rows := rowsOf(t, store, named(""))
			return slices.ContainsFunc(rows, func(row timeline.Write) bool { return bytes.Contains(row.Value, []byte("message 5")) })
		}
		if addSample(t, s); !holdsText() {
			t.Fatal("the log lacks the message")
		}
		s.Restart(auditedFor(retention))
		testenv.Eventually(t, "the text to go", func() bool { return !holdsText() })
	}
}

type fillingDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *fillingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: d.free.Load()}, nil
}

func uploadsIn(dir string) []string {
	found, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	return slices.DeleteFunc(found, func(path string) bool { return filepath.Base(path) == lock.Name })
}

func TestFilesCanBeDeletedFromANearlyFullDisk(t *testing.T) {
	t.Parallel()
	disk, dir := &fillingDisk{FS: vfs.NewMem()}, t.TempDir()
	disk.free.Store(1 << 30)
	s := Start(t, func(c *Config) { c.Test.FS, c.Files = disk, dir })
	var links []string
	for range 10 { // more than there are workers for the jobs
		links = append(links, s.User(alice).Post("/v1/files", "bytes").At("url").Str())
	}
	disk.free.Store(20 << 20)
	for _, link := range links {
		as(s, alice).Fails("unavailable", "POST", "/v1/files", "bytes")
		s.Admin().Do("DELETE", link, nil)
	}
	if left := uploadsIn(dir); len(left) > 0 {
		t.Fatalf("left are %v", left)
	}
}

func TestANearlyFullDiskAllowsWhatDeletesOrShutsOut(t *testing.T) {
	t.Parallel()
	disk := &fillingDisk{FS: vfs.NewMem()}
	disk.free.Store(1 << 30)
	s := Start(t, func(c *Config) { c.Test.FS = disk })
	author, admin := s.User(alice), s.Admin()
	s.User(bob)
	s.User(carol)
	conv := author.Post("/v1/groups", M{"name": "team", "members": []string{bob, carol}}).At("conv").Str()
	group := Path("/v1/conversations/%s", conv)
	seq := author.Post("/v1/messages", M{"conv": conv, "text": "oops"}).At("seq").Int()
	post := Path("/v1/posts/%s", author.Post("/v1/posts", M{"feed": "home", "text": "oops"}).At("id").Str())
	comment := author.Post(post+"/comments", M{"text": "oops"}).At("id").Str()
	admin.Post("/v1/admin/tags/beta/users", M{"add": []string{bob}})
	s.Settle()

	disk.free.Store(20 << 20)
	author.Fails("unavailable", "POST", "/v1/messages", M{"conv": conv, "text": "more"})
	admin.Fails("unavailable", "PUT", Path("/v1/admin/users/%s", bob), M{"name": "Bob"})
	author.Do("DELETE", group+Path("/messages/%d", seq), nil)
	author.Do("DELETE", group+Path("/members/%s", bob), nil)
	author.Do("PUT", group+Path("/bans/%s", carol), M{})
	author.Do("DELETE", post+"/comments/"+comment, nil)
	author.Do("DELETE", post, nil)
	author.Do("PUT", Path("/v1/blocks/%s", bob), nil)
	admin.Do("DELETE", Path("/v1/admin/conversations/%s", conv), nil)
	admin.Do("DELETE", "/v1/admin/tags/beta", nil)
	admin.Do("POST", Path("/v1/admin/users/%s/revoke", carol), nil)
	Expect(t, admin.Do("PUT", Path("/v1/admin/users/%s", bob), M{"banned": true}), M{"banned": true})
}

func TestAStartRemovesTheUploadsThatACrashCutOff(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := Start(t, onDisk(dir))
	partial := filepath.Join(dir, "files", "partial", "123")
	testenv.Must(t, os.WriteFile(partial, []byte("half"), 0o600))
	s.Restart()
	if _, err := os.Stat(partial); !os.IsNotExist(err) {
		t.Fatalf("it is still there: %v", err)
	}
}

func TestANearlyFullDiskRefusesWritesAndServesReads(t *testing.T) {
	t.Parallel()
	disk := &fillingDisk{FS: vfs.NewMem()}
	disk.free.Store(1 << 30)
	s := Start(t, func(c *Config) { c.Test.FS = disk })
	want := addSample(t, s)

	disk.free.Store(100 << 20)
	for range 2 {
		if why := as(s, alice).Fails("unavailable", "POST", "/v1/messages", numbered(9)); !strings.Contains(why, "disk is nearly full") {
			t.Fatal(why)
		}
		if why := as(s, alice).Fails("unavailable", "POST", "/v1/files", "bytes"); !strings.Contains(why, "disk is nearly full") {
			t.Fatal(why)
		}
		want.expectIn(t, s)
		download(t, s)
		s.Restart()
	}
	as(s, bob).Connect("").Event()
	disk.free.Store(1 << 30)
	expectWritable(t, s)
}

func TestWhatFreesRoomFinishesOnANearlyFullDisk(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	disk, dir := &fillingDisk{FS: vfs.NewMem()}, t.TempDir()
	disk.free.Store(1 << 30)
	var store timeline.Store
	s := Start(t, withEverything(t), watched(&store), func(c *Config) { c.Test.FS, c.Files, c.Search = disk, dir, "embedded" })
	writeMarks(t, s)
	author, admin := s.User(alice), s.Admin()
	var crowd []string // whose news goes by a backlog
	for i := range 300 {
		crowd = append(crowd, fmt.Sprint("member", i))
	}
	admin.Post("/v1/admin/tags/crowd/users", M{"add": crowd, "create": true})
	large := s.User(marked).Post("/v1/groups", M{"members": crowd}).At("conv").Str()
	for range 20 {
		as(s, marked).Post("/v1/messages", M{"conv": large, "text": mark})
	}
	file := func() []M { return []M{{"url": author.Post("/v1/files", "bytes").At("url").Str()}} }
	deleted, expiring := author.Post("/v1/groups", M{}).At("conv").Str(), author.Post("/v1/groups", M{}).At("conv").Str()
	author.Post("/v1/messages", M{"conv": deleted, "text": "doomed", "attachments": file()})
	post := Path("/v1/posts/%s", author.Post("/v1/posts", M{"feed": "home", "text": "doomed", "attachments": file()}).At("id").Str())
	author.Post(post+"/comments", M{"text": "doomed"})
	author.Do("PATCH", Path("/v1/conversations/%s", expiring), M{"settings": M{"retention_seconds": 1}})
	s.Settle()
	author.Post("/v1/messages", M{"conv": expiring, "text": "doomed", "attachments": file()})
	for range 8 { // more jobs that find no room than there are workers
		admin.Post("/v1/admin/notices", M{"title": "news", "audience": M{"all": true}, "send_at": time.Now().Add(time.Second)})
	}

	disk.free.Store(20 << 20)
	author.Fails("unavailable", "POST", "/v1/messages", M{"conv": deleted, "text": "more"})
	awaitGone := func(text string) {
		testenv.Eventually(t, "the store to lose "+text, func() bool {
			return !slices.ContainsFunc(rowsOf(t, store, named(" msg@", "post:")), func(row timeline.Write) bool { return bytes.Contains(row.Value, []byte(text)) })
		})
	}
	admin.Do("DELETE", Path("/v1/admin/conversations/%s", deleted), nil)
	author.Do("DELETE", post, nil)
	awaitGone("doomed")
	erase(t, s, marked)
	awaitGone(mark)
	testenv.Eventually(t, "the files to go", func() bool { return len(uploadsIn(dir)) == 0 })
}
