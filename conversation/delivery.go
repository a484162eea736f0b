package conversation

import (
	"bytes"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/account"
)

// delivery is how a conversation's news reaches its members: pushed into the sync of each, or pulled by them
// from the conversation's own timeline of changes. The implementations are empty types, as memberStore's are.
type delivery interface {
	// audience returns those whose sync has a message.
	audience(s timeline.Source, c conv, seq uint64) []string
	// missedByChanges returns those of the audience whom changed does not reach in their sync.
	missedByChanges(s timeline.Source, c conv, seq uint64) []string
	// isLarge reports whether there are too many to tell of every single change to a message.
	isLarge(s timeline.Source, c conv) bool

	// sent tells of a new message, and changed of a new version, which is wasChanged or wasRecalled.
	sent(s *Service, tx *timeline.Tx, c conv, n news, m stored)
	changed(s *Service, tx *timeline.Tx, c conv, what newsType, m stored)
	// streamed brings the frame of a chunk to those who are connected. It is not stored: any read has the text so far.
	streamed(s *Service, tx *timeline.Tx, c conv, seq uint64, frame []byte)
	// membersChanged tells that users were added, were removed or left, or that the actor created it with them.
	membersChanged(s *Service, tx *timeline.Tx, by actor, event string, users []string)

	// concealed sees that a member who has hidden or cleared a message is pushed no copy of it.
	concealed(tx *timeline.Tx, who actor, seq uint64)
	// personalised does the same for a member who is now shown a message otherwise than the rest, as after a reaction.
	personalised(tx *timeline.Tx, who actor, m member)
}

func (c conv) delivery() delivery {
	if c.kind == channel {
		return pulled{}
	}
	return pushed{}
}

// pushed is the delivery of direct chats, groups and threads.
type pushed struct{}

func (pushed) audience(s timeline.Source, c conv, seq uint64) []string {
	return c.store().readers(s, c, seq)
}

func (pushed) missedByChanges(timeline.Source, conv, uint64) []string { return nil }

// smallAudience is how many users may be told of every single change to a message.
const smallAudience = 16

func (pushed) isLarge(s timeline.Source, c conv) bool {
	return c.kind != direct && bytes.Count(s.Get(c.rosterKey()), []byte{0}) >= smallAudience
}

func (pushed) sent(s *Service, tx *timeline.Tx, c conv, n news, m stored) {
	users := c.roster(tx)
	if c.kind == thread { // whose followers may have left its parent's conversation
		users = c.whoMayRead(tx, users, m.seq)
	}
	s.tell(tx, c, users, n, m.json)
}

func (p pushed) changed(s *Service, tx *timeline.Tx, c conv, what newsType, m stored) {
	var preview []byte
	if m.isShownAsStored() && m.seq > c.settings(tx).Concealed {
		preview = m.json
	}
	n, users := news{what: wasChanged, user: m.from, seq: m.seq, version: m.version()}, p.audience(tx, c, m.seq)
	if what == wasRecalled {
		// A recall lowers the unread count. Hiding the message has already done that, so those who hid it get wasChanged.
		hid := c.whoHid(tx, users, m.seq)
		s.tell(tx, c, hid, n, nil)
		n.what, users = wasRecalled, without(users, hid...)
	}
	s.tell(tx, c, users, n, preview)
}

func (p pushed) streamed(_ *Service, tx *timeline.Tx, c conv, seq uint64, frame []byte) {
	concealed := seq <= c.settings(tx).Concealed
	for _, user := range p.audience(tx, c, seq) {
		if !concealed || (actor{c, user}).maySee(tx, seq) {
			tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Frame, Data: frame})
		}
	}
}

func (pushed) membersChanged(s *Service, tx *timeline.Tx, by actor, event string, users []string) {
	s.announce(tx, by, &system{Type: event, Users: users})
}

func (pushed) concealed(tx *timeline.Tx, who actor, seq uint64) {
	who.Conv.changeSettings(tx, func(set *settings) { set.Concealed = max(set.Concealed, seq) })
}

// personalised has nothing to do, since changed sends no copy of such a message to anybody.
func (pushed) personalised(*timeline.Tx, actor, member) {}

// pulled is the delivery of channels. Only a message that mentions a member goes to their sync.
type pulled struct{}

func (pulled) audience(s timeline.Source, c conv, seq uint64) []string {
	return c.whoMayRead(s, c.mentioned(s, seq), seq)
}

func (p pulled) missedByChanges(s timeline.Source, c conv, seq uint64) []string {
	return p.audience(s, c, seq)
}

func (pulled) isLarge(timeline.Source, conv) bool { return true }

func (p pulled) sent(s *Service, tx *timeline.Tx, c conv, n news, m stored) {
	s.tell(tx, c, p.audience(tx, c, m.seq), n, m.json)
	s.channels.emit(tx, c, change{seq: m.seq}, m)
}

func (pulled) changed(s *Service, tx *timeline.Tx, c conv, _ newsType, m stored) {
	s.channels.emit(tx, c, change{seq: m.seq, version: m.version()}, m)
}

func (pulled) streamed(s *Service, tx *timeline.Tx, c conv, seq uint64, frame []byte) {
	s.channels.emitPart(tx, c, seq, frame)
}

// membersChanged tells only the newcomers themselves, and announces only the creation.
func (pulled) membersChanged(s *Service, tx *timeline.Tx, by actor, event string, users []string) {
	joined := news{what: wasJoined, user: by.User}
	switch event {
	case "added":
		s.tell(tx, by.Conv, users, joined, nil)
	case "created":
		s.tell(tx, by.Conv, without(append([]string{by.User}, users...), backend), joined, nil)
		s.announce(tx, by, &system{Type: event})
	}
}

func (pulled) concealed(tx *timeline.Tx, who actor, _ uint64) { who.Conv.unsettle(tx, who.User) }

func (pulled) personalised(tx *timeline.Tx, who actor, m member) {
	if !m.Reacted {
		m.Reacted = true
		who.Conv.putMember(tx, who.User, m)
		who.Conv.unsettle(tx, who.User)
	}
}
