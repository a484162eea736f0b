package httpd

import (
	"net/http"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// startTimeout is how long a request waits for a server that is starting.
const startTimeout = 10 * time.Second

// starting stands in for a server until that has started. A start can take long, as when it waits for the
// nodes of an earlier format to stop, and the process must then count as alive but not ready.
type starting struct {
	started chan struct{}
	server  http.Handler // set before started is closed
}

func (s *starting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.await(r) {
		s.server.ServeHTTP(w, r)
		return
	}
	status, answer := http.StatusOK, map[string]any{}
	if r.URL.Path != "/healthz" {
		status, answer["error"] = http.StatusServiceUnavailable, problem.From(problem.Unavailable.Errorf("the server is starting; its log says what it waits for"))
	}
	_ = api.Respond(w, status, answer) // these always encode
}

// await reports whether the server has started. Only probes do not wait for that.
func (s *starting) await(r *http.Request) bool {
	select {
	case <-s.started:
		return true
	default:
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return false
	}
	select {
	case <-s.started:
		return true
	case <-r.Context().Done():
	case <-time.After(startTimeout):
	}
	return false
}
