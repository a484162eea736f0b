package cluster

import (
	"sync"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
)

// maxPause is how long a call waits for a change of sharding.
const maxPause = 8 * time.Second

// forwarding gives each call to its shard's forwarder or, during a change of sharding, keeps it until its shard is known.
type forwarding struct {
	forwardMu  sync.Mutex
	forwarders map[int]*forwarder // by shard, from its first call on
	paused     bool
	kept       []heldCall
	stopped    bool
}

// Forward implements timeline.Forwarder.
func (n *Node) Forward(c timeline.Call) {
	var refusal error
	n.forwardMu.Lock()
	switch {
	case n.stopped:
		refusal = errNoLeader
	case !n.paused || c.Drains():
		refusal = n.forwarderOf(c.Shard()).add(c)
	case len(n.kept) >= maxForwarded:
		refusal = errCrowded
	default:
		n.kept = append(n.kept, heldCall{c, time.Now()})
	}
	n.forwardMu.Unlock()
	if refusal != nil {
		c.Settle(nil, refusal)
	}
}

// forwarderOf needs forwardMu.
func (n *Node) forwarderOf(shard int) *forwarder {
	f := n.forwarders[shard]
	if f == nil {
		f = &forwarder{node: n, shard: shard, changed: bus.NewBell()}
		n.forwarders[shard] = f
		n.running.Go(func() { f.run(n.life) })
	}
	return f
}

func (n *Node) ringForwarders() {
	n.forwardMu.Lock()
	defer n.forwardMu.Unlock()
	for _, f := range n.forwarders {
		f.changed.Ring()
	}
}

func (n *Node) forwardersAreIdle() bool {
	n.forwardMu.Lock()
	defer n.forwardMu.Unlock()
	for _, f := range n.forwarders {
		if !f.idle() {
			return false
		}
	}
	return true
}

// pauseForwarding starts keeping calls, or forwards those that were kept.
func (n *Node) pauseForwarding(paused bool) {
	var refused []heldCall
	n.forwardMu.Lock()
	if n.paused = paused; !paused && !n.stopped {
		for _, c := range n.kept {
			if n.forwarderOf(c.Shard()).add(c.Call) != nil {
				refused = append(refused, c)
			}
		}
		n.kept = nil
	}
	n.forwardMu.Unlock()
	refuse(refused)
}

// expireKept fails the calls that have been kept for some time.
func (n *Node) expireKept(after time.Duration) {
	n.forwardMu.Lock()
	old := 0
	for old < len(n.kept) && time.Since(n.kept[old].since) >= after {
		old++
	}
	expired := n.kept[:old]
	n.kept = n.kept[old:]
	n.forwardMu.Unlock()
	refuse(expired)
}

func (n *Node) stopForwarding() {
	n.forwardMu.Lock()
	n.stopped = true
	n.forwardMu.Unlock()
	n.expireKept(0)
}

func refuse(calls []heldCall) {
	for _, c := range calls {
		c.Settle(nil, errNoLeader)
	}
}
