package chatlist

import (
	"cmp"
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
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
	// Message requests have a limit of their own, so that strangers cannot use up the first.
	maxRequests = 5000

	// One user can fill only this much of another's share.
	maxGroupsFromOne   = 1000
	maxChannelsFromOne = 50
)

// addedKey names how many groups or channels of a user another has put them in.
func addedKey(user string, k conv.Kind, adder string) timeline.Key {
	return account.Owner(user).Lookup("added\x00" + string(k) + "\x00" + adder)
}

func countAdded(tx *timeline.Tx, user string, k conv.Kind, adder string, change int64) {
	if adder == conv.Backend {
		return
	}
	key := addedKey(user, k, adder)
	if count := codec.Decode[int64](tx.Get(key)) + change; count > 0 {
		tx.Put(key, codec.Encode(count))
	} else {
		tx.Delete(key)
	}
}

// AtLimit returns the refusal for giving a user another conversation of a kind, or nil.
// adder is who would put them in it, or backend if no share applies.
func AtLimit(s timeline.Source, user string, k conv.Kind, adder string) *problem.Error {
	sum, what, limit, share := getSummary(s, user), "conversations", int64(maxConversations), int64(maxGroupsFromOne)
	have := sum.conversations()
	if k == conv.Channel {
		have, what, limit, share = sum.channels, "channels", maxChannels, maxChannelsFromOne
	}
	switch {
	case have >= limit:
		return problem.From(problem.Invalid.Errorf("%s already has %d %s, the most that a user may", api.Quote(user), limit, what))
	case have >= share && adder != conv.Backend && codec.Decode[int64](s.Get(addedKey(user, k, adder))) >= share:
		return problem.From(problem.Invalid.Errorf("you have already put %s in %d %ss, the most that one user may", api.Quote(user), share, k))
	}
	return nil
}

// firstAtLimit is AtLimit for several users.
func firstAtLimit(s timeline.Source, k conv.Kind, adder string, users ...string) *problem.Error {
	return cmp.Or(timeline.Map(s, users, func(user string) *problem.Error { return AtLimit(s, user, k, adder) })...)
}

func (l *Lists) CheckLimit(ctx context.Context, k conv.Kind, users ...string) (*problem.Error, error) {
	return timeline.Read(ctx, l.db, func(v *timeline.View) (*problem.Error, error) { return firstAtLimit(v, k, conv.Backend, users...), nil })
}

// WhoIsAtLimit returns the refusal for each of some users whom the backend can give no further conversation of a kind.
func (l *Lists) WhoIsAtLimit(ctx context.Context, k conv.Kind, users []string) (map[string]*problem.Error, error) {
	return timeline.Read(ctx, l.db, func(v *timeline.View) (map[string]*problem.Error, error) { return RefusalsAtLimit(v, k, users), nil })
}

// RefusalsAtLimit is WhoIsAtLimit within a read.
func RefusalsAtLimit(s timeline.Source, k conv.Kind, users []string) map[string]*problem.Error {
	refusals := map[string]*problem.Error{}
	for i, refusal := range timeline.Map(s, users, func(user string) *problem.Error { return AtLimit(s, user, k, conv.Backend) }) {
		if refusal != nil {
			refusals[users[i]] = refusal
		}
	}
	return refusals
}

// CheckOpening checks what only the first message of a direct conversation needs: that the peer exists, and
// that neither user is at the limit. If the peer exists it calls isRequest, once its rows have been fetched.
func CheckOpening(s timeline.Source, by membership.Actor, isRequest func() bool) (refusal *problem.Error, _ error) {
	c, peer := by.Conv, by.Conv.Peer(by.User)
	s.Prefetch(c.Messages().HeadKey(), account.Key(c.A), account.Key(c.B))
	if s.Get(account.Key(peer)) == nil {
		return nil, account.NotFound(peer)
	}
	switch request := isRequest(); {
	case c.Messages().Head(s).Seq > 0:
		return nil, nil
	case request && Requests(s, peer) >= maxRequests:
		return problem.From(problem.Invalid.Errorf("%s already has %d message requests, the most that a user may", api.Quote(peer), maxRequests)), nil
	}
	return firstAtLimit(s, conv.Direct, conv.Backend, c.A, c.B), nil
}

// CheckInvitations returns the refusal, for their limits, of a write that would really add these users to a group or a channel.
// The backend, acting as a user, may add anyone to any number.
func (l *Lists) CheckInvitations(ctx context.Context, field string, k conv.Kind, inviter api.Caller, users []string) (*problem.Error, error) {
	if err := l.accounts.Require(ctx, field, users...); err != nil {
		return nil, err
	}
	adder := inviter.User
	if inviter.Admin {
		adder = conv.Backend
	}
	return timeline.Read(ctx, l.db, func(v *timeline.View) (*problem.Error, error) {
		return firstAtLimit(v, k, adder, users...), nil
	})
}
