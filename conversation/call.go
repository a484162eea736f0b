package conversation

import (
	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// CallNote is what a direct chat keeps of a call that has ended.
type CallNote struct {
	ID         timeline.ID `json:"id"`
	Video      bool        `json:"video"`
	Reason     string      `json:"reason" is:"enum=declined|cancelled|missed|busy|completed|lost"`
	DurationMS uint64      `json:"duration_ms,omitzero" doc:"Set if it was answered."`
}

// isUnread reports whether there is a note, and its callee has yet to learn of the call.
func (n *CallNote) isUnread() bool {
	return n != nil && (n.Reason == "missed" || n.Reason == "cancelled")
}

// RefuseCall returns the refusal, if any, that two users' chat has for a call, which will add a message to it.
func RefuseCall(s timeline.Source, from, to string) *problem.Error {
	by := membership.Actor{Conv: conv.Between(from, to), User: from}
	if membership.RequestedOf(s, by.Conv) != "" {
		return problem.From(problem.Forbidden.Errorf("there can be no call until the message request is accepted"))
	}
	atLimit, err := chatlist.CheckOpening(s, by, func() bool { return false })
	if err != nil {
		return problem.From(err)
	}
	return atLimit
}

// AnnounceCall appends a call's system message, from its caller. tx holds the slot of the two users' chat.
func (s *Service) AnnounceCall(tx *timeline.Tx, from, to string, note CallNote) {
	by, said := membership.Actor{Conv: conv.Between(from, to), User: from}, &system{Type: "call", Call: &note}
	if note.isUnread() {
		s.sendNew(tx, &sendCommand{draft: draft{Actor: by, Content: timeline.EncodeJSON(tx, content{System: said}), NamesOthers: true}, Permit: granted, Unattended: true})
		return
	}
	membership.StoreOf(by.Conv).NoteWriter(tx, by, nil) // so that the callee may call back
	s.announce(tx, by, said)
}
