package erasure

import (
	"context"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// A recall takes back what a user has written since a time. It is one round of an erasure's job, over the parts
// that have a Recall, and leaves the account alone.

type recallRequest struct {
	userRequest
	Since api.Time `json:"since" is:"required"`
}

func (r *recallRequest) plan() timeline.Plan { return account.Plan(&r.User) }

func (s *Service) recall(ctx context.Context, r *recallRequest) (job, error) {
	return s.beginRecall.Do(ctx, r)
}

func (s *Service) runBeginRecall(tx *timeline.Tx, r *recallRequest) (job, error) {
	if _, exists := account.Get(tx, r.User); !exists {
		return job{}, account.NotFound(r.User)
	}
	slot, parts := account.Slot(r.User), s.recallParts(r.Since)
	j := job{
		ID: tx.NewID(slot), Kind: "recall", State: running, User: r.User, Since: r.Since, CreatedAt: api.TimeOf(tx.Now()),
		Progress: jobProgress{Step: parts[0].Name, Steps: len(parts)},
	}
	s.put(tx, j)
	s.rounds.Start(tx, slot, checkpoint{User: r.User, Job: j.ID, Since: r.Since})
	return j, nil
}

func (s *Service) recallParts(since api.Time) []personal.Part {
	parts := slices.Clone(s.parts[:s.preparing])
	for _, part := range s.parts {
		if part.Recall != nil {
			parts = append(parts, personal.Part{Name: part.Name, Erase: part.Recall(since.Time())})
		}
	}
	return append(parts, personal.Part{Name: "deliveries", Erase: s.awaitDeliveries})
}
