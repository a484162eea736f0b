package bench_test

import (
	"testing"
	"time"

	"github.com/imserver/imserver/cmd/imserver/internal/bench"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestChannelRunsEachLoadAndFillsOnce(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := servertest.Start(t, servertest.Sharded)
	b := bench.Channel{
		Streams: bench.Streams{Bystanders: briefly, Answers: 3, Parts: 50, Duration: 200 * time.Millisecond},
		Loads:   []string{"costs", "streams"}, Members: 200, Conns: 10, InFlight: 4, Samples: 10,
	}
	phases := expectPhases(t, s, b, "fill to 100", "fill to 200", "send: 100 members", "send: 200 members", "page: 100 members", "page: 200 members",
		"join: 100 members", "join: 200 members", "connect", "bystanders: calm", "bystanders: streams")
	if extra := phases["bystanders: streams"].Extra; extra["share_of_parts_pushed"] <= 0 {
		t.Errorf("got %v", extra)
	}
	b.Loads = []string{"deliveries"}
	expectPhases(t, s, b, "connect members", "deliver")
}
