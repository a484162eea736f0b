// Package client is the Go client of imserver.
//
// A [Client] acts as one user over HTTP. [Client.Connect] gives a [Conn], which has
// the same methods over a WebSocket, receives events, and reconnects by itself.
// [Admin] is for the application's backend. All three are safe for concurrent use.
//
// Whatever creates something is given a client ID if it has none, so a request
// whose outcome is unknown can be sent again without making anything twice.
//
// The methods and types of the operations are generated from the server's own table of them.
package client

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// A Client makes requests as one user.
type Client struct {
	http      *httpTransport
	transport transport // http, or the Conn that holds this Client
}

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

// An Admin makes requests with the admin key, over HTTP.
type Admin struct{ http *httpTransport }

// NewAdmin returns an admin client of the server at a URL. It makes no request yet.
func NewAdmin(server, key string, options ...Option) *Admin {
	return &Admin{newHTTPTransport(server, StaticToken(key), options)}
}

// Tokens issues a user's tokens as they are needed, for a bot that the backend runs.
func (a *Admin) Tokens(user string) TokenFunc {
	return func(ctx context.Context) (string, error) {
		t, err := a.IssueToken(ctx, user, 0)
		return t.Token, err
	}
}

// ActAs returns a client that acts as an existing user through the admin key. No rate
// limit or ban holds it back, and it cannot Connect.
func (a *Admin) ActAs(user string) *Client {
	t := *a.http
	t.actAs = user
	return &Client{http: &t, transport: &t}
}
