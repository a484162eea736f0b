package timeline_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func itemKey(i int) timeline.Key { return timeline.NewOwner(fmt.Sprint("item:", i)).Key("item") }

func storeOfItems(t *testing.T, items int) timeline.Store {
	store := storetest.InMemory(t, 1)
	journal, err := store.Claim(t.Context(), 0)
	testenv.Must(t, err)
	var writes []timeline.Write
	for i := range items {
		writes = append(writes, timeline.Write{Key: itemKey(i), Value: []byte("old")})
	}
	testenv.Must(t, journal.Commit(t.Context(), writes))
	return store
}

func startPass(t *testing.T, store timeline.Store, pass timeline.Pass) (stop func()) {
	engine := storetest.HeldDB(store)
	engine.AddPass(pass)
	return storetest.Lead(t, engine)
}

func progressOf(t *testing.T, store timeline.Store, pass timeline.Pass) timeline.PassProgress {
	progress, err := timeline.Read(t.Context(), store, func(v *timeline.View) (timeline.PassProgress, error) { return pass.Progress(v), nil })
	testenv.Must(t, err)
	return progress
}

func TestAPassGoesOnFromItsCheckpoint(t *testing.T) {
	t.Parallel()
	const items = 10_000
	store, visits := storeOfItems(t, items), map[timeline.Key]int{}
	count := func(_ context.Context, rows []timeline.Write) error {
		for _, row := range rows {
			visits[row.Key]++
		}
		return nil
	}
	stuck := make(chan struct{})
	pass := timeline.Pass{Name: "test", Visit: func(ctx context.Context, rows []timeline.Write) error {
		if len(visits) == 0 {
			return count(ctx, rows)
		}
		close(stuck)
		<-ctx.Done()
		return ctx.Err()
	}}
	stop := startPass(t, store, pass)
	<-stuck
	stop()
	if got := progressOf(t, store, pass); got.Finished || got.Rows != uint64(len(visits)) {
		t.Fatalf("after %d rows, the progress is %+v", len(visits), got)
	}

	pass.Visit = count
	stop = startPass(t, store, pass)
	testenv.Eventually(t, "the pass to finish", func() bool { return progressOf(t, store, pass).Finished })
	stop()
	repeats := 0
	for i := range items {
		if visits[itemKey(i)] == 0 {
			t.Fatalf("item %d was missed", i)
		}
		repeats += visits[itemKey(i)] - 1
	}
	if repeats > 1 {
		t.Errorf("%d items were visited again, and only the checkpoint's may be", repeats)
	}
}

func TestANodeWithNoPassTakesTheCommandOfAnothersPass(t *testing.T) {
	t.Parallel()
	_, err := storetest.HeldDB(storetest.InMemory(t, 1)).Decode("pass.touch", []byte("0"), nil)
	testenv.Must(t, err)
}

func TestASkippedPassFinishesWithoutAWalk(t *testing.T) {
	t.Parallel()
	store := storeOfItems(t, 1)
	pass := timeline.Pass{Name: "test", Skip: true, Visit: func(context.Context, []timeline.Write) error {
		t.Error("the store was walked")
		return nil
	}}
	startPass(t, store, pass)
	testenv.Eventually(t, "the pass to finish", func() bool { return progressOf(t, store, pass).Finished })
}

func TestAPassIsRepeatedWhenItIsDueOrItsAgeChanges(t *testing.T) {
	t.Parallel()
	store := storeOfItems(t, 1)
	var passes atomic.Int32
	pass := timeline.Pass{Name: "test", Every: time.Hour, Visit: func(context.Context, []timeline.Write) error { passes.Add(1); return nil }}
	stop := startPass(t, store, pass)
	testenv.Eventually(t, "the first pass", func() bool { return progressOf(t, store, pass).Rows > 0 })
	stop()

	pass.Age = time.Minute
	stop = startPass(t, store, pass)
	testenv.Eventually(t, "a pass for the new age", func() bool { return passes.Load() == 2 })
	stop()

	pass.Every = time.Millisecond
	startPass(t, store, pass)
	testenv.Eventually(t, "two passes that are due", func() bool { return passes.Load() >= 4 })
}

func TestDeriveWorksFromTheRowAsItIsNow(t *testing.T) {
	t.Parallel()
	db := timeline.New(storeOfItems(t, 3), timeline.Options{})
	copyOf := func(key timeline.Key) timeline.Key { return key.Partition.Key("copy") }
	visit := timeline.Derive(db, "copy", func(key timeline.Key, _ []byte) bool { return key.Row == "item" },
		func(tx *timeline.Tx, key timeline.Key, value []byte) { tx.Put(copyOf(key), value) })
	storetest.Start(t, db)(func(tx *timeline.Tx) {
		tx.Put(itemKey(1), []byte("new"))
		tx.Delete(itemKey(2))
	})
	var walked []timeline.Write
	for i := range 3 {
		walked = append(walked, timeline.Write{Key: itemKey(i), Value: []byte("old")})
	}
	testenv.Must(t, visit(t.Context(), walked))
	copies, err := db.Get(t.Context(), copyOf(itemKey(0)), copyOf(itemKey(1)), copyOf(itemKey(2)))
	testenv.Must(t, err)
	if string(copies[0]) != "old" || string(copies[1]) != "new" || copies[2] != nil {
		t.Errorf("the copies are %q", copies)
	}
}
