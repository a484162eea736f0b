package source

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
)

// The server's limits, which a line must keep to, and how many members fit in one line.
const (
	maxGroupMembers, membersPerLine   = 2000, 500
	maxPins, maxEmoji, maxAttachments = 100, 50, 20
	maxCustomBytes                    = 16 << 10
)

// profile is what users and conversations have in common.
type profile struct {
	Name   string         `json:"name,omitempty"`
	Avatar string         `json:"avatar,omitempty"`
	Custom jsontext.Value `json:"custom,omitzero"`
}

type user struct {
	ID string `json:"user"`
	profile
	Teams  []string `json:"teams,omitempty"`
	Blocks []string `json:"blocks,omitempty"`
	Banned bool     `json:"banned,omitzero"`
}

// address names a group or a channel.
type address struct {
	Group   string `json:"group,omitempty"`
	Channel string `json:"channel,omitempty"`
}

type message struct {
	ID   string `json:"message"`
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
	address
	Thread      string              `json:"thread,omitempty"`
	ReplyTo     string              `json:"reply_to,omitempty"`
	Text        string              `json:"text,omitempty"`
	Custom      jsontext.Value      `json:"custom,omitzero"`
	Attachments []api.Attachment    `json:"attachments,omitempty"`
	Mentions    []string            `json:"mentions,omitempty"`
	CreatedAt   time.Time           `json:"created_at"`
	EditedAt    time.Time           `json:"edited_at,omitzero"`
	Pinned      bool                `json:"pinned,omitzero"`
	Reactions   map[string][]string `json:"reactions,omitempty"`
}

// entry is a message of the conversation Conv or, with no Conv, a change to the message of that ID: its
// deletion, an edit or some reactions.
type entry struct {
	Message message `json:"message"`
	Conv    string  `json:"conv,omitempty"`
	Deleted bool    `json:"deleted,omitzero"`
	// Number orders messages of one time.
	Number int `json:"number,omitzero"`
}

func (e entry) place() string {
	return fmt.Sprintf("%q %020d %012d", e.Conv, e.Message.CreatedAt.UnixMicro(), e.Number)
}

type conversation struct {
	key, team, owner string
	profile
	members, admins []string
	settings        map[string]any
	// direct says that it is the chat of its one or two members.
	direct, channel bool
	// readAt is when members last read it, if that is known.
	readAt map[string]time.Time
	// barred are listed as members, but are banned or only invited. hiddenBefore has those who may not read it all.
	barred       []string
	hiddenBefore map[string]time.Time
	// deletedUntil is when all its messages were last deleted.
	deletedUntil time.Time

	// The rest is noted as its messages are written, oldest first.
	first time.Time
	last  string
	pins  int
	// threadOf has each message that is referred to, with the thread that it is in.
	threadOf map[string]string
	// readers are those in readAt who have read all so far, the earliest first. read has the others' last message.
	readers []string
	read    map[string]string
}

func (c *converter) conversation(key string) *conversation {
	if c.conversations[key] == nil {
		c.conversations[key] = &conversation{
			settings: map[string]any{"join": "invite", "post": "members"}, threadOf: map[string]string{},
			readAt: map[string]time.Time{}, read: map[string]string{}, hiddenBefore: map[string]time.Time{},
		}
	}
	return c.conversations[key]
}

func (v *conversation) address() address {
	if v.channel || len(v.members) > maxGroupMembers {
		return address{Channel: v.key}
	}
	return address{Group: v.key}
}

// addMessage takes a message of the conversation that the source knows by key.
func (c *converter) addMessage(key string, number int, m message) {
	c.referred[m.Thread], c.referred[m.ReplyTo] = true, true
	c.add(entry{Message: m, Conv: key, Number: number})
}

// amend adds each message that is not deleted, with its changes.
func (c *converter) amend(byID iter.Seq2[entry, error], add func(entry)) error {
	var whole entry
	var edit message
	reactions := map[string][]string{}
	finish := func() {
		m := &whole.Message
		if whole.Deleted {
			c.losses["deleted messages"]++
		} else if whole.Conv != "" {
			if edit.EditedAt.After(m.EditedAt) {
				m.Text, m.Mentions, m.EditedAt = edit.Text, edit.Mentions, edit.EditedAt
			}
			m.Reactions = reactions
			add(whole)
		} else if m.ID != "" {
			c.losses["messages of which the export has only reactions or edits"]++
		}
		whole, edit, reactions = entry{}, message{}, map[string][]string{}
	}
	for e, err := range byID {
		if err != nil {
			return err
		}
		if e.Message.ID != whole.Message.ID {
			finish()
		}
		for emoji, users := range e.Message.Reactions {
			reactions[emoji] = append(reactions[emoji], users...)
		}
		deleted := whole.Deleted || e.Deleted
		if e.Conv != "" {
			whole = e
		} else if e.Message.EditedAt.After(edit.EditedAt) {
			edit = e.Message
		}
		whole.Message.ID, whole.Deleted = e.Message.ID, deleted
	}
	finish()
	return nil
}

func (c *converter) writeUser(u user) {
	if c.Team != "" {
		u.Teams = []string{c.Team}
	}
	u.profile, u.Blocks = c.fitted(u.profile), slices.DeleteFunc(u.Blocks, func(other string) bool { return other == u.ID })
	c.write(u)
}

func (c *converter) writeMessage(e entry) {
	m, v := e.Message, c.conversations[e.Conv]
	switch {
	case v != nil && !m.CreatedAt.After(v.deletedUntil):
		c.losses["messages of deleted or emptied conversations"]++
		return
	case v == nil || v.key == "":
		c.losses["messages of conversations that the export does not list"]++
		return
	case !v.direct:
		m.address = v.address()
	case m.From == v.members[0]:
		m.To = v.members[len(v.members)-1]
	case m.From == v.members[len(v.members)-1]:
		m.To = v.members[0]
	default:
		c.losses["messages of apps in others' direct chats"]++
		return
	}
	c.fit(&m)
	if m.Text == "" && len(m.Custom) == 0 && len(m.Attachments) == 0 {
		c.losses["messages with nothing to show"]++
		return
	}
	if within, exists := v.threadOf[m.Thread]; m.Thread != "" && !exists {
		c.losses["replies' places in threads whose first message is gone; they are in the conversation"]++
		m.Thread = ""
	} else if within != "" {
		m.Thread = within
	}
	if within, exists := v.threadOf[m.ReplyTo]; m.ReplyTo != "" && (!exists || within != m.Thread) {
		c.losses["quotes of messages that are gone or elsewhere"]++
		m.ReplyTo = ""
	}
	if c.referred[m.ID] {
		v.threadOf[m.ID] = m.Thread
	}
	if m.Pinned {
		if v.pins++; v.pins > maxPins {
			c.losses["pins beyond the limit"]++
			m.Pinned = false
		}
	}
	if m.Thread == "" {
		v.passReaders(m)
	}
	c.write(m)
}

// passReaders notes the last message of each member who had not read the next one.
func (v *conversation) passReaders(next message) {
	if v.last == "" {
		v.first = next.CreatedAt
		v.readers = slices.SortedFunc(maps.Keys(v.readAt), func(a, b string) int { return v.readAt[a].Compare(v.readAt[b]) })
	}
	for ; len(v.readers) > 0 && v.readAt[v.readers[0]].Before(next.CreatedAt); v.readers = v.readers[1:] {
		if len(v.read) < maxGroupMembers { // which is as many marks as a conversation takes
			v.read[v.readers[0]] = cmp.Or(v.last, next.ID) // a mark must name a message
		}
	}
	v.last = next.ID
}

func (c *converter) writeConversation(v *conversation) {
	if v.direct && len(v.read) > 0 {
		c.losses["unread marks in direct chats"] += len(v.read)
	}
	if v.direct || v.key == "" {
		return
	}
	line := struct {
		address
		profile
		Team     string            `json:"team,omitempty"`
		Settings map[string]any    `json:"settings,omitempty"`
		Members  []string          `json:"members,omitempty"`
		Owner    string            `json:"owner,omitempty"`
		Admins   []string          `json:"admins,omitempty"`
		Read     map[string]string `json:"read,omitempty"`
	}{address: v.address(), profile: c.fitted(v.profile), Team: cmp.Or(c.Team, v.team), Settings: v.settings}
	for _, member := range slices.Compact(slices.Sorted(slices.Values(v.members))) {
		if slices.Contains(v.barred, member) {
			c.losses["bans from conversations, and invitations not accepted; those users are not members"]++
			continue
		}
		if v.last != "" && v.hiddenBefore[member].After(v.first) {
			c.losses["members from whom earlier messages were hidden; add them again"]++
			continue
		}
		if len(line.Members) == membersPerLine {
			c.write(line)
			line.Members, line.Owner, line.Admins, line.Read = nil, "", nil, nil
		}
		line.Members = append(line.Members, member)
		if member == v.owner {
			line.Owner = member
		} else if slices.Contains(v.admins, member) {
			line.Admins = append(line.Admins, member)
		}
		if last, behind := v.read[member]; behind {
			if line.Read == nil {
				line.Read = map[string]string{}
			}
			line.Read[member] = last
		}
	}
	c.write(line)
}

// fit leaves out of a message what the server would refuse.
func (c *converter) fit(m *message) {
	m.Text = c.cut(m.Text, api.MaxTextBytes)
	for i := range m.Attachments {
		m.Attachments[i].Name = c.name(m.Attachments[i].Name)
	}
	had := len(m.Attachments)
	m.Attachments = slices.DeleteFunc(m.Attachments, func(a api.Attachment) bool { return api.Validate(&a) != nil })
	m.Attachments = m.Attachments[:min(len(m.Attachments), maxAttachments)]
	if lost := had - len(m.Attachments); lost > 0 {
		c.losses["attachments with no usable URL, or beyond the limit"] += lost
	}
	for i, emoji := range slices.Sorted(maps.Keys(m.Reactions)) {
		byOutsider := m.To != "" && slices.ContainsFunc(m.Reactions[emoji], func(user string) bool { return user != m.From && user != m.To })
		if i >= maxEmoji || byOutsider || api.CheckID("emoji", emoji) != nil {
			c.losses["reactions beyond the limits, or by others in a direct chat"] += len(m.Reactions[emoji])
			delete(m.Reactions, emoji)
		}
	}
	if m.EditedAt.Before(m.CreatedAt) {
		m.EditedAt = time.Time{}
	}
}

func (c *converter) fitted(p profile) profile {
	if len(p.Avatar) > api.MaxURLBytes {
		c.losses["avatars whose URL is too long"]++
		p.Avatar = ""
	}
	return profile{c.name(p.Name), p.Avatar, p.Custom}
}

// customOf encodes an application's fields, if there are any and they fit.
func customOf[T any](c *converter, fields map[string]T) jsontext.Value {
	encoded, err := json.Marshal(fields, lenient)
	if err != nil || len(encoded) > maxCustomBytes {
		c.losses["custom fields that are too large"] += len(fields)
	} else if len(fields) > 0 {
		return encoded
	}
	return nil
}

// name returns a name that the server takes, or none.
func (c *converter) name(name string) string {
	if name = c.cut(name, api.MaxNameBytes); api.IsBlank(name) {
		return ""
	}
	return name
}

func (c *converter) cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	c.losses["ends of texts that are too long"]++
	return strings.ToValidUTF8(text[:limit], "")
}
