package timeline_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// failingOver answers from its primary until it is promoted, and then from a standby that got none of the commits.
type failingOver struct {
	timeline.Store
	standby  timeline.Store
	promoted atomic.Bool
}

func (f *failingOver) current() timeline.Store {
	if f.promoted.Load() {
		return f.standby
	}
	return f.Store
}

func (f *failingOver) Incarnation(context.Context) (uint64, error) {
	if f.promoted.Load() {
		return 2, nil
	}
	return 1, nil
}

func (f *failingOver) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	return f.current().Get(ctx, keys...)
}

func (f *failingOver) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	return f.current().Scan(ctx, r)
}

func (f *failingOver) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	promoted := f.promoted.Load()
	return storetest.Faulty{Store: f.current(), Next: func(shard int, _ []timeline.Write) storetest.Fault {
		switch {
		case promoted != f.promoted.Load():
			return storetest.Lost
		case !promoted && shard == 1: // so that deliveries to it are in flight at the promotion
			return storetest.Refused
		}
		return storetest.NoFault
	}}.Claim(ctx, shard)
}

func TestWhatAStoreLostIsNotDeliveredAndItsIDsAreNotUsedAgain(t *testing.T) {
	t.Parallel()
	store := &failingOver{Store: storetest.InMemory(t, 2), standby: storetest.InMemory(t, 2)}
	ahead := timeline.FirstID(time.Now().Add(time.Hour)) // so that IDs count on from the stored one, whatever the time
	for _, s := range []timeline.Store{store.Store, store.standby} {
		journal, err := s.Claim(t.Context(), 0)
		testenv.Must(t, err)
		testenv.Must(t, journal.Commit(t.Context(), []timeline.Write{{Key: timeline.NewestIDKey(0), Value: []byte(ahead.Row())}}))
	}
	r := newRig(t, store)
	var forgot atomic.Int64
	r.OnNewIncarnation(func() { forgot.Add(1) })
	storetest.Lead(t, r.DB)
	var lost, next timeline.ID
	r.do(func(tx *timeline.Tx) { lost = tx.NewID(0); r.fanout.Send(tx, []string{"1"}, []byte("lost"), nil) })

	store.promoted.Store(true)
	testenv.Eventually(t, "the source's term to end by itself", func() bool { return forgot.Load() == 1 && r.LaneStatus(timeline.Live).Backlog == 0 })
	testenv.Eventually(t, "a write", func() bool {
		return r.try(func(tx *timeline.Tx) { next = tx.NewID(0); r.fanout.Send(tx, []string{"1"}, []byte("0"), nil) }) == nil
	})
	r.expectCount(timeline.Live, "1", 1)
	if next <= lost {
		t.Errorf("ID %d was issued after %d, which the store had lost", next, lost)
	}
}
