package timeline_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
)

// fullStore has room only for what frees some.
type fullStore struct{ timeline.Store }

func (s fullStore) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	journal, err := s.Store.Claim(ctx, shard)
	return fullJournal{journal}, err
}

type fullJournal struct{ timeline.Journal }

func (j fullJournal) Commit(ctx context.Context, writes []timeline.Write) error {
	if len(writes) > 0 && timeline.PriorityOf(ctx) < timeline.FreeingPriority {
		return timeline.ErrFull
	}
	return j.Journal.Commit(ctx, writes)
}

func TestWhatFreesRoomIsNotRefusedWithTheRestOfItsCommit(t *testing.T) {
	engine, log := storetest.HeldDB(fullStore{storetest.InMemory(t, 1)}), timeline.RawTimeline{Owner: timeline.Slot(0).Owner("o"), Name: "log"}
	plans := map[string]timeline.Plan{"send": {}, "deliver": {Lane: timeline.Live}, "ban": {Frees: true}, "delete": {Frees: true}}
	write := timeline.Define(engine, "write", func(name *string) timeline.Plan { return plans[*name] },
		func(tx *timeline.Tx, name *string) (uint64, error) { return log.Append(tx, []byte(*name)).Seq, nil })
	hold := anyCommand(engine)
	storetest.Lead(t, engine)

	var answered sync.WaitGroup
	var made []string
	err := do(t, hold, func(*timeline.Tx) error { // so that all of them share the next commit
		for _, name := range []string{"send", "ban", "deliver", "send", "delete"} {
			answered.Add(1)
			write.Start(&name, func(seq uint64, err error) {
				defer answered.Done()
				if err == nil {
					made = append(made, name)
				}
				if err == nil && seq != uint64(len(made)) || err != nil && !strings.Contains(err.Error(), "nearly full") {
					t.Errorf("%s got %d, %v", name, seq, err)
				}
			})
		}
		return nil
	})
	answered.Wait()
	if err != nil || !slices.Equal(made, []string{"ban", "delete"}) {
		t.Fatalf("made %v, %v", made, err)
	}
}
