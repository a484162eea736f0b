package operations

import (
	"archive/zip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// watchedWalks shows a test each row of a background pass, with the partition that the pass began at and its count of rows.
type watchedWalks struct {
	timeline.Store
	see func(ctx context.Context, from timeline.Partition, rows int) error
}

func (w watchedWalks) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	rows := 0
	return w.Store.Walk(ctx, from, func(key timeline.Key, value []byte) error {
		rows++
		if err := w.see(ctx, from, rows); err != nil {
			return err
		}
		return visit(key, value)
	})
}

func watchingPasses(see func(context.Context, timeline.Partition, int) error) Option {
	return func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { return watchedWalks{store, see} }
	}
}

func isServed(to *Client, link string) bool {
	response, _ := to.Raw(http.MethodGet, link, nil)
	return response.StatusCode == http.StatusOK
}

func expectServed(t *testing.T, to *Client, links ...string) {
	t.Helper()
	for i, link := range links {
		if !isServed(to, link) {
			t.Fatalf("file %d has gone", i)
		}
	}
}

func awaitDeleted(t *testing.T, s *Server, links ...string) {
	t.Helper()
	for i, link := range links {
		testenv.Eventually(t, fmt.Sprint("file ", i, " to go"), func() bool { return !isServed(s.Admin(), link) })
	}
}

func uploadText(user *Client) string { return user.Post("/v1/files", uploadContent).At("url").Str() }

// sendLink returns the message's path.
func sendLink(from *Client, to, link string) string {
	sent := from.Post("/v1/messages", M{"to": to, "attachments": []M{{"url": link}}})
	return Path("/v1/conversations/%s/messages/%d", sent.At("conv").Str(), sent.At("seq").Int())
}

// awaitSweeps returns once a file that lost its last carrier before the call would have gone.
func awaitSweeps(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	user := s.User("sweeper")
	link := uploadText(user)
	user.Do(http.MethodDelete, sendLink(user, "sweeper", link), nil)
	awaitDeleted(t, s, link)
	s.Settle()
}

func awaitUpgrade(t *testing.T, s *Server) {
	t.Helper()
	testenv.Eventually(t, "the pass to finish", func() bool {
		done, _ := s.DB().AwaitRebuilt(t.Context(), 0)
		return done
	})
}

func TestAReleasesFileGoesOnlyOnceItIsUsedAndTheUpgradeHasFinished(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, name := range []string{"format-1", "format-2"} {
		open := func(t *testing.T, options ...Option) (_ *Server, upload string) {
			t.Parallel()
			fixture, err := zip.OpenReader("testdata/" + name + ".zip")
			testenv.Must(t, err)
			defer fixture.Close()
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, fixture))
			return Start(t, append(options, onDisk(filepath.Join(dir, "data")), keptForEver, soonAfter(t, fixture))...), shownIn(t, fixture, "embedded.json").Upload
		}
		t.Run(name+"/unused", func(t *testing.T) {
			s, upload := open(t)
			awaitUpgrade(t, s)
			awaitSweeps(t, s)
			expectServed(t, s.Bearer(""), upload)
			expectSound(t, runCheck(t, s, repair.Options{}))
		})
		t.Run(name+"/recalled", func(t *testing.T) {
			proceed := make(chan struct{})
			s, upload := open(t, watchingPasses(func(ctx context.Context, _ timeline.Partition, _ int) error {
				select {
				case <-proceed:
				case <-ctx.Done():
				}
				return ctx.Err()
			}))
			as(s, alice).Do(http.MethodDelete, sendLink(as(s, alice), bob, upload), nil)
			awaitSweeps(t, s)
			expectServed(t, s.Bearer(""), upload)
			close(proceed)
			awaitDeleted(t, s, upload)
		})
	}
}

// forgetCarriers stops the server, and leaves its files as an earlier release stored them.
func forgetCarriers(t *testing.T, s *Server) {
	awaitUpgrade(t, s)
	s.Settle()
	deleteByHand(t, s, named("\x00carriers", "passes rebuild"))
	withStore(t, s.Config, func(store timeline.Store) {
		for _, row := range rowsOf(t, store, func(key timeline.Key) bool { _, isFile := files.IDIn(key); return isFile }) {
			var record M
			testenv.Must(t, json.Unmarshal(row.Value, &record))
			for _, field := range []string{"tracked", "carriers", "reports", "used", "swept_since"} {
				delete(record, field)
			}
			row.Value, _ = json.Marshal(record)
			write(t, store, row)
		}
	})
}

func TestTheUpgradeFindsEveryCarrierInTheArchiveTooAndResumes(t *testing.T) {
	testenv.Slow(t)
	const oneRun = 4096 // rows between checkpoints
	eachStore(t, func(t *testing.T, s *Server) {
		archive, uploads := t.TempDir(), t.TempDir()
		t.Cleanup(s.Stop) // before those are removed
		s.Restart(func(c *Config) { c.Files = uploads })
		ann, ben := s.User("ann"), s.User("ben")
		var links [6]string
		var own []string
		for i := range links {
			links[i] = uploadText(ann)
			own = append(own, sendLink(ann, "ann", links[i]))
		}
		archived, posted, face, emblem, reported, alone := links[0], links[1], links[2], links[3], links[4], links[5]
		forward := sendLink(ben, "ann", archived)
		post := ben.Post("/v1/posts", M{"feed": "home", "attachments": []M{{"url": posted}}}).At("id").Str()
		ben.Do(http.MethodPatch, "/v1/me", M{"avatar": face})
		group := ben.Post("/v1/groups", M{"avatar": emblem}).At("conv").Str()
		report := ann.Post("/v1/reports", M{"reason": "spam", "conv": "conv:ann:ann", "seq": 5}).At("id").Str()
		var lines strings.Builder
		for i := range oneRun {
			to, at := "filler", "2020-01-01T00:00:00Z"
			if i < timeline.BucketSize {
				to, at = "ann", time.Now().UTC().Format(time.RFC3339Nano)
			}
			fmt.Fprintf(&lines, `{"message":"%d","from":"ben","to":%q,"text":"filler","created_at":%q}`+"\n", i, to, at)
		}
		Expect(t, s.Admin().Post("/v1/admin/import", lines.String()), M{"failed": 0})

		var store atomic.Pointer[timeline.Store]
		s.Restart(func(c *Config) {
			c.Archive, c.ArchiveAfter = archive, time.Nanosecond
			c.Test.WrapStore = func(beneath timeline.Store) timeline.Store { store.Store(&beneath); return beneath }
		})
		testenv.Eventually(t, "the forward to be archived", func() bool {
			rows, err := (*store.Load()).Get(t.Context(), timeline.RawTimeline{Owner: timeline.NewOwner("conv:ann:ben"), Name: "msg"}.EventKey(1))
			return err == nil && rows[0] == nil
		})
		forgetCarriers(t, s)

		s.Restart(watchingPasses(func(_ context.Context, _ timeline.Partition, rows int) error {
			if rows > oneRun {
				return errors.New("cut off")
			}
			return nil
		}))
		testenv.Eventually(t, "the pass's first checkpoint", func() bool {
			return s.Admin().Get("/v1/admin/status").At("upgrade", "rows").Int() == oneRun
		})
		for _, message := range own {
			ann.Do(http.MethodDelete, message, nil)
		}
		ann.Do(http.MethodDelete, reported, nil)
		var resumed atomic.Bool
		s.Restart(watchingPasses(func(_ context.Context, from timeline.Partition, _ int) error {
			resumed.CompareAndSwap(false, from != "")
			return nil
		}))
		awaitDeleted(t, s, alone)
		if !resumed.Load() {
			t.Error("the pass began again")
		}
		awaitSweeps(t, s)
		expectServed(t, s.Bearer(""), archived, posted, face, emblem)
		expectServed(t, s.Admin(), reported)
		ann.Fails("not_found", http.MethodGet, reported, nil)

		ben.Do(http.MethodDelete, forward, nil)
		ben.Do(http.MethodDelete, "/v1/posts/"+post, nil)
		ben.Do(http.MethodPatch, "/v1/me", M{"avatar": nil})
		ben.Do(http.MethodPatch, Path("/v1/conversations/%s", group), M{"avatar": nil})
		s.Admin().Do(http.MethodPatch, "/v1/admin/reports/"+report, M{"state": "closed"})
		awaitDeleted(t, s, links[:]...)
	})
}

func TestAnyShardDeletesAFileFromBeforeCarriers(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.Test.Shards = 4 })
	var links []string
	for range 8 {
		links = append(links, uploadText(s.User("ann")))
	}
	forgetCarriers(t, s)
	s.Restart()
	awaitUpgrade(t, s)
	for _, link := range links {
		as(s, "ann").Do(http.MethodDelete, link, nil)
	}
	awaitDeleted(t, s, links...)
}

func TestANewStoreRunsNoUpgrade(t *testing.T) {
	t.Parallel()
	s := Start(t, watchingPasses(func(context.Context, timeline.Partition, int) error {
		t.Error("a pass is running")
		return errors.ErrUnsupported
	}))
	awaitUpgrade(t, s)
	s.User("ann").Post("/v1/messages", M{"to": "ann", "text": "no longer new"})
	s.Restart()
	awaitSweeps(t, s)
}

func TestCheckTellsAFileOfACarrierThatItHasLost(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	ann := s.User("ann")
	link := uploadText(ann)
	ann.Do(http.MethodPatch, "/v1/me", M{"avatar": link})
	deleteByHand(t, s, named("\x00carriers"))
	if found := said(runCheck(t, s, repair.Options{}).Left); !strings.Contains(found, `something in "user:ann" carries it`) || !strings.Contains(found, "the count of what carries") {
		t.Fatalf("check found:\n%s", found)
	}
	expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
	s.Restart()
	expectServed(t, s.Bearer(""), link)
}
