package timeline

import (
	"slices"
	"sync"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

// Lane says who is waiting for a command, and so what share of a commit it gets.
type Lane uint8

// A Request has a user waiting for it. The other lanes carry fan-out and jobs.
const (
	Request Lane = iota
	Live
	Feed
	Bulk
	Webhook
	Notify
	Preview
	lanes
)

func (l Lane) String() string {
	return [lanes]string{"request", "live", "feed", "bulk", "webhook", "push", "preview"}[l]
}

// callsOut reports whether a lane's jobs call the outside world. Such a lane refuses no request, parks
// nothing for failing often, and drops what is a day old.
func callsOut(l Lane) bool { return l == Webhook || l == Notify || l == Preview }

// background reports whether the lane gives way to chat.
func (l Lane) background() bool { return l > Live }

// maxQueued is the weight of one lane that may wait for one writer.
const maxQueued = 1 << 17

var (
	errBusy     = problem.Unavailable.Errorf("too many writes are waiting; resend with the same client_id")
	errNoWriter = problem.Unavailable.Errorf("no writer is ready for this data; resend with the same client_id")
)

// accepted is a task that a term has taken charge of.
type accepted struct {
	task
	term *Term
	// setAside is when it first had to wait for the tier, in Unix nanoseconds.
	setAside int64
	// hasItsRows says that its last rehearsal missed none.
	hasItsRows bool
}

func (a accepted) finish(err error) {
	a.task.finish(err)
	a.term.unfinished.Done()
}

// queue holds the commands that wait for one writer, first in, first out within a lane.
type queue struct {
	arrived bus.Bell
	local   bool // the store is
	quiet   bool // no user is writing; it belongs to the writer's goroutine

	mu      sync.Mutex
	waiting [lanes][]accepted
	weight  [lanes]int
	closed  bool
}

func weightOf(t accepted) int { return max(t.plan().Weight, 1) }

// add takes charge of a task, unless the queue is closed to its term.
func (q *queue) add(t accepted) bool {
	lane := t.plan().Lane
	q.mu.Lock()
	closed, full := q.closed || t.term.over.Load(), q.weight[lane] >= maxQueued
	if !closed && !full {
		t.term.unfinished.Add(1)
		q.waiting[lane] = append(q.waiting[lane], t)
		q.weight[lane] += weightOf(t)
	}
	q.mu.Unlock()
	switch {
	case closed:
		return false
	case full:
		t.task.finish(errBusy)
	default:
		q.arrived.Ring()
	}
	return true
}

// take appends each lane's share to group, and reports whether anything is left waiting.
func (q *queue) take(group []accepted, withBackground bool) (_ []accepted, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	requests := len(q.waiting[Request])
	for lane := range lanes {
		waiting, taken, weight := q.waiting[lane], 0, 0
		if withBackground || !lane.background() {
			taken, weight = q.nextShare(lane, requests)
		}
		group = append(group, waiting[:taken]...)
		clear(waiting[:taken])
		q.weight[lane] -= weight
		if taken == len(waiting) {
			q.waiting[lane] = waiting[:0]
		} else {
			q.waiting[lane], more = waiting[taken:], true
		}
	}
	return group, more
}

// peek returns what take would take of a lane, and leaves it waiting.
func (q *queue) peek(lane Lane) []accepted {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks, _ := q.nextShare(lane, 0)
	return slices.Clone(q.waiting[lane][:tasks])
}

// share is the weight of the lane that a commit of some requests takes. It always takes at least one command.
// A commit to a local store costs little, so it takes no more of chat's fan-out, which the requests wait for, than
// so many of them are likely to cause. One to a remote store costs less for each row the more it holds, so bulk work
// such as an import takes more while no user is there to wait.
func (q *queue) share(lane Lane, requests int) int {
	const least, most = 512, 4096
	switch {
	case lane == Request:
		return 1024
	case lane == Live && q.local:
		return min(least+8*requests, most)
	case lane == Live:
		return most
	case lane == Bulk && !q.local && q.quiet && requests == 0:
		return most / 2
	}
	return least
}

func (q *queue) nextShare(lane Lane, requests int) (tasks, weight int) {
	for waiting := q.waiting[lane]; tasks < len(waiting) && weight < q.share(lane, requests); tasks++ {
		weight += weightOf(waiting[tasks])
	}
	return tasks, weight
}

func (q *queue) closeTo(t *Term) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t.over.Store(true)
	q.arrived.Ring()
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}
