package reach

import (
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// Standing is what a user is to a group or a channel. Its members may act on all but an Outsider, whatever their teams.
type Standing uint8

// The standings. An Applicant has asked to join.
const (
	Outsider Standing = iota
	Banned
	Applicant
	Member
)

// RefuseWriting returns the refusal, if any, for putting something before users outside a chat. There it cannot be
// a message request, so it is refused where a message would be one. With exempt, only a block refuses it.
func (r Rules) RefuseWriting(s timeline.Source, from string, users []string, exempt bool) error {
	if blocked := blockedAmong(s, from, users); len(blocked) > 0 {
		return problem.Forbidden.Errorf("there is a block between %s and %s", api.Quote(from), api.Quote(blocked[0]))
	}
	if !exempt && len(timeline.Filter(s, users, func(user string) bool { return r.AccessTo(s, from, user) != Open })) > 0 {
		return ErrClosed
	}
	return nil
}

// RefuseAdding is RefuseWriting for putting users in a group or a channel.
func (r Rules) RefuseAdding(s timeline.Source, from string, users []string, exempt bool) error {
	if blocked := blockedAmong(s, from, users); len(blocked) > 0 {
		return problem.Forbidden.Errorf("a block stops you from inviting %s", api.Quote(blocked[0]))
	}
	if exempt {
		return nil
	}
	if refusal := r.RefuseInvitation(s, from, users); refusal != nil {
		return refusal
	}
	return nil
}

func blockedAmong(s timeline.Source, one string, users []string) []string {
	return timeline.Filter(s, users, func(user string) bool { return relation.Get(s, one, user).Blocked() })
}
