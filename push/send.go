package push

import (
	"context"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/push/internal/provider"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	// callTime is how long a call goes on to further items. A crash repeats all that it had sent.
	callTime = time.Second
	// claimTime is far longer than a registration takes to claim its token.
	claimTime = time.Minute

	firstRetry, longestRetry = time.Second, time.Hour
	// A queue looks for its call's result, or for room for a call, at growing intervals.
	firstPoll, longestPoll, longestPollForRoom = 100 * time.Millisecond, 2 * time.Second, 30 * time.Second
)

// sender empties devices' queues.
type sender struct {
	db        *timeline.DB
	events    *imsync.Service
	log       *zap.Logger
	metrics   metrics
	providers map[string]provider.Sender // those that are set up
	warnings  map[string]*rate.Sometimes // by provider
	devices   *devices
	queues    *queues
	ringer    *call.Service
	calls     *callPool[result]
}

func newSender(o Options, providers map[string]provider.Sender, devices *devices) *sender {
	s := &sender{
		db: o.DB, events: o.Sync, log: o.DB.Log(), metrics: newMetrics(o.Metrics), providers: providers, warnings: map[string]*rate.Sometimes{},
		devices: devices, ringer: o.Calls, calls: newCallPool[result](),
	}
	for _, name := range []string{apns, apnsVoIP, fcm, webPush} {
		s.warnings[name] = &rate.Sometimes{Interval: time.Minute}
	}
	s.queues = newQueues(o.DB, s.metrics, s.turn)
	return s
}

func (s *sender) close() {
	s.calls.close()
	for _, p := range s.providers {
		p.Close()
	}
}

// result is what came of a call.
type result struct {
	// done are the items that were sent, refused, or no longer due.
	done  []timeline.ID
	badge uint64
	// failed is an item to try again, as its answer says.
	failed timeline.ID
	answer provider.Answer
	// gone is the registration of a device that is no more.
	gone timeline.ID
}

// turn starts a queue's call, or takes the result of the one that an earlier turn started.
func (s *sender) turn(ctx context.Context, job queueJob) (timeline.Slice, error) {
	var q queue
	d, err := timeline.Read(ctx, s.db, func(v *timeline.View) (device, error) {
		v.Prefetch(devicesKey(job.User), queueKey(job.User, job.Device))
		q = queueOf(v, job.deviceRef)
		d, _ := findDevice(v, job.User, job.Device)
		return d, nil
	})
	if err != nil || q.Job != job.ID || d.Name == "" {
		return timeline.Slice{}, err
	}
	r, state := s.calls.poll(job.User+"\x00"+d.Name+"\x00"+d.digest(), d.route(), func(ctx context.Context) result {
		return s.sendDue(ctx, job.deviceRef, q)
	})
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		if r.gone != 0 {
			s.devices.end(tx, job.User, r.gone)
		}
		if q := queueOf(tx, job.deviceRef); q.Job == job.ID {
			q.advance(tx.Now(), r, state)
			s.queues.put(tx, job.deviceRef, q)
		}
		return nil
	}}, nil
}

func (d device) route() route {
	if endpoint, err := url.Parse(d.Token); d.Provider == webPush && err == nil {
		return route{webPush, endpoint.Hostname()}
	}
	return route{provider: d.Provider}
}

// advance ends a turn.
func (q *queue) advance(now time.Time, r result, state callState) {
	q.Job, q.JobAt, q.Hold = 0, 0, 0
	if state != finished {
		longest := longestPoll
		if state == noRoom {
			longest = longestPollForRoom
		}
		q.Hold, q.Waits = api.TimeOf(now.Add(jitteredBackoff(firstPoll, longest, q.Waits))), q.Waits+1
		return
	}
	q.Items = slices.DeleteFunc(q.Items, func(it item) bool { return slices.Contains(r.done, it.ID) })
	q.Badge, q.Waits = r.badge, 0
	if r.failed == 0 {
		q.Failures = 0
		return
	}
	wait := max(jitteredBackoff(firstRetry, longestRetry, q.Failures), r.answer.DeviceWait)
	q.Hold, q.Failures = api.TimeOf(now.Add(wait)), q.Failures+1
	if i := slices.IndexFunc(q.Items, func(it item) bool { return it.ID == r.failed }); i >= 0 {
		q.Items[i].Due = api.TimeOf(now.Add(r.answer.PushWait))
	}
}

// jitteredBackoff adds up to a quarter to the wait, so that queues which failed together do not retry together.
func jitteredBackoff(first, longest time.Duration, tries int) time.Duration {
	wait := clock.Backoff(first, longest, tries)
	return wait + rand.N(wait/4)
}

// sendDue sends a queue's items in order, until one has to be tried again.
func (s *sender) sendDue(ctx context.Context, to deviceRef, q queue) result {
	r, began := result{badge: q.Badge}, time.Now()
	for _, it := range q.Items {
		if it.Due > max(api.TimeOf(began), q.JobAt) {
			continue
		}
		answer := s.sendItem(ctx, to, it, &r)
		if answer.Outcome == provider.Retry {
			r.failed, r.answer = it.ID, answer
			break
		}
		r.done = append(r.done, it.ID)
		if r.gone != 0 || time.Since(began) > callTime {
			break
		}
	}
	return r
}

// sendItem reads the device and the item just before it sends, so that neither has been taken back.
// It returns the zero Answer if there was nothing to send.
func (s *sender) sendItem(ctx context.Context, to deviceRef, it item, r *result) provider.Answer {
	var d device
	var p provider.Push
	due, err := timeline.Read(ctx, s.db, func(v *timeline.View) (due bool, _ error) {
		d, due = findDevice(v, to.User, to.Device)
		switch {
		case !due:
		case time.Since(it.ID.Time()) > maxAge:
			s.metrics.dropped.WithLabelValues(d.Provider).Inc()
		case d.revoked(v, to.User), !d.heldBy(v, to.User) && time.Since(d.Registration.Time()) > claimTime:
			r.gone = d.Registration
		case d.heldBy(v, to.User) && it.Type == ringItem:
			p, due = composeRing(v, s.ringer, to.User, it)
			return due, nil
		case d.heldBy(v, to.User):
			p, due = compose(v, s.events, to.User, d, it, r.badge)
			return due, nil
		}
		return false, nil
	})
	if err != nil {
		r.gone = 0
		return provider.Answer{Outcome: provider.Retry}
	}
	if !due {
		return provider.Answer{}
	}
	answer := s.attempt(ctx, d, p)
	switch answer.Outcome {
	case provider.Sent:
		if p.Ring == nil { // which has no badge
			r.badge = p.Badge
		}
	case provider.Gone:
		r.gone = d.Registration
	case provider.Retry, provider.Refused:
		s.warnings[d.Provider].Do(func() {
			s.log.Warn("a push failed", zap.String("provider", d.Provider), zap.Int("status", answer.Status), zap.String("reason", answer.Reason))
		})
	}
	return answer
}

// attempt sends one push once, and counts it. It gives up when the push expires, as while it waits for a
// connection or for credentials.
func (s *sender) attempt(ctx context.Context, d device, p provider.Push) provider.Answer {
	ctx, cancel := context.WithDeadline(ctx, p.Expires)
	defer cancel()
	answer := provider.Answer{Outcome: provider.Refused, Reason: "this server has no credentials for it: see the --push-" + strings.TrimSuffix(d.Provider, "-voip") + " flags"}
	if through := s.providers[d.Provider]; through != nil {
		answer = through.Send(ctx, d.address(), p)
	}
	s.metrics.count(d.Provider, answer.Outcome)
	return answer
}

type metrics struct{ sent, failures, dropped *prometheus.CounterVec }

func newMetrics(registry prometheus.Registerer) metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := metrics{
		sent:     counter("imserver_push_sent_total", "Pushes that a provider accepted.", "provider"),
		failures: counter("imserver_push_failures_total", "Attempts to push that failed, by what followed.", "provider", "outcome"),
		dropped:  counter("imserver_push_dropped_total", "Pushes given up for their age, or for a full queue.", "provider"),
	}
	for _, name := range []string{apns, apnsVoIP, fcm, webPush} {
		m.sent.WithLabelValues(name)
		m.dropped.WithLabelValues(name)
		for _, outcome := range []provider.Outcome{provider.Retry, provider.Refused, provider.Gone} {
			m.failures.WithLabelValues(name, string(outcome))
		}
	}
	return m
}

func (m metrics) count(name string, outcome provider.Outcome) {
	if outcome == provider.Sent {
		m.sent.WithLabelValues(name).Inc()
	} else {
		m.failures.WithLabelValues(name, string(outcome)).Inc()
	}
}
