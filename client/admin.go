package client

import (
	"context"
)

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
