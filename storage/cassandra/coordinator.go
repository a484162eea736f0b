package cassandra

import (
	"context"
	"sync"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
)

// The driver goes on sending to a node for as long as its sockets are open, though it may be frozen. So all
// nodes are asked one trifling question at intervals. One that lags far behind the quickest is shunned, and
// the requests that wait for it are sent elsewhere. When all are slow nothing is sent twice, which would
// only add to their load.

const (
	probeEvery = 250 * time.Millisecond
	// A node lags if it takes both this long and lagFactor times as long as the quickest.
	minLag    = 400 * time.Millisecond
	lagFactor = 4
	shunFor   = 5 * time.Second
)

// coordinators is the driver's choice of nodes, with the shunned ones last.
type coordinators struct {
	gocql.HostSelectionPolicy
	log *zap.Logger

	mu      sync.Mutex
	shunned map[string]time.Time // by host ID: until when
	waiting map[*attempt]string  // the ID of the host that each was sent to
}

// attempt is one try of a request. Its context carries it to Pick.
type attempt struct {
	abandon context.CancelFunc
	only    gocql.SelectedHost // set by queryAt
}

type attemptKey struct{}

func newCoordinators(policy gocql.HostSelectionPolicy, log *zap.Logger) *coordinators {
	return &coordinators{HostSelectionPolicy: policy, log: log, shunned: map[string]time.Time{}, waiting: map[*attempt]string{}}
}

// try runs a request with a context that ends if its coordinator comes to be shunned.
func (c *coordinators) try(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	a := &attempt{abandon: cancel}
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, a)
	}()
	return request(context.WithValue(ctx, attemptKey{}, a))
}

// Pick implements gocql.HostSelectionPolicy.
func (c *coordinators) Pick(query gocql.ExecutableQuery) gocql.NextHost {
	a, _ := query.Context().Value(attemptKey{}).(*attempt)
	if a != nil && a.only != nil {
		return func() (host gocql.SelectedHost) {
			host, a.only = a.only, nil
			return host
		}
	}
	next := c.HostSelectionPolicy.Pick(query)
	var passedOver []gocql.SelectedHost
	return func() gocql.SelectedHost {
		for host := next(); host != nil; host = next() {
			if c.entrust(a, host.Info().HostID()) {
				return host
			}
			passedOver = append(passedOver, host)
		}
		if len(passedOver) == 0 {
			return nil
		}
		host := passedOver[0]
		passedOver = passedOver[1:]
		return host
	}
}

// entrust notes that an attempt goes to a host, unless that is shunned.
func (c *coordinators) entrust(a *attempt, hostID string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.shunned[hostID]) {
		return false
	}
	if a != nil {
		c.waiting[a] = hostID
	}
	return true
}

func (c *coordinators) shun(host *gocql.HostInfo) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().After(c.shunned[host.HostID()]) {
		c.log.Warn("avoiding a Cassandra node that is slow to answer", zap.Stringer("address", host.ConnectAddress()))
	}
	c.shunned[host.HostID()] = time.Now().Add(shunFor)
	for a, hostID := range c.waiting {
		if hostID == host.HostID() {
			a.abandon()
		}
	}
}

// hosts returns those that are up.
func (c *coordinators) hosts() (hosts []gocql.SelectedHost) {
	next := c.HostSelectionPolicy.Pick(nil)
	for host := next(); host != nil; host = next() {
		hosts = append(hosts, host)
	}
	return hosts
}

// queryAt returns a query that goes to one host only, to be run once. The session's policy must be a coordinators.
func queryAt(ctx context.Context, session *gocql.Session, host gocql.SelectedHost, statement string) *gocql.Query {
	ctx = context.WithValue(ctx, attemptKey{}, &attempt{only: host})
	return session.Query(statement).RoutingKey([]byte{0}).Consistency(gocql.One).WithContext(ctx)
}

// watch probes the nodes until ctx ends.
func (c *coordinators) watch(ctx context.Context, session *gocql.Session) {
	ask := func(ctx context.Context, host gocql.SelectedHost) error {
		return queryAt(ctx, session, host, `SELECT key FROM system.local WHERE key = 'local'`).Exec()
	}
	for clock.Sleep(ctx, probeEvery) {
		for _, host := range laggards(ctx, c.hosts(), ask) {
			c.shun(host.Info())
		}
	}
}

// laggards asks all of the hosts at once, and returns those that fail or lag while another answers.
func laggards[Host any](ctx context.Context, hosts []Host, ask func(context.Context, Host) error) (slow []Host) {
	if len(hosts) < 2 {
		return nil
	}
	asking, stop := context.WithCancel(ctx)
	defer stop()
	began, failures := time.Now(), make([]error, len(hosts))
	var quickest sync.Once
	var deadline *time.Timer
	var all sync.WaitGroup
	for i, host := range hosts {
		all.Go(func() {
			failures[i] = ask(asking, host)
			if failures[i] == nil {
				quickest.Do(func() { deadline = time.AfterFunc(max(minLag, lagFactor*time.Since(began)), stop) })
			}
		})
	}
	all.Wait()
	if deadline == nil || ctx.Err() != nil {
		return nil
	}
	deadline.Stop()
	for i, host := range hosts {
		if failures[i] != nil {
			slow = append(slow, host)
		}
	}
	return slow
}
