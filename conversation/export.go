package conversation

import (
	"context"
	"math"
	"slices"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// exportedConversation is what a user has set of one conversation.
type exportedConversation struct {
	Conv         conv.Conv           `json:"conv"`
	Name         string              `json:"name,omitzero"`
	Role         string              `json:"role"`
	ReadSeq      uint64              `json:"read_seq"`
	Muted        bool                `json:"muted"`
	Pinned       bool                `json:"pinned"`
	Archived     bool                `json:"archived"`
	Notify       string              `json:"notify,omitzero"`
	SnoozedUntil api.Time            `json:"snoozed_until,omitzero"`
	Draft        string              `json:"draft,omitzero"`
	Invites      []membership.Invite `json:"invites,omitempty"`
}

// exportConversations writes those that a user is in, and their messages in the direct ones.
func (s *Service) exportConversations(ctx context.Context, user string, write personal.Writer) error {
	all, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) ([]conv.Conv, error) { return chatlist.ConversationsOf(v, user), nil })
	if err != nil {
		return err
	}
	for _, c := range all {
		who := membership.Actor{Conv: c, User: user}
		if err := personal.Read(ctx, s.options.DB, func(from timeline.Source) error { return exportMembership(from, who, write) }); err != nil {
			return err
		}
		for after, more := uint64(0), isReadWhole(c); more && err == nil; {
			before := after
			err = personal.Read(ctx, s.options.DB, func(from timeline.Source) (err error) {
				after, err = exportSome(from, who, after, math.MaxInt64, write)
				return err
			})
			more = after > before
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func exportMembership(s timeline.Source, a membership.Actor, write personal.Writer) error {
	c := a.Conv
	m, isMember := membership.Find(s, c, a.User)
	if !isMember {
		return nil
	}
	line := exportedConversation{c, NameOf(s, c.Name), m.Role.String(), m.Read, m.Muted, m.Pinned, m.Archived, m.Notify, m.SnoozedUntil, m.Draft, nil}
	if m.MadeInvites {
		line.Invites = slices.DeleteFunc(membership.AllInvites(s, c), func(i membership.Invite) bool { return i.CreatedBy != a.User })
	}
	return write("conversation", line)
}

func exportRun(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	who := membership.Actor{Conv: conv.ParseStored(s, f.Name), User: user}
	for after, last := runOf(f); ; {
		passed, err := exportSome(s, who, after, last, write)
		if err != nil || passed == after {
			return err
		}
		after = passed
	}
}

// exportSome writes some of the user's messages, and their parts in others', after a seq, and returns the seq that it has passed.
func exportSome(s timeline.Source, a membership.Actor, after, last uint64, write personal.Writer) (passed uint64, _ error) {
	c := a.Conv
	admin, err := membership.Actor{Conv: c, User: conv.Backend}.Member(s)
	if err != nil { // it has been deleted
		return after, nil
	}
	events, passed := nextMessages(s, c, max(after, admin.Floor()), last)
	expired := expiry.Expired(s, c)
	events = slices.DeleteFunc(events, func(e timeline.Event[conv.Stored]) bool { return expired.Has(e.Seq) })
	lines := timeline.Map(s, events, func(e timeline.Event[conv.Stored]) (lines []*exportLine) {
		m := conv.StoredOf(e)
		if m.From == a.User && parseMessage(s, m).isWritten() {
			lines = append(lines, &exportLine{"message", render(s, m, c, conv.Backend)})
		}
		for _, part := range allParts {
			if line := part.export(s, a, m); line != nil {
				lines = append(lines, line)
			}
		}
		return lines
	})
	for _, line := range slices.Concat(lines...) {
		if err := write(line.lineType, line.data); err != nil {
			return after, err
		}
	}
	return passed, nil
}

// isWritten reports whether a message still holds what a user wrote.
func (m *message) isWritten() bool { return !m.Recalled && m.System == nil }
