package erasure

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// Deleting a team is one round of an erasure's job, over the parts that have an EraseTeam. The first of those takes
// the team from its users, so that they add nothing to it behind the others.

type teamRequest struct {
	Team string `json:"team" is:"required,id"`
}

func (r *teamRequest) plan() timeline.Plan { return timeline.Plan{Slot: timeline.SlotOf(r.Team)} }

func (s *Service) deleteTeam(ctx context.Context, r *teamRequest) (job, error) {
	if r.Team == account.EveryTeam {
		return job{}, problem.Invalid.Errorf("%s is not a team", account.EveryTeam)
	}
	return s.beginTeam.Do(ctx, r)
}

func (s *Service) runBeginTeam(tx *timeline.Tx, r *teamRequest) (job, error) {
	slot, parts := r.plan().Slot, s.teamParts()
	j := job{
		ID: tx.NewID(slot), Kind: "team_deletion", State: running, Team: r.Team, CreatedAt: api.TimeOf(tx.Now()),
		Progress: jobProgress{Step: parts[0].Name, Steps: len(parts)},
	}
	s.put(tx, j)
	s.rounds.Start(tx, slot, checkpoint{Job: j.ID, Team: r.Team})
	return j, nil
}

func (s *Service) teamParts() (parts []personal.Part) {
	for _, part := range s.parts {
		if part.EraseTeam != nil {
			parts = append(parts, personal.Part{Name: part.Name, Erase: part.EraseTeam},
				personal.Part{Name: "deliveries after " + part.Name, Erase: s.awaitDeliveries})
		}
	}
	return parts
}
