package conversation

import (
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// newsType says what has happened. The numbers are stored.
type newsType uint8

const (
	wasSent newsType = iota + 1
	wasAnnounced
	wasChanged
	wasRecalled
	wasRead
	wasDelivered
	wasConfigured // the member's own settings
	wasUpdated    // the group, or the member's role in it
	wasRemoved
	wasJoined // a channel
	wasHidden
	wasCleared
	wasRequested
	wasExpired  // some messages, or a whole thread. It makes no sync event
	wasImported // messages, or the member. It makes no sync event
)

func (t newsType) carriesMessage() bool {
	return t == wasSent || t == wasAnnounced || t == wasChanged || t == wasRecalled
}

// news is what flows from a conversation to a member. It reaches each in order and exactly once, which
// is what lets a member's entry count unread messages by itself.
type news struct {
	conv string
	seq  uint64
	user string // the message's author, whose mark it is, who added the member, or who asks to join
	what newsType
	id   timeline.ID // of a new message

	unread                  uint64 // after a read mark, hiding, clearing or expiry
	muted, pinned, archived bool
	version                 uint64 // of a changed message, if later news may supersede this
}

// ref returns the reference of the news's sync event.
func (n news) ref() []byte {
	if n.what == wasRead || n.what == wasDelivered || n.what == wasRequested {
		return codec.Encode(markData{n.conv, n.seq, n.user})
	}
	return codec.Encode(seqRef{n.conv, n.seq, n.version})
}

// tell commits the duty to bring news to some of a conversation's members.
func (s *Service) tell(tx *timeline.Tx, c conv, users []string, n news, preview []byte) {
	if len(users) == 0 {
		return
	}
	n.conv = c.name
	if c.kind == direct {
		s.toPair.Send(tx, users, codec.Encode(n), preview)
	} else {
		s.toMany.SendFrom(tx, c.owner, users, codec.Encode(n), preview)
	}
}

func (s *Service) land(tx *timeline.Tx, user string, payload, preview []byte) {
	n := codec.Decode[news](payload)
	s.lists.update(tx, user, n)
	if n.what != wasExpired && n.what != wasImported {
		s.events[n.what].Append(tx, user, n.ref(), preview)
	}
	if tracer := s.options.Tracer; tracer != nil && n.what == wasSent {
		id, began := uint64(n.id), tx.Now()
		tx.After(func() { tracer.Landed(id, user, began) })
	}
}

// freshPreview is for news that has waited in a backlog. It leaves out those who see their own reactions.
// A thread's has none: a removal from its parent could not take it back.
func freshPreview(s timeline.Source, payload []byte) (preview []byte, except map[string]bool) {
	n := codec.Decode[news](payload)
	c := storedConv(s, n.conv)
	if !n.what.carriesMessage() || c.kind != group || n.seq <= c.settings(s).Concealed || c.hasExpired(s, n.seq) {
		return nil, nil
	}
	m := c.messages().Event(s, n.seq).Value
	butForReactions := m
	butForReactions.hasReactions = false
	if !butForReactions.isShownAsStored() || isSuperseded(s, seqRef{n.conv, n.seq, n.version}) {
		return nil, nil
	}
	if m.hasReactions {
		except = map[string]bool{}
		for row := range timeline.All(s, c.reactionParts(n.seq)[0].Prefix("", 2*maxMembers)) {
			except[row.Row] = len(row.Value) > 0
		}
	}
	return m.json, except
}

// updateEvery is how often a large audience is told of a message that keeps changing.
const updateEvery = 400 * time.Millisecond

func updatesKey(ref messageRef) timeline.Key {
	return ref.Conv.owner.Part("updates").Key(timeline.ID(ref.Seq).Row())
}

// tellChanged tells of a message's new version: a small audience at once, and a large one of the latest.
func (s *Service) tellChanged(tx *timeline.Tx, c conv, m stored) {
	if c.delivery().isLarge(tx, c) {
		s.updates.Changed(tx, messageRef{c, m.seq})
	} else {
		c.delivery().changed(s, tx, c, wasChanged, m)
	}
	s.webhooks.updated.Emit(tx, c.owner.Slot(), messageRef{c, m.seq})
}

func (s *Service) tellLatest(tx *timeline.Tx, ref messageRef) (version uint64) {
	m := storedOf(ref.Conv.messages().Event(tx, ref.Seq))
	if !ref.Conv.isGone(tx, m.seq) {
		ref.Conv.delivery().changed(s, tx, ref.Conv, wasChanged, m)
	}
	return m.version()
}

// isSuperseded reports whether news of a later version than this has been sent.
func isSuperseded(s timeline.Source, ref seqRef) bool {
	c := storedConv(s, ref.conv)
	if ref.version == 0 || c.messages().Event(s, ref.seq).Value.version() <= ref.version {
		return false
	}
	if c.kind == direct {
		return true
	}
	sent, holding := timeline.Held(s, updatesKey(messageRef{c, ref.seq}))
	return !holding || sent > ref.version
}
