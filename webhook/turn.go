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
	"github.com/imserver/imserver/timeline/clock"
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
	event event
	err   error
}

// turn sends the front of a queue.
func (s *Sender) turn(ctx context.Context, job sending) (timeline.Step[sending], error) {
	var state queueState
	step := timeline.Step[sending]{Next: job}
	waiting, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]timeline.Event[event], error) {
		state = stateOf(v, job.Endpoint)
		return s.consumer.Batch(v, job, turnEvents), nil
	})
	if err != nil {
		return step, err
	}
	to, now := s.endpoint(job.Endpoint), time.Now()
	if state.holdsBack(now) {
		to = nil
	}
	attempts := s.attemptSome(ctx, to, waiting)
	if to == nil && len(attempts) < len(waiting) {
		step.Wait = heldBackEvery
		if pause := state.PausedUntil.Time().Sub(now); pause > 0 {
			step.Wait = min(pause, heldBackEvery)
		}
	}
	step.Weight = len(attempts) / 8
	step.Commit = func(tx *timeline.Tx) error {
		s.record(tx, job.Endpoint, attempts)
		return nil
	}
	return step, nil
}

// attemptSome returns the outcomes of the first of the events. With no endpoint to send to, it only passes old ones.
func (s *Sender) attemptSome(ctx context.Context, to *endpoint, waiting []timeline.Event[event]) []attempt {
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
			attempts[i].err = s.attempt(ctx, to, e.Value)
			if gone, retryAt := demandsOf(to.Name, attempts[i].err); gone || retryAt.After(time.Now()) {
				askedToStop.Store(true)
			}
			<-inFlight
		})
	}
	return attempts
}

func (s *Sender) attempt(ctx context.Context, to *endpoint, e event) (err error) {
	defer func() { // it runs beside the turn, where the lane would not catch a panic
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	t := s.types[e.Type]
	if t == nil {
		return fmt.Errorf("this version has no event %q", e.Type)
	}
	return to.deliver(ctx, t, e)
}

// demandsOf returns what an endpoint's answer asks for. The main URL's answers ask for nothing.
func demandsOf(endpoint string, err error) (gone bool, retryAt time.Time) {
	answer, refused := errors.AsType[*refusal](err)
	if !refused || endpoint == mainName {
		return false, time.Time{}
	}
	return answer.status == http.StatusGone, answer.retryAt
}

// record moves a queue's checkpoint past the events of a turn.
func (s *Sender) record(tx *timeline.Tx, endpoint string, attempts []attempt) {
	state := stateOf(tx, endpoint)
	for _, a := range attempts {
		if a.err == nil {
			state.LastError = ""
		} else {
			s.failed(tx, endpoint, &state, a)
		}
	}
	state.Consumed, state.LastTurn = state.Consumed+uint64(len(attempts)), api.TimeOf(tx.Now())
	putState(tx, endpoint, state)
}

// failed retries or drops an event.
func (s *Sender) failed(tx *timeline.Tx, endpoint string, state *queueState, a attempt) {
	gone, retryAt := demandsOf(endpoint, a.err)
	state.Disabled, state.PausedUntil = state.Disabled || gone, max(state.PausedUntil, api.TimeOf(retryAt))
	if !errors.Is(a.err, errTooOld) {
		state.LastError = strings.ToValidUTF8(fmt.Sprintf("%.500s", a.err), "?")
	}
	next := tx.Now().Add(clock.Backoff(time.Second, maxRetryWait, int(a.event.Failures)))
	expires := next.Sub(a.event.Created.Time()) > maxAge
	if endpoint == mainName {
		tx.After(func() { s.countMainURLFailure(expires) })
	}
	if expires {
		state.Dropped++
		return
	}
	if state.Retrying == 0 || a.event.Created < state.FailingSince {
		state.FailingSince = a.event.Created
	}
	state.Retrying++
	a.event.Failures++
	s.retry.StartAt(tx, ownerOf(endpoint).Slot(), retrying{endpoint, a.event}, next)
}
