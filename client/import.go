package client

import (
	"encoding/json"
	"time"
)

// An ImportedGroup is a line for [Admin.Import]. Its members may read all of its history.
// It has either Key, for a group, or Channel.
type ImportedGroup struct {
	Key      string            `json:"group,omitempty"`
	Channel  string            `json:"channel,omitempty"` // its key
	Name     string            `json:"name,omitempty"`
	Avatar   string            `json:"avatar,omitempty"`
	Custom   json.RawMessage   `json:"custom,omitempty"`
	Members  []string          `json:"members,omitempty"`
	Owner    string            `json:"owner,omitempty"`
	Admins   []string          `json:"admins,omitempty"`
	Settings map[string]any    `json:"settings,omitempty"`
	Team     string            `json:"team,omitempty"`
	Read     map[string]string `json:"read,omitempty"` // the ID of each member's last read message
}

// An ImportedMessage is a line for [Admin.Import]. It has one of To, Group and Channel.
// With no From it is the application's.
type ImportedMessage struct {
	ID          string              `json:"message"` // in the old system
	From        string              `json:"from,omitempty"`
	To          string              `json:"to,omitempty"`
	Group       string              `json:"group,omitempty"`   // its key
	Channel     string              `json:"channel,omitempty"` // its key
	Text        string              `json:"text,omitempty"`
	Custom      json.RawMessage     `json:"custom,omitempty"`
	Attachments []Attachment        `json:"attachments,omitempty"`
	CreatedAt   time.Time           `json:"created_at"`
	EditedAt    time.Time           `json:"edited_at,omitzero"`
	Thread      string              `json:"thread,omitempty"` // an ID in the old system, as ReplyTo is
	ReplyTo     string              `json:"reply_to,omitempty"`
	Mentions    []string            `json:"mentions,omitempty"`
	Pinned      bool                `json:"pinned,omitempty"`
	Reactions   map[string][]string `json:"reactions,omitempty"` // users by emoji
}

// An ImportedPost is a line for [Admin.Import].
type ImportedPost struct {
	ID          string          `json:"post"` // in the old system
	Author      string          `json:"author"`
	Feed        string          `json:"feed"`
	Team        string          `json:"team,omitempty"`
	Text        string          `json:"text,omitempty"`
	Custom      json.RawMessage `json:"custom,omitempty"`
	Attachments []Attachment    `json:"attachments,omitempty"`
	CreatedAt   time.Time       `json:"created_at"`
}
