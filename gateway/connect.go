package gateway

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type connectRequest struct {
	Token  string `json:"token"`
	Cursor string `json:"cursor"`
}

type connectResponse struct {
	User   string `json:"user"`
	Cursor string `json:"cursor"`
	// Now and MessageRetentionSeconds let a client drop its copies of messages on time, whatever its own clock says.
	Now                     api.Time `json:"now"`
	MessageRetentionSeconds float64  `json:"message_retention_seconds,omitzero"`
	// RemadeAt lets a device that was away tell this user from an erased one who had the same ID.
	RemadeAt api.Time `json:"remade_at,omitzero"`
}

// closeReasonFor returns how a failure to authenticate closes the connection, or nil if it may try again.
func closeReasonFor(err error) *closeReason {
	switch {
	case problem.Unauthorized.Is(err), problem.TokenExpired.Is(err):
		return closeUnauthorized
	case problem.Forbidden.Is(err):
		return closeBanned
	}
	return nil
}

func (c *conn) connect(frame requestFrame) {
	var asked connectRequest
	if err := api.Decode(frame.Data, &asked); err != nil {
		c.reject(frame.ID, nil, err)
		return
	}
	g := c.gateway
	id, err := g.options.Sessions.Verify(c.ctx, asked.Token)
	var cursor string
	var remadeAt api.Time
	if err == nil {
		c.socket.charged.SetAuthenticated(true) // before the store is read, so that a slow one evicts nobody
		cursor, remadeAt, err = c.listen(id, asked.Cursor)
	}
	var follow func(api.Connection)
	if err == nil && g.options.Channels != nil {
		follow, err = g.prepareChannels(c.ctx, id.User)
	}
	how := closeReasonFor(err)
	if err == nil {
		if err = g.options.Sessions.Attach(c.ctx, id.User, c); err != nil {
			how = closeTooMany
		}
	}
	if err != nil {
		g.options.Hub.Unsubscribe(account.Topic(id.User), c)
		c.setIdentity(session.Identity{})
		c.socket.charged.SetAuthenticated(false)
		c.reject(frame.ID, nil, err)
		c.mayConnectAgain = true
		if how != nil {
			c.close(how)
		}
		return
	}
	c.user = id.User
	g.connected.Add(1)
	(&request{conn: c, id: frame.ID}).answer(connectResponse{id.User, cursor, api.TimeOf(time.Now()), g.options.MessageRetention.Seconds(), remadeAt}, nil)
	c.greeted.Store(true)
	c.stream.Load().Start()
	if follow != nil {
		follow(c)
		c.following.Store(true)
		if c.askedToRefollow.Load() {
			c.refollow()
		}
	}
}

// listen subscribes before its first read, so that an event or a ban is either in the store or on the bus.
func (c *conn) listen(id session.Identity, cursor string) (start string, remadeAt api.Time, _ error) {
	stream := c.gateway.options.Sync.NewStream(id.User, c)
	c.stream.Store(stream)
	c.setIdentity(id)
	c.gateway.options.Hub.Subscribe(c.ctx, account.Topic(id.User), c)
	a, err := c.gateway.options.Sessions.Recheck(c.ctx, id)
	if err != nil {
		return "", 0, err
	}
	start, err = stream.Seek(c.ctx, cursor)
	return start, a.RemadeAt, err
}

func (c *conn) setIdentity(id session.Identity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.identity = id
	c.rights.Store(id.Rights)
	c.withoutSync.Store(c.gateway.forbids("sync", id.Rights))
	c.withoutPresence.Store(c.gateway.forbids("presence.watch", id.Rights))
	c.schedule()
}

func (g *Gateway) forbids(name string, rights *session.Rights) bool {
	op := g.byName[name]
	return op != nil && g.options.Gate.Permit(op, rights) != nil
}

func (c *conn) currentIdentity() session.Identity {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.identity
}

// schedule sets the timer for whatever comes next. The caller holds mu.
func (c *conn) schedule() {
	timing := c.gateway.options.Timing
	switch {
	case c.closing != nil:
	case c.identity.User == "":
		c.timer.Reset(timing.Connect)
	default:
		c.timer.Reset(min(timing.Ping, time.Until(c.identity.Expires)))
	}
}

func (c *conn) tick() {
	c.mu.Lock()
	id := c.identity
	c.schedule()
	c.mu.Unlock()
	timing := c.gateway.options.Timing
	switch {
	case id.User == "":
		c.refuse(nil, problem.Unauthorized.Errorf("connect must be sent within %s", timing.Connect), closeUnauthorized)
	case !time.Now().Before(id.Expires):
		c.refuse(nil, problem.TokenExpired.Errorf("the token has expired; send token.refresh before it does"), closeUnauthorized)
	default:
		c.ping(timing.Ping)
	}
}

// ping leaves a connection that is being written to alone: its own timeouts watch it, and a ping stuck
// behind a slow write would cut it off with no close code.
func (c *conn) ping(timeout time.Duration) {
	if c.busy() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if c.ws.Ping(ctx) != nil && !c.busy() {
		c.abort(closeSilent)
	}
}

func (c *conn) busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writing || c.paused()
}

// Receive implements bus.Listener.
func (c *conn) Receive(m bus.Message) {
	switch m.Kind {
	case bus.Event:
		if c.withoutSync.Load() {
			m.Type = "" // a preview would be stale by the time that a new token let it out
		}
		c.stream.Load().Receive(m)
	case bus.Owed:
		c.stream.Load().Missed()
	case bus.Frame:
		c.Push(m.Data)
	case bus.Recheck:
		c.recheck(&c.rechecks, nil)
	case bus.Refollow:
		c.refollow()
	}
}

// refollow is put off until the connection follows its channels at all.
func (c *conn) refollow() {
	c.askedToRefollow.Store(true)
	if c.following.Load() {
		c.gateway.options.Channels.Refollow(c.user, c)
	}
}

// Missed implements bus.Listener. Every connection of the node hears it at once, so their rechecks take turns.
func (c *conn) Missed() {
	c.stream.Load().Missed()
	c.refollow()
	c.recheck(&c.pacedRechecks, c.gateway.rechecking)
}

// recheck closes the connection if its user has been banned or its token revoked.
// However often it is asked for, one check runs at a time, and one begins after the last asking.
func (c *conn) recheck(pending *atomic.Int32, turns chan struct{}) {
	if pending.Add(1) > 1 {
		return
	}
	c.gateway.tasks.Go(func() {
		for {
			checking, err := takeTurn(c.ctx, turns, 0)
			if err != nil {
				return
			}
			asked := pending.Load()
			err = c.checkStanding()
			checking.end()
			if how := closeReasonFor(err); how != nil {
				c.signingOut.Lock()
				defer c.signingOut.Unlock()
				c.refuse(nil, err, how)
				return
			}
			if err == nil && pending.Add(-asked) == 0 || err != nil && !clock.Sleep(c.ctx, time.Second) {
				return
			}
		}
	})
}

func (c *conn) checkStanding() error {
	id := c.currentIdentity()
	if id.User == "" {
		return nil
	}
	_, err := c.gateway.options.Sessions.Recheck(c.ctx, id)
	return err
}

func ping(context.Context, api.Caller, *api.Empty) (api.Empty, error) { return api.Empty{}, nil }

type refreshRequest struct {
	Token string `json:"token" is:"required"`
}

// refreshToken leaves the old token in force if the new one is no good.
func (g *Gateway) refreshToken(ctx context.Context, caller api.Caller, r *refreshRequest) (api.Empty, error) {
	id, err := g.options.Sessions.Authenticate(ctx, r.Token)
	if err != nil {
		return api.Empty{}, err
	}
	if id.User != caller.User {
		return api.Empty{}, problem.Forbidden.Errorf("the token is another user's")
	}
	caller.Connection.(*conn).setIdentity(id)
	return api.Empty{}, nil
}
