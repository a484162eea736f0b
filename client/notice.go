package client

import (
	"context"
	"encoding/json"
	"time"
)

// A Notice is a broadcast as one user received it.
type Notice struct {
	ID        string          `json:"id"`
	CreatedAt time.Time       `json:"created_at"`
	Title     string          `json:"title"`
	Text      string          `json:"text"`
	Custom    json.RawMessage `json:"custom,omitempty"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
	Read      bool            `json:"read"`
}

// A NoticePage has the newest notices first.
type NoticePage struct {
	Page[Notice]
	Unread int `json:"unread"`
}

// A NoticeMark names one notice by ID, or by UpTo that one and all received before it.
type NoticeMark struct {
	ID   string `json:"id,omitempty"`
	UpTo string `json:"up_to,omitempty"`
}

// Notices lists the user's notices.
func (c *Client) Notices(ctx context.Context, paging Paging) (NoticePage, error) {
	return call[NoticePage](ctx, c.transport, operation{"notice.list", "GET", "/v1/notices"}, paging)
}

// MarkNotices marks notices as read.
func (c *Client) MarkNotices(ctx context.Context, mark NoticeMark) error {
	return do(ctx, c.transport, operation{"notice.read", "POST", "/v1/notices/read"}, mark)
}
