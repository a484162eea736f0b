package conversation

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type markRequest struct {
	Conv string  `json:"conv" is:"required,as=Conv"`
	Seq  *uint64 `json:"seq" is:"required"`
}

type markCommand struct {
	actor
	What newsType `json:"what"`
	Seq  uint64   `json:"seq"`
}

func (s *Service) beginMark(what newsType) func(context.Context, api.Caller, *markRequest) (api.Pending, error) {
	return func(ctx context.Context, caller api.Caller, r *markRequest) (api.Pending, error) {
		who, err := s.actor(ctx, caller, r.Conv)
		if err != nil {
			return nil, err
		}
		if r.Seq == nil {
			return nil, problem.Invalid.Errorf("seq is required")
		}
		return s.thenView(ctx, who, s.mark.Bind(&markCommand{who, what, *r.Seq})), nil
	}
}

func (s *Service) runMark(tx *timeline.Tx, in *markCommand) (api.Empty, error) {
	c := in.Conv
	m, err := in.member(tx)
	if err != nil {
		return api.Empty{}, err
	}
	n, mark := news{what: in.What, user: in.User, seq: min(in.Seq, c.messages().Head(tx).Seq)}, &m.Delivered
	if in.What == wasRead {
		mark = &m.Read
	}
	if n.seq <= *mark {
		return api.Empty{}, nil
	}
	*mark = n.seq
	c.putMember(tx, in.User, m)
	if in.What == wasRead {
		n.unread = in.unread(tx, m)
		s.changed(tx, Read, c, n.seq, in.User)
	}
	// Telling a whole group of each member's mark would cost the square of its size.
	told := []string{in.User}
	if c.kind == direct {
		told = c.roster(tx)
	}
	s.tell(tx, c, told, n, timeline.EncodeJSON(tx, markData{c.name, n.seq, in.User}))
	return api.Empty{}, nil
}
