package conversation

import (
	"context"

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
	m, err := in.member(tx)
	switch {
	case err != nil:
		return api.Empty{}, err
	case in.Seq <= m.Hidden || in.Seq > c.messages().Head(tx).Seq:
		return api.Empty{}, noMessage(in.Seq)
	case !in.shows(tx, m, in.Seq):
		return api.Empty{}, nil
	}
	c.hiddenFrom(in.User).put(tx, in.Seq, true)
	c.mentionsOf(in.User).put(tx, in.Seq, false)
	m.LastHidden = max(m.LastHidden, in.Seq)
	s.conceal(tx, in.actor, m, news{what: wasHidden, seq: in.Seq})
	return api.Empty{}, nil
}

// conceal stores a member who has hidden or cleared messages, and sees that no copy of those is pushed to them.
func (s *Service) conceal(tx *timeline.Tx, who actor, m member, n news) {
	c := who.Conv
	c.putMember(tx, who.User, m)
	s.options.DB.Retract(tx, c.owner)
	c.delivery().concealed(tx, who, n.seq)
	n.unread = who.unread(tx, m)
	s.tell(tx, c, []string{who.User}, n, nil)
	s.changed(tx, Read, c, m.Read, who.User)
}

// whoHid returns those of some members who have hidden a message.
func (c conv) whoHid(s timeline.Source, users []string, seq uint64) (hid []string) {
	if seq > c.settings(s).Concealed {
		return nil
	}
	for i, m := range c.findMembers(s, users) {
		if m != nil && seq <= m.LastHidden && c.hiddenFrom(users[i]).has(s, seq) {
			hid = append(hid, users[i])
		}
	}
	return hid
}
