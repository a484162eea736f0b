package conversation

import (
	"context"
	"slices"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// This file answers the gate's questions about conversations.

// maxFootprintsRead bounds the search for where a user has written.
const maxFootprintsRead = 10_000

// Host implements control.Chats.
func (*Service) Host(s timeline.Source, thread string) string {
	c, err := conv.Parse(thread)
	if err != nil {
		return ""
	}
	parent, _ := c.Parent(s)
	return parent.Conv.Name
}

// HaveChatted implements control.Chats.
func (*Service) HaveChatted(s timeline.Source, a, b string) bool {
	return membership.Exists(s, conv.Between(a, b))
}

// Standing implements control.Chats.
func (*Service) Standing(s timeline.Source, viewer, name, user string) reach.Standing {
	c, err := conv.Parse(name)
	switch {
	case err != nil || !c.IsJoined() || !isIn(s, c, viewer):
	case isIn(s, c, user):
		return reach.Member
	case membership.HasAsked(s, c, user):
		return reach.Applicant
	case s.Get(membership.Bans(c).Key(user)) != nil:
		return reach.Banned
	}
	return reach.Outsider
}

func isIn(s timeline.Source, c conv.Conv, user string) bool {
	_, found := membership.Find(s, c, user)
	return found
}

// ShowsAnywhere implements control.Chats.
func (s *Service) ShowsAnywhere(ctx context.Context, viewer, user string) (bool, error) {
	var written []string
	for from := ""; len(written) < maxFootprintsRead; {
		found, next, err := account.Footprints(ctx, s.options.DB, user, chatSort, from, maxFootprintsRead-len(written))
		if err != nil {
			return false, err
		}
		if from = next; len(found) == 0 {
			break
		}
		for _, f := range found {
			written = append(written, f.Name)
		}
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (bool, error) {
		places := chatlist.ConversationsOf(v, user)
		for _, name := range slices.Compact(written) {
			places = append(places, conv.ParseStored(v, name))
		}
		shared := timeline.Map(v, places, func(c conv.Conv) bool { return c.Kind != conv.Direct && isIn(v, c.Host(v), viewer) })
		return slices.Contains(shared, true), nil
	})
}
