package push

import (
	"context"
	"sync"
	"time"
)

const (
	// A node has this many calls at once for each provider, and for each host of Web Push, whose hosts are users' choice.
	maxProviderCalls, maxHostCalls = 1024, 256
	// A worker waits for a call for up to patience, and only while its provider has no more than maxAwaited.
	patience, maxAwaited = 250 * time.Millisecond, 8
	// resultMaxAge ends a result that nobody came for, as when its shard has moved.
	resultMaxAge = 5 * time.Minute
)

// route is where a call goes. With no host, it stands for a whole provider.
type route struct{ provider, host string }

type callState uint8

const (
	finished callState = iota
	running
	noRoom
)

// callPool runs calls to providers apart from the lane's workers, which all providers share. A job starts
// a call and comes back for its result. Nothing here is durable: after a crash the job starts another.
type callPool[R any] struct {
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup

	mu     sync.Mutex
	byName map[string]*pendingCall[R]
	load   map[route]int
}

type pendingCall[R any] struct {
	done   chan struct{}
	result R           // set before done closes
	expiry *time.Timer // likewise
}

func newCallPool[R any]() *callPool[R] {
	ctx, cancel := context.WithCancel(context.Background())
	return &callPool[R]{ctx: ctx, cancel: cancel, byName: map[string]*pendingCall[R]{}, load: map[route]int{}}
}

// close must follow the last poll.
func (pool *callPool[R]) close() {
	pool.cancel()
	pool.running.Wait()
}

// poll returns the result of the call of this name, which it starts with run if there is none.
func (pool *callPool[R]) poll(name string, to route, run func(context.Context) R) (none R, _ callState) {
	c, await := pool.findOrStart(name, to, run)
	if c == nil {
		return none, noRoom
	}
	if await {
		select {
		case <-c.done:
		case <-time.After(patience):
		}
	}
	select {
	case <-c.done:
		c.expiry.Stop()
		pool.forget(name, c)
		return c.result, finished
	default:
		return none, running
	}
}

func (pool *callPool[R]) findOrStart(name string, to route, run func(context.Context) R) (_ *pendingCall[R], await bool) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if c := pool.byName[name]; c != nil {
		return c, false
	}
	whole := route{provider: to.provider}
	if pool.load[whole] >= maxProviderCalls || to.host != "" && pool.load[to] >= maxHostCalls {
		return nil, false
	}
	c := &pendingCall[R]{done: make(chan struct{})}
	pool.byName[name] = c
	pool.count(to, +1)
	pool.running.Go(func() {
		c.result = run(pool.ctx)
		c.expiry = time.AfterFunc(resultMaxAge, func() { pool.forget(name, c) })
		pool.mu.Lock()
		defer pool.mu.Unlock()
		pool.count(to, -1)
		close(c.done)
	})
	return c, pool.load[whole] <= maxAwaited
}

// count needs mu.
func (pool *callPool[R]) count(to route, change int) {
	pool.load[route{provider: to.provider}] += change
	if to.host != "" {
		pool.load[to] += change
	}
	if pool.load[to] == 0 {
		delete(pool.load, to)
	}
}

func (pool *callPool[R]) forget(name string, c *pendingCall[R]) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if pool.byName[name] == c {
		delete(pool.byName, name)
	}
}
