package demo_test

import (
	"net/http"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/server"
	. "github.com/imserver/imserver/internal/servertest"
)

func withDemo(c *server.Config) { c.Demo = true }

func TestAServerThatIsNoDemoHasNoPageAndNoLogin(t *testing.T) {
	t.Parallel()
	anyone := Start(t).Bearer("")
	anyone.Fails("not_found", http.MethodGet, "/", nil)
	anyone.Fails("not_found", http.MethodPost, "/v1/demo/login", M{"user": "alice"})
}

func TestTheDemoRefusesAnOpenAddress(t *testing.T) {
	t.Parallel()
	running, err := server.Start(t.Context(), server.Config{Listen: ":0", Data: server.InMemory, Demo: true, Log: zap.NewNop()})
	if err == nil {
		t.Fatalf("it started, and closed with %v", running.Close())
	}
	if !strings.Contains(err.Error(), "--demo-public") {
		t.Fatalf("the error does not name the remedy: %v", err)
	}
}

func TestLoginAndPageOnAStoreInUse(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.User("earlier")
	s.Restart(withDemo)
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
	t.Parallel()
	s := Start(t, withDemo)
	s.Settle()
	otter := s.User("sample-otter")
	picture := otter.Get("/v1/feeds/home").At("items", 0, "attachments", 0, "url").Str()
	if response, _ := otter.Raw(http.MethodGet, picture, nil); response.Header.Get("Content-Type") != "image/png" {
		t.Errorf("the sample picture %q gave %s", picture, response.Status)
	}
	s.Restart()
	s.Settle()
	for path, want := range map[string]int{"/v1/conversations": 4, "/v1/feeds/moments": 2, "/v1/feeds/home": 2, "/v1/notices": 1} {
		if got := len(otter.All(path)); got != want {
			t.Errorf("%s has %d items, want %d", path, got, want)
		}
	}
}
