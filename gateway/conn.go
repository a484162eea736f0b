package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/imserver/imserver/gateway/anonymous"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// closeReason is why a connection closes. A metric counts each cause.
type closeReason struct {
	code  websocket.StatusCode
	cause string
}

var (
	closeUnauthorized = &closeReason{4401, "unauthorized"}
	closeBanned       = &closeReason{4403, "banned"}
	closeTooSlow      = &closeReason{4408, "too slow"}
	closeTooMany      = &closeReason{websocket.StatusPolicyViolation, "too many connections"}
	closeTooLarge     = &closeReason{websocket.StatusMessageTooBig, "frame too large"}
	closeRestarting   = &closeReason{websocket.StatusServiceRestart, "server restarting"}
	closeOutdated     = &closeReason{websocket.StatusTryAgainLater, "node out of date"}
	closeSilent       = &closeReason{cause: "no pong"}
	closeEvicted      = &closeReason{cause: "too many anonymous"}
	closeByClient     = &closeReason{cause: "client left"}
)

// conn is one WebSocket. An idle one has a single goroutine, its reader; a writer starts on demand.
type conn struct {
	gateway *Gateway
	ws      *websocket.Conn
	socket  *socket
	ctx     context.Context // ends when the connection starts to close
	cancel  context.CancelFunc
	timer   *time.Timer  // for the connect deadline, then for pings and the token's expiry
	holders atomic.Int32 // the reader and the closer; the last to leave cleans up

	stream                       atomic.Pointer[imsync.Stream] // set before the connection listens to the bus
	greeted                      atomic.Bool                   // the reply to connect is queued, so pushes may follow
	following, askedToRefollow   atomic.Bool
	rights                       atomic.Pointer[session.Rights] // a copy of identity.Rights, read without mu
	withoutSync, withoutPresence atomic.Bool                    // what the rights keep from being pushed
	rechecks, pacedRechecks      atomic.Int32                   // asked for and not yet answered
	requestBytes                 atomic.Int32                   // the size of the unanswered requests

	// signingOut is held from the start of a request that ends the session until its answer is queued.
	signingOut sync.Mutex

	// These are the reader's.
	user            string
	mayConnectAgain bool
	handlers        chan struct{} // made on first use
	waiting         []waitingWrite
	share           *share // held from the first request on, and read by whoever writes its reply

	mu          sync.Mutex
	room        sync.Cond // signalled when the reader may go on
	identity    session.Identity
	queue       []outgoing
	queuedBytes int   // queued or being written
	charged     int   // the part of queuedBytes that counts against the user's share
	inFlight    int   // requests whose replies have not been written
	batches     uint8 // changes whenever the writer has finished one
	woken       bool
	writing     bool
	finished    bool // nothing more will be written
	closing     *closeReason
}

func (g *Gateway) upgrade(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return problem.Invalid.Errorf("this route takes a WebSocket upgrade; a proxy must pass the Upgrade header on")
	}
	if !g.originAllowed(r) {
		return problem.Forbidden.Errorf("the origin %s is not in --allowed-origins", api.Quote(r.Header.Get("Origin")))
	}
	if err := g.reserve(); err != nil {
		return err
	}
	hijack := &hijacker{ResponseWriter: w, charged: anonymous.From(r.Context()), budget: g.anonymous}
	ws, err := websocket.Accept(hijack, r, &websocket.AcceptOptions{InsecureSkipVerify: true}) // the origin is checked above
	if err != nil {
		g.tasks.Done()
		return nil // Accept has answered
	}
	ws.SetReadLimit(-1) // the reader applies the limit, so that it can say what happened
	c := g.newConn(ws, hijack.socket)
	// Authenticating grows this goroutine's stack, and net/http's buffers hang from it. A new one is lean.
	for c.user == "" {
		if !c.readFrame() {
			c.leave()
			return nil
		}
	}
	go func() {
		for c.readFrame() {
		}
		c.leave()
	}()
	return nil
}

// reserve counts a connection among the tasks that Shutdown waits for.
func (g *Gateway) reserve() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopping {
		return problem.Unavailable.Errorf("the server is restarting")
	}
	g.tasks.Add(1)
	return nil
}

func (g *Gateway) newConn(ws *websocket.Conn, s *socket) *conn {
	c := &conn{gateway: g, ws: ws, socket: s}
	c.room.L = &c.mu
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.holders.Store(2)
	c.mu.Lock()
	c.timer = time.AfterFunc(g.options.Timing.Connect, c.tick)
	c.mu.Unlock()
	g.mu.Lock()
	g.conns[c] = struct{}{}
	stopping := g.stopping
	g.mu.Unlock()
	if stopping {
		c.close(closeRestarting)
	}
	return c
}

// close sends what is queued and then a close frame. It never blocks, and only the first call counts.
func (c *conn) close(how *closeReason) {
	c.mu.Lock()
	if c.closing == nil {
		c.closing = how
		c.timer.Stop()
		c.room.Broadcast()
		c.startWriter()
	}
	c.mu.Unlock()
	if how != closeRestarting { // which lets the requests in flight finish
		c.cancel()
	}
}

// abort closes the socket at once.
func (c *conn) abort(how *closeReason) {
	c.close(how)
	c.cancel()
	c.Wake()
	_ = c.socket.Close() // it may be closed already
}

// refuse tells the client why, and closes.
func (c *conn) refuse(id []byte, err error, how *closeReason) {
	c.enqueue(c.errorFrame(id, nil, err))
	c.close(how)
}

// leave is called once by the reader and once by the writer that closed the connection.
func (c *conn) leave() {
	if c.holders.Add(-1) > 0 {
		return
	}
	g := c.gateway
	c.cancel()
	if c.user != "" {
		g.options.Hub.Unsubscribe(account.Topic(c.user), c)
		g.options.Sessions.Detach(c.user, c)
		g.connected.Add(-1)
	}
	c.share.letGo()
	if c.following.Load() {
		g.options.Channels.Drop(c)
	}
	how := c.closing
	if c.socket.charged.Evicted() {
		how = closeEvicted
	}
	g.closes.WithLabelValues(how.cause).Inc()
	g.mu.Lock()
	delete(g.conns, c)
	g.mu.Unlock()
	g.tasks.Done()
}

// Go implements imsync.Host. The stream reads a page, which must not pile up behind one that is being written.
func (c *conn) Go(read func(context.Context)) {
	c.gateway.tasks.Go(func() {
		c.awaitBatch()
		share := c.gateway.shares.hold(c.user)
		defer share.letGo()
		share.read(c.ctx, read)
	})
}

// Expired implements imsync.Host. The client hears cursor_expired again when it reconnects, or finds a
// node that knows the event.
func (c *conn) Expired(err error) {
	how := closeTooSlow
	if errors.Is(err, problem.ErrNewerVersion) {
		how = closeOutdated
	}
	c.refuse(nil, err, how)
}
