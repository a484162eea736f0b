package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

// A shard's calls that succeed commit in the order forwarded, because:
//
//   - They go to one place at a time, and to another only once all that were sent have been answered.
//   - A node that does not lead the shard bounces a call, and with it the rest of that call's run, even if
//     it has become the leader since. The forwarder then starts a new run with the bounced calls in front.
//   - What this node's own writer accepted commits before a successor's claim, or fails.

const (
	// maxHold is how long a call waits for its shard to have a leader.
	maxHold = 3 * time.Second
	// maxForwarded bounds the calls of one shard that are held or unanswered.
	maxForwarded = 1 << 15
	retryHeld    = 20 * time.Millisecond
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

// forwarder carries one shard's calls.
type forwarder struct {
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
	advancing  bool // some calls are in none of the above
	closed     bool
}

// add takes charge of a call, or returns its refusal.
func (f *forwarder) add(c timeline.Call) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return errNoLeader
	case len(f.held)+f.unanswered >= maxForwarded:
		return errCrowded
	}
	f.held = append(f.held, heldCall{c, time.Now()})
	f.changed.Ring()
	return nil
}

func (f *forwarder) idle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.held)+len(f.bounced)+f.unanswered == 0 && !f.advancing
}

func (f *forwarder) run(ctx context.Context) {
	again := time.NewTimer(0)
	defer again.Stop()
	for ctx.Err() == nil {
		if f.advance() {
			again.Reset(retryHeld)
		}
		select {
		case <-f.changed:
		case <-again.C:
		case <-ctx.Done():
		}
	}
	f.mu.Lock()
	left := append(f.bounced, f.held...)
	f.held, f.bounced, f.closed = nil, nil, true
	f.mu.Unlock()
	refuse(left)
}

// advance passes on what it can, fails what has waited too long, and reports whether any call is left.
func (f *forwarder) advance() (waiting bool) {
	f.mu.Lock()
	if f.unanswered == 0 && len(f.bounced) > 0 {
		f.held, f.bounced = append(f.bounced, f.held...), nil
		f.runNumber++
		f.pauseUntil = time.Now().Add(retryHeld)
	}
	calls, idle, bouncing := f.held, f.unanswered == 0, len(f.bounced) > 0
	f.held, f.advancing = nil, len(calls) > 0
	f.mu.Unlock()
	if len(calls) == 0 {
		return false
	}

	limit, refusal := maxHold, errNoLeader
	if f.node.lapsed() {
		limit, refusal = 0, errNoStore
	}
	for len(calls) > 0 && time.Since(calls[0].since) >= limit {
		calls[0].Settle(nil, refusal)
		calls = calls[1:]
	}
	for idle && len(calls) > 0 && f.node.DB.Accept(calls[0].Call) {
		calls = calls[1:]
	}
	if len(calls) > 0 && !bouncing && time.Now().After(f.pauseUntil) {
		if to := f.node.linkToLeader(f.shard); to != nil && (idle || to == f.link) {
			calls = f.forward(to, calls)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.advancing = false; len(calls) > 0 {
		f.held = slices.Concat(calls, f.held)
	}
	return len(calls) > 0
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
func (f *forwarder) forward(to *link, calls []heldCall) []heldCall {
	f.link = to
	for i, c := range calls {
		name, input, err := c.Encode()
		if err != nil {
			c.Settle(nil, err)
			continue
		}
		f.count(1)
		if !to.ask(callFrame, callBody(f.shard, f.runNumber, name, input), func(output []byte, err error) { f.answered(c, output, err) }) {
			f.count(-1)
			return calls[i:]
		}
	}
	return nil
}

func (f *forwarder) count(change int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unanswered += change
}

func (f *forwarder) answered(c heldCall, output []byte, err error) {
	f.mu.Lock()
	if errors.Is(err, errBounced) && f.closed {
		err = errNoLeader
	}
	bounced := errors.Is(err, errBounced)
	if bounced {
		f.bounced = append(f.bounced, c)
	}
	f.unanswered--
	waiting := f.unanswered == 0 && len(f.held)+len(f.bounced) > 0
	f.mu.Unlock()
	if !bounced {
		c.Settle(output, err)
	}
	if waiting {
		f.changed.Ring()
	}
}
