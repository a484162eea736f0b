package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// A shard's calls that succeed commit in the order routed, because:
//
//   - They go to one place at a time, and to another only once all that were sent have been answered.
//   - A node that does not lead the shard bounces a call, and with it the rest of that call's run, even if
//     it has become the leader since. The route then starts a new run with the bounced calls in front.
//   - What this node's own writer accepted commits before a successor's claim, or fails.

const (
	// maxHold is how long a call waits for its shard to have a leader.
	maxHold = 3 * time.Second
	// maxRouted bounds the calls of one shard that are held or unanswered.
	maxRouted = 1 << 15
	retryHeld = 20 * time.Millisecond
)

var (
	errNoLeader = problem.Unavailable.Errorf("no node is ready to write this data; resend with the same client_id")
	errNoStore  = problem.Unavailable.Errorf("the store is out of reach; resend with the same client_id")
	errCrowded  = problem.Unavailable.Errorf("too many writes are waiting; resend with the same client_id")
)

type heldCall struct {
	timeline.Call
	since time.Time
}

// route carries one shard's calls.
type route struct {
	node    *Node
	shard   int
	changed bus.Bell

	// These belong to the goroutine in run.
	link       *link // where the unanswered calls went
	runNumber  uint64
	pauseUntil time.Time

	mu         sync.Mutex
	held       []heldCall
	bounced    []heldCall
	unanswered int
	closed     bool
}

// Route implements timeline.Router.
func (n *Node) Route(c timeline.Call) {
	r := n.routes[c.Shard()]
	var refusal error
	r.mu.Lock()
	switch {
	case r.closed:
		refusal = errNoLeader
	case len(r.held)+r.unanswered >= maxRouted:
		refusal = errCrowded
	default:
		r.held = append(r.held, heldCall{c, time.Now()})
	}
	r.mu.Unlock()
	if refusal != nil {
		c.Settle(nil, refusal)
	}
	r.changed.Ring()
}

func (r *route) run(ctx context.Context) {
	again := time.NewTimer(0)
	defer again.Stop()
	for ctx.Err() == nil {
		if r.advance() {
			again.Reset(retryHeld)
		}
		select {
		case <-r.changed:
		case <-again.C:
		case <-ctx.Done():
		}
	}
	r.mu.Lock()
	left := append(r.bounced, r.held...)
	r.held, r.bounced, r.closed = nil, nil, true
	r.mu.Unlock()
	for _, c := range left {
		c.Settle(nil, errNoLeader)
	}
}

// advance passes on what it can, fails what has waited too long, and reports whether any call is left.
func (r *route) advance() (waiting bool) {
	r.mu.Lock()
	if r.unanswered == 0 && len(r.bounced) > 0 {
		r.held, r.bounced = append(r.bounced, r.held...), nil
		r.runNumber++
		r.pauseUntil = time.Now().Add(retryHeld)
	}
	calls, idle, bouncing := r.held, r.unanswered == 0, len(r.bounced) > 0
	r.held = nil
	r.mu.Unlock()
	if len(calls) == 0 {
		return false
	}

	limit, refusal := maxHold, errNoLeader
	if r.node.lapsed() {
		limit, refusal = 0, errNoStore
	}
	for len(calls) > 0 && time.Since(calls[0].since) >= limit {
		calls[0].Settle(nil, refusal)
		calls = calls[1:]
	}
	for idle && len(calls) > 0 && r.node.Engine.Accept(calls[0].Call) {
		calls = calls[1:]
	}
	if len(calls) > 0 && !bouncing && time.Now().After(r.pauseUntil) {
		if to := r.node.linkToLeader(r.shard); to != nil && (idle || to == r.link) {
			calls = r.forward(to, calls)
		}
	}
	if len(calls) == 0 {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held = slices.Concat(calls, r.held)
	return true
}

func (n *Node) linkToLeader(shard int) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if leader := n.view.rival(n.id, shard); leader != nil {
		return n.links[leader.ID]
	}
	return nil
}

// forward returns the calls that the link could not take.
func (r *route) forward(to *link, calls []heldCall) []heldCall {
	r.link = to
	for i, c := range calls {
		name, input, err := c.Encode()
		if err != nil {
			c.Settle(nil, err)
			continue
		}
		r.count(1)
		if !to.ask(callFrame, callBody(r.shard, r.runNumber, name, input), func(output []byte, err error) { r.answered(c, output, err) }) {
			r.count(-1)
			return calls[i:]
		}
	}
	return nil
}

func (r *route) count(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unanswered += change
}

func (r *route) answered(c heldCall, output []byte, err error) {
	r.mu.Lock()
	bounced := errors.Is(err, errBounced) && !r.closed
	if bounced {
		r.bounced = append(r.bounced, c)
	}
	r.unanswered--
	waiting := r.unanswered == 0 && len(r.held)+len(r.bounced) > 0
	r.mu.Unlock()
	if !bounced {
		c.Settle(output, err)
	}
	if waiting {
		r.changed.Ring()
	}
}
