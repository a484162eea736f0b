package conversation

import (
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// message is stored as the JSON that clients see, so that most reads only copy it.
type message struct {
	ID        timeline.ID      `json:"id"`
	Conv      string           `json:"conv" is:"as=Conv"`
	Seq       uint64           `json:"seq" doc:"1, 2, 3… within the conversation."`
	Version   uint64           `json:"version" doc:"Rises with each change: keep the higher."`
	From      string           `json:"from,omitzero" is:"user" doc:"Absent if no user wrote it."`
	CreatedAt api.Time         `json:"created_at" is:"required"`
	ExpiresAt api.Time         `json:"expires_at,omitzero" doc:"When it disappears, if it was sent under retention_seconds. No event says so then."`
	ClientID  string           `json:"client_id,omitzero"`
	Parent    *conv.MessageRef `json:"parent,omitzero" doc:"The message whose thread this is in."`
	content
	EditedAt api.Time `json:"edited_at,omitzero"`
	Recalled bool     `json:"recalled,omitzero"`
	parts
	Unknown timeline.UnknownFields `json:",embed"`
}

// content is what the author wrote, which a recall erases.
type content struct {
	Text        string           `json:"text,omitzero"`
	Custom      api.Custom       `json:"custom,omitzero"`
	Attachments []api.Attachment `json:"attachments,omitempty"`
	ReplyTo     uint64           `json:"reply_to,omitzero" doc:"A seq."`
	Mentions    []string         `json:"mentions,omitempty" is:"user"`
	System      *system          `json:"system,omitzero" doc:"Set on an announcement of a change to a group or of a call, and on the backend's own messages."`
	Streaming   bool             `json:"streaming,omitzero" doc:"More text is to come."`
}

type system struct {
	Type  string   `json:"type" is:"enum=created|renamed|added|removed|left|retention|app|lost|call"`
	Users []string `json:"users" is:"user"`

	RetentionSeconds *uint64   `json:"retention_seconds,omitzero" doc:"The new setting, if the type is retention."`
	Call             *CallNote `json:"call,omitzero" doc:"Set if the type is call."`
}

// fromApp is the type of the backend's own messages.
const fromApp = "app"

func (m *message) isAnnouncement() bool { return m.System != nil && m.System.Type != fromApp }

func (c *content) traits() (t conv.Trait) {
	if len(c.Mentions) > 0 || c.System != nil {
		t |= conv.NamesOthers
	}
	if c.Streaming {
		t |= conv.IsStreaming
	}
	return t
}

func parseMessage(s timeline.Source, m conv.Stored) *message {
	parsed := timeline.DecodeJSON[message](s, m.JSON)
	return &parsed
}

// draft is a new message, its content already encoded so that the shard's writer need not do it.
type draft struct {
	membership.Actor
	ClientID    string         `json:"client_id,omitzero"`
	Content     jsontext.Value `json:"content"`
	NamesOthers bool           `json:"names_others,omitzero"`
	Streaming   bool           `json:"streaming,omitzero"`
	PartTraits  conv.Trait     `json:"part_traits,omitzero"`

	// isRetentionNotice keeps the announcement of a retention from expiring by it: it explains what is missing.
	isRetentionNotice bool
}

// stamp stores a draft as an event that has just been numbered. It writes what encoding a message would.
func (d *draft) stamp(tx *timeline.Tx, e timeline.Event[conv.Stored], createdAt api.Time, retentionSeconds uint64) timeline.Event[conv.Stored] {
	b := make([]byte, 0, 144+len(d.Conv.Name)+len(d.User)+len(d.ClientID)+len(d.Content))
	b = strconv.AppendUint(append(b, `{"id":"`...), uint64(e.ID), 10)
	b = appendText(append(b, `","conv":`...), d.Conv.Name)
	b = strconv.AppendUint(append(b, `,"seq":`...), e.Seq, 10)
	b = append(b, `,"version":1`...)
	if d.User != conv.Backend {
		b = appendText(append(b, `,"from":`...), d.User)
	}
	b = createdAt.AppendJSON(append(b, `,"created_at":`...))
	if retentionSeconds != 0 {
		b = api.TimeOf(conv.AgesFrom(e.ID, createdAt).Add(time.Duration(retentionSeconds) * time.Second)).AppendJSON(append(b, `,"expires_at":`...))
	}
	if d.ClientID != "" {
		b = appendText(append(b, `,"client_id":`...), d.ClientID)
	}
	if d.Conv.Kind == conv.Thread {
		parent, _ := d.Conv.Parent(tx)
		b = append(append(b, `,"parent":`...), timeline.EncodeJSON(tx, parent)...)
	}
	e.Value = conv.Stored{Header: conv.Header{From: d.User, Traits: d.PartTraits}, JSON: append(append(b, ','), d.Content[1:]...), Seq: e.Seq}
	if d.NamesOthers {
		e.Value.Traits |= conv.NamesOthers
	}
	if d.Streaming {
		e.Value.Traits |= conv.IsStreaming
	}
	d.Conv.Messages().Put(tx, e)
	return e
}

func appendText(dst []byte, text string) []byte {
	dst, _ = jsontext.AppendQuote(dst, text) // every string here was checked to be UTF-8
	return dst
}

// replaceMessage stores a changed message as its next version.
func replaceMessage(tx *timeline.Tx, c conv.Conv, m *message) conv.Stored {
	m.Version++
	next := conv.Stored{Header: conv.Header{From: m.From, Traits: m.traits(), HasReactions: len(m.Reactions) > 0}, JSON: timeline.EncodeJSON(tx, m), Seq: m.Seq}
	c.Messages().Put(tx, timeline.Event[conv.Stored]{Seq: m.Seq, ID: m.ID, Value: next})
	return next
}

// usersIn returns everyone whom the message mentions in any way.
func usersIn(s timeline.Source, m conv.Stored) (users []string) {
	if m.From != conv.Backend {
		users = append(users, m.From)
	}
	if !m.Is(conv.NamesOthers) {
		return users
	}
	parsed := parseMessage(s, m)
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

// shownMessage describes a message as it is rendered.
type shownMessage struct {
	message
	Duplicate bool `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func (shownMessage) Schema() api.Schema {
	return api.Schema{Name: "Message", Doc: "Empty fields are left out."}
}
