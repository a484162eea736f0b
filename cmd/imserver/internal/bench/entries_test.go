// The race detector makes this test ten times as slow, so scripts/test runs it by itself, without.

//go:build !race

package bench

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/webhook"
)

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
