package conv

import (
	"bytes"
	"slices"
	"strconv"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// MessageKindName is stored.
const MessageKindName = "msg"

// MessageKind is the kind of a conversation's timeline.
var MessageKind = timeline.Kind[Stored]{
	Name: MessageKindName, Author: func(e timeline.Event[Stored]) string { return e.Value.From },
	Layout: &timeline.Layout[Stored]{Encode: Stored.encode, Decode: decodeStored, SweepsItself: true, Time: SentAt},
}

func (c Conv) Messages() timeline.Timeline[Stored] { return MessageKind.Of(c.Owner) }

type MessageRef struct {
	Conv Conv   `json:"conv"`
	Seq  uint64 `json:"seq"`
}

// Stored is a message's event: its JSON, behind what a read needs to know without parsing that.
type Stored struct {
	Header
	JSON []byte
	Seq  uint64 // which StoredOf takes from the event
}

type Header struct {
	From         string
	Traits       Trait
	HasReactions bool
}

type Trait uint8

const (
	NamesOthers Trait = 1 << iota
	IsStreaming
	IsPoll
	MentionsAll
)

func (h Header) Is(t Trait) bool { return h.Traits&t != 0 }

func (m Stored) encode() []byte { return codec.EncodeWith(m.Header, m.JSON) }

func decodeStored(body []byte) (m Stored) {
	m.Header, m.JSON = codec.DecodeFront[Header](body)
	return m
}

func StoredOf(e timeline.Event[Stored]) Stored {
	e.Value.Seq = e.Seq
	return e.Value
}

// versionSpan finds the version's digits. Only the ID, the name and the seq come before them.
func (m Stored) versionSpan() (start, end int) {
	const field = `,"version":`
	start = bytes.Index(m.JSON, []byte(field))
	if start < 0 {
		return 0, 0
	}
	start += len(field)
	return start, start + max(bytes.IndexByte(m.JSON[start:], ','), 0)
}

func (m Stored) Version() uint64 {
	start, end := m.versionSpan()
	version, _ := strconv.ParseUint(string(m.JSON[start:end]), 10, 64) // 0 for a message that is not there
	return version
}

func (m Stored) WithNextVersion() Stored {
	start, end := m.versionSpan()
	m.JSON = slices.Concat(m.JSON[:start], strconv.AppendUint(nil, m.Version()+1, 10), m.JSON[end:])
	return m
}

// PutMessage stores a message that was changed without being parsed.
func (c Conv) PutMessage(tx *timeline.Tx, m Stored) {
	e := c.Messages().Event(tx, m.Seq)
	e.Value = m
	c.Messages().Put(tx, e)
}

// AgesFrom returns the time that a message's life is counted from. Its ID's is later than its created_at
// after the clock has been ahead, since IDs never go back.
func AgesFrom(id timeline.ID, createdAt api.Time) time.Time {
	return min(api.TimeOf(id.Time()), createdAt).Time()
}

// SentAt is AgesFrom for a stored message. It finds created_at, which comes before all content, without parsing the rest.
func SentAt(id timeline.ID, m Stored) time.Time {
	_, rest, _ := bytes.Cut(m.JSON, []byte(`,"created_at":"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	var createdAt time.Time
	if createdAt.UnmarshalText(text) != nil {
		return id.Time()
	}
	return AgesFrom(id, api.TimeOf(createdAt))
}

func NoMessage(seq uint64) error {
	return problem.NotFound.Errorf("this conversation has no message %d", seq)
}
