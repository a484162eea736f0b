package conversation

import (
	"context"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/reach"
)

// countStranger counts the other user of a direct chat, or of a thread in one, towards the writer's limit.
// The refusal is for the command to give, unless the write turns out to be a resend or to change nothing.
func (s *Service) countStranger(ctx context.Context, caller api.Caller, by membership.Actor, clientID string) (*problem.Error, error) {
	if s.options.Reach.StrangerLimit == 0 || caller.Admin || by.Conv.IsJoined() || s.active.Names().Has(by.Conv.Name) {
		return nil, nil
	}
	return s.strangers.Count(ctx, by.User, func(from timeline.Source) []string {
		host := membership.Actor{Conv: by.Conv.Host(from), User: by.User}
		if host.Conv.Kind != conv.Direct || host.Conv.Excludes(by.User) || host.Pair(from).Blocked() || isResend(from, by.Conv.Owner.Once(by.User, clientID)) {
			return nil
		}
		return []string{host.Conv.Peer(by.User)}
	})
}

func isResend(s timeline.Source, once timeline.Once) bool {
	keys := once.Keys()
	return len(keys) > 0 && s.Get(keys[0]) != nil
}

// Strangers returns the count of each user's strangers, to which the gate adds those whom they invite or call.
func (s *Service) Strangers() *reach.Strangers { return s.strangers }
