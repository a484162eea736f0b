package client

import (
	"context"
	"encoding/json"
	"time"
)

// An Event is one entry of a user's sync timeline, or of a channel's. Type tells which of the
// pointers is set. None is for "redacted", for "superseded", which is an update that a later
// one makes needless, or for a type that this package does not know.
type Event struct {
	Seq  int64           `json:"seq"`
	Type string          `json:"type"`
	Data json.RawMessage `json:"data"`

	Message      *Message      `json:"-"` // message.created, message.updated
	Mark         *Mark         `json:"-"` // conversation.read, conversation.delivered
	Conversation *Conversation `json:"-"` // conversation.updated; conversation.removed, with only Conv
	Notice       *Notice       `json:"-"` // notice.created; notice.withdrawn, with only ID
	NoticeMark   *NoticeMark   `json:"-"` // notice.read
	Friend       *Friend       `json:"-"` // friend.updated
	Activity     *Activity     `json:"-"` // post.activity
	Referral     *Activity     `json:"-"` // post.referral: a repost or a mention
	Hidden       *MessageRef   `json:"-"` // message.hidden
	JoinRequest  *JoinRequest  `json:"-"` // member.requested
}

// UnmarshalJSON also decodes Data into the field for its type.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	*e = Event{}
	if err := json.Unmarshal(data, (*plain)(e)); err != nil {
		return err
	}
	var into any
	switch e.Type {
	case "message.created", "message.updated":
		into = &e.Message
	case "conversation.read", "conversation.delivered":
		into = &e.Mark
	case "conversation.updated", "conversation.removed":
		into = &e.Conversation
	case "notice.created", "notice.withdrawn":
		into = &e.Notice
	case "notice.read":
		into = &e.NoticeMark
	case "friend.updated":
		into = &e.Friend
	case "post.activity":
		into = &e.Activity
	case "post.referral":
		into = &e.Referral
	case "message.hidden":
		into = &e.Hidden
	case "member.requested":
		into = &e.JoinRequest
	default:
		return nil
	}
	return json.Unmarshal(e.Data, into)
}

// Typing says that a user is writing in a conversation.
type Typing struct {
	Conv string `json:"conv"`
	User string `json:"user"`
}

// Presence says whether a user is connected.
type Presence struct {
	User     string    `json:"user"`
	Online   bool      `json:"online"`
	LastSeen time.Time `json:"last_seen,omitzero"`
}

// Sync lists the user's events, oldest first. The cursor may be "now". While there is
// nothing new it waits up to wait, in whole seconds and at most 55.
func (c *Client) Sync(ctx context.Context, paging Paging, wait time.Duration) (Page[Event], error) {
	return call[Page[Event]](ctx, c.transport, operation{"sync", "GET", "/v1/sync"}, paging, waitFor(wait))
}

func waitFor(wait time.Duration) fields {
	if wait <= 0 {
		return fields{}
	}
	return fields{"wait": wholeSeconds(wait)}
}

func wholeSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }
