package conversation

import (
	"cmp"
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// A user's counts live in their own shard, so they are read before a command, and writes that race can
// take a user a little past a limit.
const (
	maxConversations = 50_000
	maxChannels      = 500

	// One user can fill only this much of another's share.
	maxGroupsFromOne   = 1000
	maxChannelsFromOne = 50
)

// addedKey names how many groups or channels of a user another has put them in.
func addedKey(user string, k kind, adder string) timeline.Key {
	return account.Owner(user).Lookup("added\x00" + string(k) + "\x00" + adder)
}

func countAdded(tx *timeline.Tx, user string, k kind, adder string, change int64) {
	if adder == backend {
		return
	}
	key := addedKey(user, k, adder)
	if count := codec.Decode[int64](tx.Get(key)) + change; count > 0 {
		tx.Put(key, codec.Encode(count))
	} else {
		tx.Delete(key)
	}
}

// atLimit returns the refusal for giving a user another conversation of a kind, or nil.
// adder is who would put them in it, or backend if no share applies.
func atLimit(s timeline.Source, user string, k kind, adder string) *problem.Error {
	sum, what, limit, share := getSummary(s, user), "conversations", int64(maxConversations), int64(maxGroupsFromOne)
	have := sum.entries
	if k == channel {
		have, what, limit, share = sum.channels, "channels", maxChannels, maxChannelsFromOne
	}
	switch {
	case have >= limit:
		return problem.From(problem.Invalid.Errorf("%s already has %d %s, the most that a user may", api.Quote(user), limit, what))
	case have >= share && adder != backend && codec.Decode[int64](s.Get(addedKey(user, k, adder))) >= share:
		return problem.From(problem.Invalid.Errorf("you have already put %s in %d %ss, the most that one user may", api.Quote(user), share, k))
	}
	return nil
}

// firstAtLimit is atLimit for several users.
func firstAtLimit(s timeline.Source, k kind, adder string, users ...string) *problem.Error {
	return cmp.Or(timeline.Map(s, users, func(user string) *problem.Error { return atLimit(s, user, k, adder) })...)
}

func (s *Service) checkLimit(ctx context.Context, k kind, users ...string) (*problem.Error, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*problem.Error, error) { return firstAtLimit(v, k, backend, users...), nil })
}

// whoIsAtLimit returns the refusal for each of some users whom the backend can give no further conversation of a kind.
func (s *Service) whoIsAtLimit(ctx context.Context, k kind, users []string) (map[string]*problem.Error, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (map[string]*problem.Error, error) {
		refusals := map[string]*problem.Error{}
		for i, refusal := range timeline.Map(v, users, func(user string) *problem.Error { return atLimit(v, user, k, backend) }) {
			if refusal != nil {
				refusals[users[i]] = refusal
			}
		}
		return refusals, nil
	})
}

// checkOpening checks what only the first message of a direct conversation needs: that the peer, whom
// the request's field names, exists, and that neither user is at the limit.
func (s *Service) checkOpening(ctx context.Context, by actor, field string) (refusal *problem.Error, _ error) {
	c, peer := by.Conv, by.Conv.peer(by.User)
	if err := api.CheckID(field, peer); err != nil {
		return nil, err
	}
	active := s.active.Names()
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*problem.Error, error) {
		v.Prefetch(c.messages().HeadKey(), account.Key(peer), summaryKey(c.a), summaryKey(c.b))
		switch {
		case v.Get(account.Key(peer)) == nil:
			return nil, account.NotFound(peer)
		case c.messages().Head(v).Seq > 0:
			active.Add(c.name, struct{}{})
			return nil, nil
		}
		return firstAtLimit(v, direct, backend, c.a, c.b), nil
	})
}

// checkInvitations returns the refusal for a write that would really add these users to a group or a channel.
// The backend, acting as a user, may add anyone to any number.
func (s *Service) checkInvitations(ctx context.Context, field string, k kind, inviter api.Caller, users []string) (*problem.Error, error) {
	if err := s.options.Accounts.Require(ctx, field, users...); err != nil {
		return nil, err
	}
	adder := inviter.User
	if inviter.Admin {
		adder = backend
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (*problem.Error, error) {
		open := setOf(unblocked(v, inviter.User, users))
		for _, user := range users {
			if !open[user] {
				return problem.From(problem.Forbidden.Errorf("a block stops you from inviting %s", api.Quote(user))), nil
			}
		}
		return firstAtLimit(v, k, adder, users...), nil
	})
}
