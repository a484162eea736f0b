package conversation

import (
	"context"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

const maxConversations = 50_000

// checkRoom returns the refusal for a write that would give these users a new conversation, if any is
// full. Their counts live in other shards, so writes that race can take a user a little past the limit.
func checkRoom(ctx context.Context, store timeline.Reader, users ...string) (*problem.Error, error) {
	keys := make([]timeline.Key, len(users))
	for i, user := range users {
		keys[i] = entryCountKey(user)
	}
	return timeline.Read(ctx, store, func(v *timeline.View) (*problem.Error, error) {
		v.Prefetch(keys...)
		for _, user := range users {
			if entryCount(v, user) >= maxConversations {
				return problem.From(problem.Invalid.Errorf("%s already has %d conversations, the most that a user may", api.Quote(user), maxConversations)), nil
			}
		}
		return nil, nil
	})
}

// checkOpening checks what only the first message of a direct conversation needs: that the peer, whom
// the request's field names, exists, and that both users have room.
func (s *Service) checkOpening(ctx context.Context, by actor, field string) (noRoom *problem.Error, _ error) {
	c, peer := by.Conv, by.Conv.peer(by.User)
	if err := api.CheckID(field, peer); err != nil {
		return nil, err
	}
	opened, err := timeline.Read(ctx, s.options.Engine, func(v *timeline.View) (bool, error) { return c.messages().Head(v).Seq > 0, nil })
	if opened {
		s.active.Add(c.name, struct{}{})
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := s.options.Accounts.Require(ctx, field, peer); err != nil {
		return nil, err
	}
	return checkRoom(ctx, s.options.Engine, c.a, c.b)
}
