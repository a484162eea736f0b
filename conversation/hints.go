package conversation

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// This file has what members tell those who are connected now. Nothing of it is stored.

const (
	typingPush api.Push[membership.Actor] = "typing"
	signalPush api.Push[signalData]       = "signal"
	readPush   api.Push[markData]         = "read"
)

type signalRequest struct {
	convRequest
	Custom api.Custom `json:"custom" is:"required"`
}

type signalData struct {
	membership.Actor
	Custom api.Custom `json:"custom"`
}

func (s *Service) typing(ctx context.Context, caller api.Caller, r *convRequest) (api.Empty, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err != nil {
		return api.Empty{}, err
	}
	told, err := s.whoMayHear(ctx, caller, who)
	return api.Empty{}, cmp.Or(err, publishHint(ctx, s, typingPush, who, told))
}

// beginSignal publishes before it returns, so that one connection's signals keep their order.
func (s *Service) beginSignal(ctx context.Context, caller api.Caller, r *signalRequest) (api.Pending, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err != nil {
		return nil, err
	}
	if who.Conv.Kind != conv.Direct && who.Conv.Kind != conv.Group {
		return nil, problem.Invalid.Errorf("only a direct chat or a group has signals")
	}
	told, err := s.whoMayHear(ctx, caller, who)
	if err != nil {
		return nil, err
	}
	refusal, err := s.countStranger(ctx, caller, who, "")
	if refusal != nil {
		return nil, refusal
	}
	if err == nil {
		err = publishHint(ctx, s, signalPush, signalData{who, r.Custom}, told)
	}
	return func(_ context.Context, done func(any, error)) { done(api.Empty{}, nil) }, err
}

// whoMayHear returns the other members, or a thread's followers, for a hint that needs the right to write.
// Across a message request there are none.
func (s *Service) whoMayHear(ctx context.Context, caller api.Caller, who membership.Actor) ([]string, error) {
	p, err := s.permitWrite(ctx, caller, who)
	if err != nil {
		return nil, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]string, error) {
		m, err := who.Member(v)
		if err := cmp.Or(err, p.maySend(v, who, m, time.Now())); err != nil {
			return nil, err
		}
		if p.isRequest(v, who) || membership.RequestedOf(v, who.Conv.Host(v)) != "" {
			return nil, nil
		}
		others, err := deliveryOf(who.Conv).toldOfTyping(v, who)
		if len(others) > smallAudience {
			others = s.connected(ctx, others)
		}
		if who.Conv.Kind == conv.Thread { // whose followers may have left its parent's conversation
			others = membership.WhoMayRead(v, who.Conv, others, math.MaxUint64)
		}
		return inTouch(v, who, others), err
	})
}

// connected returns those of some users who have a socket on any node. It reads no rows.
func (s *Service) connected(ctx context.Context, users []string) (connected []string) {
	for i, online := range s.options.Online(ctx, users) {
		if online {
			connected = append(connected, users[i])
		}
	}
	return connected
}

// inTouch returns those of some members who are still in the conversation's team, and have no block with one of them.
func inTouch(s timeline.Source, who membership.Actor, members []string) []string {
	members = timeline.Filter(s, members, func(user string) bool { return !membership.IsOutsider(s, who.Conv, user) })
	return membership.Unblocked(s, who.User, members)
}

func publishHint[T any](ctx context.Context, s *Service, push api.Push[T], data T, users []string) error {
	timeline.AddWork(ctx, len(users))
	frame, err := push.Frame(data)
	for i := 0; i < len(users) && err == nil; i++ {
		s.options.DB.Hub().Publish(bus.Message{Topic: account.Topic(users[i]), Kind: bus.Frame, Data: frame})
	}
	return err
}
