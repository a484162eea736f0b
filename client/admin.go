package client

import (
	"context"
	"encoding/json"
	"io"
	"time"
)

// An Admin makes requests with the admin key, over HTTP.
type Admin struct{ http *httpTransport }

// NewAdmin returns an admin client of the server at a URL. It makes no request yet.
func NewAdmin(server, key string, options ...Option) *Admin {
	return &Admin{newHTTPTransport(server, StaticToken(key), options)}
}

func adminRoute(method, path string) operation {
	return operation{method: method, path: "/v1/admin" + path}
}

// A Token lets its holder act as a user.
type Token struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// IssueToken makes a token, and the user if they are new. A ttl of 0 is the server's default.
func (a *Admin) IssueToken(ctx context.Context, user string, ttl time.Duration) (Token, error) {
	in := fields{"user": user}
	if ttl != 0 {
		in["ttl_seconds"] = wholeSeconds(ttl)
	}
	return call[Token](ctx, a.http, adminRoute("POST", "/tokens"), in)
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

// A UserEdit changes the fields that are set.
type UserEdit struct {
	Name     *string         `json:"name,omitempty"`
	Avatar   *string         `json:"avatar,omitempty"`
	Custom   json.RawMessage `json:"custom,omitempty"`
	Banned   *bool           `json:"banned,omitempty"`
	FeedMode string          `json:"feed_mode,omitempty"` // "auto", "push" or "pull"
	// Issuer says which of several providers may sign in as the user. "" is the first one listed.
	Issuer *string `json:"issuer,omitempty"`
}

// An Account is a user as the admin sees them.
type Account struct {
	User
	Banned   bool   `json:"banned"`
	FeedMode string `json:"feed_mode"`
	Issuer   string `json:"issuer"` // of the user's provider, or "" for the first one listed
}

// GetUser returns a user's account.
func (a *Admin) GetUser(ctx context.Context, user string) (Account, error) {
	return call[Account](ctx, a.http, adminRoute("GET", "/users/{user}"), fields{"user": user})
}

// PutUser creates or changes a user.
func (a *Admin) PutUser(ctx context.Context, user string, edit UserEdit) (Account, error) {
	return call[Account](ctx, a.http, adminRoute("PUT", "/users/{user}"), fields{"user": user}, edit)
}

// Revoke refuses every token that a user has been issued so far, and closes their connections.
func (a *Admin) Revoke(ctx context.Context, user string) error {
	return do(ctx, a.http, adminRoute("POST", "/users/{user}/revoke"), fields{"user": user})
}

// DeleteFile deletes anyone's file, given its URL or ID.
func (a *Admin) DeleteFile(ctx context.Context, file string) error {
	return deleteFile(ctx, a.http, file)
}

// An ImportResult counts the lines that were imported and those that failed, and explains the first failures.
type ImportResult struct {
	Imported int `json:"imported"`
	Created  int `json:"created"` // users
	Failed   int `json:"failed"`
	Errors   []struct {
		Line    int    `json:"line"`
		Message string `json:"message"`
	} `json:"errors"`
}

// Import streams JSON Lines of users, follows, friendships, groups, messages and posts, such as
// those that [ImportedGroup], [ImportedMessage] and [ImportedPost] encode to. It is tried once, and is safe to repeat.
func (a *Admin) Import(ctx context.Context, lines io.Reader) (ImportResult, error) {
	return upload[ImportResult](ctx, a.http, "/v1/admin/import", "application/x-ndjson", lines)
}

// Backup opens a consistent snapshot of an embedded server. The caller closes it.
func (a *Admin) Backup(ctx context.Context) (io.ReadCloser, error) {
	return a.http.stream(ctx, "GET", "/v1/admin/backup", "", nil)
}

// Status describes the whole deployment, as one node sees it.
type Status struct {
	// Format is the stored format that is switched on.
	Format        int                   `json:"format"`
	Version       string                `json:"version"`
	Node          string                `json:"node"` // the one that answered
	Nodes         []NodeStatus          `json:"nodes"`
	Shards        int                   `json:"shards"`
	Connections   int                   `json:"connections"`
	MessagesTotal int64                 `json:"messages_total"`
	Lanes         map[string]LaneStatus `json:"lanes"` // "live", "feed", "bulk" and "webhook"
}

// NodeStatus describes one server process.
type NodeStatus struct {
	Version       string `json:"version"`
	Format        int    `json:"format"`
	ID            string `json:"id"`
	Address       string `json:"address"`
	Shards        []int  `json:"shards"`
	Connections   int    `json:"connections"`
	MessagesTotal int64  `json:"messages_total"`
	Unreachable   bool   `json:"unreachable,omitempty"` // so its figures are missing
}

// LaneStatus describes the fan-out work that is waiting in one lane.
type LaneStatus struct {
	Backlog     int64 `json:"backlog"`
	OldestAgeMS int64 `json:"oldest_age_ms"`
	Parked      int   `json:"parked"`
}

// Status reports nodes, connections and fan-out backlogs.
func (a *Admin) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, a.http, adminRoute("GET", "/status"))
}

// SetShards changes a running cluster's number of shards, and returns once that is done.
func (a *Admin) SetShards(ctx context.Context, count int) error {
	_, err := call[struct{}](ctx, a.http, adminRoute("PUT", "/shards"), fields{"count": count})
	return err
}

// A ParkedEvent is fan-out work that the server gave up on, and keeps until it is retried.
type ParkedEvent struct {
	ID    string `json:"id"`
	Lane  string `json:"lane"`
	Job   string `json:"job"`
	Cause string `json:"cause"`
}

// Parked lists the parked events of the whole deployment.
func (a *Admin) Parked(ctx context.Context, paging Paging) (Page[ParkedEvent], error) {
	return call[Page[ParkedEvent]](ctx, a.http, adminRoute("GET", "/parked"), paging)
}

// RetryParked puts a parked event back in its queue.
func (a *Admin) RetryParked(ctx context.Context, id string) error {
	return do(ctx, a.http, adminRoute("POST", "/parked/{id}/retry"), fields{"id": id})
}
