package conversation

import (
	"context"
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// This file has users follow threads and stop, by their own choice or because their list has dropped one.

type followCommand struct {
	membership.Actor
	Follows bool `json:"follows"`
}

func (in *followCommand) plan() timeline.Plan {
	return timeline.Plan{Slot: in.Conv.Owner.Slot(), Urgent: !in.Follows}
}

func (s *Service) beginFollow(follows bool) func(context.Context, api.Caller, *convRequest) (api.Pending, error) {
	return func(ctx context.Context, caller api.Caller, r *convRequest) (api.Pending, error) {
		who, err := s.actor(ctx, caller, r.Conv)
		if err == nil && who.Conv.Kind != conv.Thread {
			err = problem.Invalid.Errorf("only a thread can be followed")
		}
		return s.thenView(who, s.follow.Bind(&followCommand{who, follows})), err
	}
}

func (s *Service) runFollow(tx *timeline.Tx, in *followCommand) (api.Empty, error) {
	c, n := in.Conv, conv.News{What: conv.WasUpdated}
	_, err := in.Member(tx)
	switch followers := membership.Roster(tx, c); {
	case err != nil || slices.Contains(followers, in.User) == in.Follows:
		return api.Empty{}, err
	case !in.Follows:
		s.unfollow(tx, in.Actor)
	case len(followers) >= membership.MaxMembers:
		return api.Empty{}, problem.Invalid.Errorf("a thread may have at most %d followers", membership.MaxMembers)
	default:
		membership.Follow(tx, c, in.User)
		n.ID = c.Messages().Head(tx).ID // which gives it a place in their list
	}
	s.tell(tx, c, []string{in.User}, n, nil)
	return api.Empty{}, nil
}

// unfollow takes a thread from a user's list, by which their erasure would have found it. So what they have set
// there gets a footprint, and what others' mentions alone have made goes now.
func (s *Service) unfollow(tx *timeline.Tx, who membership.Actor) {
	c := who.Conv
	membership.Unfollow(tx, c, who.User)
	s.tell(tx, c, []string{who.User}, conv.News{What: conv.WasExpired}, nil)
	if tx.Get(membership.Key(c, who.User)) == nil {
		return
	}
	m, _ := membership.Find(tx, c, who.User)
	if m != (membership.Member{Role: m.Role, MutedUntil: m.MutedUntil, LastMention: m.LastMention}) {
		s.noteFootprint(tx, who, c.Messages().Head(tx).Seq)
	} else {
		tx.Delete(membership.Key(c, who.User))
		membership.Forget(tx, c, who.User, m)
	}
}

// newUnfollowing returns the fan-out whose targets are threads that a list has dropped, and whose payload is its user.
func (s *Service) newUnfollowing() *timeline.Fanout {
	return timeline.NewFanout(s.options.DB, timeline.FanoutSpec{
		Name: "thread.unfollow", Lane: timeline.Feed,
		Owner: func(thread string) timeline.Owner {
			c, _ := conv.Parse(thread) // a list holds only names that were checked
			return c.Owner
		},
		Land: func(tx *timeline.Tx, thread string, user, _ []byte) {
			s.unfollow(tx, membership.Actor{Conv: conv.ParseStored(tx, thread), User: string(user)})
		},
	})
}
