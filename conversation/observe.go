package conversation

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file is how features above chat, such as search and push, follow it and read it.

// Change is something that a command has done to a message, or to a member's marks.
type Change struct {
	Type ChangeType
	// Slot is the conversation's, which the command holds.
	Slot timeline.Slot
	Conv string
	Seq  uint64
	// User is whose mark has moved.
	User string
}

// ChangeType says what has changed.
type ChangeType uint8

const (
	// Sent is a new message, once it is whole: for a streamed one, at its end.
	Sent ChangeType = iota + 1
	// Rewritten is a message whose content was edited, recalled or erased.
	Rewritten
	// Read is a read mark that has moved to Seq.
	Read
	// Imported is a message of the past, which is news to nobody.
	Imported
)

// Observe has each change shown to observer within its command, before the DB starts.
func (s *Service) Observe(observer func(*timeline.Tx, Change)) {
	s.observers = append(s.observers, observer)
}

func (s *Service) changed(tx *timeline.Tx, what ChangeType, c conv, seq uint64, user string) {
	for _, observer := range s.observers {
		observer(tx, Change{what, c.owner.Slot(), c.name, seq, user})
	}
}

// Content is what a message says, whoever may read it.
type Content struct {
	ID          timeline.ID
	Conv        string
	Seq         uint64
	From, Text  string
	Attachments []api.Attachment
	CreatedAt   time.Time
	// System is the type of a system message.
	System string
	// Scope is where permission to read it comes from: the message itself, or a thread's parent.
	Scope Scope
	// ExpiresAt is when it disappears, by its conversation's retention or the server's. It is zero if neither is set.
	ExpiresAt api.Time
}

// Scope is a conversation's messages from one seq on.
type Scope struct {
	Conv string
	Seq  uint64
}

// ContentOf returns a message's content, unless it is recalled, erased, expired or still being streamed.
func ContentOf(s timeline.Source, name string, seq uint64) (Content, bool) {
	c := storedConv(s, name)
	return c.contentOf(s, c.messages().Event(s, seq))
}

// ContentAt is ContentOf for a row that a walk of the store has met, which may be no message at all.
func ContentAt(s timeline.Source, key timeline.Key, value []byte) (Content, bool) {
	e, isMessage := messageKind.EventAt(s, key, value)
	c, err := parseConv(e.Key)
	if !isMessage || err != nil || c.owner != key.Partition.Owner() {
		return Content{}, false
	}
	return c.contentOf(s, e)
}

func (c conv) contentOf(s timeline.Source, e timeline.Event[stored]) (Content, bool) {
	if e.Empty || c.hasExpired(s, e.Seq) {
		return Content{}, false
	}
	m := e.Value.parse(s)
	said := Content{m.ID, c.name, m.Seq, m.From, m.Text, m.Attachments, m.CreatedAt.Time(), "", Scope{c.name, m.Seq}, m.ExpiresAt}
	if retention := c.messages().Retention(s); retention != 0 {
		latest := api.TimeOf(said.CreatedAt.Add(retention))
		said.ExpiresAt = min(cmp.Or(said.ExpiresAt, latest), latest)
	}
	if m.System != nil {
		said.System = m.System.Type
	}
	if m.Parent != nil {
		said.Scope = Scope{m.Parent.Conv.name, m.Parent.Seq}
	}
	return said, !m.Recalled && !m.Streaming && (m.Parent == nil || c.exists(s))
}

// Show returns a Message as a user sees it now, and everyone whom it names; or nil if they may not see it.
func Show(s timeline.Source, user, name string, seq uint64) (message jsontext.Value, users []string) {
	c, err := parseOwn(user, name)
	if err != nil || user == backend {
		return nil, nil
	}
	_, m, err := (&messageCommand{actor: actor{c, user}, Seq: seq}).open(s)
	if err != nil {
		return nil, nil
	}
	return m.render(s, c, user), m.users(s, nil)
}

// ScopeOf returns what a user may read of one conversation, or the refusal that an operation would give.
// For a thread, that is the scope which holds its parent.
func ScopeOf(s timeline.Source, user, name string) (Scope, error) {
	c, err := parseOwn(user, name)
	if err != nil {
		return Scope{}, err
	}
	if _, err := (actor{c, user}).member(s); err != nil {
		return Scope{}, err
	}
	host := c.host(s)
	m, _ := host.findMember(s, user)
	if c.kind == thread { // whose replies are the user's to read even if they have cleared the parent
		return Scope{host.name, m.Hidden + 1}, nil
	}
	return Scope{host.name, m.floor() + 1}, nil
}

// Scopes returns what a user may read of each of their direct chats, groups and channels.
func Scopes(s timeline.Source, user string) []Scope {
	convs := joinedChannels(s, user)
	for _, e := range allEntries(s, user) {
		if !isOfKind(e.conv, thread) {
			convs = append(convs, storedConv(s, e.conv))
		}
	}
	scopes := timeline.Map(s, convs, func(c conv) Scope {
		if m, found := c.findMember(s, user); found {
			return Scope{c.name, m.floor() + 1}
		}
		return Scope{}
	})
	return slices.DeleteFunc(scopes, func(scope Scope) bool { return scope.Conv == "" })
}

// Audience returns those who are told of a new message, its author aside: the members of a chat or a group,
// a thread's followers, or those whom a channel's message mentions.
func Audience(s timeline.Source, name string, seq uint64) []string {
	c := storedConv(s, name)
	from := c.messages().Event(s, seq).Value.from
	return without(c.delivery().audience(s, c, seq), from)
}

// Standing is how one user stands to one message now.
type Standing struct {
	// MaySee is false once they have left, or hidden it. The rest is then zero.
	MaySee bool
	// Seen says that they have marked it delivered or read.
	Seen             bool
	Muted, Mentioned bool
}

// StandingOf returns a user's standing to a message.
func StandingOf(s timeline.Source, user, name string, seq uint64) Standing {
	c := storedConv(s, name)
	m, found := c.findMember(s, user)
	if !found || !(actor{c, user}).shows(s, m, seq) {
		return Standing{}
	}
	host, _ := c.host(s).findMember(s, user)
	return Standing{true, max(m.Read, m.Delivered) >= seq, m.Muted || host.Muted, m.LastMention >= seq && c.mentionsOf(user).has(s, seq)}
}

// NameOf returns the name of a group or a channel, or of the one that a thread is in. A direct chat has none.
func NameOf(s timeline.Source, name string) string {
	c := storedConv(s, name).host(s)
	if !c.isJoined() {
		return ""
	}
	return c.details(s).Name
}

// TotalUnread returns the total_unread of a user's conversation list.
func TotalUnread(s timeline.Source, user string) uint64 {
	entries, otherBadge := someEntries(s, user, mainShelf, "", 0)
	return otherBadge + badgeOf(entries) + badgeOf(channelEntries(s, user))
}
