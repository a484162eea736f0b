package conversation

import (
	"bytes"
	"maps"
	"slices"

	"github.com/imserver/imserver/conversation/internal/channel"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// delivery is how a conversation's news reaches its members: pushed into the sync of each, or pulled by them
// from the conversation's own timeline of changes. The implementations are empty types, as Store's are.
type delivery interface {
	// audience returns those whose sync has a message.
	audience(s timeline.Source, c conv.Conv, seq uint64) []string
	// missedByChanges returns those of the audience whom changed does not reach in their sync.
	missedByChanges(s timeline.Source, c conv.Conv, seq uint64) []string
	// isLarge reports whether there are too many to tell of every single change to a message.
	isLarge(s timeline.Source, c conv.Conv) bool

	// sent tells of a new message, and changed of a new version, which is WasChanged or WasRecalled.
	sent(s *Service, tx *timeline.Tx, c conv.Conv, n conv.News, m conv.Stored)
	changed(s *Service, tx *timeline.Tx, c conv.Conv, what conv.NewsType, m conv.Stored)
	// streamed brings the frame of a chunk to those who are connected. It is not stored: any read has the text so far.
	streamed(s *Service, tx *timeline.Tx, c conv.Conv, seq uint64, frame []byte, except []string)
	// membersChanged tells that users were added, were removed or left, or that the actor created it with them.
	membersChanged(s *Service, tx *timeline.Tx, by membership.Actor, event string, users []string)

	// concealed sees that a member who has hidden or cleared a message is pushed no copy of it.
	concealed(tx *timeline.Tx, who membership.Actor, seq uint64)
	// personalised does the same for a member who is now shown a message otherwise than the rest, as after a reaction.
	personalised(tx *timeline.Tx, who membership.Actor, m membership.Member)
	// expired corrects the lists of the members who had yet to read some of the dropped messages through last.
	expired(s *Service, tx *timeline.Tx, c conv.Conv, last uint64)
	// toldOfTyping returns those who may hear that a member is typing, or a refusal.
	toldOfTyping(s timeline.Source, who membership.Actor) ([]string, error)
}

func deliveryOf(c conv.Conv) delivery {
	switch c.Kind {
	case conv.Channel:
		return pulled{}
	case conv.Group:
		return owed{}
	}
	return pushed{}
}

// pushed is the delivery of direct chats and threads, and most of that of groups.
type pushed struct{}

func (pushed) audience(s timeline.Source, c conv.Conv, seq uint64) []string {
	return membership.StoreOf(c).Readers(s, c, seq)
}

func (pushed) missedByChanges(timeline.Source, conv.Conv, uint64) []string { return nil }

// smallAudience is how many users may be told of every single change to a message.
const smallAudience = 16

func (pushed) isLarge(s timeline.Source, c conv.Conv) bool {
	return c.Kind != conv.Direct && bytes.Count(s.Get(membership.RosterKey(c)), []byte{0}) >= smallAudience
}

func (pushed) sent(s *Service, tx *timeline.Tx, c conv.Conv, n conv.News, m conv.Stored) {
	users := membership.Roster(tx, c)
	if c.Kind == conv.Thread { // whose followers may have left its parent's conversation
		users = membership.WhoMayRead(tx, c, users, m.Seq)
	}
	s.tell(tx, c, users, n, m.JSON)
}

func (p pushed) changed(s *Service, tx *timeline.Tx, c conv.Conv, what conv.NewsType, m conv.Stored) {
	var preview []byte
	if isShownAsStored(m) && m.Seq > c.Settings(tx).Concealed {
		preview = m.JSON
	}
	n, users := conv.News{What: conv.WasChanged, User: m.From, Seq: m.Seq, Version: m.Version()}, p.audience(tx, c, m.Seq)
	if what == conv.WasRecalled {
		// A recall lowers the unread count. Hiding the message has already done that, so those who hid it get WasChanged.
		hid := whoHid(tx, c, users, m.Seq)
		s.tell(tx, c, hid, n, nil)
		n.What, users = conv.WasRecalled, conv.Without(users, hid...)
	}
	s.tell(tx, c, users, n, preview)
}

func (p pushed) streamed(_ *Service, tx *timeline.Tx, c conv.Conv, seq uint64, frame []byte, except []string) {
	concealed := seq <= c.Settings(tx).Concealed
	for _, user := range conv.Without(p.audience(tx, c, seq), except...) {
		if !concealed || (membership.Actor{Conv: c, User: user}).MaySee(tx, seq) {
			tx.Publish(bus.Message{Topic: account.Topic(user), Kind: bus.Frame, Data: frame})
		}
	}
}

func (pushed) membersChanged(s *Service, tx *timeline.Tx, by membership.Actor, event string, users []string) {
	s.announce(tx, by, &system{Type: event, Users: users})
}

func (pushed) concealed(tx *timeline.Tx, who membership.Actor, seq uint64) {
	who.Conv.ChangeSettings(tx, func(set *conv.Settings) { set.Concealed = max(set.Concealed, seq) })
}

// personalised has nothing to do, since changed sends no copy of such a message to anybody.
func (pushed) personalised(*timeline.Tx, membership.Actor, membership.Member) {}

func (pushed) expired(s *Service, tx *timeline.Tx, c conv.Conv, last uint64) {
	byUnread := membership.ByUnread(tx, c, last)
	for _, unread := range slices.Sorted(maps.Keys(byUnread)) {
		s.tell(tx, c, byUnread[unread], conv.News{What: conv.WasExpired, Unread: unread}, nil)
	}
}

func (pushed) toldOfTyping(s timeline.Source, who membership.Actor) ([]string, error) {
	return conv.Without(membership.Roster(s, who.Conv), who.User), nil
}

// pulled is the delivery of channels. Only a message that mentions a member goes to their sync.
type pulled struct{}

func (pulled) audience(s timeline.Source, c conv.Conv, seq uint64) []string {
	return membership.WhoMayRead(s, c, mentionedIn(s, c, seq), seq)
}

func (p pulled) missedByChanges(s timeline.Source, c conv.Conv, seq uint64) []string {
	return p.audience(s, c, seq)
}

func (pulled) isLarge(timeline.Source, conv.Conv) bool { return true }

func (p pulled) sent(s *Service, tx *timeline.Tx, c conv.Conv, n conv.News, m conv.Stored) {
	s.tell(tx, c, p.audience(tx, c, m.Seq), n, m.JSON)
	channel.Emit(tx, c, conv.Change{Seq: m.Seq}, m)
}

func (pulled) changed(_ *Service, tx *timeline.Tx, c conv.Conv, _ conv.NewsType, m conv.Stored) {
	channel.Emit(tx, c, conv.Change{Seq: m.Seq, Version: m.Version()}, m)
}

func (pulled) streamed(_ *Service, tx *timeline.Tx, c conv.Conv, seq uint64, frame []byte, _ []string) {
	channel.EmitChunk(tx, c, seq, frame)
}

// membersChanged tells only the newcomers themselves, and announces only the creation.
func (pulled) membersChanged(s *Service, tx *timeline.Tx, by membership.Actor, event string, users []string) {
	joined := conv.News{What: conv.WasJoined, User: by.User}
	switch event {
	case "added":
		s.tell(tx, by.Conv, users, joined, nil)
	case "created":
		tx.Put(conv.ChannelsIn(by.Conv.Owner.Slot()).Key(by.Conv.Name), nil) // by which its old changes are found and swept
		s.tell(tx, by.Conv, conv.Without(append([]string{by.User}, users...), conv.Backend), joined, nil)
		s.announce(tx, by, &system{Type: event})
	}
}

func (pulled) concealed(tx *timeline.Tx, who membership.Actor, _ uint64) {
	membership.MarkStale(tx, who.Conv, who.User)
}

func (pulled) personalised(tx *timeline.Tx, who membership.Actor, m membership.Member) {
	if !m.Reacted {
		m.Reacted = true
		membership.Put(tx, who.Conv, who.User, m)
		membership.MarkStale(tx, who.Conv, who.User)
	}
}

// expired has nothing to do, since no list keeps a channel's unread count.
func (pulled) expired(*Service, *timeline.Tx, conv.Conv, uint64) {}

func (pulled) toldOfTyping(timeline.Source, membership.Actor) ([]string, error) {
	return nil, problem.Invalid.Errorf("a channel has no typing")
}
