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
	"github.com/imserver/imserver/timeline/recent"
	"github.com/imserver/imserver/user/reach"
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
// is erased, and what the other's privacy allows, which a command cannot read for itself. Only permitWrite and
// a send's checkOpening give one, and mayWrite refuses without it, so a write cannot leave those checks out.
type permit uint8

const (
	noPermit permit = iota
	granted
	// asRequest and closed are for a stranger, whose reach.Access is ByRequest or Closed.
	asRequest
	closed
)

// permitWrite refuses a write to a direct chat, or to a thread in one, while either of its users is erased.
// A write that races with an erasure is caught when that job goes over the user's chats again.
func (s *Service) permitWrite(ctx context.Context, caller api.Caller, by membership.Actor) (permit, error) {
	c, active := by.Conv, s.active.Names()
	if c.IsJoined() || active.Has(c.Name) {
		return granted, nil
	}
	if c.Kind == conv.Direct {
		if err := s.options.Accounts.Require(ctx, "conv", c.A, c.B); err != nil {
			return noPermit, err
		}
		return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (permit, error) { return s.permitDirect(v, caller, by, active), nil })
	}
	host, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (conv.Conv, error) { return c.Host(v), nil })
	if err != nil {
		return noPermit, err
	}
	if isOutsider := by.User != conv.Backend && host.Excludes(by.User); host.Kind == conv.Thread || isOutsider {
		return granted, nil // the command refuses these, and gives nothing away
	}
	p, err := s.permitWrite(ctx, caller, membership.Actor{Conv: host, User: by.User})
	if err == nil && (host.IsJoined() || active.Has(host.Name)) {
		active.Add(c.Name, struct{}{})
	}
	return p, err
}

// permitDirect is permitWrite for a direct chat whose users exist. It adds the chat to active if it need not be asked again.
func (s *Service) permitDirect(from timeline.Source, caller api.Caller, by membership.Actor, active *recent.Map[struct{}]) permit {
	c, rules := by.Conv, s.options.Reach
	if membership.Exists(from, c) && rules.WritesFreely(from, c.A, c.B) && rules.WritesFreely(from, c.B, c.A) && !from.Failed() {
		active.Add(c.Name, struct{}{})
		return granted
	}
	if caller.Admin {
		return granted
	}
	return [...]permit{reach.Open: granted, reach.ByRequest: asRequest, reach.Closed: closed}[rules.AccessTo(from, by.User, c.Peer(by.User))]
}

var errNoPermit = errors.New("a write to a conversation has no permit")

// mayWrite is maySend for all that is not a message, none of which may be part of a message request.
func (p permit) mayWrite(s timeline.Source, by membership.Actor, m membership.Member, now time.Time) error {
	err := p.maySend(s, by, m, now)
	if err == nil && p.isRequest(s, by) {
		return errRequestOnly
	}
	return err
}

// maySend refuses whatever would put new words before someone across a block or against their privacy, or from
// a member who is muted.
func (p permit) maySend(s timeline.Source, by membership.Actor, m membership.Member, now time.Time) error {
	host := membership.Actor{Conv: by.Conv.Host(s), User: by.User}
	switch {
	case p == noPermit:
		return errNoPermit
	case m.MutedUntil > api.TimeOf(now):
		return problem.Forbidden.Errorf("an admin has muted you until %s", m.MutedUntil.Time().Format(time.RFC3339))
	case host.Conv.Kind == conv.Direct && by.User != conv.Backend && host.Pair(s).Blocked():
		return problem.Forbidden.Errorf("one of the two users has blocked the other")
	case p == closed:
		return reach.ErrClosed
	}
	return nil
}
