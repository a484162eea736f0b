package membership

import (
	"slices"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/timeline"
)

// The levels of notification.
const (
	NotifyAll      = "all"
	NotifyMentions = "mentions"
	NotifyNone     = "none"
)

// IsMuted reports whether the member has muted the conversation, for good or for a while.
func (m Member) IsMuted() bool { return m.Muted || m.SnoozedUntil != 0 }

// IsCustomised reports whether the member has set something that their list does not sort or count by.
func (m Member) IsCustomised() bool { return m.Notify != "" || m.Draft != "" }

// NotifyLevel returns the level that holds for the actor, whose record is m. A thread with none has its parent's.
func (a Actor) NotifyLevel(s timeline.Source, m Member) string {
	if m.Notify == "" && a.Conv.Kind == conv.Thread {
		m, _ = Find(s, a.Conv.Host(s), a.User)
	}
	switch {
	case m.Notify != "":
		return m.Notify
	case IsCrowd(a.Conv):
		return NotifyMentions
	}
	return NotifyAll
}

// NoteNotify keeps a channel's set of those who want every message, so that finding them costs by their number.
func NoteNotify(tx *timeline.Tx, c conv.Conv, m Member) {
	if IsCrowd(c) {
		c.NotifiedOfAll().Put(tx, m.Position, m.Notify == NotifyAll)
	}
}

// ToNotify returns some of a channel's members below a position, or with 0 the last: any of them, or else only
// those who may want every message. next is the position to go on from, and 0 at the end.
func ToNotify(s timeline.Source, c conv.Conv, everyone bool, below uint64, n int) (users []string, next uint64) {
	head := ChannelList(c).Head(s)
	rest := timeline.Span{First: head.Floor + 1, Last: head.Seq}
	if below != 0 {
		rest.Last = below - 1
	}
	var found []timeline.Event[string]
	if everyone {
		found = ChannelList(c).Events(s, rest.Last+1-min(rest.Len(), uint64(n)), rest.Last)
	} else {
		found = timeline.Map(s, c.NotifiedOfAll().Last(s, rest, n), func(position uint64) timeline.Event[string] { return ChannelList(c).Event(s, position) })
		slices.Reverse(found)
	}
	for _, e := range found {
		if !e.Empty {
			users = append(users, e.Value)
		}
	}
	if len(found) == n {
		next = found[0].Seq
	}
	return users, next
}
