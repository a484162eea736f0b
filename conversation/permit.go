package conversation

import (
	"context"
	"errors"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// permit is what a command needs to put anything new before other users. It says that no user of a direct chat
// is erased, which a command cannot read for itself. Only permitWrite and a send's checkOpening give one, and
// mayWrite refuses without it, so a write cannot leave that check out.
type permit bool

// permitWrite refuses a write to a direct chat, or to a thread in one, while either of its users is erased.
// A write that races with an erasure is caught when that job goes over the user's chats again.
func (s *Service) permitWrite(ctx context.Context, by actor) (permit, error) {
	c, active := by.Conv, s.active.Names()
	if c.isJoined() || active.Has(c.name) {
		return true, nil
	}
	if c.kind == direct {
		err := s.options.Accounts.Require(ctx, "conv", c.a, c.b)
		return err == nil, err
	}
	host, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (conv, error) { return c.host(v), nil })
	isStranger := host.kind == direct && by.User != backend && by.User != host.a && by.User != host.b
	if err != nil || host.kind == thread || isStranger { // the command refuses these, and gives nothing away
		return err == nil, err
	}
	granted, err := s.permitWrite(ctx, actor{host, by.User})
	if granted {
		active.Add(c.name, struct{}{})
	}
	return granted, err
}

var errNoPermit = errors.New("a write to a conversation has no permit")

// mayWrite refuses whatever would put new words before someone across a block, or from a member who is muted.
func (p permit) mayWrite(s timeline.Source, by actor, m member, now time.Time) error {
	host := actor{by.Conv.host(s), by.User}
	switch {
	case !bool(p):
		return errNoPermit
	case m.MutedUntil > api.TimeOf(now):
		return problem.Forbidden.Errorf("an admin has muted you until %s", m.MutedUntil.Time().Format(time.RFC3339))
	case host.Conv.kind == direct && by.User != backend && host.pair(s).Blocked():
		return problem.Forbidden.Errorf("one of the two users has blocked the other")
	}
	return nil
}
