package conversation

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// message is stored as the JSON that clients see, so that most reads only copy it.
type message struct {
	ID        timeline.ID `json:"id"`
	Conv      string      `json:"conv" is:"as=Conv"`
	Seq       uint64      `json:"seq" doc:"1, 2, 3… within the conversation."`
	Version   uint64      `json:"version" doc:"Rises with each change: keep the higher."`
	From      string      `json:"from,omitzero" is:"user" doc:"Absent if no user wrote it."`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	ExpiresAt api.Time    `json:"expires_at,omitzero" doc:"When it disappears, if it was sent under retention_seconds. No event says so then."`
	ClientID  string      `json:"client_id,omitzero"`
	Parent    *messageRef `json:"parent,omitzero" doc:"The message whose thread this is in."`
	content
	EditedAt api.Time `json:"edited_at,omitzero"`
	Recalled bool     `json:"recalled,omitzero"`
	parts
	Later timeline.UnknownFields `json:",embed"`
}

// content is what the author wrote, which a recall erases.
type content struct {
	Text        string           `json:"text,omitzero"`
	Custom      api.Custom       `json:"custom,omitzero"`
	Attachments []api.Attachment `json:"attachments,omitempty"`
	ReplyTo     uint64           `json:"reply_to,omitzero" doc:"A seq."`
	Mentions    []string         `json:"mentions,omitempty" is:"user"`
	System      *system          `json:"system,omitzero" doc:"Set on an announcement of a change to a group, and on the backend's own messages."`
	Streaming   bool             `json:"streaming,omitzero" doc:"More text is to come."`
}

type system struct {
	Type  string   `json:"type" is:"enum=created|renamed|added|removed|left|retention|app|lost"`
	Users []string `json:"users" is:"user"`

	RetentionSeconds *uint64 `json:"retention_seconds,omitzero" doc:"The new setting, if the type is retention."`
}

// fromApp is the type of the backend's own messages.
const fromApp = "app"

func (m *message) isAnnouncement() bool { return m.System != nil && m.System.Type != fromApp }

type messageRef struct {
	Conv conv   `json:"conv"`
	Seq  uint64 `json:"seq"`
}

// stored is a message's event: its JSON, behind what a read needs to know without parsing that.
type stored struct {
	storedHeader
	json []byte
	seq  uint64 // which storedOf takes from the event
}

type storedHeader struct {
	from         string
	traits       trait
	hasReactions bool
}

type trait uint8

const (
	namesOthers trait = 1 << iota
	isStreaming
)

func (h storedHeader) is(t trait) bool { return h.traits&t != 0 }

func (c *content) traits() (t trait) {
	if len(c.Mentions) > 0 || c.System != nil {
		t |= namesOthers
	}
	if c.Streaming {
		t |= isStreaming
	}
	return t
}

func (m stored) encode() []byte { return codec.EncodeWith(m.storedHeader, m.json) }

func decodeStored(body []byte) (m stored) {
	m.storedHeader, m.json = codec.DecodeFront[storedHeader](body)
	return m
}

func storedOf(e timeline.Event[stored]) stored {
	e.Value.seq = e.Seq
	return e.Value
}

func (m stored) parse(s timeline.Source) *message {
	parsed := timeline.DecodeJSON[message](s, m.json)
	return &parsed
}

// versionSpan finds the version's digits. Only the ID, the name and the seq come before them.
func (m stored) versionSpan() (start, end int) {
	const field = `,"version":`
	start = bytes.Index(m.json, []byte(field))
	if start < 0 {
		return 0, 0
	}
	start += len(field)
	return start, start + max(bytes.IndexByte(m.json[start:], ','), 0)
}

func (m stored) version() uint64 {
	start, end := m.versionSpan()
	version, _ := strconv.ParseUint(string(m.json[start:end]), 10, 64) // 0 for a message that is not there
	return version
}

func (m stored) withNextVersion() stored {
	start, end := m.versionSpan()
	m.json = slices.Concat(m.json[:start], strconv.AppendUint(nil, m.version()+1, 10), m.json[end:])
	return m
}

// draft is a new message, its content already encoded so that the shard's writer need not do it.
type draft struct {
	actor
	ClientID    string         `json:"client_id,omitzero"`
	Content     jsontext.Value `json:"content"`
	NamesOthers bool           `json:"names_others,omitzero"`
	Streaming   bool           `json:"streaming,omitzero"`

	isRetentionNotice bool
}

// stamp numbers a draft and stores it.
func (d *draft) stamp(tx *timeline.Tx, retentionSeconds uint64) timeline.Event[stored] {
	return d.stampAs(tx, d.Conv.messages().Next(tx), api.TimeOf(tx.Now()), retentionSeconds)
}

// stampAs stores a draft as an event that has just been numbered. It writes what encoding a message would.
func (d *draft) stampAs(tx *timeline.Tx, e timeline.Event[stored], createdAt api.Time, retentionSeconds uint64) timeline.Event[stored] {
	b := make([]byte, 0, 144+len(d.Conv.name)+len(d.User)+len(d.ClientID)+len(d.Content))
	b = strconv.AppendUint(append(b, `{"id":"`...), uint64(e.ID), 10)
	b = appendText(append(b, `","conv":`...), d.Conv.name)
	b = strconv.AppendUint(append(b, `,"seq":`...), e.Seq, 10)
	b = append(b, `,"version":1`...)
	if d.User != backend {
		b = appendText(append(b, `,"from":`...), d.User)
	}
	b = createdAt.AppendJSON(append(b, `,"created_at":`...))
	if retentionSeconds != 0 {
		b = api.TimeOf(agesFrom(e.ID, createdAt).Add(time.Duration(retentionSeconds) * time.Second)).AppendJSON(append(b, `,"expires_at":`...))
	}
	if d.ClientID != "" {
		b = appendText(append(b, `,"client_id":`...), d.ClientID)
	}
	if d.Conv.kind == thread {
		parent, _ := d.Conv.parent(tx)
		b = append(append(b, `,"parent":`...), timeline.EncodeJSON(tx, parent)...)
	}
	e.Value = stored{storedHeader{from: d.User}, append(append(b, ','), d.Content[1:]...), e.Seq}
	if d.NamesOthers {
		e.Value.traits |= namesOthers
	}
	if d.Streaming {
		e.Value.traits |= isStreaming
	}
	d.Conv.messages().Put(tx, e)
	return e
}

func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // every string here was checked to be UTF-8
	return dst
}

// replace stores a changed message as its next version.
func (c conv) replace(tx *timeline.Tx, m *message) stored {
	m.Version++
	next := stored{storedHeader{m.From, m.traits(), len(m.Reactions) > 0}, timeline.EncodeJSON(tx, m), m.Seq}
	c.messages().Put(tx, timeline.Event[stored]{Seq: m.Seq, ID: m.ID, Value: next})
	return next
}

// users appends everyone whom the message mentions in any way.
func (m stored) users(s timeline.Source, users []string) []string {
	if m.from != backend {
		users = append(users, m.from)
	}
	if !m.is(namesOthers) {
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
