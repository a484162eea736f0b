package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/personal"
)

// slotsPerStep is how many slots one step looks through for a team's posts.
const slotsPerStep = 64

// teamEraser defines the command that deletes some of a team's posts in one slot, and returns the step that
// runs it in each slot that has any.
func (s *Service) teamEraser() personal.Step {
	type teamSlot struct {
		Team string        `json:"team"`
		Slot timeline.Slot `json:"slot"`
	}
	deleteSome := timeline.Define(s.db, "post.erase_team", func(in *teamSlot) timeline.Plan { return personal.Plan(in.Slot, 8*postsPerStep) },
		func(tx *timeline.Tx, in *teamSlot) (deleted int, _ error) {
			list := post.TeamList(in.Team, in.Slot)
			for _, id := range list.Below(tx, top, postsPerStep) {
				if p, exists := post.Get(tx, id); exists {
					s.posts.remove(tx, &p)
					deleted++
				} else {
					list.Remove(tx, id)
				}
			}
			return deleted, nil
		})
	return func(ctx context.Context, team, from string) (personal.Progress, error) {
		slot := timeline.Slot(codec.Decode[uint64]([]byte(from)))
		end := min(slot+slotsPerStep, timeline.Slots)
		slot, err := timeline.Read(ctx, s.db, func(v *timeline.View) (timeline.Slot, error) {
			for slot < end && len(post.TeamList(team, slot).Below(v, top, 1)) == 0 {
				slot++
			}
			return slot, nil
		})
		progress := personal.Progress{Next: string(codec.Encode(uint64(slot))), Done: slot == timeline.Slots}
		if err == nil && slot < end {
			progress.Erased, err = deleteSome.Do(ctx, &teamSlot{team, slot})
		}
		return progress, err
	}
}
