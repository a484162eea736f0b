package sync

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/storetest"
	"github.com/imserver/imserver/internal/timeline"
)

func commit(t *testing.T, engine *timeline.Engine, write func(*timeline.Tx)) {
	t.Helper()
	if err := engine.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error { write(tx); return nil }); err != nil {
		t.Fatal(err)
	}
}

func TestASweepDoesNotHoldTheWriterForAReadOfEachUser(t *testing.T) {
	store := &storetest.Counting{Store: storetest.InMemory(t, 1)}
	engine := storetest.Engine(store)
	var term *timeline.Term
	engine.WhileLeading(func(begun *timeline.Term) func(context.Context) { term = begun; return func(context.Context) {} })
	storetest.Lead(t, engine)
	var trims []trim
	commit(t, engine, func(tx *timeline.Tx) {
		for i := range 100 {
			line := timelineOf(fmt.Sprint("user", i))
			trims = append(trims, trim{line, line.Append(tx, nil).Seq})
		}
	})
	store.Gets.Store(0)
	if left, err := applySome(t.Context(), term, trims); err != nil || len(left) > 0 || store.Gets.Load() != 1 {
		t.Fatalf("%d trims are left after %d reads: %v", len(left), store.Gets.Load(), err)
	}
}

func TestACursorAtAFloorThatIsBeingRaisedHasNotExpired(t *testing.T) {
	engine := storetest.Engine(storetest.InMemory(t, 1))
	storetest.Lead(t, engine)
	var swept timeline.Event
	commit(t, engine, func(tx *timeline.Tx) {
		line := timelineOf("ann")
		swept = line.Append(tx, nil)
		line.Append(tx, nil)
		tx.Delete(line.EventKey(swept.Seq)) // as a read finds it that took the head before the sweep
	})
	s := &Service{engine: engine, retention: time.Hour}
	for _, cursor := range []string{"", listOf("ann").Cursor(timeline.Mark{Seq: swept.Seq, ID: swept.ID}.Append(codec.New(20)))} {
		mark, err := timeline.Read(t.Context(), engine, func(v *timeline.View) (timeline.Mark, error) { return s.locate(v, "ann", cursor) })
		if err == nil || problem.CursorExpired.Is(err) {
			t.Errorf("cursor %q gave %+v, %v; want an error that is retried", cursor, mark, err)
		}
	}
}
