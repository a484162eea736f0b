package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	// How long new tokens may be refused before a Conn gives up. A revocation also
	// refuses those issued during its own second.
	tokenPatience = 3 * time.Second
	// A link that lasted this long resets the backoff.
	steadyLink = 5 * time.Second
)

// A Conn is a user's live connection. It outlasts its sockets: it reconnects from its
// cursor, renews its token, and sends unanswered requests again. A request therefore
// waits until it is answered or its context ends, through outages and rate limits.
//
// A Conn ends only on Close, on a ban, or when its tokens keep being refused.
type Conn struct {
	*Client

	user     string
	ctx      context.Context // ends with the Conn; its cause says why
	end      context.CancelCauseFunc
	workers  sync.WaitGroup
	inbox    *inbox
	channels *channelSet
	turns    atomic.Uint32 // calls of Next

	mu      sync.Mutex
	link    *link         // the latest, which may have ended
	relink  chan struct{} // closed when link is replaced
	watched []string
	outbox  map[string]*Pending // by conversation, the last message queued and not yet answered
}

// Connect opens a connection whose events start after cursor: the Cursor of the last
// [Update] that was handled, "now" for new events only, or "" for all that the server
// has kept. It makes one attempt, which ctx bounds; ctx does not govern the Conn.
//
// It follows a channel from the first event that it hears of it, or from joining it.
// To miss nothing of a channel that has been quiet, use [Client.ConnectWithChannels].
func (c *Client) Connect(ctx context.Context, cursor string) (*Conn, error) {
	return c.connect(ctx, cursor, nil)
}

func (c *Client) connect(ctx context.Context, cursor string, channelCursors map[string]string) (*Conn, error) {
	if c.http.actAs != "" {
		return nil, errors.New("imserver: a connection needs a token; use Admin.Tokens in place of Admin.ActAs")
	}
	conn := &Conn{inbox: newInbox(cursor), relink: make(chan struct{}), outbox: map[string]*Pending{}}
	conn.Client = &Client{http: c.http, transport: conn}
	conn.ctx, conn.end = context.WithCancelCause(context.Background())
	conn.channels = newChannelSet(conn, channelCursors)
	l, user, err := conn.dial(ctx, "")
	if err != nil {
		conn.end(err)
		return nil, err
	}
	conn.user, conn.link = user, l
	conn.workers.Go(func() { conn.run(l) })
	return conn, nil
}

// User returns the ID of the connected user.
func (c *Conn) User() string { return c.user }

// Close ends the connection. Requests under way fail with [ErrClosed], and may or may not have run.
func (c *Conn) Close() {
	c.mu.Lock() // no worker starts after this
	c.end(ErrClosed)
	c.mu.Unlock()
	c.workers.Wait()
}

// startWorker runs work in the background, unless the Conn has ended.
func (c *Conn) startWorker(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.workers.Go(work)
	}
}

// dial opens a link and connects it, with another token than the one refused.
func (c *Conn) dial(ctx context.Context, refused string) (l *link, user string, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(2*c.http.heartbeat, 5*time.Second))
	defer cancel()
	token, err := c.http.tokens.get(ctx, refused)
	if err != nil {
		return nil, "", lostError{err}
	}
	ws, _, err := websocket.Dial(ctx, c.http.server+"/v1/ws", &websocket.DialOptions{HTTPClient: c.http.client})
	if err != nil {
		return nil, "", lostError{err}
	}
	l = newLink(c.ctx, ws, token)
	if user, err = c.greet(ctx, l); err != nil {
		l.end(err)
		_ = ws.CloseNow() // it is of no more use either way
	}
	return l, user, err
}

func (c *Conn) greet(ctx context.Context, l *link) (user string, err error) {
	type greeting struct{ User, Cursor string }
	connect := func(cursor string) (greeting, error) {
		return call[greeting](ctx, handshake{l}, operation{name: "connect"}, fields{"token": l.token.text}, Paging{Cursor: cursor})
	}
	cursor, _ := c.inbox.position()
	reply, err := connect(cursor)
	expired := errors.Is(err, ErrCursorExpired)
	if expired {
		reply, err = connect("now")
	}
	switch {
	case err != nil:
		return "", err
	case expired:
		c.inbox.reset(reply.Cursor)
	case cursor == "" || cursor == "now":
		c.inbox.start(reply.Cursor)
	}
	return reply.User, nil
}

// run serves one link after another until the Conn ends.
func (c *Conn) run(l *link) {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := c.serve(l)
		if time.Since(began) > steadyLink {
			failures = 0
		}
		if c.ctx.Err() == nil {
			c.inbox.hint(Update{Offline: err})
		}
		// A server that accepts connections but drops them is tried about once a second.
		if l, err = c.redial(l, err, min(failures, 3)); err != nil {
			c.end(err)
			return
		}
		c.mu.Lock()
		c.link = l
		close(c.relink)
		c.relink = make(chan struct{})
		c.mu.Unlock()
	}
}

// redial replaces a link that ended with err. An error from it is final.
func (c *Conn) redial(l *link, err error, failures int) (*link, error) {
	var refused string
	var giveUpAt time.Time
	for ; ; failures++ {
		switch {
		case l == nil: // the server was not reached
			giveUpAt = time.Time{}
		case errors.Is(err, ErrForbidden):
			return nil, err
		case tokenRefused(err):
			refused = l.token.text
			if giveUpAt.IsZero() {
				giveUpAt = time.Now().Add(tokenPatience)
			} else if time.Now().After(giveUpAt) {
				return nil, err
			}
		}
		if err := backOff(c.ctx, failures, err); err != nil {
			return nil, err
		}
		var user string
		if l, user, err = c.dial(c.ctx, refused); err != nil {
			if l != nil {
				c.inbox.hint(Update{Offline: err}) // a refusal, which the program may want to log
			}
			continue
		}
		if user != c.user {
			_ = l.ws.CloseNow() // the Conn is ending
			return nil, fmt.Errorf("imserver: the new token is for %q, not %q", user, c.user)
		}
		return l, nil
	}
}

// serve runs a link until it ends, and returns why.
func (c *Conn) serve(l *link) error {
	var tasks sync.WaitGroup
	c.channels.markAllStale()
	tasks.Go(func() { l.end(l.readFrames(c.push)) })
	tasks.Go(l.writeFrames)
	tasks.Go(func() {
		c.watchAgain(l)
		c.renewTokens(l)
	})
	l.end(l.watchSilence(c.http.heartbeat))
	_ = l.ws.CloseNow() // often closed already
	tasks.Wait()
	return context.Cause(l.ctx)
}

func (c *Conn) push(f frame) error {
	if f.Push == "channel" {
		return c.channels.push(f.Data)
	}
	return c.inbox.push(f)
}

// renewTokens gives the server each new token before the last one expires.
func (c *Conn) renewTokens(l *link) {
	for failures := 0; l.ctx.Err() == nil; {
		select {
		case <-time.After(time.Until(l.token.renewAt)):
		case <-l.ctx.Done():
			return
		}
		token, err := c.http.tokens.get(l.ctx, "")
		if err == nil && token.text != l.token.text {
			_, err = call[struct{}](l.ctx, l, operation{name: "token.refresh"}, fields{"token": token.text})
		}
		if err == nil {
			l.token, failures = token, 0
		} else if backOff(l.ctx, failures, err) == nil {
			failures++
		}
	}
}

func (c *Conn) roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error) {
	for failures := 0; ; failures++ {
		l, err := c.liveLink(ctx)
		if err != nil {
			return nil, err
		}
		result, err := l.roundTrip(ctx, op, data)
		switch {
		case tokenRefused(err):
			l.end(err)
		case !transient(err):
			return result, err
		default:
			// If the link ends meanwhile, the wait for the next one takes over.
			wait, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(l.ctx, cancel)
			_ = backOff(wait, failures, err) // liveLink reports an ended ctx
			stop()
			cancel()
		}
	}
}

// liveLink waits for a link that has not ended.
func (c *Conn) liveLink(ctx context.Context) (*link, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		l, relink := c.link, c.relink
		c.mu.Unlock()
		if l.ctx.Err() == nil {
			return l, nil
		}
		select {
		case <-relink:
		case <-ctx.Done():
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		}
	}
	return nil, context.Cause(ctx)
}

// WatchPresence replaces the set of users (at most 500) whose presence arrives in
// updates, and returns their present state. The set is kept across reconnections.
func (c *Conn) WatchPresence(ctx context.Context, users ...string) ([]Presence, error) {
	presence, err := watchPresence(ctx, c, users)
	if err == nil {
		c.mu.Lock()
		c.watched = slices.Clone(users)
		c.mu.Unlock()
	}
	return presence, err
}

func watchPresence(ctx context.Context, t transport, users []string) ([]Presence, error) {
	page, err := call[Page[Presence]](ctx, t, operation{name: "presence.watch"}, fields{"users": append([]string{}, users...)})
	return page.Items, err
}

func (c *Conn) watchAgain(l *link) {
	c.mu.Lock()
	users := c.watched
	c.mu.Unlock()
	if len(users) == 0 {
		return
	}
	presence, err := watchPresence(l.ctx, l, users)
	switch {
	case err == nil:
		c.inbox.hint(Update{Presence: presence})
	case transient(err):
		l.end(err)
	}
}
