package sync

import (
	"context"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/timeline"
)

const sweepBatch = 256

// sweep frees the space of expired events, which reads already hide. It goes round the shard's slots
// some thirty times in each retention period, starting anywhere so that restarts starve none.
func (s *Service) sweep(ctx context.Context, term *timeline.Term) {
	var slots []timeline.Slot
	for slot := term.Shard; slot < timeline.Slots; slot += s.engine.Shards() {
		slots = append(slots, timeline.Slot(slot))
	}
	lap := min(max(s.retention/30, 5*time.Second), 24*time.Hour)
	for i := rand.IntN(len(slots)); timeline.Sleep(ctx, lap/time.Duration(len(slots))); i++ {
		if err := s.sweepSlot(ctx, term, slots[i%len(slots)]); err != nil && ctx.Err() == nil {
			s.log.Warn("expired sync events stay until the next sweep", zap.Error(err))
		}
	}
}

// trim is a timeline and the floor that it should have.
type trim struct {
	timeline timeline.Timeline
	floor    uint64
}

func (s *Service) sweepSlot(ctx context.Context, term *timeline.Term, slot timeline.Slot) error {
	for after := ""; ; {
		users, err := s.engine.Scan(ctx, account.Directory(slot).Prefix("", sweepBatch).After(after))
		if err != nil || len(users) == 0 {
			return err
		}
		trims, err := timeline.Read(ctx, s.engine, func(v *timeline.View) ([]trim, error) { return s.findExpired(v, users), nil })
		for len(trims) > 0 && err == nil {
			trims, err = applySome(ctx, term, trims)
		}
		if err != nil {
			return err
		}
		after = users[len(users)-1].Row
	}
}

func (s *Service) findExpired(v timeline.Source, users []timeline.Row) (trims []trim) {
	var heads []timeline.Key
	for _, user := range users {
		heads = append(heads, Needs(user.Row))
	}
	v.Prefetch(heads...)
	for _, user := range users {
		t := timelineOf(user.Row)
		head := t.Head(v)
		if floor := s.lastExpired(v, t, head).Seq; floor > head.Floor {
			trims = append(trims, trim{t, floor})
		}
	}
	return trims
}

// applySome makes one commit's worth of the trims, and returns the rest.
func applySome(ctx context.Context, term *timeline.Term, trims []trim) ([]trim, error) {
	const eventsPerCommit = 2048
	done := 0
	plan := timeline.Plan{Class: timeline.Bulk, Weight: sweepBatch}
	for _, next := range trims {
		plan.Needs = append(plan.Needs, next.timeline.HeadKey(), next.timeline.EventKey(next.floor))
	}
	err := term.Do(ctx, plan, func(tx *timeline.Tx) error {
		for dropped := uint64(0); done < len(trims) && dropped < eventsPerCommit; done++ {
			next := trims[done]
			before := next.timeline.Head(tx).Floor
			floor := next.timeline.Trim(tx, next.floor)
			if dropped += floor - before + 8; floor < next.floor {
				break
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return trims[done:], nil
}
