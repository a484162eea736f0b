// Package anonymous keeps all connections that have not authenticated within one budget of memory.
//
// A connection is charged for being open and for each byte that is read from it, from its first until its token
// is verified. Each HTTP request starts anew, since a proxy sends many callers' requests on one connection.
// Between requests, only so many connections of one user are free, and the rest are charged as anonymous.
// When the budget is full, the connection that has held the most for the longest, in byte-seconds, is evicted.
// By size alone, a crowd of small connections would shut out a long token; by age alone, a few large ones
// would push out every slow client.
package anonymous

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	// maxBytes leaves room under 128 MiB for the garbage collector, which lets the heap grow to twice what is in use.
	maxBytes = 40 << 20
	// openBytes is a goroutine's stack and the buffers of net/http.
	openBytes = 24 << 10
	// bytesPerByte is the worst case: a header line of five bytes becomes an entry of a map, which leaves garbage
	// as it grows. Under TLS nothing tells which bytes are such lines.
	bytesPerByte = 32
	// A connection waits while its bytes, times the number of evicted that have yet to leave, come to more than maxBacklog.
	maxBacklog = 128 << 10
	// Between these sizes it does not wait. A long token is charged much, and would be evicted if it were held up.
	longTokenFrom, longTokenTo = 6 << 10, 24 << 10
	// allowance is the byte-seconds that a connection may use before it is evicted for a new one.
	allowance = openBytes * 1.0
	// A write of largeWrite shows a download, which holds downloadBytes in buffers.
	largeWrite, downloadBytes = 8 << 10, 48 << 10
	// maxIdle is how many of one user's HTTP connections cost nothing between requests.
	maxIdle = 32
)

// Budget is shared by any number of ports.
type Budget struct {
	log     *zap.Logger
	warning rate.Sometimes

	mu      sync.Mutex
	total   int64
	holders map[*Conn]struct{} // those with a charge
	idleOf  map[string]int     // the trusted connections, by user
	leaving int                // evicted connections whose goroutines have yet to close them, and so still hold their memory
	left    sync.Cond          // signalled when leaving changes
}

// NewBudget returns an empty budget.
func NewBudget(log *zap.Logger) *Budget {
	b := &Budget{log: log, warning: rate.Sometimes{Interval: time.Minute}, holders: map[*Conn]struct{}{}, idleOf: map[string]int{}}
	b.left.L = &b.mu
	return b
}

// Conn is a connection that is charged to a Budget while it is anonymous. A nil Conn ignores what it is told.
type Conn struct {
	net.Conn
	budget *Budget
	// These are written under budget.mu.
	authenticated, evicted atomic.Bool

	// These are under budget.mu.
	charge       int64
	unanswered   int64     // bytes read that may still be in memory
	requestBytes int64     // how many of those, at least, are of the HTTP request in progress
	used         float64   // byte-seconds, up to charged
	charged      time.Time // when charge was last set
	user         string    // of the latest HTTP request, and empty for the admin
	downloading  bool
	idle         bool // between HTTP requests
	trusted      bool // idle after an authenticated request, which costs nothing
	worn         bool // charged for many bytes that no request accounts for
	closed       bool
}

// Add charges a connection until it is closed.
func (b *Budget) Add(raw net.Conn) *Conn {
	c := &Conn{Conn: raw, budget: b}
	c.update(func() {})
	return c
}

// SetAuthenticated takes a connection out of the budget, or puts it back if its caller is refused after all.
func (c *Conn) SetAuthenticated(is bool) {
	c.update(func() { c.authenticated.Store(is) })
}

// SetUser is SetAuthenticated for a user's HTTP request.
func (c *Conn) SetUser(user string) {
	c.update(func() { c.authenticated.Store(true); c.user = user })
}

// Discarded refunds bytes that were read and thrown away.
func (c *Conn) Discarded(bytes int64) {
	c.update(func() { c.unanswered = max(c.unanswered-bytes, 0) })
}

// Evicted reports whether the budget closed the connection.
func (c *Conn) Evicted() bool { return c != nil && c.evicted.Load() }

func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.authenticated.Load() {
		c.update(func() {
			c.wake()
			c.unanswered += int64(n)
		})
		c.awaitLeavers()
	}
	return n, err
}

// awaitLeavers holds a connection back, the sooner the larger it is. On a busy node, readers would otherwise take
// memory faster than the evicted get to run and give it up.
func (c *Conn) awaitLeavers() {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.unanswered > longTokenFrom && c.unanswered < longTokenTo {
		return
	}
	for c.charge > 0 && int64(b.leaving)*c.unanswered > maxBacklog {
		b.left.Wait()
	}
}

// Write counts a download's byte-seconds from its last progress, so that those that stall go first.
func (c *Conn) Write(p []byte) (int, error) {
	if len(p) >= largeWrite && !c.authenticated.Load() {
		c.update(func() { c.downloading, c.used = true, 0 })
	}
	return c.Conn.Write(p)
}

// Close gives the charge back.
func (c *Conn) Close() error {
	c.update(func() {
		if c.evicted.Load() && !c.closed {
			c.budget.leaving--
			c.budget.left.Broadcast()
		}
		c.closed = true
		c.distrust()
	})
	return c.Conn.Close()
}

// wake ends the wait between two requests. The caller holds budget.mu.
func (c *Conn) wake() {
	if c.idle {
		c.distrust()
		c.idle, c.user, c.used = false, "", 0
	}
}

// trust makes an idle connection free, if its user has few enough that are. The caller holds budget.mu.
func (c *Conn) trust() {
	if idle := c.budget.idleOf; !c.closed && (c.user == "" || idle[c.user] < maxIdle) {
		c.trusted = true
		idle[c.user]++
	}
}

// distrust undoes trust. The caller holds budget.mu.
func (c *Conn) distrust() {
	if idle := c.budget.idleOf; c.trusted {
		c.trusted = false
		if idle[c.user]--; idle[c.user] == 0 {
			delete(idle, c.user)
		}
	}
}

// update runs change under the lock, and closes whoever must then give way, which may be c.
func (c *Conn) update(change func()) {
	if c == nil {
		return
	}
	b := c.budget
	var evicted []*Conn
	b.mu.Lock()
	now := time.Now()
	c.used, c.charged = c.usedBy(now), now
	change()
	b.recharge(c)
	for b.total > maxBytes {
		worst := b.worst(now)
		worst.evicted.Store(true)
		b.recharge(worst)
		b.leaving++
		b.left.Broadcast()
		evicted = append(evicted, worst)
	}
	b.mu.Unlock()
	for _, other := range evicted {
		_ = other.Conn.Close() // it may be closed already
		b.warning.Do(func() {
			b.log.Warn("connections that have not authenticated have filled their memory, so the oldest and largest are being closed")
		})
	}
}

func (b *Budget) recharge(c *Conn) {
	b.total -= c.charge
	if c.closed || c.trusted || c.evicted.Load() || c.authenticated.Load() {
		c.charge = 0
		delete(b.holders, c)
		return
	}
	c.charge = openBytes + bytesPerByte*c.unanswered
	if c.downloading {
		c.charge += downloadBytes
	}
	b.total += c.charge
	b.holders[c] = struct{}{}
}

func (c *Conn) usedBy(now time.Time) float64 {
	return c.used + float64(c.charge)*now.Sub(c.charged).Seconds()
}

// worst can afford to look at every holder, since the budget has room for under 2,000.
func (b *Budget) worst(now time.Time) (worst *Conn) {
	most := -1.0
	for c := range b.holders {
		if used := c.usedBy(now); used > most {
			worst, most = c, used
		}
	}
	return worst
}

// fullOfNewcomers reports whether more connections would soon evict one that has not had its allowance.
func (b *Budget) fullOfNewcomers() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	return b.total > maxBytes*7/8 && b.worst(now).usedBy(now) < allowance
}
