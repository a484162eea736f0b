// Package cluster decides which node leads which shard, and carries each write to its shard's leader.
//
// Nothing here is needed for safety, which rests on the store's fencing alone. A wrong or stale opinion
// of who leads costs only time.
package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	beatEvery = 500 * time.Millisecond
	// memberLife is the longest that a node which has stopped announcing itself keeps its shards.
	memberLife = 5 * time.Second
	// lapse is the least time after which a node's record may have expired.
	lapse = memberLife - time.Second
	// ghostWait is how long a record must stand still to count as that of a dead process.
	// Like lapse it is longer than the life of a fan-out's preview, which a takeover must outlast.
	ghostWait = 2250 * time.Millisecond
	// signsOfLife is more than two, since a dead process's last announcement may land late.
	signsOfLife = 3
)

// Options are what a node is made from.
type Options struct {
	DB       *timeline.DB
	Registry Registry
	// Listener takes the other nodes' connections, and the node closes it. Without one the node runs alone.
	Listener net.Listener
	// Address is where the other nodes reach Listener.
	Address string
	// Secrets are oldest first. Any two nodes need one in common.
	Secrets [][]byte
	// LeadsNothing keeps the node from taking any shard.
	LeadsNothing bool
	// Rank is the place of this node's region in the order that writers prefer.
	Rank int
	// Drained reports whether no shard has a delivery queued.
	Drained func(context.Context) (bool, error)
	// Network reaches the other nodes. It is the machine's unless set.
	Network Dialer
	// Version is that of this program, for the status.
	Version string
	// Report describes this node to one that asks.
	Report func() []byte
	Log    *zap.Logger
}

// Dialer makes connections.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Node is one member of a cluster.
type Node struct {
	// Fixed.
	Options
	id         string
	identities identities
	wake       bus.Bell
	life       context.Context
	end        context.CancelFunc
	running    sync.WaitGroup

	willing    atomic.Bool
	announced  atomic.Pointer[time.Time] // when the last good announcement began
	outvotedBy atomic.Pointer[member]    // one of a larger side that this node cannot run beside

	mu    sync.Mutex
	view  view
	links map[string]*link // by member

	forwarding
	leadership
	fallback
}

// New returns a node that forwards the DB's calls. It leads nothing before Join.
func New(o Options) (*Node, error) {
	identities, err := newIdentities(o.Secrets)
	if err != nil {
		return nil, err
	}
	o.Network = cmp.Or[Dialer](o.Network, &net.Dialer{})
	n := &Node{Options: o, id: strings.ToLower(rand.Text()[:12]), identities: identities, wake: bus.NewBell(), links: map[string]*link{}}
	n.forwarders, n.terms, n.subscribers = map[int]*forwarder{}, map[int]*term{}, map[*wire]subscription{}
	n.announced.Store(&time.Time{})
	n.life, n.end = context.WithCancel(context.Background())
	o.DB.SetForwarder(n)
	o.DB.WhileLeading(probe)
	return n, nil
}

// ID names this process. A node that restarts has a new one.
func (n *Node) ID() string { return n.id }

// Join enters the cluster, and returns once every shard has a leader or the time for a takeover has
// passed. After an error the caller still calls Close.
func (n *Node) Join(ctx context.Context) error {
	if n.Listener != nil {
		n.running.Go(n.accept)
	}
	if err := n.clearGhosts(ctx); err != nil {
		return err
	}
	n.willing.Store(!n.LeadsNothing)
	n.running.Go(n.govern)
	n.await(ctx, 2*memberLife, n.settled)
	return ctx.Err()
}

// clearGhosts deals with the members that this node cannot run beside. It watches them for a while:
// one that is alive is a mistake to report, and one that is not is left from before a restart.
func (n *Node) clearGhosts(ctx context.Context) error {
	beats := map[string][]uint64{} // by member: rising
	for began := time.Now(); ; {
		members, err := n.exchange(ctx)
		if err != nil {
			return fmt.Errorf("join the cluster: %w", err)
		}
		members = slices.DeleteFunc(members, func(m member) bool { return n.objection(m) == nil })
		for _, m := range members {
			if seen := beats[m.ID]; len(seen) == 0 || m.Beat > seen[len(seen)-1] {
				beats[m.ID], began = append(seen, m.Beat), time.Now()
			}
			if len(beats[m.ID]) == signsOfLife {
				return n.objection(m)
			}
		}
		if len(members) == 0 || time.Since(began) > ghostWait {
			var err error
			for _, ghost := range members {
				err = errors.Join(err, n.Registry.Withdraw(ctx, ghost.ID))
			}
			return err
		}
		if !clock.Sleep(ctx, beatEvery/2) {
			return ctx.Err()
		}
	}
}

func (n *Node) objection(m member) error {
	switch {
	case m.ID == n.id:
		return nil
	case n.identities.sharedWith(m) == nil:
		return fmt.Errorf("node %s runs on this keyspace with another --admin-key or --jwt-secret; every node needs the same, or the other's as --old-admin-key and --old-jwt-secret", m.ID)
	case m.Address == "" || n.Address == "":
		return fmt.Errorf("node %s runs on this keyspace too; several nodes each need --cluster-listen", m.ID)
	case m.Address == n.Address:
		return fmt.Errorf("node %s runs on this keyspace with the same cluster address, %s", m.ID, m.Address)
	}
	return nil
}

// settled reports whether each shard is with the node that should lead it.
func (n *Node) settled(v view) bool {
	for shard, leader := range v.assign(n.DB.Shards()) {
		rival := v.rival(n.id, shard)
		if leader == n.id && !n.DB.Leads(shard) || leader != n.id && (rival == nil || rival.ID != leader) {
			return false
		}
	}
	return true
}

func (n *Node) await(ctx context.Context, limit time.Duration, done func(view) bool) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for !done(n.currentView()) && clock.Sleep(ctx, 10*time.Millisecond) {
	}
}

func (n *Node) currentView() view {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

// Peers returns the IDs of the other members.
func (n *Node) Peers() (ids []string) {
	for _, m := range n.currentView() {
		if m.ID != n.id {
			ids = append(ids, m.ID)
		}
	}
	return ids
}

// Ready says why this node should be sent no clients, if so.
func (n *Node) Ready() error {
	v, misfit := n.currentView(), n.outvotedBy.Load()
	switch {
	case n.lapsed():
		return errors.New("the store is out of reach")
	case misfit != nil:
		return n.objection(*misfit)
	case !n.takesPart(v):
		return errors.New("this node is joining, leaving or cut off from the others")
	}
	return nil
}

func (n *Node) takesPart(v view) bool {
	if n.LeadsNothing {
		self, joined := v.find(n.id)
		return joined && !v.cutOff(self)
	}
	_, isFit := v.fit().find(n.id)
	return isFit
}

func (n *Node) lapsed() bool { return time.Since(*n.announced.Load()) > lapse }

// HandOver gives this node's shards to the others, and returns once they have them. The node goes on
// forwarding its clients' writes. With nobody to take them, it keeps its shards until Close.
func (n *Node) HandOver(ctx context.Context) {
	n.willing.Store(false)
	n.wake.Ring()
	n.await(ctx, memberLife, func(v view) bool {
		others := slices.DeleteFunc(v.fit(), func(m member) bool { return m.ID == n.id })
		return len(others) == 0 || n.lapsed() || len(others) == len(v.fit()) && n.settled(v)
	})
}

// Close finishes the writes that this node's shards had accepted, and leaves the cluster.
func (n *Node) Close() {
	n.end()
	if n.Listener != nil {
		_ = n.Listener.Close() // it only stops accept
	}
	n.stopForwarding()
	n.running.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if err := n.Registry.Withdraw(ctx, n.id); err != nil {
		n.Log.Warn("the other nodes must wait for this one's record to expire", zap.Error(err))
	}
}

// exchange announces this node and then reads the members, itself among them.
func (n *Node) exchange(ctx context.Context) (view, error) {
	// An announcement that was abandoned on its way could land after Close's withdrawal, and undo it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lapse)
	defer cancel()
	n.beat++
	self := member{
		ID: n.id, Address: n.Address, Keys: n.identities.keys(),
		Version: n.Version, Format: timeline.Format, Beat: n.beat, Rank: n.Rank,
		Willing: n.willing.Load() && n.outvotedBy.Load() == nil, Shards: n.shards(), Unreachable: n.unreachable(),
	}
	record, err := json.Marshal(self)
	if err != nil {
		return nil, err
	}
	if err := n.Registry.Announce(ctx, n.id, record, memberLife); err != nil {
		return nil, err
	}
	others, _, err := readMembers(ctx, n.Registry)
	others = slices.DeleteFunc(n.withoutOlder(others), func(m member) bool { return m.ID == n.id })
	return append(view{self}, others...), err
}
