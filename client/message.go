package client

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"path"
	"strings"
	"time"
)

// A Message is one entry of a conversation.
type Message struct {
	ID          string              `json:"id"`
	Conv        string              `json:"conv"`
	Seq         int64               `json:"seq"`
	Version     int64               `json:"version"` // rises with each change: keep the higher
	From        string              `json:"from,omitempty"`
	CreatedAt   time.Time           `json:"created_at"`
	ClientID    string              `json:"client_id,omitempty"`
	Text        string              `json:"text,omitempty"`
	Custom      json.RawMessage     `json:"custom,omitempty"`
	Attachments []Attachment        `json:"attachments,omitempty"`
	ReplyTo     int64               `json:"reply_to,omitempty"`
	Mentions    []string            `json:"mentions,omitempty"`
	System      *SystemNote         `json:"system,omitempty"`
	EditedAt    time.Time           `json:"edited_at,omitzero"`
	Recalled    bool                `json:"recalled,omitempty"`
	Reactions   map[string]Reaction `json:"reactions,omitempty"`
	Duplicate   bool                `json:"duplicate,omitempty"` // an earlier request had made it
	Pinned      bool                `json:"pinned,omitempty"`
	Streaming   bool                `json:"streaming,omitempty"` // more text is to come
	Thread      *Thread             `json:"thread,omitempty"`    // the replies to it
	Parent      *MessageRef         `json:"parent,omitempty"`    // of the thread that it is in
	ExpiresAt   time.Time           `json:"expires_at,omitzero"` // when it disappears; no event says so then
}

// A MessageRef names a message.
type MessageRef struct {
	Conv string `json:"conv"`
	Seq  int64  `json:"seq"`
}

// A Thread sums up the replies to a message. They are a conversation of their own.
type Thread struct {
	Conv    string    `json:"conv"`
	Replies int       `json:"replies"`
	LastAt  time.Time `json:"last_at"`
}

// An Attachment is a file that a message or post links to.
type Attachment struct {
	URL    string `json:"url"`
	Name   string `json:"name,omitempty"`
	MIME   string `json:"mime,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Width  int    `json:"width,omitempty"`
	Height int    `json:"height,omitempty"`

	Thumbnail  string `json:"thumbnail,omitempty"` // a URL
	DurationMS int64  `json:"duration_ms,omitempty"`
}

// A SystemNote marks a message that announces a change to a group, or with the Type "app" is from the backend.
type SystemNote struct {
	Type  string   `json:"type"`
	Users []string `json:"users,omitempty"`
	// RetentionSeconds is the new setting, with the Type "retention".
	RetentionSeconds int `json:"retention_seconds,omitempty"`
}

// A Reaction counts those who reacted with one emoji.
type Reaction struct {
	Count int  `json:"count"`
	Me    bool `json:"me,omitempty"`
}

// A Draft is a message to send. It needs To or Conv, and Text, Custom, an attachment or Streaming.
type Draft struct {
	To          string          `json:"to,omitempty"`
	Conv        string          `json:"conv,omitempty"`
	ClientID    string          `json:"client_id,omitempty"`
	Text        string          `json:"text,omitempty"`
	Custom      json.RawMessage `json:"custom,omitempty"`
	Attachments []Attachment    `json:"attachments,omitempty"`
	ReplyTo     int64           `json:"reply_to,omitempty"`
	Mentions    []string        `json:"mentions,omitempty"`
	Thread      int64           `json:"thread,omitempty"`    // replies in the thread of the message with this seq
	Streaming   bool            `json:"streaming,omitempty"` // [Client.Append] adds to its text
}

// A MessageEdit changes the fields that are not nil. A Custom of `null` clears it.
type MessageEdit struct {
	Text        *string         `json:"text,omitempty"`
	Custom      json.RawMessage `json:"custom,omitempty"`
	Mentions    []string        `json:"mentions,omitzero"`
	Attachments []Attachment    `json:"attachments,omitzero"`
}

// A MessageQuery selects messages. Its zero value is the newest 50, newest first.
type MessageQuery struct {
	Paging
	Before int64  `json:"before,omitempty"` // newest first, from below this seq
	After  *int64 `json:"after,omitempty"`  // oldest first, from above this seq; new(int64) is the start
	Around int64  `json:"around,omitempty"` // newest first, with this seq in the middle
}

const (
	conversationPath = "/v1/conversations/{conv}"
	messagePath      = conversationPath + "/messages/{seq}"
	reactionPath     = messagePath + "/reactions/{emoji}"
)

// Send returns once the message is durable.
func (c *Client) Send(ctx context.Context, draft Draft) (Message, error) {
	draft.ClientID = orNewID(draft.ClientID)
	return call[Message](ctx, c.transport, operation{"message.send", "POST", "/v1/messages"}, draft)
}

// Messages lists a conversation's history.
func (c *Client) Messages(ctx context.Context, conv string, query MessageQuery) (Page[Message], error) {
	op := operation{"message.list", "GET", conversationPath + "/messages"}
	return call[Page[Message]](ctx, c.transport, op, fields{"conv": conv}, query)
}

// Message returns one message.
func (c *Client) Message(ctx context.Context, conv string, seq int64) (Message, error) {
	return call[Message](ctx, c.transport, operation{"message.get", "GET", messagePath}, MessageRef{conv, seq})
}

// Hide deletes a message for this user alone.
func (c *Client) Hide(ctx context.Context, conv string, seq int64) error {
	return do(ctx, c.transport, operation{"message.hide", "PUT", messagePath + "/hidden"}, MessageRef{conv, seq})
}

// EditMessage changes one of the user's own messages.
func (c *Client) EditMessage(ctx context.Context, conv string, seq int64, edit MessageEdit) (Message, error) {
	return call[Message](ctx, c.transport, operation{"message.edit", "PATCH", messagePath}, fields{"conv": conv, "seq": seq}, edit)
}

// Recall erases a message's content for everyone.
func (c *Client) Recall(ctx context.Context, conv string, seq int64) (Message, error) {
	return call[Message](ctx, c.transport, operation{"message.recall", "DELETE", messagePath}, fields{"conv": conv, "seq": seq})
}

// React adds the user's reaction to a message.
func (c *Client) React(ctx context.Context, conv string, seq int64, emoji string) (Message, error) {
	op := operation{"reaction.add", "PUT", reactionPath}
	return call[Message](ctx, c.transport, op, fields{"conv": conv, "seq": seq, "emoji": emoji})
}

// Unreact takes the user's reaction back.
func (c *Client) Unreact(ctx context.Context, conv string, seq int64, emoji string) (Message, error) {
	op := operation{"reaction.remove", "DELETE", reactionPath}
	return call[Message](ctx, c.transport, op, fields{"conv": conv, "seq": seq, "emoji": emoji})
}

// A UserReaction is one user's reaction to a message.
type UserReaction struct {
	User  string `json:"user"`
	Emoji string `json:"emoji"`
}

// Reactions lists who reacted to a message, and how.
func (c *Client) Reactions(ctx context.Context, conv string, seq int64, paging Paging) (Page[UserReaction], error) {
	op := operation{"reaction.list", "GET", messagePath + "/reactions"}
	return call[Page[UserReaction]](ctx, c.transport, op, MessageRef{conv, seq}, paging)
}

// An UploadOption changes how a file is kept.
type UploadOption string

// The options of Upload. A file cannot have both AttachedFile and KeepFile.
const (
	// AttachedFile makes a file go after a day if its uploader has not used it by then.
	AttachedFile UploadOption = "attached"
	// KeepFile makes a file stay until it is deleted.
	KeepFile UploadOption = "keep"
	// OriginalFile keeps every byte, even those that say where a picture was taken.
	OriginalFile UploadOption = "original"
)

// Upload stores a file. Once the user has put it in a message, a post or an avatar, it goes with the last
// thing that carries it. It is tried once, over HTTP.
func (c *Client) Upload(ctx context.Context, name, contentType string, content io.Reader, options ...UploadOption) (Attachment, error) {
	query := url.Values{"name": {name}}
	for _, option := range options {
		query.Set(string(option), "true")
	}
	return upload[Attachment](ctx, c.http, "/v1/files?"+query.Encode(), contentType, content)
}

// UploadAttached is Upload with AttachedFile.
func (c *Client) UploadAttached(ctx context.Context, name, contentType string, content io.Reader) (Attachment, error) {
	return c.Upload(ctx, name, contentType, content, AttachedFile)
}

// Download opens a file on this server, given its URL or ID, or a thumbnail, given its URL. The caller closes it.
func (c *Client) Download(ctx context.Context, file string) (io.ReadCloser, error) {
	return downloadFile(ctx, c.http, file)
}

// Download is Client.Download with the admin key, which also opens a file that stays only for an open report.
func (a *Admin) Download(ctx context.Context, file string) (io.ReadCloser, error) {
	return downloadFile(ctx, a.http, file)
}

func downloadFile(ctx context.Context, t *httpTransport, file string) (io.ReadCloser, error) {
	file, isThumbnail := strings.CutSuffix(file, "/thumbnail")
	id, err := pathSegment("file", path.Base(file))
	if err != nil {
		return nil, err
	}
	if isThumbnail {
		id += "/thumbnail"
	}
	return t.stream(ctx, "GET", "/v1/files/"+id, "", nil)
}

// DeleteFile deletes a file that the user uploaded, given its URL or ID.
func (c *Client) DeleteFile(ctx context.Context, file string) error {
	return deleteFile(ctx, c.http, file)
}

func deleteFile(ctx context.Context, t *httpTransport, file string) error {
	return do(ctx, t, operation{method: "DELETE", path: "/v1/files/{file}"}, fields{"file": path.Base(file)})
}
