package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type markRequest struct {
	Conv string  `json:"conv" is:"required,as=Conv"`
	Seq  *uint64 `json:"seq" is:"required"`
}

type markCommand struct {
	membership.Actor
	What conv.NewsType `json:"what"`
	Seq  uint64        `json:"seq"`
	// Parted says that the two users of a direct chat no longer exist for each other, which a command cannot read.
	Parted bool `json:"parted,omitzero"`
}

// showsMarks reports whether a member may see how far another has got. In a direct chat or its threads, they may
// not across a message request, nor once the two share no team.
func (s *Service) showsMarks(from timeline.Source, viewer membership.Actor, of string) bool {
	host := viewer.Conv.Host(from)
	return host.Kind != conv.Direct || viewer.User == of || viewer.User == conv.Backend ||
		membership.RequestedOf(from, host) != of && s.options.Reach.Meet(from, viewer.User, of)
}

func (s *Service) beginMark(what conv.NewsType) func(context.Context, api.Caller, *markRequest) (api.Pending, error) {
	return func(ctx context.Context, caller api.Caller, r *markRequest) (api.Pending, error) {
		who, err := s.actor(ctx, caller, r.Conv)
		in := &markCommand{Actor: who, What: what, Seq: *r.Seq}
		if c := who.Conv; err == nil && c.Kind == conv.Direct {
			in.Parted, err = timeline.Read(ctx, s.options.DB, func(v *timeline.View) (bool, error) {
				account.Prefetch(v, []string{c.A, c.B})
				return !s.options.Reach.Meet(v, c.A, c.B), nil
			})
		}
		mark := s.mark.Bind(in)
		if what == conv.WasRead && who.Conv.Kind == conv.Group {
			mark = s.thenHintRead(who, mark)
		}
		return s.thenView(who, mark), err
	}
}

// runMark returns where the mark has moved to, or 0 if it has not.
func (s *Service) runMark(tx *timeline.Tx, in *markCommand) (uint64, error) {
	c := in.Conv
	m, err := in.Member(tx)
	if err != nil {
		return 0, err
	}
	n, mark := conv.News{What: in.What, User: in.User, Seq: min(in.Seq, c.Messages().Head(tx).Seq)}, &m.Delivered
	if in.What == conv.WasRead {
		mark = &m.Read
	}
	if n.Seq <= *mark {
		return 0, nil
	}
	*mark = n.Seq
	membership.Put(tx, c, in.User, m)
	if in.What == conv.WasRead {
		n.Unread = in.Unread(tx, m)
	}
	// Telling a whole group of each member's mark would cost the square of its size.
	told := []string{in.User}
	if c.Kind == conv.Direct && !in.Parted && membership.RequestedOf(tx, c) != in.User {
		told = membership.Roster(tx, c)
	}
	s.tell(tx, c, told, n, timeline.EncodeJSON(tx, markData{c.Name, n.Seq, in.User}))
	return n.Seq, nil
}

// passOwn moves a sender's read mark to their new message, unless that is unattended and would pass messages that they
// have not seen. It reports whether the mark moved.
func passOwn(tx *timeline.Tx, in *sendCommand, sender *membership.Member, seq uint64) bool {
	if in.Unattended && in.Unread(tx, *sender) > 0 && sender.AddUnattended(seq) {
		return false
	}
	sender.Read, sender.Unattended = seq, ""
	return true
}

// beginHide takes a message out of one member's view, and nobody else's.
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
