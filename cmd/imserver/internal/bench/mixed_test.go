package bench_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/cmd/imserver/internal/bench"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var briefly = bench.Bystanders{Rate: 50, Calm: 100 * time.Millisecond}

// expectPhases runs a benchmark that must find no fault, and returns its phases by name.
func expectPhases(t *testing.T, s *servertest.Server, b bench.Benchmark, want ...string) map[string]bench.Phase {
	t.Helper()
	report, err := bench.Run(t.Context(), bench.Target{Server: s.URL, AdminKey: servertest.AdminKey, Patience: time.Minute, Progress: io.Discard}, b)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	phases := map[string]bench.Phase{}
	for _, p := range report.Phases {
		names, phases[p.Name] = append(names, p.Name), p
		if p.Count == 0 {
			t.Errorf("%s counted nothing", p.Name)
		}
	}
	if !slices.Equal(names, want) {
		t.Fatalf("got the phases %s", strings.Join(names, "; "))
	}
	return phases
}

func TestMixedMeasuresBystandersThroughBothStorms(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	b := bench.Mixed{Bystanders: briefly, Members: 40, Conns: 5, Burst: 20}
	phases := expectPhases(t, servertest.Start(t, servertest.Sharded), b, "connect", "bystanders: calm", "bystanders: burst", "bystanders: reactions", "verify")
	if extra := phases["bystanders: reactions"].Extra; extra["updates_per_member"] < 1 || extra["p50_over_calm"] <= 0 {
		t.Errorf("got %v", extra)
	}
}
