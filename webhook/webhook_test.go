package webhook

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

const secret, oldSecret = "whsec_bmV3", "whsec_b2xk"

// answer is what a receiver makes of its nth attempt, counting from 0.
type answer func(ctx context.Context, n int) error

func accept(context.Context, int) error { return nil }

// rig is a sender whose endpoints are functions, so that it can run on a fake clock.
type rig struct {
	*Sender
	t       *testing.T
	created *Type[int]
	commit  func(func(*timeline.Tx))

	mu       sync.Mutex
	attempts map[string][]time.Time // by endpoint
}

func newRig(t *testing.T, answers map[string]answer) *rig {
	const unused = "http://receiver.invalid"
	db, mainURL := timeline.New(storetest.InMemory(t, 1), timeline.Options{}), ""
	if answers[mainName] != nil {
		mainURL = unused
	}
	sender, err := New(db, mainURL, secret)
	testenv.Must(t, err)
	r := &rig{Sender: sender, t: t, attempts: map[string][]time.Time{}}
	r.created = Define(sender, "message.created", 0, func(_ context.Context, n int) (any, error) { return n, nil })
	for name, answer := range answers {
		if name != mainName {
			testenv.Must(t, sender.AddEndpoints([]Endpoint{{Name: name, URL: unused, Secret: secret, Events: []string{"*"}}}))
		}
		sender.endpoint(name).receive = func(ctx context.Context, _ string, _ []byte) error {
			r.mu.Lock()
			n := len(r.attempts[name])
			r.attempts[name] = append(r.attempts[name], time.Now())
			r.mu.Unlock()
			return answer(ctx, n)
		}
	}
	r.commit = storetest.Start(t, db)
	return r
}

func (r *rig) emit(events int) {
	r.commit(func(tx *timeline.Tx) {
		for n := range events {
			r.created.Emit(tx, 0, n)
		}
	})
}

// expectAttempts waits, and then checks in which whole second since the first each attempt was made.
func (r *rig) expectAttempts(name string, wait time.Duration, want ...int) {
	r.t.Helper()
	time.Sleep(wait) // on the fake clock
	r.mu.Lock()
	defer r.mu.Unlock()
	var got []int
	for _, at := range r.attempts[name] {
		got = append(got, int(at.Sub(r.attempts[name][0]).Seconds()))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("%s was called at the seconds %v, want %v", name, got, want)
	}
}

func (r *rig) expectStatus(name, state string, backlog, dropped uint64) {
	r.t.Helper()
	got, err := timeline.Read(r.t.Context(), r.db, func(v *timeline.View) (endpointStatus, error) { return r.endpoint(name).status(v), nil })
	if err != nil || got.State != state || got.Backlog != backlog || got.Dropped != dropped {
		r.t.Fatalf("got %+v, %v; want %s with a backlog of %d and %d dropped", got, err, state, backlog, dropped)
	}
}

// refuseOnce answers the first attempt with a status, and a Retry-After unless that is zero.
func refuseOnce(status int, retryAfter time.Duration) answer {
	return func(_ context.Context, n int) error {
		switch {
		case n > 0:
			return nil
		case retryAfter == 0:
			return &refusal{status: status}
		}
		return &refusal{status, time.Now().Add(retryAfter)}
	}
}

func TestARequestIsSignedWithEachSecretAndItsAnswerIsRead(t *testing.T) {
	t.Parallel()
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		for key, signed := range map[string]bool{secret: true, oldSecret: true, "whsec_b3RoZXI=": false} {
			verifier, _ := standardwebhooks.NewWebhook(key)
			if err := verifier.Verify(body, r.Header); (err == nil) != signed {
				t.Errorf("verifying with %s gave %v", key, err)
			}
		}
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer receiver.Close()
	sender, err := New(timeline.New(storetest.InMemory(t, 1), timeline.Options{}), receiver.URL, secret, oldSecret)
	testenv.Must(t, err)
	err = sender.endpoint(mainName).receive(t.Context(), "1", []byte(`{}`))
	if got, ok := errors.AsType[*refusal](err); !ok || got.status != http.StatusTooManyRequests || time.Until(got.retryAt) < 50*time.Minute {
		t.Fatalf("got %#v", err)
	}
}

func TestAFailureIsRetriedAfterDoublingWaits(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		r := newRig(t, map[string]answer{"crm": func(_ context.Context, n int) error {
			if n < 4 {
				return errors.New("down")
			}
			return nil
		}})
		r.emit(1)
		r.expectAttempts("crm", 5*time.Second, 0, 1, 3)
		r.expectStatus("crm", "enabled", 1, 0)
		r.expectAttempts("crm", time.Minute, 0, 1, 3, 7, 15)
		r.expectStatus("crm", "enabled", 0, 0)
	})
}

func TestRetryAfterPausesAnEndpointButNotTheMainURL(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		busy := refuseOnce(http.StatusTooManyRequests, 90*time.Second)
		r := newRig(t, map[string]answer{"crm": busy, mainName: busy})
		r.emit(1)
		r.expectAttempts(mainName, 5*time.Second, 0, 1)
		r.emit(1)
		r.expectAttempts("crm", time.Second, 0)
		r.expectStatus("crm", "paused", 2, 0)
		r.expectAttempts("crm", 2*time.Minute, 0, 90, 90)
		r.expectStatus("crm", "enabled", 0, 0)
	})
}

func TestGoneDisablesAnEndpointUntilItIsEnabled(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		gone := refuseOnce(http.StatusGone, 0)
		r := newRig(t, map[string]answer{"crm": gone, mainName: gone})
		r.emit(1)
		r.expectAttempts("crm", 100*time.Second, 0)
		r.expectAttempts(mainName, 0, 0, 1)
		r.expectStatus("crm", "disabled", 1, 0)
		_, err := r.enable(t.Context(), &endpointRequest{"crm"})
		testenv.Must(t, err)
		r.expectAttempts("crm", 2*time.Minute, 0, 100) // once, though the job that was replaced has had its turn too
		r.expectStatus("crm", "enabled", 0, 0)
	})
}

func TestAJobThatHasJustStartedIsNotTakenForLost(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		r := newRig(t, map[string]answer{"crm": func(_ context.Context, n int) error {
			if n == 1 {
				time.Sleep(3 * time.Second)
			}
			return nil
		}})
		r.emit(1)
		r.expectAttempts("crm", lostAfter-500*time.Millisecond, 0)
		r.emit(1)
		r.expectAttempts("crm", 2*time.Second, 0, 599)
		r.emit(1)
		r.expectAttempts("crm", time.Minute, 0, 599, 602)
	})
}

func TestAnEndpointThatHangsHoldsUpNoOther(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		hang := func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }
		r := newRig(t, map[string]answer{mainName: hang, "stuck": hang, "well": accept})
		r.emit(200)
		r.expectAttempts("well", time.Second, make([]int, 200)...)
		r.expectAttempts("stuck", 0, make([]int, maxInFlight)...)
		r.expectStatus("well", "enabled", 0, 0)
		r.expectStatus(mainName, "enabled", 200, 0)
	})
}

func TestTheLaneReportsTheMainURLsEventsUntilTheirDayIsOver(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		r := newRig(t, map[string]answer{mainName: func(context.Context, int) error { return errors.New("down") }})
		created := api.TimeOf(time.Now().Add(10*time.Second - maxAge))
		r.commit(func(tx *timeline.Tx) {
			for range 3 {
				r.QueueForMainURL(tx, "message.created", tx.NewID(0), created, []byte("1"))
			}
		})
		time.Sleep(5 * time.Second)
		if lane := r.db.LaneStatus(timeline.Webhook); lane.Backlog != 3 || lane.OldestAgeMS != (maxAge-5*time.Second).Milliseconds() {
			t.Fatalf("while they are retried the lane has %+v", lane)
		}
		time.Sleep(5 * time.Second)
		r.expectStatus(mainName, "enabled", 0, 3)
		if lane := r.db.LaneStatus(timeline.Webhook); lane != (timeline.LaneStatus{}) {
			t.Fatalf("once they are dropped the lane has %+v", lane)
		}
	})
}
