package intake

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func awaitGone(t *testing.T, s *Server, files ...Value) {
	t.Helper()
	for _, file := range files {
		testenv.Eventually(t, file.At("name").Str()+" to go", func() bool { return statusOf(s, file.At("url").Str()) == http.StatusNotFound })
	}
}

func expectThere(t *testing.T, s *Server, files ...Value) {
	t.Helper()
	for _, file := range files {
		if status := statusOf(s, file.At("url").Str()); status != http.StatusOK {
			t.Fatalf("%s answers %d", file.At("name"), status)
		}
	}
}

func attach(user *Client, name string) Value {
	return upload(user, name+"&attached=true")
}

func pathOf(message Value) string {
	return Path("/v1/conversations/%s/messages/%d", message.At("conv").Str(), message.At("seq").Int())
}

func TestAnAttachedFileGoesWithTheLastThingThatCarriesIt(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, s *Server) {
		ann, bob, admin := s.User("ann"), s.User("bob"), s.Admin()
		s.User("cat")
		forwarded, reported, spared, plain := attach(ann, "forwarded"), attach(ann, "reported"), attach(ann, "spared"), ann.Post("/v1/files?name=plain&keep=true", "x")
		first := send(ann, "bob", forwarded, forwarded, plain)
		forward := send(bob, "cat", forwarded)
		evidence := send(ann, "bob", reported)
		report := bob.Post("/v1/reports", M{"reason": "spam", "conv": evidence.At("conv"), "seq": evidence.At("seq")})
		ann.Do(http.MethodDelete, pathOf(first), nil)
		ann.Do(http.MethodDelete, pathOf(evidence), nil)

		edited, poster := attach(ann, "edited"), attach(ann, "poster")
		video := M{"url": "https://example.com/a.mp4", "thumbnail": poster.At("url"), "duration_ms": 1500}
		changing := send(ann, "bob", edited, spared, video)
		Expect(t, changing.At("attachments", 2), video)
		ann.Do(http.MethodPatch, pathOf(changing), M{"attachments": []any{spared}})

		posted, threaded := attach(ann, "posted"), attach(ann, "threaded")
		post := ann.Post("/v1/posts", M{"feed": "home", "attachments": []any{posted}})
		ann.Do(http.MethodDelete, "/v1/posts/"+post.At("id").Str(), nil)
		group := ann.Post("/v1/groups", M{"members": []string{"bob"}}).At("conv")
		parent := ann.Post("/v1/messages", M{"conv": group, "text": "parent"})
		ann.Post("/v1/messages", M{"conv": group, "thread": parent.At("seq"), "attachments": []any{threaded}})
		admin.Do(http.MethodDelete, Path("/v1/admin/conversations/%s", group.Str()), nil)

		awaitGone(t, s, edited, poster, posted, threaded)
		expectThere(t, s, forwarded, spared, plain)
		if response, _ := admin.Raw(http.MethodGet, reported.At("url").Str(), nil); response.StatusCode != http.StatusOK {
			t.Fatalf("the reported file answers the admin key with %s", response.Status)
		}
		bob.Do(http.MethodDelete, pathOf(forward), nil)
		admin.Do(http.MethodPatch, "/v1/admin/reports/"+report.At("id").Str(), M{"state": "closed"})
		awaitFreed(t, s, forwarded, reported)
		testenv.Eventually(t, "only the plain file, and the spared one with its thumbnail", func() bool { return blobsOf(s) == 3 })
		expectSound(t, s)
	})
}

func TestAnAttachedFileThatNothingCarriesGoesInTheEnd(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, func(c *Config) { c.Test.UnusedFileLife = 3 * time.Second })
	ann := s.User("ann")
	used := attach(ann, "used")
	ann.Post("/v1/messages", M{"to": "ann", "attachments": []any{used}})
	plain := ann.Post("/v1/files?attached=false", "x")
	awaitGone(t, s, attach(ann, "unused"))
	expectThere(t, s, used, plain)
	ann.Fails("invalid", http.MethodPost, "/v1/files?attached=perhaps", "x")
}

func TestAQuotaHoldsAgainstUploadsSideBySide(t *testing.T) {
	testenv.OnEveryStore(t)
	eachStore(t, func(t *testing.T, s *Server) {
		ann, bytes := s.User("ann"), func(n int) string { return strings.Repeat("x", n) }
		first := ann.Post("/v1/files", bytes(400))
		var uploading sync.WaitGroup
		var kept atomic.Int64
		for range 8 {
			uploading.Go(func() {
				switch code := ann.Try(http.MethodPost, "/v1/files", bytes(200)).Code(); code {
				case "":
					kept.Add(1)
				case "too_large":
				default:
					t.Errorf("an upload gave %s", code)
				}
			})
		}
		uploading.Wait()
		if kept.Load() != 3 || blobsOf(s) != 4 {
			t.Fatalf("%d uploads were kept, in %d blobs", kept.Load(), blobsOf(s))
		}
		s.User("bob").Post("/v1/files", bytes(1000))
		s.Settle()
		s.Restart()
		ann.Fails("too_large", http.MethodPost, "/v1/files", "x")
		s.Admin().Do(http.MethodDelete, first.At("url").Str(), nil)
		ann.Fails("too_large", http.MethodPost, "/v1/files", bytes(401))
		ann.Post("/v1/files", bytes(400))
		expectSound(t, s)
	}, func(c *Config) { c.FileQuota = 1000 })
}
