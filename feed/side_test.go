package feed

import (
	"fmt"
	"testing"
	"time"

	"github.com/imserver/imserver/feed/internal/cost"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/relation"
)

func TestAnAuthorChangesSidesWithTheirReaders(t *testing.T) {
	r := newRig(t, 100)
	hub := bus.NewHub()
	r.sides.demand = cost.NewDemand(hub)
	hub.Subscribe(t.Context(), cost.Topic, r.sides.demand)
	for i := range 10 {
		r.relate(fmt.Sprint("fan", i), "ann", relation.Follows, 0)
	}
	side := func() Side {
		s, err := r.Side(t.Context(), "ann")
		testenv.Must(t, err)
		return s
	}
	r.read("fan0", post.Home, 10)
	r.post("ann", post.Home, "first")
	testenv.Eventually(t, "the push to find one inbox", func() bool { return side().ActiveFollowers == 1 })
	if got := side(); got.Side != "pull" {
		t.Fatalf("unread, she is %+v", got)
	}
	r.post("ann", post.Home, "second")
	r.outboxes.Missed()
	testenv.Eventually(t, "a read to be sampled", func() bool { return len(r.read("fan0", post.Home, 10)) == 2 && r.sides.demand.Rate("ann") > 0 })
	hub.Publish(bus.Message{Topic: cost.Topic, Seq: 1e9, Data: cost.Authors{}.With("ann")})
	if got := side(); got.Side != "push" || got.Reason != "cost" {
		t.Errorf("much read, she is %+v", got)
	}
	if got := r.sides.weigh(Side{Followers: 10_000_000}, &post.Outbox{Author: "ann"}, time.Now()); got.Side != "pull" || got.Reason != "burst" {
		t.Errorf("with ten million followers, she is %+v", got)
	}
}

func TestCostsThatAreCloseChangeNoSide(t *testing.T) {
	for _, pull := range []time.Duration{80, 100, 120} {
		if !cost.Pushes(100, pull, true) || cost.Pushes(100, pull, false) {
			t.Errorf("a pull of %d against a push of 100 changes sides", pull)
		}
	}
}
