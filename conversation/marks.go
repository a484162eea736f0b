package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

type markRequest struct {
	Conv string  `json:"conv" is:"required,as=Conv"`
	Seq  *uint64 `json:"seq" is:"required"`
}

type markCommand struct {
	membership.Actor
	What conv.NewsType `json:"what"`
	Seq  uint64        `json:"seq"`
}

func (s *Service) beginMark(what conv.NewsType) func(context.Context, api.Caller, *markRequest) (api.Pending, error) {
	return func(ctx context.Context, caller api.Caller, r *markRequest) (api.Pending, error) {
		who, err := s.actor(ctx, caller, r.Conv)
		return s.thenView(ctx, who, s.mark.Bind(&markCommand{who, what, *r.Seq})), err
	}
}

func (s *Service) runMark(tx *timeline.Tx, in *markCommand) (api.Empty, error) {
	c := in.Conv
	m, err := in.Member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	n, mark := conv.News{What: in.What, User: in.User, Seq: min(in.Seq, c.Messages().Head(tx).Seq)}, &m.Delivered
	if in.What == conv.WasRead {
		mark = &m.Read
	}
	if n.Seq <= *mark {
		return api.Empty{}, nil
	}
	*mark = n.Seq
	membership.Put(tx, c, in.User, m)
	if in.What == conv.WasRead {
		n.Unread = in.Unread(tx, m)
		s.changed(tx, Read, c, n.Seq, in.User)
	}
	// Telling a whole group of each member's mark would cost the square of its size.
	told := []string{in.User}
	if c.Kind == conv.Direct {
		told = membership.Roster(tx, c)
	}
	s.tell(tx, c, told, n, timeline.EncodeJSON(tx, markData{c.Name, n.Seq, in.User}))
	return api.Empty{}, nil
}
