package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/webhook"
)

// This file is how features above chat, such as search, push and webhooks, follow it and read it.

// Change is something that a command has done to a message.
type Change struct {
	Type ChangeType
	// Slot is the conversation's, which the command holds.
	Slot timeline.Slot
	Conv string
	Seq  uint64
}

// ChangeType says what has changed.
type ChangeType uint8

const (
	// Sent is a new message, once it is whole: for a streamed one, at its end.
	Sent ChangeType = iota + 1
	// Rewritten is a message whose content was edited, recalled or erased.
	Rewritten
	// Imported is a message of the past, which is news to nobody.
	Imported
)

// Observe has each change shown to observer within its command, before the DB starts.
func (s *Service) Observe(observer func(*timeline.Tx, Change)) {
	s.observers = append(s.observers, observer)
}

// ObserveTotal has observer called, in a user's slot, when their TotalUnread may have risen or fallen by anything but
// a new message. It does not hear of what others do in a channel. It is set once, before the DB starts.
func (s *Service) ObserveTotal(observer func(tx *timeline.Tx, user string, rose bool)) {
	s.onTotal = observer
}

// ObserveOwedTotal is ObserveTotal for the members of a group who are away, and is called in the group's slot.
func (s *Service) ObserveOwedTotal(observer func(tx *timeline.Tx, users []string)) {
	s.onOwedTotal = observer
}

func (s *Service) changed(tx *timeline.Tx, what ChangeType, c conv.Conv, seq uint64) {
	for _, observer := range s.observers {
		observer(tx, Change{what, c.Owner.Slot(), c.Name, seq})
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
	c := conv.ParseStored(s, name)
	return contentOf(s, c, c.Messages().Event(s, seq))
}

// ContentAt is ContentOf for a row that a walk of the store has met, which may be no message at all.
func ContentAt(s timeline.Source, key timeline.Key, value []byte) (Content, bool) {
	e, isMessage := conv.MessageKind.EventAt(s, key, value)
	c, isConv := conv.OwnerOf(key)
	if !isMessage || !isConv {
		return Content{}, false
	}
	return contentOf(s, c, e)
}

func contentOf(s timeline.Source, c conv.Conv, e timeline.Event[conv.Stored]) (Content, bool) {
	if e.Empty || expiry.HasExpired(s, c, e.Seq) {
		return Content{}, false
	}
	m := parseMessage(s, e.Value)
	said := Content{m.ID, c.Name, m.Seq, m.From, m.Text, m.Attachments, m.CreatedAt.Time(), "", Scope{c.Name, m.Seq}, m.ExpiresAt}
	if retention := c.Messages().Retention(s); retention != 0 {
		latest := api.TimeOf(said.CreatedAt.Add(retention))
		said.ExpiresAt = min(cmp.Or(said.ExpiresAt, latest), latest)
	}
	if m.System != nil {
		said.System = m.System.Type
	}
	if m.Parent != nil {
		said.Scope = Scope{m.Parent.Conv.Name, m.Parent.Seq}
	}
	return said, !m.Recalled && !m.Streaming && (m.Parent == nil || membership.Exists(s, c))
}

// Show returns a Message as a user sees it now, and everyone whom it names; or nil if they may not see it.
func Show(s timeline.Source, user, name string, seq uint64) (message jsontext.Value, users []string) {
	c, err := membership.ParseOwn(user, name)
	if err != nil || user == conv.Backend {
		return nil, nil
	}
	_, m, err := membership.Actor{Conv: c, User: user}.Open(s, seq)
	if err != nil {
		return nil, nil
	}
	return render(s, m, c, user), usersIn(s, m)
}

// ScopeOf returns what a user may read of one conversation, or the refusal that an operation would give.
// For a thread, that is the scope which holds its parent.
func ScopeOf(s timeline.Source, user, name string) (Scope, error) {
	c, err := membership.ParseOwn(user, name)
	if err != nil {
		return Scope{}, err
	}
	who := membership.Actor{Conv: c, User: user}
	_, err = who.Member(s)
	if err := cmp.Or(who.Admit(s, reach.Rules{}), err); err != nil {
		return Scope{}, err
	}
	host := c.Host(s)
	m, _ := membership.Find(s, host, user)
	if c.Kind == conv.Thread { // whose replies are the user's to read even if they have cleared the parent
		return Scope{host.Name, m.Hidden + 1}, nil
	}
	return Scope{host.Name, m.Floor() + 1}, nil
}

// Audience returns those who are told of a new message, its author aside: the members of a chat or a group,
// a thread's followers, or those whom a channel's message mentions.
func Audience(s timeline.Source, name string, seq uint64) []string {
	c := conv.ParseStored(s, name)
	from := c.Messages().Event(s, seq).Value.From
	return conv.Without(deliveryOf(c).audience(s, c, seq), from)
}

// Crowd returns up to n more of a channel's members, besides its Audience, who may want a push for a message.
// from is 0 at first, and next is 0 at the end.
func Crowd(s timeline.Source, name string, seq, from uint64, n int) (users []string, next uint64) {
	c := conv.ParseStored(s, name)
	if !membership.IsCrowd(c) {
		return nil, 0
	}
	m := c.Messages().Event(s, seq).Value
	users, next = membership.ToNotify(s, c, m.Is(conv.MentionsAll), from, n)
	return conv.Without(users, append(Audience(s, name, seq), m.From)...), next
}

// Standing is how one user stands to one message now.
type Standing struct {
	// MaySee is false once they have left, or hidden it. The rest is then zero.
	MaySee bool
	// Seen says that they have marked it delivered or read.
	Seen             bool
	Muted, Mentioned bool
	// Request says that it is in a message request that they have not accepted.
	Request bool
	// Notified says that their mute and their level of notification let it be pushed.
	Notified bool
}

// StandingOf returns a user's standing to a message.
func StandingOf(s timeline.Source, user, name string, seq uint64) Standing {
	c := conv.ParseStored(s, name)
	m, found := membership.Find(s, c, user)
	who := membership.Actor{Conv: c, User: user}
	if !found || !who.Shows(s, m, seq) {
		return Standing{}
	}
	host, _ := membership.Find(s, c.Host(s), user)
	muted, level := m.IsMuted() || host.IsMuted(), who.NotifyLevel(s, m)
	mentioned := m.LastMention >= seq && c.MentionsOf(user).Has(s, seq) || isMentionedWithAll(s, who, seq)
	return Standing{
		MaySee: true, Seen: max(m.Read, m.Delivered) >= seq, Muted: muted, Mentioned: mentioned, Request: membership.RequestedOf(s, c) == user,
		Notified: level == membership.NotifyAll && !muted || level != membership.NotifyNone && mentioned,
	}
}

// NameOf returns the name of a group or a channel, or of the one that a thread is in. A direct chat has none.
func NameOf(s timeline.Source, name string) string {
	c := conv.ParseStored(s, name).Host(s)
	if !c.IsJoined() {
		return ""
	}
	return c.Details(s).Name
}

// TotalUnread returns the total_unread of a user's conversation list.
func TotalUnread(s timeline.Source, user string) uint64 {
	return chatlist.TotalUnread(s, user)
}

// MessageKind names the timelines of messages.
const MessageKind = conv.MessageKindName

type webhooks struct {
	created, updated *webhook.Type[conv.MessageRef]
	added, removed   *webhook.Type[memberChange]
}

func (s *Service) defineWebhooks() webhooks {
	asStored := func(_ context.Context, m memberChange) (any, error) { return m, nil }
	sender := s.options.Webhooks
	return webhooks{
		created: webhook.Define(sender, conv.MessageCreated, createdWebhook{}, s.fillCreatedWebhook),
		updated: webhook.Define(sender, conv.MessageUpdated, shownMessage{}, s.fillUpdatedWebhook),
		added:   webhook.Define(sender, "member.added", memberChange{}, asStored),
		removed: webhook.Define(sender, "member.removed", memberChange{}, asStored),
	}
}

type memberChange struct {
	Conv  conv.Conv `json:"conv"`
	Users []string  `json:"users" is:"user"`
	By    string    `json:"by,omitzero" is:"user" doc:"Absent if it was the backend."`
}

type createdWebhook struct {
	Message    jsontext.Value `json:"message" is:"as=Message"`
	Recipients []recipient    `json:"recipients" is:"optional" doc:"Left out for an endpoint with omit_recipients."`
}

type recipient struct {
	User      string `json:"user"`
	Online    bool   `json:"online"`
	Muted     bool   `json:"muted"`
	Mentioned bool   `json:"mentioned"`
	Notified  bool   `json:"notified,omitzero" doc:"Their mute and their level of notification let it be pushed."`
	Request   bool   `json:"request,omitzero" doc:"It is in a message request to them, and so should not be pushed."`
}

// forBackend returns a message as no user in particular sees it, or nil if it has been erased.
func forBackend(s timeline.Source, ref conv.MessageRef) jsontext.Value {
	return render(s, unseen(s, ref.Conv, ref.Seq), ref.Conv, conv.Backend)
}

func (s *Service) fillCreatedWebhook(ctx context.Context, ref conv.MessageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		data := createdWebhook{Message: forBackend(v, ref)}
		if data.Message == nil {
			return nil, nil
		}
		users := Audience(v, ref.Conv.Name, ref.Seq)
		online := s.options.Online(ctx, users)
		for i, standing := range timeline.Map(v, users, func(user string) Standing { return StandingOf(v, user, ref.Conv.Name, ref.Seq) }) {
			if standing.MaySee {
				data.Recipients = append(data.Recipients, recipient{users[i], online[i], standing.Muted, standing.Mentioned, standing.Notified, standing.Request})
			}
		}
		return data, nil
	})
}

func (s *Service) fillUpdatedWebhook(ctx context.Context, ref conv.MessageRef) (any, error) {
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (any, error) {
		if m := forBackend(v, ref); m != nil {
			return m, nil
		}
		return nil, nil
	})
}
