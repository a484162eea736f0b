package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

const (
	maxInFlight = 64
	// A turn starts attempts for this many events, or for this long.
	turnEvents = 512
	turnTime   = 5 * time.Second
)

var errTooOld = errors.New("the event is a day old")

// attempt is what became of one event in a turn.
type attempt struct {
	event queued
	err   error
}

// turn sends the front of a queue.
func (q *queues) turn(ctx context.Context, job sending) (timeline.Slice, error) {
	var state queueState
	queue := queueOf(job.Endpoint)
	waiting, err := timeline.Read(ctx, q.sender.db, func(v *timeline.View) ([]timeline.Event[queued], error) {
		state = stateOf(v, job.Endpoint)
		last := min(queue.Head(v).Seq, state.Passed+turnEvents)
		if state.Job != job.Job || last <= state.Passed {
			return nil, nil
		}
		events := queue.Events(v, state.Passed+1, last)
		if uint64(len(events)) != last-state.Passed {
			return nil, fmt.Errorf("the queue of the endpoint %s has a hole after %d", job.Endpoint, state.Passed)
		}
		return events, nil
	})
	if err != nil {
		return timeline.Slice{}, err
	}
	to := q.sender.endpoint(job.Endpoint)
	if state.holdsBack(time.Now()) {
		to = nil
	}
	attempts := q.attemptSome(ctx, to, waiting)
	return timeline.Slice{Weight: len(attempts) / 8, Commit: func(tx *timeline.Tx) error {
		q.record(tx, job, attempts, to == nil && len(attempts) < len(waiting))
		return nil
	}}, nil
}

// attemptSome returns the outcomes of the first of the events. With no endpoint to send to, it only passes old ones.
func (q *queues) attemptSome(ctx context.Context, to *endpoint, waiting []timeline.Event[queued]) []attempt {
	var running sync.WaitGroup
	defer running.Wait()
	var askedToStop atomic.Bool
	attempts, inFlight, began := make([]attempt, len(waiting)), make(chan struct{}, maxInFlight), time.Now()
	for i, e := range waiting {
		attempts[i].event = e.Value
		if time.Since(e.Value.Created.Time()) > maxAge { // as is one that a repair left empty
			attempts[i].err = errTooOld
			continue
		}
		inFlight <- struct{}{}
		if to == nil || askedToStop.Load() || time.Since(began) > turnTime {
			return attempts[:i]
		}
		running.Go(func() {
			attempts[i].err = q.attempt(ctx, to, e.Value)
			if gone, retryAt := demandsOf(to.Name, attempts[i].err); gone || retryAt.After(time.Now()) {
				askedToStop.Store(true)
			}
			<-inFlight
		})
	}
	return attempts
}

func (q *queues) attempt(ctx context.Context, to *endpoint, e queued) (err error) {
	defer func() { // it runs beside the turn, where the lane would not catch a panic
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	t := q.sender.types[e.Type]
	if t == nil {
		return fmt.Errorf("this version has no event %q", e.Type)
	}
	return to.deliver(ctx, t, event{e.ID, e.Created, e.Ref})
}

// demandsOf returns what an endpoint's answer asks for. The main URL's answers ask for nothing.
func demandsOf(endpoint string, err error) (gone bool, retryAt time.Time) {
	answer, refused := errors.AsType[*refusal](err)
	if !refused || endpoint == mainName {
		return false, time.Time{}
	}
	return answer.status == http.StatusGone, answer.retryAt
}

// record ends a turn. heldBack says that it stopped at an event which it was not to send.
func (q *queues) record(tx *timeline.Tx, job sending, attempts []attempt, heldBack bool) {
	state, queue := stateOf(tx, job.Endpoint), queueOf(job.Endpoint)
	if state.Job != job.Job {
		return
	}
	for _, a := range attempts {
		if a.err == nil {
			state.LastError = ""
		} else {
			q.failed(tx, job.Endpoint, &state, a)
		}
	}
	state.Passed += uint64(len(attempts))
	if state.Passed >= queue.Head(tx).Floor+trimEvery {
		queue.Trim(tx, state.Passed)
	}
	next := tx.Now()
	if heldBack {
		next = next.Add(maxRest)
		if state.PausedUntil > api.TimeOf(tx.Now().Add(-turnTime)) && state.PausedUntil < api.TimeOf(next) {
			next = state.PausedUntil.Time()
		}
	}
	q.schedule(tx, job.Endpoint, state, next)
}

// failed retries or drops an event.
func (q *queues) failed(tx *timeline.Tx, endpoint string, state *queueState, a attempt) {
	gone, retryAt := demandsOf(endpoint, a.err)
	state.Disabled, state.PausedUntil = state.Disabled || gone, max(state.PausedUntil, api.TimeOf(retryAt))
	if !errors.Is(a.err, errTooOld) {
		state.LastError = strings.ToValidUTF8(fmt.Sprintf("%.500s", a.err), "?")
	}
	next := tx.Now().Add(min(time.Second<<min(a.event.Failures, 20), maxRetryWait))
	if next.Sub(a.event.Created.Time()) > maxAge {
		state.Dropped++
		return
	}
	state.Retrying++
	a.event.Failures++
	q.retry.StartAt(tx, ownerOf(endpoint).Slot(), retrying{endpoint, a.event}, next)
}
