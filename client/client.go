// Package client is the Go client of imserver.
//
// A [Client] acts as one user over HTTP. [Client.Connect] gives a [Conn], which has
// the same methods over a WebSocket, receives events, and reconnects by itself.
// [Admin] is for the application's backend. All three are safe for concurrent use.
//
// Whatever creates something is given a client ID if it has none, so a request
// whose outcome is unknown can be sent again without making anything twice.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// A Client makes requests as one user.
type Client struct {
	http      *httpTransport
	transport transport // http, or the Conn that holds this Client
}

// A transport carries one operation, whose fields are the JSON object data, and returns its result.
type transport interface {
	roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error)
}

// An operation is named on a WebSocket, and has a method and a path pattern over HTTP.
type operation struct{ name, method, path string }

type fields map[string]any

// An Option adjusts [New] or [NewAdmin].
type Option func(*httpTransport)

// WithHTTPClient sets what makes requests and dials WebSockets, in place of [http.DefaultClient].
func WithHTTPClient(c *http.Client) Option {
	return func(t *httpTransport) { t.client = c }
}

// WithHeartbeat sets how long a silent [Conn] waits before it pings, and then for the
// answer before it reconnects. The default is 15 seconds.
func WithHeartbeat(d time.Duration) Option {
	return func(t *httpTransport) {
		if d > 0 {
			t.heartbeat = d
		}
	}
}

// New returns a client of the server at a URL such as "https://im.example.com".
// It makes no request yet.
func New(server string, tokens TokenFunc, options ...Option) *Client {
	t := newHTTPTransport(server, tokens, options)
	return &Client{http: t, transport: t}
}

// DirectConv returns the name of the direct conversation between two users.
func DirectConv(a, b string) string {
	escape := func(id string) string {
		return strings.ReplaceAll(strings.ReplaceAll(id, "%", "%25"), ":", "%3A")
	}
	return "conv:" + escape(min(a, b)) + ":" + escape(max(a, b))
}

// call runs op with the fields of all the parts, and decodes its result.
func call[T any](ctx context.Context, t transport, op operation, parts ...any) (result T, err error) {
	data, err := mergeObjects(parts)
	if err != nil {
		return result, err
	}
	if data, err = t.roundTrip(ctx, op, data); err != nil {
		return result, err
	}
	err = json.Unmarshal(data, &result)
	return result, err
}

// do is call for an operation whose result says nothing.
func do(ctx context.Context, t transport, op operation, parts ...any) error {
	_, err := call[struct{}](ctx, t, op, parts...)
	return err
}

// mergeObjects encodes structs and maps as one JSON object.
func mergeObjects(parts []any) ([]byte, error) {
	merged := []byte{'{'}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	for _, part := range parts {
		buf.Reset()
		if err := enc.Encode(part); err != nil {
			return nil, err
		}
		members := buf.Bytes()[len("{") : buf.Len()-len("}\n")]
		if len(members) > 0 && len(merged) > 1 {
			merged = append(merged, ',')
		}
		merged = append(merged, members...)
	}
	return append(merged, '}'), nil
}

func orNewID(clientID string) string {
	if clientID == "" {
		return rand.Text()
	}
	return clientID
}

// Paging selects a page of a list. Its zero value is the first page, of 50.
type Paging struct {
	Cursor string `json:"cursor,omitempty"` // the NextCursor of the page before
	Limit  int    `json:"limit,omitempty"`
}

// A Page is part of a list. Only HasMore tells whether it is the last.
type Page[T any] struct {
	Items      []T                `json:"items"`
	NextCursor string             `json:"next_cursor"`
	HasMore    bool               `json:"has_more"`
	Users      map[string]Profile `json:"users,omitempty"` // everyone whom the items mention
}
