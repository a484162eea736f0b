package timeline

import (
	"context"
	"fmt"
)

// ErrFull marks a commit that was refused for want of room. One of a higher Priority may still fit.
var ErrFull = fmt.Errorf("%w: the server's disk is nearly full", ErrRefused)

// noRoom is what the commands of such a commit are told. It matches ErrFull as well as the error in it.
type noRoom struct{ error }

func (e noRoom) Unwrap() []error { return []error{e.error, ErrFull} }

// Priority says how much of a nearly full store's last room a commit may take.
type Priority uint8

const (
	// OrdinaryPriority is new work, and is refused first.
	OrdinaryPriority Priority = iota
	// AcceptedPriority is the work that follows from what was already acknowledged, and may be much.
	AcceptedPriority
	// FreeingPriority takes something away or shuts someone out, or keeps moving the queues that such work waits in.
	// It is refused last.
	FreeingPriority
)

func (p *Plan) priority() Priority {
	switch {
	case p.Frees:
		return FreeingPriority
	case p.Lane == Request || p.Lane == Bulk: // a broadcast can be larger than any reserve
		return OrdinaryPriority
	}
	return AcceptedPriority
}

type priorityKey struct{}

// WithPriority returns the context of a commit that has a priority.
func WithPriority(ctx context.Context, p Priority) context.Context {
	return context.WithValue(ctx, priorityKey{}, p)
}

// PriorityOf returns the priority of the commit that a context belongs to.
func PriorityOf(ctx context.Context) Priority {
	p, _ := ctx.Value(priorityKey{}).(Priority)
	return p
}

// lowestPriority is the priority of a commit of these tasks.
func lowestPriority(tasks []accepted) Priority {
	lowest := FreeingPriority
	for _, t := range tasks {
		lowest = min(lowest, t.plan().priority())
	}
	return lowest
}

// shed fails the tasks that kept a commit from fitting. It moves the others to the end, in their order,
// to be run again, and returns how many it failed.
func shed(ran []accepted, refusal error) (failed int) {
	lowest := lowestPriority(ran)
	var kept []accepted
	for _, t := range ran {
		if t.plan().priority() > lowest && t.repeatable() {
			kept = append(kept, t)
		} else {
			t.finish(refusal)
		}
	}
	failed = len(ran) - len(kept)
	copy(ran[failed:], kept)
	return failed
}
