package bench

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/webhook"
)

func targetAt(server string) Target {
	return Target{Server: server, AdminKey: servertest.AdminKey, Patience: time.Minute, Progress: io.Discard}
}

func TestEveryOperationHasAnEntry(t *testing.T) {
	s := servertest.Start(t)
	r := &runner{Target: targetAt(s.URL), http: http.DefaultClient}
	routes, rows, err := r.rows(t.Context(), []string{"*"}, true)
	testenv.Must(t, err)
	served := slices.Collect(maps.Keys(routes))
	for _, op := range s.Operations() {
		if op.Name != "" {
			served = append(served, op.Name) // the document lacks those that only a socket has
		}
	}
	for _, op := range served {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.op == op }) {
			t.Errorf("%s needs an entry in table.go", op)
		}
	}
	for _, e := range table {
		for op := range strings.FieldsSeq(e.ops + " " + e.before + " " + e.after) {
			if !slices.Contains(served, op) {
				t.Errorf("the server has no %s", op)
			}
		}
	}
}

func TestEveryEntrySucceeds(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(receiver.Close)
	all := []string{"*"}
	for name, c := range map[string]struct {
		benchmark Benchmark
		skipped   []string
		figure    string
	}{
		"operations": {Operations{Operations: all, Size: 10, Samples: 1}, []string{"admin.parked.retry"}, "ratio"},
		"bystander": {
			Bystander{Bystanders: Bystanders{Rate: 50, Calm: time.Millisecond}, Operations: all, Duration: 2 * time.Millisecond, Scale: 1e-4, RateLimit: 50},
			nil, "requests",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t, func(c *servertest.Config) {
				c.Demo, c.Control.SelfErasure, c.Data, c.Test.FS = true, true, t.TempDir(), nil
				c.Webhooks = []webhook.Endpoint{{Name: "crm", URL: receiver.URL, Secret: "whsec_dG91cg==", Events: []string{"broadcast.done"}}}
			})
			report, err := Run(t.Context(), targetAt(s.URL), c.benchmark)
			if skipped := slices.Sorted(maps.Keys(report.Skipped)); err != nil || !slices.Equal(skipped, c.skipped) || len(report.Rows) < len(table) {
				t.Errorf("got %v, with %d rows, and skipped %v", err, len(report.Rows), report.Skipped)
			}
			for _, row := range report.Rows {
				if row.Figures[c.figure] == 0 || row.Figures["refused"] != 0 {
					t.Errorf("got %+v", row)
				}
			}
		})
	}
}

func TestARefusalIsCountedAndNotTimed(t *testing.T) {
	server, err := url.Parse(servertest.Start(t).URL)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/admin/me" {
			http.Error(w, `{"error":{"code":"forbidden","message":"no"}}`, http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	report, err := Run(t.Context(), targetAt(front.URL), Operations{Operations: []string{"admin.me"}, Size: 10, Samples: 3})
	if err == nil || len(report.Rows) != 1 || report.Rows[0].Figures["refused"] != 6 || report.Rows[0].Figures["small_ms"] != 0 {
		t.Errorf("got %v and %+v", err, report.Rows)
	}
}
