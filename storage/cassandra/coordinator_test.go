package cassandra

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
)

func TestOnlyANodeFarBehindTheQuickestLags(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct{ answerTimes, want []time.Duration }{
		{[]time.Duration{ms, 2 * ms, 300 * ms}, nil},
		{[]time.Duration{ms, 2 * ms, time.Second}, []time.Duration{time.Second}},
		{[]time.Duration{time.Hour, ms, time.Second}, []time.Duration{time.Hour, time.Second}},
		{[]time.Duration{time.Second, 2 * time.Second, 3 * time.Second}, nil},
		{[]time.Duration{time.Hour}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			got := laggards(t.Context(), c.answerTimes, func(ctx context.Context, after time.Duration) error {
				clock.Sleep(ctx, after)
				return ctx.Err()
			})
			if !slices.Equal(got, c.want) {
				t.Errorf("of %v, %v lag; want %v", c.answerTimes, got, c.want)
			}
		})
	}
}

func TestARequestLeavesAShunnedNode(t *testing.T) {
	host := &gocql.HostInfo{}
	host.SetHostID("slow")
	host.SetConnectAddress([]byte{127, 0, 0, 1})
	synctest.Test(t, func(t *testing.T) {
		c := newCoordinators(nil, zap.NewNop())
		err := c.try(t.Context(), func(ctx context.Context) error {
			c.entrust(ctx.Value(attemptKey{}).(*attempt), "slow")
			c.shun(host)
			return ctx.Err()
		})
		if !errors.Is(err, context.Canceled) || c.entrust(nil, "slow") || !c.entrust(nil, "quick") {
			t.Fatalf("the request got %v, or the wrong node is shunned", err)
		}
		time.Sleep(shunFor)
		if !c.entrust(nil, "slow") || len(c.waiting) > 0 {
			t.Fatal("the node is shunned for good, or the request is remembered")
		}
	})
}
