package timeline_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestRetentionHidesAtOnceAndThenFreesTheSpace(t *testing.T) {
	t.Parallel()
	store, ctx := storetest.InMemory(t, 1), t.Context()
	open := func(retention time.Duration) (*timeline.DB, *timeline.Timelines[int]) {
		db, kind := timeline.New(store, timeline.Options{}), numbers("counts")
		kind.Retention = retention
		return db, timeline.Declare(db, kind)
	}
	db, counts := open(0)
	start(t, db)
	first, last := must(counts.Append(ctx, "a", "", 1)), must(counts.Append(ctx, "a", "", 2))
	db.Close()

	db, counts = open(time.Millisecond)
	sweep := counts.SweepAll()
	start(t, db)
	testenv.Eventually(t, "the events to expire", func() bool { return len(all(t, counts, "a", timeline.Query{})) == 0 })
	for range 2 {
		expect(t, "backwards", all(t, counts, "a", timeline.Query{NewestFirst: true}), nil)
		expect(t, "backwards from a cursor", all(t, counts, "a", timeline.Query{NewestFirst: true, Cursor: last.Cursor}), nil)
		expect(t, "from the last cursor", all(t, counts, "a", timeline.Query{Cursor: last.Cursor}), nil)
		expect(t, "merged", valuesOf(must(timeline.Merge(ctx, db, timeline.Query{}, counts.Of("a"))).Events), nil)
		if _, err := counts.Page(ctx, "a", timeline.Query{Cursor: first.Cursor}); !errors.Is(err, timeline.ErrCursorExpired) {
			t.Fatalf("a cursor before a lost event gave %v", err)
		}
		testenv.Must(t, sweep(ctx))
	}
	if left := must(timeline.Read(ctx, db, func(v *timeline.View) (int, error) { return len(counts.Of("a").Events(v, 1, 2)), nil })); left > 0 {
		t.Fatalf("%d events are still stored", left)
	}
}

func TestASweepDoesNotHoldTheWriterForAReadOfEachTimeline(t *testing.T) {
	store := &storetest.Counting{Store: storetest.InMemory(t, 1)}
	db := timeline.New(store, timeline.Options{})
	counts := timeline.Declare(db, numbers("counts"))
	var term *timeline.Term
	db.WhileLeading(func(begun *timeline.Term) func(context.Context) { term = begun; return func(context.Context) {} })
	var timelines []timeline.Timeline[int]
	storetest.Start(t, db)(func(tx *timeline.Tx) {
		for i := range 100 {
			timelines = append(timelines, counts.Of(fmt.Sprint("user", i)))
			timelines[i].Append(tx, i)
		}
	})
	for _, lane := range timeline.Lanes() {
		testenv.Eventually(t, "the lanes to have read their queues", func() bool { return db.LaneStatus(lane).Backlog == 0 })
	}
	store.Gets.Store(0)
	if left, err := timeline.ApplyTrims(t.Context(), term, timelines); err != nil || left > 0 || store.Gets.Load() != 1 {
		t.Fatalf("%d trims are left after %d reads: %v", left, store.Gets.Load(), err)
	}
}
