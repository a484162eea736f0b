package demo_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/imserver/imserver/cmd/imserver/internal/demo"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func withDemo(c *Config) { c.Demo = true }

func TestAServerThatIsNoDemoHasNoPageAndNoLogin(t *testing.T) {
	t.Parallel()
	anyone := Start(t).Bearer("")
	anyone.Fails("not_found", http.MethodGet, "/", nil)
	anyone.Fails("not_found", http.MethodPost, "/v1/demo/login", M{"user": "alice"})
}

func TestLoginAndPageOnAStoreInUse(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.User("earlier")
	s.Restart(withDemo)
	testenv.Must(t, demo.Seed(t.Context(), s.Server))
	anyone := s.Bearer("")

	user := s.Bearer(anyone.Post("/v1/demo/login", M{"user": "张三"}).At("token").Str())
	user.Fails("not_found", http.MethodPost, "/v1/messages", M{"to": "sample-otter", "text": "no samples were added"})
	user.Post("/v1/messages", M{"to": "earlier", "text": "the token works"})
	anyone.Fails("invalid", http.MethodPost, "/v1/demo/login", nil)
	anyone.Fails("invalid", http.MethodPost, "/v1/demo/login", M{"user": "alice", "ttl_seconds": 1})

	for path, kind := range map[string]string{"/": "text/html", "/demo/main.js": "text/javascript", "/sdk/src/index.js": "text/javascript"} {
		response, _ := anyone.Raw(http.MethodGet, path, nil)
		policy := response.Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(response.Header.Get("Content-Type"), kind) || !strings.HasPrefix(policy, "default-src 'none'") {
			t.Errorf("%s gave %s with %v", path, response.Status, response.Header)
		}
	}
	for _, path := range []string{"/demo", "/demo/", "/web.go", "/demo/../web.go"} {
		if response, _ := anyone.Raw(http.MethodGet, path, nil); response.StatusCode != http.StatusNotFound {
			t.Errorf("%s gave %s", path, response.Status)
		}
	}
}

func TestSamplesAreAddedOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, withDemo)
	testenv.Must(t, demo.Seed(t.Context(), s.Server))
	s.Settle()
	otter := s.User("sample-otter")
	picture := otter.Get("/v1/feeds/home").At("items", 0, "attachments", 0, "url").Str()
	if response, _ := otter.Raw(http.MethodGet, picture, nil); response.Header.Get("Content-Type") != "image/png" {
		t.Errorf("the sample picture %q gave %s", picture, response.Status)
	}
	s.Restart()
	testenv.Must(t, demo.Seed(t.Context(), s.Server))
	s.Settle()
	for path, want := range map[string]int{"/v1/conversations": 4, "/v1/feeds/moments": 2, "/v1/feeds/home": 2, "/v1/notices": 1} {
		if got := len(otter.All(path)); got != want {
			t.Errorf("%s has %d items, want %d", path, got, want)
		}
	}
}
