package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const typingPush api.Push[membership.Actor] = "typing"

// typing tells the other members who are connected now, or a thread's followers. Nothing is stored.
func (s *Service) typing(ctx context.Context, caller api.Caller, r *convRequest) (api.Empty, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	var granted permit
	if err == nil {
		granted, err = s.permitWrite(ctx, who)
	}
	if err != nil {
		return api.Empty{}, err
	}
	told, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) { return toldOfTyping(v, who, granted) })
	if err != nil {
		return api.Empty{}, err
	}
	frame, err := typingPush.Frame(who)
	for i := 0; i < len(told) && err == nil; i++ {
		s.options.DB.Hub().Publish(bus.Message{Topic: account.Topic(told[i]), Kind: bus.Frame, Data: frame})
	}
	return api.Empty{}, err
}

func toldOfTyping(v *timeline.View, a membership.Actor, granted permit) ([]string, error) {
	m, err := a.Member(v)
	if err := cmp.Or(err, granted.mayWrite(v, a, m, time.Now())); err != nil {
		return nil, err
	}
	if a.Conv.Kind == conv.Channel {
		return nil, problem.Invalid.Errorf("a channel has no typing")
	}
	return membership.Unblocked(v, a.User, conv.Without(deliveryOf(a.Conv).audience(v, a.Conv, a.Conv.Messages().Head(v).Seq+1), a.User)), nil
}
