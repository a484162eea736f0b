package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file takes messages out of one member's view, and nobody else's.

func (s *Service) beginHide(ctx context.Context, caller api.Caller, r *messageRequest) (api.Pending, error) {
	target, err := s.messageCommand(ctx, caller, *r)
	return s.hide.Bind(&target), err
}

func (s *Service) runHide(tx *timeline.Tx, in *messageCommand) (api.Empty, error) {
	c := in.Conv
	m, err := in.Member(tx)
	switch {
	case err != nil:
		return api.Empty{}, err
	case in.Seq <= m.Hidden || in.Seq > c.Messages().Head(tx).Seq:
		return api.Empty{}, conv.NoMessage(in.Seq)
	case !in.Shows(tx, m, in.Seq):
		return api.Empty{}, nil
	}
	c.HiddenFrom(in.User).Put(tx, in.Seq, true)
	c.MentionsOf(in.User).Put(tx, in.Seq, false)
	m.LastHidden = max(m.LastHidden, in.Seq)
	s.conceal(tx, in.Actor, m, conv.News{What: conv.WasHidden, Seq: in.Seq})
	return api.Empty{}, nil
}

// conceal stores a member who has hidden or cleared messages, and sees that no copy of those is pushed to them.
func (s *Service) conceal(tx *timeline.Tx, who membership.Actor, m membership.Member, n conv.News) {
	c := who.Conv
	membership.Put(tx, c, who.User, m)
	s.options.DB.Retract(tx, c.Owner)
	deliveryOf(c).concealed(tx, who, n.Seq)
	n.Unread = who.Unread(tx, m)
	s.tell(tx, c, []string{who.User}, n, nil)
	s.changed(tx, Read, c, m.Read, who.User)
}

// whoHid returns those of some members who have hidden a message.
func whoHid(s timeline.Source, c conv.Conv, users []string, seq uint64) []string {
	if seq > c.Settings(s).Concealed {
		return nil
	}
	return timeline.Filter(s, users, func(user string) bool {
		m, found := membership.Find(s, c, user)
		return found && seq <= m.LastHidden && c.HiddenFrom(user).Has(s, seq)
	})
}
