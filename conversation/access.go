package conversation

import (
	"context"
	"errors"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func (s *Service) actor(ctx context.Context, caller api.Caller, name string) (membership.Actor, error) {
	if caller.User == conv.Backend && caller.Admin {
		c, err := conv.Parse(name)
		return membership.Actor{Conv: c, User: conv.Backend}, err
	}
	c, err := membership.ParseOwn(caller.User, name)
	if err == nil && c.Kind == conv.Direct {
		err = s.options.Accounts.RequireEver(ctx, "conv", c.Peer(caller.User))
	}
	who := membership.Actor{Conv: c, User: caller.User}
	if err == nil {
		err = s.checkTeam(ctx, who)
	}
	return who, err
}

// joinedActor is actor for what only a group or a channel has.
func (s *Service) joinedActor(ctx context.Context, caller api.Caller, name string) (membership.Actor, error) {
	who, err := s.actor(ctx, caller, name)
	if err == nil && !who.Conv.IsJoined() {
		err = problem.Invalid.Errorf("only a group's or a channel's members can change")
	}
	return who, err
}

// readAs reads the store for a caller, in the conversation that they name.
func readAs[T any](ctx context.Context, s *Service, caller api.Caller, name string, read func(*timeline.View, membership.Actor) (T, error)) (none T, _ error) {
	who, err := s.actor(ctx, caller, name)
	if err != nil {
		return none, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (T, error) { return read(v, who) })
}

// asBackend turns a user's operation into the admin's.
func asBackend[Request, Response any](handle func(context.Context, api.Caller, *Request) (Response, error)) func(context.Context, *Request) (Response, error) {
	return func(ctx context.Context, r *Request) (Response, error) {
		return handle(ctx, api.Caller{Admin: true}, r)
	}
}

type convRequest struct {
	Conv string `json:"conv" is:"required,as=Conv"`
}

type convListRequest struct {
	convRequest
	api.Page
}

// permit is what a command needs to put anything new before other users. It says that no user of a direct chat
// is erased, which a command cannot read for itself. Only permitWrite and a send's CheckOpening give one, and
// mayWrite refuses without it, so a write cannot leave that check out.
type permit bool

// permitWrite refuses a write to a direct chat, or to a thread in one, while either of its users is erased.
// A write that races with an erasure is caught when that job goes over the user's chats again.
func (s *Service) permitWrite(ctx context.Context, by membership.Actor) (permit, error) {
	c, active := by.Conv, s.active.Names()
	if c.IsJoined() || active.Has(c.Name) {
		return true, nil
	}
	if c.Kind == conv.Direct {
		err := s.options.Accounts.Require(ctx, "conv", c.A, c.B)
		return err == nil, err
	}
	host, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (conv.Conv, error) { return c.Host(v), nil })
	isStranger := by.User != conv.Backend && host.Excludes(by.User)
	if err != nil || host.Kind == conv.Thread || isStranger { // the command refuses these, and gives nothing away
		return err == nil, err
	}
	granted, err := s.permitWrite(ctx, membership.Actor{Conv: host, User: by.User})
	if granted {
		active.Add(c.Name, struct{}{})
	}
	return granted, err
}

var errNoPermit = errors.New("a write to a conversation has no permit")

// mayWrite refuses whatever would put new words before someone across a block, or from a member who is muted.
func (p permit) mayWrite(s timeline.Source, by membership.Actor, m membership.Member, now time.Time) error {
	host := membership.Actor{Conv: by.Conv.Host(s), User: by.User}
	switch {
	case !bool(p):
		return errNoPermit
	case m.MutedUntil > api.TimeOf(now):
		return problem.Forbidden.Errorf("an admin has muted you until %s", m.MutedUntil.Time().Format(time.RFC3339))
	case host.Conv.Kind == conv.Direct && by.User != conv.Backend && host.Pair(s).Blocked():
		return problem.Forbidden.Errorf("one of the two users has blocked the other")
	}
	return nil
}
