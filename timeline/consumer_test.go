package timeline_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

type copiedThrough struct {
	Key string
	Seq uint64
}

// copier consumes each timeline of sources into the timeline of copies with the same key, five events a turn.
type copier struct {
	t               *testing.T
	db              *timeline.DB
	sources, copies *timeline.Timelines[int]
	consumer        *timeline.Consumer[int, copiedThrough]
}

// newCopier has a flag unless it trims at every turn.
func newCopier(t *testing.T, store timeline.Store, trimEvery uint64) *copier {
	c := &copier{t: t, db: timeline.New(store, timeline.Options{})}
	c.sources, c.copies = timeline.Declare(c.db, numbers("sources")), timeline.Declare(c.db, numbers("copies"))
	spec := timeline.ConsumerSpec[int, copiedThrough]{
		Name: "copy", Lane: timeline.Live, TrimEvery: trimEvery, Turn: c.turn,
		Log: func(_ timeline.Source, at copiedThrough) (timeline.Timeline[int], uint64) {
			return c.sources.Of(at.Key), at.Seq
		},
	}
	if trimEvery != 1 {
		spec.Flag = func(at copiedThrough) timeline.Key { return c.sources.Owner(at.Key).Key("copying") }
	}
	c.consumer = timeline.NewConsumer(c.db, spec)
	c.db.SetFirstRetry(time.Millisecond)
	start(t, c.db)
	return c
}

func (c *copier) turn(ctx context.Context, at copiedThrough) (timeline.Step[copiedThrough], error) {
	batch, err := timeline.Read(ctx, c.db, func(v *timeline.View) ([]timeline.Event[int], error) { return c.consumer.Batch(v, at, 5), nil })
	step := timeline.Step[copiedThrough]{Next: at}
	if len(batch) > 0 {
		step.Next.Seq = batch[len(batch)-1].Seq
	}
	step.Commit = func(tx *timeline.Tx) error {
		for _, e := range batch {
			c.copies.Add(tx, at.Key, e.Value)
		}
		return nil
	}
	return step, err
}

func (c *copier) commit(key string, run func(*timeline.Tx)) {
	testenv.Eventually(c.t, "a commit", func() bool {
		return c.db.Do(c.t.Context(), timeline.Plan{Slot: c.sources.Owner(key).Slot()}, func(tx *timeline.Tx) error { run(tx); return nil }) == nil
	})
}

// fill appends to a source until it has 1 to n. It may be repeated after an unknown outcome.
func (c *copier) fill(tx *timeline.Tx, key string, n uint64) {
	for seq := c.sources.Of(key).Head(tx).Seq; seq < n && !tx.Failed(); seq++ {
		c.sources.Add(tx, key, int(seq+1))
		c.consumer.Wake(tx, copiedThrough{key, seq})
	}
}

// expectCopied waits until no job is left, and returns the source's head.
func (c *copier) expectCopied(key string, n int) timeline.Head {
	c.t.Helper()
	testenv.Eventually(c.t, "the copies", func() bool {
		return len(all(c.t, c.copies, key, timeline.Query{})) >= n && c.db.LaneStatus(timeline.Live).Backlog == 0
	})
	want := make([]int, n)
	for i := range want {
		want[i] = i + 1
	}
	expect(c.t, "the copies", all(c.t, c.copies, key, timeline.Query{}), want)
	return must(timeline.Read(c.t.Context(), c.db, func(v *timeline.View) (timeline.Head, error) { return c.sources.Of(key).Head(v), nil }))
}

func TestAConsumerTakesEachEventOnceAcrossCrashesAndRestarts(t *testing.T) {
	t.Parallel()
	for _, trimEvery := range []uint64{1, 16} {
		var commits atomic.Int64
		healthy := storetest.InMemory(t, 1)
		faults := map[int64]storetest.Fault{3: storetest.Lost, 6: storetest.LandsButTimesOut, 9: storetest.LandsButTimesOut}
		c := newCopier(t, storetest.Faulty{Store: healthy, Next: func(_ int, writes []timeline.Write) storetest.Fault {
			if len(writes) < 5 {
				return storetest.NoFault
			}
			return faults[commits.Add(1)]
		}}, trimEvery)
		c.commit("a", func(tx *timeline.Tx) { c.fill(tx, "a", 200) })
		testenv.Eventually(t, "the crashes", func() bool { return commits.Load() > 9 })
		c.db.Close()

		c = newCopier(t, healthy, trimEvery)
		c.commit("a", func(tx *timeline.Tx) { c.fill(tx, "a", 210) })
		c.expectCopied("a", 210)
		c.commit("a", func(tx *timeline.Tx) { c.fill(tx, "a", 211) }) // which must wake it again
		c.expectCopied("a", 211)
	}
}

func TestAConsumerTrimsWhatItHasConsumed(t *testing.T) {
	t.Parallel()
	for trimEvery, floor := range map[uint64]uint64{0: 0, 1: 48, 20: 40} {
		c := newCopier(t, storetest.InMemory(t, 1), trimEvery)
		c.commit("a", func(tx *timeline.Tx) { c.fill(tx, "a", 48) })
		if head := c.expectCopied("a", 48); head.Floor != floor {
			t.Errorf("trimming every %d left the floor at %d, want %d", trimEvery, head.Floor, floor)
		}
	}
}

func TestAConsumersLogsTakeTurns(t *testing.T) {
	t.Parallel()
	c := newCopier(t, storetest.InMemory(t, 1), 1)
	c.commit("long", func(tx *timeline.Tx) { c.fill(tx, "long", 2000); c.fill(tx, "short", 1) })
	short, long := awaitEvents(t, c.copies, "short", 1)[0], awaitEvents(t, c.copies, "long", 2000)
	if !slices.ContainsFunc(long, func(e timeline.Event[int]) bool { return e.ID > short.ID }) {
		t.Fatal("the short log waited for all of the long one")
	}
}

func TestAConsumerDoesNotPassOverAMissingEvent(t *testing.T) {
	t.Parallel()
	c := newCopier(t, storetest.InMemory(t, 1), 1)
	var late timeline.Event[int]
	c.commit("a", func(tx *timeline.Tx) {
		late = c.sources.Of("a").Next(tx)
		c.consumer.Wake(tx, copiedThrough{"a", 0})
		c.fill(tx, "a", 2)
	})
	if _, err := c.turn(t.Context(), copiedThrough{"a", 0}); err == nil {
		t.Fatal("a batch with a hole was read")
	}
	late.Value = 1
	c.commit("a", func(tx *timeline.Tx) { c.sources.Of("a").Put(tx, late) })
	c.expectCopied("a", 2)
}
