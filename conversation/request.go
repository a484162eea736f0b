package conversation

import (
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// A message request is a direct chat that a stranger has started, and its recipient has yet to accept. The bit
// relation.Knocks in the two users' pair is the truth, and all of the chat's news carries it to their lists.
// Declining hides the messages and leaves the bit, so nothing changes for the sender.

// maxRequestMessages is how many messages a stranger may send before they are accepted. A recall gives none back.
const maxRequestMessages = 3

var (
	errRequestFull = problem.Forbidden.Errorf("you may send %d messages until your message request is accepted", maxRequestMessages)
	errRequestOnly = problem.Forbidden.Errorf("until your message request is accepted, you may only send and recall messages, outside threads")
)

// isRequest reports whether a write belongs to a message request. The pair has the last word, since the recipient
// may have accepted after the permit was given.
func (p permit) isRequest(s timeline.Source, by membership.Actor) bool {
	return p == asRequest && membership.Actor{Conv: by.Conv.Host(s), User: by.User}.Pair(s).IsUnaccepted()
}

// fitsRequest refuses a message for which the sender's request has no room.
func (p permit) fitsRequest(s timeline.Source, by membership.Actor, sender membership.Member) error {
	switch {
	case !p.isRequest(s, by):
		return nil
	case by.Conv.Kind == conv.Thread:
		return errRequestOnly
	case by.Pair(s).Mine.Has(relation.Knocks) && sender.RequestMessages >= maxRequestMessages:
		return errRequestFull
	}
	return nil
}

// noteRequest starts a request or counts a message in one. Any other message in a direct chat or in its threads
// accepts the request that there may be: it is a reply, or its sender is no longer held to one.
func (s *Service) noteRequest(tx *timeline.Tx, by membership.Actor, p permit, sender *membership.Member) {
	if !p.isRequest(tx, by) {
		s.accept(tx, by.Conv.Host(tx))
		return
	}
	pair, recipient := by.Pair(tx), by.Conv.Peer(by.User)
	if !pair.Mine.Has(relation.Knocks) {
		pair.Mine, sender.RequestMessages = pair.Mine|relation.Knocks, 0
		relation.Put(tx, by.User, recipient, pair)
	}
	sender.RequestMessages++
	// This comes before the message, so that the recipient's devices never count that as unread.
	s.tell(tx, by.Conv, []string{recipient}, conv.News{What: conv.WasUpdated}, nil)
}

// answerRequest is conversation.update's accepted. It does nothing unless a request awaits the actor.
func (s *Service) answerRequest(tx *timeline.Tx, who membership.Actor, accepted bool) {
	switch {
	case membership.RequestedOf(tx, who.Conv) != who.User:
	case accepted:
		s.accept(tx, who.Conv)
	default:
		s.decline(tx, who)
	}
}

// accept ends a chat's request, if it has one. The sender is told too, since they may now see the other's marks.
func (s *Service) accept(tx *timeline.Tx, c conv.Conv) {
	if s.endRequest(tx, c, relation.Knocks) {
		s.tell(tx, c, membership.Roster(tx, c), conv.News{What: conv.WasUpdated}, nil)
	}
}

// endRequest takes some bits from the sender of a chat's request, and reports whether it had one.
func (s *Service) endRequest(tx *timeline.Tx, c conv.Conv, bits relation.Stance) bool {
	recipient := membership.Actor{Conv: c, User: membership.RequestedOf(tx, c)}
	if recipient.User == "" {
		return false
	}
	pair := recipient.Pair(tx)
	pair.Theirs &^= bits
	relation.Put(tx, recipient.User, c.Peer(recipient.User), pair)
	s.options.Accounts.Unnote(tx, []string{recipient.User}, footprintOf(c, 0))
	return true
}

// decline takes a request and its messages from its recipient, whose list then keeps nothing of it.
func (s *Service) decline(tx *timeline.Tx, recipient membership.Actor) {
	c := recipient.Conv
	m, _ := membership.Find(tx, c, recipient.User)
	if last := c.Messages().Head(tx).Seq; last > m.Hidden {
		membership.Put(tx, c, recipient.User, membership.Member{Hidden: last, Cleared: last, Read: m.Read, Delivered: m.Delivered})
		s.tellRemoved(tx, recipient, []string{recipient.User})
		s.options.Accounts.Note(tx, recipient.User, footprintOf(c, 0)) // by which their erasure still finds it
	}
}
