package search

import (
	"context"
	"errors"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/personal"
)

// Personal returns the part of an erasure that waits for the index, which follows the others by itself.
func (s *Service) Personal() []personal.Part {
	return []personal.Part{{Name: "search", Erase: s.awaitIndex}}
}

// awaitIndex is done once the index has all that was logged at its first step.
func (s *Service) awaitIndex(ctx context.Context, _, from string) (personal.Progress, error) {
	if s.options.Index == nil {
		return personal.Progress{Done: true}, nil
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (personal.Progress, error) {
		logged := timeline.DecodeJSON[[]uint64](v, []byte(from))
		if len(logged) != len(s.shards()) {
			logged = timeline.Map(v, s.shards(), func(sh shard) uint64 { return sh.log.Head(v).Seq })
		}
		progress := personal.Progress{Next: string(timeline.EncodeJSON(v, logged)), Wait: true}
		for i, sh := range s.shards() {
			stored, err := s.options.Index.Checkpoint(ctx, sh.number)
			if err != nil {
				return progress, errors.Join(errAway, err)
			}
			has, b := codec.Decode[checkpoint](stored), sh.build(v)
			if !b.done || has.build != b.id || has.at.Seq < min(logged[i], sh.log.Head(v).Seq) {
				return progress, nil
			}
		}
		return personal.Progress{Done: true}, nil
	})
}
