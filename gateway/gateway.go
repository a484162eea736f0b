// Package gateway serves one table of operations over both WebSocket and HTTP.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway/anonymous"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	"github.com/imserver/imserver/session"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// maxRechecks bounds the connections that read their user's standing at once, after hints may have been lost.
const maxRechecks = 16

// Follower sends connections what does not come through their user's sync.
type Follower interface {
	// Prepare fixes where a new connection starts. It is called once the connection hears its user's topic,
	// and start once it may be pushed to.
	Prepare(ctx context.Context, user string) (start func(api.Connection), _ error)
	// Refollow is called when the user's topic asks for it, or may have. It does not block.
	Refollow(user string, c api.Connection)
	// Drop is called once for each connection that was started, when it has closed.
	Drop(c api.Connection)
}

// Options are what a Gateway is made from.
type Options struct {
	Operations []api.Operation
	// Describe, if set, makes the OpenAPI document, for a table that differs from the one in openapi.json.
	Describe func([]api.Operation) ([]byte, error)
	Sessions *session.Service
	Sync     *imsync.Service
	// Channels may be nil.
	Channels Follower
	Accounts *account.Registry
	Hub      *bus.Hub
	Log      *zap.Logger
	Metrics  prometheus.Registerer

	Gate control.Gate
	// Actions and Tracer may be nil.
	Tracer  *tracing.Tracer
	Actions *control.Actions

	// OldAdminKey, if set, is accepted too.
	AdminKey, OldAdminKey string
	// RateLimit is writes a second for each user. Zero is no limit, on reads either.
	RateLimit float64
	// UserCores is how many of a user's requests may compute at once. Zero is no bound.
	UserCores int
	// MessageRetention is how long the server keeps any message, which clients are told. Zero is for good.
	MessageRetention time.Duration
	// AllowedOrigins are the web pages, besides the server's own, that may call it. * matches any text.
	AllowedOrigins []string
	// Fallback serves the paths that no operation has. It may be nil.
	Fallback http.Handler
	// Timing is for tests, which cannot wait for the real intervals.
	Timing api.Timing
}

// Gateway is the server's http.Handler.
type Gateway struct {
	options Options
	byName  map[string]*api.Operation
	routes  []route
	openAPI []byte
	errors  *prometheus.CounterVec
	closes  *prometheus.CounterVec

	reads, writes *limiter
	shares        shares
	rechecking    chan struct{}
	anonymous     *anonymous.Budget // for the WebSockets of a port that has no budget of its own

	draining  context.Context // ends when long polls should return
	drain     context.CancelFunc
	connected atomic.Int64   // connections that have authenticated
	tasks     sync.WaitGroup // of the WebSockets
	requests  sync.WaitGroup // over HTTP and in process

	mu       sync.Mutex
	conns    map[*conn]struct{}
	stopping bool // no new WebSockets
	closed   bool // no new requests
}

// New builds the table. It refuses an operation that another would hide, or that the gate knows too little of.
func New(o Options) (_ *Gateway, err error) {
	o.Timing = o.Timing.OrDefaults()
	g := &Gateway{
		options: o, openAPI: openAPI, byName: map[string]*api.Operation{}, conns: map[*conn]struct{}{},
		shares: shares{cores: o.UserCores, coreTurn: o.Timing.CoreTurn, byUser: map[string]*share{}}, rechecking: make(chan struct{}, maxRechecks), anonymous: anonymous.NewBudget(o.Log),
	}
	g.reads, g.writes = newLimiters(o.RateLimit)
	g.draining, g.drain = context.WithCancel(context.Background())
	table := append(g.ownOperations(), o.Operations...)
	for _, op := range table {
		if err := g.add(&op); err != nil {
			return nil, err
		}
	}
	if o.Describe != nil {
		if g.openAPI, err = o.Describe(table); err != nil {
			return nil, err
		}
	}
	metrics := promauto.With(o.Metrics)
	g.errors = metrics.NewCounterVec(prometheus.CounterOpts{Name: "imserver_request_errors_total", Help: "Requests answered with an error."}, []string{"code"})
	g.closes = metrics.NewCounterVec(prometheus.CounterOpts{Name: "imserver_connections_closed_total", Help: "WebSockets closed, by cause."}, []string{"cause"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "imserver_connections", Help: "Authenticated WebSockets."}, func() float64 { return float64(g.Connections()) })
	return g, nil
}

func (g *Gateway) add(op *api.Operation) error {
	if err := op.CheckDeclaration(); err != nil {
		return err
	}
	switch {
	case op.Name == "":
	case op.Name == "connect" || g.byName[op.Name] != nil:
		return fmt.Errorf("two operations are named %s", op.Name)
	case op.Access == api.ForAdmin: // a socket runs whatever has a name
		return fmt.Errorf("%s takes the admin key, which no socket has: declare it with api.Admin", op.Name)
	default:
		g.byName[op.Name] = op
	}
	if op.Route == "" {
		return nil
	}
	added := newRoute(op)
	for _, earlier := range g.routes {
		if earlier.method == added.method && earlier.matches(added.segments) {
			return fmt.Errorf("the route %s is taken by %s", op.Route, earlier.op.Route)
		}
	}
	g.routes = append(g.routes, added)
	return nil
}

// Connections returns the number of authenticated WebSockets.
func (g *Gateway) Connections() int { return int(g.connected.Load()) }

// Shutdown ends long polls and closes every WebSocket with 1012, spread out in time so that the clients
// do not all come back at once. It returns when they are closed and the requests in flight are answered,
// or soon after ctx ends.
func (g *Gateway) Shutdown(ctx context.Context) {
	const perTick, tick, longest = 50, 10 * time.Millisecond, 3 * time.Second
	g.drain()
	g.mu.Lock()
	g.stopping = true
	conns := slices.Collect(maps.Keys(g.conns))
	g.mu.Unlock()

	stopForcing := context.AfterFunc(ctx, func() {
		for _, c := range conns {
			c.abort(closeRestarting)
		}
	})
	defer stopForcing()
	batch := max(perTick, len(conns)/int(longest/tick))
	for i, c := range conns {
		c.close(closeRestarting)
		if i%batch == batch-1 && ctx.Err() == nil {
			time.Sleep(tick)
		}
	}
	g.tasks.Wait()

	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	answered := make(chan struct{})
	go func() { g.requests.Wait(); close(answered) }()
	select {
	case <-answered:
	case <-ctx.Done():
	}
}

// Reconnect closes every WebSocket as a restart does, so that each client comes back and its cursors are checked.
func (g *Gateway) Reconnect() {
	g.mu.Lock()
	conns := slices.Collect(maps.Keys(g.conns))
	g.mu.Unlock()
	for _, c := range conns {
		c.close(closeRestarting)
	}
}

// enter counts a request among those that Shutdown waits for.
func (g *Gateway) enter() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return problem.Unavailable.Errorf("the server has stopped")
	}
	g.requests.Add(1)
	return nil
}

// explain is the one place where an error becomes what a client sees.
func (g *Gateway) explain(op *api.Operation, err error) *problem.Error {
	told := problem.From(err)
	g.errors.WithLabelValues(string(told.Code)).Inc()
	if !errors.Is(err, told) && !errors.Is(err, context.Canceled) && op != nil {
		g.options.Log.Error("a request failed", zap.String("op", op.Name), zap.String("route", op.Route), zap.Error(err))
	}
	return told
}

// contain turns a handler's panic into its error, so that it harms no other connection.
func (g *Gateway) contain(err *error) {
	if cause := recover(); cause != nil {
		g.options.Log.Error("a handler panicked", zap.Any("cause", cause), zap.Stack("stack"))
		*err = fmt.Errorf("panic: %v", cause)
	}
}

// admit is the one place where a caller is allowed an operation, on either transport.
func (g *Gateway) admit(op *api.Operation, caller api.Caller, rights *session.Rights) error {
	if isExempt(op, caller) {
		return nil
	}
	if err := g.options.Gate.Permit(op, rights); err != nil {
		return err
	}
	return g.limiterOf(op, caller).take(caller.User, 1)
}

// vet takes a decoded request through the gate.
func (g *Gateway) vet(ctx context.Context, op *api.Operation, caller api.Caller, rights *session.Rights, request any) (_ api.Caller, err error) {
	defer g.contain(&err)
	return g.options.Gate.Pass(ctx, op, caller, rights, request)
}

func awaitsStored(caller api.Caller) bool {
	return caller.Vetting != nil && caller.Vetting.Stored != nil
}

// tellStored gives a write's answer to the filter that asked for it, unless the write failed. It returns the failure of either.
func (g *Gateway) tellStored(ctx context.Context, caller api.Caller, response any, failure error) (err error) {
	if failure != nil || !awaitsStored(caller) {
		return failure
	}
	defer g.contain(&err)
	var answer []byte
	if response != nil {
		if answer, err = api.Encode(response); err != nil {
			return err
		}
	}
	return caller.Vetting.Stored(context.WithoutCancel(ctx), answer)
}

// waits reports whether a request is a long poll.
func waits(request any) bool {
	poll, ok := request.(interface{ Waits() bool })
	return ok && poll.Waits()
}

// call runs an operation to its end.
func (g *Gateway) call(ctx context.Context, op *api.Operation, caller api.Caller, request any) (_ any, err error) {
	defer g.contain(&err)
	if waits(request) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(g.draining, cancel)()
	}
	if op.Call != nil {
		response, err := op.Call(ctx, caller, request)
		return response, g.tellStored(ctx, caller, response, err)
	}
	start, err := op.Begin(ctx, caller, request)
	if err != nil {
		return nil, err
	}
	var response any
	done := make(chan error, 1)
	start(ctx, func(result any, err error) {
		response = result
		done <- err
	})
	err = <-done
	return response, g.tellStored(ctx, caller, response, err)
}
