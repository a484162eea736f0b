package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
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
	told, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		m, err := who.Member(v)
		if err := cmp.Or(err, granted.mayWrite(v, who, m, time.Now())); err != nil {
			return nil, err
		}
		return deliveryOf(who.Conv).toldOfTyping(v, who)
	})
	if err != nil {
		return api.Empty{}, err
	}
	frame, err := typingPush.Frame(who)
	for i := 0; i < len(told) && err == nil; i++ {
		s.options.DB.Hub().Publish(bus.Message{Topic: account.Topic(told[i]), Kind: bus.Frame, Data: frame})
	}
	return api.Empty{}, err
}
