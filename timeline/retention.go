package timeline

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
)

const (
	sweepBatch      = 256
	eventsPerCommit = 2048
)

// beginSweep frees the space of expired events, which reads already hide. It goes round the shard's slots
// some thirty times in each retention period, starting anywhere so that restarts starve none.
func (ts *Timelines[E]) beginSweep(term *Term) func(context.Context) {
	var slots []Slot
	for slot := term.Shard; slot < Slots; slot += term.Sharding.Shards {
		slots = append(slots, Slot(slot))
	}
	cycle := min(max(ts.kind.Retention/30, 5*time.Second), 24*time.Hour)
	return func(ctx context.Context) {
		for i := rand.IntN(len(slots)); clock.Sleep(ctx, cycle/time.Duration(len(slots))); i++ {
			if err := ts.sweepSlot(ctx, term, slots[i%len(slots)]); err != nil && ctx.Err() == nil {
				ts.db.Log().Warn("expired events stay until the next sweep", zap.String("kind", ts.kind.Name), zap.Error(err))
			}
		}
	}
}

// trim is a timeline and the floor that it should have.
type trim struct {
	timeline RawTimeline
	floor    uint64
}

func (ts *Timelines[E]) sweepSlot(ctx context.Context, term *Term, slot Slot) error {
	for after := ""; ; {
		keys, err := ts.db.Scan(ctx, ts.kind.directory(slot).Prefix("", sweepBatch).After(after))
		if err != nil || len(keys) == 0 {
			return err
		}
		trims, err := Read(ctx, ts.db, func(v *View) ([]trim, error) { return ts.findExpired(v, keys), nil })
		if len(trims) > 0 && !ts.db.MayExpire(time.Now()) {
			return nil
		}
		for len(trims) > 0 && err == nil {
			trims, err = applySome(ctx, term, trims)
		}
		if err != nil || len(keys) < sweepBatch {
			return err
		}
		after = keys[len(keys)-1].Row
	}
}

func (ts *Timelines[E]) findExpired(s Source, keys []Row) []trim {
	trims := Map(s, keys, func(key Row) trim {
		t := ts.Of(key.Row)
		if floor := t.Oldest(s).Seq; floor > t.Head(s).Floor {
			return trim{t.raw, floor}
		}
		return trim{}
	})
	return slices.DeleteFunc(trims, func(t trim) bool { return t.floor == 0 })
}

// applySome makes one commit's worth of the trims, and returns the rest.
func applySome(ctx context.Context, term *Term, trims []trim) ([]trim, error) {
	var reads []Key
	for _, next := range trims {
		reads = append(reads, next.timeline.HeadKey(), next.timeline.EventKey(next.floor))
	}
	var done int
	err := term.Do(ctx, Plan{Lane: Bulk, Weight: sweepBatch, Frees: true}, func(tx *Tx) error {
		tx.Prefetch(reads...)
		done = 0
		for dropped := uint64(0); done < len(trims) && dropped < eventsPerCommit; done++ {
			next := trims[done]
			before := next.timeline.Head(tx).Floor
			floor := next.timeline.Trim(tx, next.floor)
			if floor < next.floor {
				break
			}
			dropped += floor - before + 8
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return trims[done:], nil
}
