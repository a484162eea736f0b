package intake

import (
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/storage/disk"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// upload takes a name, which further parameters may follow.
func upload(user *Client, name string) Value {
	return user.Post("/v1/files?name="+name, asPNG(marked(4, 4)))
}

func send(from *Client, to string, files ...any) Value {
	return from.Post("/v1/messages", M{"to": to, "attachments": files})
}

func recall(author *Client, message Value) { author.Do(http.MethodDelete, pathOf(message), nil) }

func reportMessage(reporter *Client, message Value) Value {
	return reporter.Post("/v1/reports", M{"reason": "spam", "conv": message.At("conv"), "seq": message.At("seq")})
}

// awaitFreed waits until the bytes of files have left the directory, and checks that not even the admin key finds them.
func awaitFreed(t *testing.T, s *Server, files ...Value) {
	t.Helper()
	for _, file := range files {
		link := file.At("url").Str()
		testenv.Eventually(t, file.At("name").Str()+" to be freed", func() bool {
			_, err := os.Stat(disk.Dir(s.Config.Files).Path(path.Base(link)))
			return os.IsNotExist(err)
		})
		s.Admin().Fails("not_found", http.MethodGet, link, nil)
	}
}

// awaitSweeps returns once a file that lost its last carrier before the call would have gone.
func awaitSweeps(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	user := s.User("sweeper")
	last := upload(user, "last")
	recall(user, send(user, "sweeper", last))
	awaitFreed(t, s, last)
	s.Settle()
}

func TestAFileGoesWithItsUploadersLastUseHoweverThatEnds(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		ann, admin := s.User("ann"), s.Admin()
		s.User("bob")
		var ended []Value
		ending := func(name string) Value {
			ended = append(ended, upload(ann, name))
			return ended[len(ended)-1]
		}
		recall(ann, send(ann, "bob", ending("recalled")))
		ann.Do(http.MethodPatch, pathOf(send(ann, "bob", ending("edited"))), M{"text": "never mind", "attachments": []any{}})
		moment := ann.Post("/v1/posts", M{"feed": "moments", "visibility": M{"only": []string{}}, "attachments": []any{ending("moment")}})
		ann.Do(http.MethodDelete, "/v1/posts/"+moment.At("id").Str(), nil)
		ann.Do(http.MethodPatch, "/v1/me", M{"avatar": ending("avatar").At("url")})
		ann.Do(http.MethodPatch, "/v1/me", M{"avatar": nil})

		brief := ann.Post("/v1/groups", M{"avatar": ending("replaced").At("url"), "settings": M{"retention_seconds": 1}}).At("conv")
		ann.Post("/v1/messages", M{"conv": brief, "attachments": []any{ending("disappeared")}})
		ann.Do(http.MethodPatch, Path("/v1/conversations/%s", brief.Str()), M{"avatar": "https://example.com/a.png"})
		doomed := ann.Post("/v1/groups", M{}).At("conv")
		ann.Do(http.MethodPatch, Path("/v1/conversations/%s", doomed.Str()), M{"avatar": ending("emblem").At("url")})
		ann.Post("/v1/messages", M{"conv": doomed, "attachments": []any{ending("deleted")}})
		admin.Do(http.MethodDelete, Path("/v1/admin/conversations/%s", doomed.Str()), nil)

		// An import's use counts whoever uploaded the file.
		const at = "2020-01-01T00:00:00Z"
		Expect(t, importLines(s,
			M{"user": "cat", "avatar": ending("imported-avatar").At("url")},
			M{"group": "old", "avatar": ending("imported-emblem").At("url"), "members": []string{"cat"}},
			M{"message": "1", "from": "cat", "to": "bob", "created_at": at, "attachments": []any{ending("imported-message")}},
			M{"post": "1", "author": "cat", "feed": "home", "created_at": at, "attachments": []any{ending("imported-post")}},
		), M{"failed": 0})
		admin.Do(http.MethodPut, "/v1/admin/groups/old", M{"avatar": nil})
		admin.Do(http.MethodDelete, "/v1/admin/users/cat", nil)

		awaitFreed(t, s, ended...)
		testenv.Eventually(t, "the thumbnails to go", func() bool { return blobsOf(s) == 0 })
		expectSound(t, s)
	})
}

func TestAFileStaysUnlessItsUploaderUsedItAndNothingCarriesIt(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), s.User("bob")
		unused, borrowed, waiting, kept := upload(ann, "unused"), upload(ann, "borrowed"), upload(ann, "waiting&attached=true"), upload(ann, "kept&keep=true")
		theirs := send(bob, "ann", borrowed, waiting, kept)
		reportMessage(bob, theirs)
		recall(bob, theirs)
		bob.Do(http.MethodPatch, "/v1/me", M{"avatar": borrowed.At("url")})

		avatar, emblem, forwarded := upload(ann, "avatar&attached=true"), upload(ann, "emblem"), upload(ann, "forwarded")
		own := send(ann, "bob", kept, avatar, emblem, forwarded)
		bob.Do(http.MethodPatch, "/v1/me", M{"avatar": avatar.At("url")})
		bob.Post("/v1/groups", M{"avatar": emblem.At("url")})
		forward := send(bob, "bob", forwarded)
		recall(ann, own)
		awaitSweeps(t, s)
		expectThere(t, s, unused, borrowed, waiting, kept, avatar, emblem, forwarded)

		recall(bob, forward)
		bob.Do(http.MethodPatch, "/v1/me", M{"avatar": nil})
		awaitFreed(t, s, forwarded, avatar)
		ann.Fails("invalid", http.MethodPost, "/v1/files?attached=true&keep=true", "x")
		ann.Fails("invalid", http.MethodPost, "/v1/files?keep=perhaps", "x")
		expectSound(t, s)
	})
}

func TestAReportedFileIsServedOnlyToTheAdminKeyUntilTheReportEnds(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cat, admin := s.User("ann"), s.User("bob"), s.User("cat"), s.Admin()
		deleted, recalled, original, face := upload(ann, "deleted&keep=true"), upload(ann, "recalled"), upload(ann, "original"), upload(ann, "face")
		reports := []Value{reportMessage(bob, send(ann, "bob", deleted))}
		ann.Do(http.MethodDelete, deleted.At("url").Str(), nil)
		ann.Fails("not_found", http.MethodDelete, deleted.At("url").Str(), nil)

		message := send(ann, "bob", recalled)
		post := ann.Post("/v1/posts", M{"feed": "home", "attachments": []any{original}}).At("id")
		ann.Do(http.MethodPatch, "/v1/me", M{"avatar": face.At("url")})
		reports = append(reports, reportMessage(bob, message), bob.Post("/v1/reports", M{"reason": "spam", "user": "ann"}),
			bob.Post("/v1/reports", M{"reason": "spam", "post": bob.Post("/v1/posts", M{"feed": "home", "repost": post}).At("id")}))
		expectThere(t, s, recalled, original, face)
		recall(ann, message)
		ann.Do(http.MethodDelete, "/v1/posts/"+post.Str(), nil)
		ann.Do(http.MethodPatch, "/v1/me", M{"avatar": nil})

		// These reports stay open: the first loses its copy to an erasure, and the admin deletes the other's file.
		forwarded, illegal := upload(ann, "forwarded"), upload(ann, "illegal")
		first := send(ann, "cat", forwarded)
		reportMessage(bob, send(cat, "bob", forwarded))
		recall(ann, first)
		admin.Do(http.MethodDelete, "/v1/admin/users/cat", nil)
		reportMessage(bob, send(ann, "bob", illegal))
		admin.Do(http.MethodDelete, illegal.At("url").Str(), nil)
		awaitFreed(t, s, forwarded, illegal)

		awaitSweeps(t, s)
		evidence, asAnn := []Value{deleted, recalled, original, face}, s.Admin()
		asAnn.Header.Set("X-Act-As", "ann")
		_, export := admin.Raw(http.MethodGet, "/v1/admin/users/ann/export", nil)
		for _, file := range evidence {
			for _, link := range []string{file.At("url").Str(), file.At("thumbnail").Str()} {
				for _, other := range []*Client{s.Bearer(""), s.Bearer("not a key"), ann, bob, asAnn} {
					other.Fails("not_found", http.MethodGet, link, nil)
				}
				if response, _ := admin.Raw(http.MethodGet, link, nil); response.StatusCode != http.StatusOK || response.Header.Get("Cache-Control") != "no-store" {
					t.Errorf("the admin key gets %s for %s, with %v", response.Status, file.At("name"), response.Header)
				}
			}
		}
		if strings.Contains(string(export), `"type":"file"`) {
			t.Errorf("the export lists a file that is gone for its uploader:\n%s", export)
		}
		for _, report := range reports {
			admin.Do(http.MethodPatch, "/v1/admin/reports/"+report.At("id").Str(), M{"state": "closed"})
		}
		awaitFreed(t, s, evidence...)
		expectSound(t, s)
	})
}

func TestTheBytesOfAnUploadThatACrashCutOffAreFreed(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var cutOff atomic.Pointer[string]
	s := Start(t, func(c *Config) {
		c.Files, c.Test.UnusedFileLife = t.TempDir(), 3*time.Second
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { // which commits nothing from a file's record on
			return storetest.Faulty{Store: store, Next: func(_ int, writes []timeline.Write) storetest.Fault {
				if i := slices.IndexFunc(writes, func(w timeline.Write) bool { _, isFile := files.IDIn(w.Key); return isFile }); i >= 0 {
					id, _ := files.IDIn(writes[i].Key)
					cutOff.CompareAndSwap(nil, &id)
				}
				if cutOff.Load() != nil {
					return storetest.Refused
				}
				return storetest.NoFault
			}}
		}
	})
	s.User("ann").Fails("unavailable", http.MethodPost, "/v1/files", "bytes")
	s.Stop()
	// A server that had crashed would not have removed them.
	_, err := disk.Dir(s.Config.Files).Put(t.Context(), *cutOff.Load(), strings.NewReader("bytes"))
	testenv.Must(t, err)
	s.Restart(func(c *Config) { c.Test.WrapStore = nil })
	testenv.Eventually(t, "the bytes to go", func() bool { return blobsOf(s) == 0 })
	expectSound(t, s)
}
