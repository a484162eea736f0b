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
	var p permit
	if err == nil {
		p, err = s.permitWrite(ctx, caller, who)
	}
	if err != nil {
		return api.Empty{}, err
	}
	told, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		m, err := who.Member(v)
		if err := cmp.Or(err, p.maySend(v, who, m, time.Now())); err != nil {
			return nil, err
		}
		if p.isRequest(v, who) || membership.RequestedOf(v, who.Conv.Host(v)) != "" {
			return nil, nil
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
