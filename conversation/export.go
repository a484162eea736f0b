package conversation

import (
	"context"
	"math"
	"slices"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// exportedConversation is what a user has set of one conversation.
type exportedConversation struct {
	Conv     conv     `json:"conv"`
	Name     string   `json:"name,omitzero"`
	Role     string   `json:"role"`
	ReadSeq  uint64   `json:"read_seq"`
	Muted    bool     `json:"muted"`
	Pinned   bool     `json:"pinned"`
	Archived bool     `json:"archived"`
	Invites  []invite `json:"invites,omitempty"`
}

// exportConversations writes those that a user is in, and their messages in the direct ones.
func (s *Service) exportConversations(ctx context.Context, user string, write personal.Writer) error {
	all, err := timeline.Read(ctx, s.options.DB, func(v *timeline.View) (all []conv, _ error) {
		for _, e := range allEntries(v, user) {
			all = append(all, storedConv(v, e.conv))
		}
		return append(all, joinedChannels(v, user)...), nil
	})
	if err != nil {
		return err
	}
	for _, c := range all {
		who := actor{c, user}
		if err := personal.Read(ctx, s.options.DB, func(from timeline.Source) error { return who.exportStanding(from, write) }); err != nil {
			return err
		}
		for after, more := uint64(0), c.kind == direct; more && err == nil; {
			before := after
			err = personal.Read(ctx, s.options.DB, func(from timeline.Source) (err error) {
				after, err = who.exportSome(from, after, math.MaxInt64, write)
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

func (a actor) exportStanding(s timeline.Source, write personal.Writer) error {
	c := a.Conv
	m, isMember := c.findMember(s, a.User)
	if !isMember {
		return nil
	}
	line := exportedConversation{c, NameOf(s, c.name), m.Role.String(), m.Read, m.Muted, m.Pinned, m.Archived, nil}
	if m.MadeInvites {
		line.Invites = slices.DeleteFunc(c.allInvites(s), func(i invite) bool { return i.CreatedBy != a.User })
	}
	return write("conversation", line)
}

func exportRun(s timeline.Source, user string, f account.Footprint, write personal.Writer) error {
	who := actor{storedConv(s, f.Name), user}
	for after, last := runOf(f); ; {
		passed, err := who.exportSome(s, after, last, write)
		if err != nil || passed == after {
			return err
		}
		after = passed
	}
}

// exportSome writes some of the user's messages, and their parts in others', after a seq, and returns the seq that it has passed.
func (a actor) exportSome(s timeline.Source, after, last uint64, write personal.Writer) (passed uint64, _ error) {
	c := a.Conv
	admin, err := actor{c, backend}.member(s)
	if err != nil { // it has been deleted
		return after, nil
	}
	events, passed := c.nextMessages(s, max(after, admin.floor()), last)
	expired := c.expired(s)
	events = slices.DeleteFunc(events, func(e timeline.Event[stored]) bool { return expired.Has(e.Seq) })
	lines := timeline.Map(s, events, func(e timeline.Event[stored]) (lines []*exportLine) {
		m := storedOf(e)
		if m.from == a.User && m.parse(s).isWritten() {
			lines = append(lines, &exportLine{"message", m.render(s, c, backend)})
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
