package timeline

import (
	"slices"
	"sync"

	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/problem"
)

// Class says who is waiting for a command, and so what share of a commit it gets.
type Class uint8

// A Request has a user waiting for it. The other classes are the lanes of fan-out.
const (
	Request Class = iota
	Live
	Feed
	Bulk
	Webhook
	classes
)

func (c Class) String() string {
	return [classes]string{"request", "live", "feed", "bulk", "webhook"}[c]
}

// background reports whether the class gives way to chat.
func (c Class) background() bool { return c > Live }

// share is the weight of the class that one commit takes. It always takes at least one command.
func (c Class) share() int {
	switch c {
	case Request:
		return 1024
	case Live:
		return 4096
	}
	return 512
}

// maxQueued is the weight of one class that may wait for one writer.
const maxQueued = 1 << 17

var (
	errBusy     = problem.Unavailable.Errorf("too many writes are waiting; resend with the same client_id")
	errNoWriter = problem.Unavailable.Errorf("no writer is ready for this data; resend with the same client_id")
)

// queue holds the commands that wait for one writer, first in, first out within a class.
type queue struct {
	arrived bus.Bell

	mu      sync.Mutex
	waiting [classes][]task
	weight  [classes]int
	closed  bool
}

func weightOf(t task) int { return max(t.plan().Weight, 1) }

// add takes charge of a task, unless the queue is closed.
func (q *queue) add(t task) bool {
	class := t.plan().Class
	q.mu.Lock()
	closed, full := q.closed, q.weight[class] >= maxQueued
	if !closed && !full {
		q.waiting[class] = append(q.waiting[class], t)
		q.weight[class] += weightOf(t)
	}
	q.mu.Unlock()
	switch {
	case closed:
		return false
	case full:
		t.finish(errBusy)
	default:
		q.arrived.Ring()
	}
	return true
}

// take appends each class's share to group, and reports whether anything is left waiting.
func (q *queue) take(group []task, withBackground bool) (_ []task, more bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for class := range classes {
		waiting, taken, weight := q.waiting[class], 0, 0
		if withBackground || !class.background() {
			taken, weight = q.nextShare(class)
		}
		group = append(group, waiting[:taken]...)
		clear(waiting[:taken])
		if q.weight[class] -= weight; taken == len(waiting) {
			q.waiting[class] = waiting[:0]
		} else {
			q.waiting[class], more = waiting[taken:], true
		}
	}
	return group, more
}

// peek returns what take would take of a class, and leaves it waiting.
func (q *queue) peek(class Class) []task {
	q.mu.Lock()
	defer q.mu.Unlock()
	tasks, _ := q.nextShare(class)
	return slices.Clone(q.waiting[class][:tasks])
}

func (q *queue) nextShare(class Class) (tasks, weight int) {
	for waiting := q.waiting[class]; tasks < len(waiting) && weight < class.share(); tasks++ {
		weight += weightOf(waiting[tasks])
	}
	return tasks, weight
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
}
