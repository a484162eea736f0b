package conversation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// message is stored as the JSON that clients see, so that most reads only copy it.
type message struct {
	ID        timeline.ID `json:"id"`
	Conv      string      `json:"conv"`
	Seq       uint64      `json:"seq"`
	Version   uint64      `json:"version"`
	From      string      `json:"from"`
	CreatedAt api.Time    `json:"created_at"`
	ClientID  string      `json:"client_id,omitzero"`
	content
	EditedAt  api.Time            `json:"edited_at,omitzero"`
	Recalled  bool                `json:"recalled,omitzero"`
	Reactions map[string]reaction `json:"reactions,omitempty"`
}

// content is all that a recall erases, reactions aside.
type content struct {
	Text        string           `json:"text,omitzero"`
	Custom      api.Custom       `json:"custom,omitzero"`
	Attachments []api.Attachment `json:"attachments,omitempty"`
	ReplyTo     uint64           `json:"reply_to,omitzero"`
	Mentions    []string         `json:"mentions,omitempty"`
	System      *system          `json:"system,omitzero"`
}

type system struct {
	Type  string   `json:"type"`
	Users []string `json:"users"`
}

type reaction struct {
	Count uint64 `json:"count"`
	Me    bool   `json:"me,omitzero"`
}

// stored is a message's event: its JSON, behind what a read needs to know without parsing that.
type stored struct {
	seq          uint64
	from         string
	namesOthers  bool
	hasReactions bool
	json         []byte
}

func decodeStored(e timeline.Event) stored {
	r := codec.Reader(e.Body)
	m := stored{seq: e.Seq, from: r.Text(), namesOthers: r.Bool(), hasReactions: r.Bool()}
	m.json = r
	return m
}

func storedHeader(from string, namesOthers, hasReactions bool, room int) []byte {
	return codec.New(len(from) + 4 + room).Text(from).Bool(namesOthers).Bool(hasReactions)
}

// draft is a new message, its content already encoded so that the shard's writer need not do it.
type draft struct {
	actor
	ClientID    string         `json:"client_id,omitzero"`
	Content     jsontext.Value `json:"content"`
	NamesOthers bool           `json:"names_others,omitzero"`
}

// stamp numbers a draft and stores it. It writes what encoding a message would.
func (d *draft) stamp(tx *timeline.Tx) (timeline.Event, stored) {
	e := d.Conv.messages().Next(tx)
	b := storedHeader(d.User, d.NamesOthers, false, 144+len(d.Conv.name)+len(d.User)+len(d.ClientID)+len(d.Content))
	start := len(b)
	b = strconv.AppendUint(append(b, `{"id":"`...), uint64(e.ID), 10)
	b = appendText(append(b, `","conv":`...), d.Conv.name)
	b = strconv.AppendUint(append(b, `,"seq":`...), e.Seq, 10)
	b = appendText(append(b, `,"version":1,"from":`...), d.User)
	b = api.TimeOf(tx.Now()).AppendJSON(append(b, `,"created_at":`...))
	if d.ClientID != "" {
		b = appendText(append(b, `,"client_id":`...), d.ClientID)
	}
	e.Body = append(append(b, ','), d.Content[1:]...)
	d.Conv.messages().Put(tx, e)
	return e, stored{seq: e.Seq, from: d.User, namesOthers: d.NamesOthers, json: e.Body[start:]}
}

func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // every string here was checked to be UTF-8
	return dst
}

// replace stores a changed message as its next version.
func (c conv) replace(tx *timeline.Tx, m *message) stored {
	m.Version++
	text := timeline.EncodeJSON(tx, m)
	e := timeline.Event{Seq: m.Seq, ID: m.ID, Body: append(storedHeader(m.From, len(m.Mentions) > 0 || m.System != nil, len(m.Reactions) > 0, len(text)), text...)}
	c.messages().Put(tx, e)
	return decodeStored(e)
}

// visibleTo returns a message that a member may see.
func (c conv) visibleTo(s timeline.Source, m member, seq uint64) (stored, error) {
	if seq > m.Hidden {
		if e := c.messages().Event(s, seq); e.Seq != 0 {
			return decodeStored(e), nil
		}
	}
	return stored{}, problem.NotFound.Errorf("this conversation has no message %d", seq)
}

func (m stored) parse(s timeline.Source) *message {
	parsed := timeline.DecodeJSON[message](s, m.json)
	return &parsed
}

// render returns the message as one user sees it.
func (m stored) render(s timeline.Source, c conv, viewer string) jsontext.Value {
	if !m.hasReactions {
		return m.json
	}
	mine := c.reactionsOf(s, m.seq, viewer)
	if len(mine) == 0 {
		return m.json
	}
	parsed := m.parse(s)
	for emoji, r := range parsed.Reactions {
		parsed.Reactions[emoji] = reaction{r.Count, slices.Contains(mine, emoji)}
	}
	return timeline.EncodeJSON(s, parsed)
}

// needs appends the rows that render reads.
func (m stored) needs(keys []timeline.Key, c conv, viewer string) []timeline.Key {
	if m.hasReactions {
		return append(keys, c.reactionsKey(m.seq, viewer))
	}
	return keys
}

func (c conv) reactionsOf(s timeline.Source, seq uint64, user string) []string {
	return decodeReactions(s.Get(c.reactionsKey(seq, user)))
}

func decodeReactions(record []byte) []string {
	return strings.FieldsFunc(string(record), func(r rune) bool { return r == 0 })
}

// users appends everyone whom the message mentions in any way.
func (m stored) users(s timeline.Source, users []string) []string {
	if users = append(users, m.from); !m.namesOthers {
		return users
	}
	parsed := m.parse(s)
	if parsed.System != nil {
		return append(users, parsed.System.Users...)
	}
	return append(users, parsed.Mentions...)
}

// markDuplicate adds "duplicate": true to a JSON object.
func markDuplicate(object jsontext.Value) jsontext.Value {
	if len(object) == 0 {
		return nil // a read failed, and so will the command
	}
	return slices.Concat(object[:len(object)-1], jsontext.Value(`,"duplicate":true}`))
}
