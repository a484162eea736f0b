// Package dispatch carries out the duties that a commit leaves behind, exactly once.
//
// There are two kinds. A Route lands an event with known targets in each of them, in order. A Job is
// work that needs reads or the outside world: it runs in slices, takes turns and is retried. Both are
// stored in the same commit as the event that causes them, in their shard's queue for one lane.
package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// Lane is a kind of fan-out with its own queues, workers and share of a commit.
type Lane = timeline.Class

// Lanes returns every lane.
func Lanes() []Lane { return []Lane{timeline.Live, timeline.Feed, timeline.Bulk, timeline.Webhook} }

const (
	// defaultMaxBacklog is how many duties may wait in one shard's lane before the requests that feed it are refused.
	defaultMaxBacklog = 500_000
	// checkpointEvery is how often finished duties are dropped from the store. A takeover sees the rest again and skips them.
	checkpointEvery = time.Second
)

// Dispatcher runs the lanes of the shards that this node leads.
type Dispatcher struct {
	// Fixed once the engine leads any shard.
	engine     *timeline.Engine
	log        *zap.Logger
	metrics    metrics
	maxBacklog uint64
	firstRetry time.Duration
	held       bool
	routes     map[string]*Route
	jobs       map[string]*jobKind
	deliver    *timeline.Command[delivery, struct{}]
	retry      *timeline.Command[parkedRef, struct{}]

	shards []atomic.Pointer[shardLanes] // nil unless this node leads the shard
}

// shardLanes is the dispatcher's state for one term of one shard.
type shardLanes struct {
	outboxes    map[Lane]*outbox
	runners     map[Lane]*runner
	retractions atomic.Uint64
}

// New returns a dispatcher that starts and stops with the engine's writers.
func New(engine *timeline.Engine, log *zap.Logger, registry prometheus.Registerer) *Dispatcher {
	d := &Dispatcher{
		engine: engine, log: log, maxBacklog: defaultMaxBacklog, firstRetry: time.Second,
		routes: map[string]*Route{}, jobs: map[string]*jobKind{},
		shards: make([]atomic.Pointer[shardLanes], engine.Shards()),
	}
	d.metrics = newMetrics(d, registry)
	d.deliver = timeline.Define(engine, "dispatch.deliver", d.planDelivery, d.land)
	d.retry = timeline.Define(engine, "dispatch.retry", planRetry, d.retryParked)
	engine.WhileLeading(d.begin)
	return d
}

func (d *Dispatcher) begin(term *timeline.Term) func(context.Context) {
	lanes := &shardLanes{outboxes: map[Lane]*outbox{}, runners: map[Lane]*runner{}}
	for _, route := range d.routes {
		lanes.outboxes[route.Lane] = newOutbox(d, term, route.Lane, &lanes.retractions)
	}
	for _, kind := range d.jobs {
		lanes.runners[kind.lane] = newRunner(d, term, kind.lane)
	}
	d.shards[term.Shard].Store(lanes)
	return func(ctx context.Context) {
		defer d.shards[term.Shard].Store(nil)
		if d.held {
			<-ctx.Done()
			return
		}
		var all sync.WaitGroup
		for _, o := range lanes.outboxes {
			all.Go(func() { o.run(ctx) })
		}
		for _, r := range lanes.runners {
			all.Go(func() { r.run(ctx) })
		}
		all.Wait()
	}
}

// lanesOf returns the state of the term that tx belongs to, or nil if the term is winding up.
func (d *Dispatcher) lanesOf(tx *timeline.Tx) *shardLanes { return d.shards[tx.Shard()].Load() }

// admit refuses a request that would add to a lane which is too far behind. Work that was already
// accepted is never refused, and the webhook lane drops what grows old instead.
func (d *Dispatcher) admit(tx *timeline.Tx, lane Lane, backlog uint64) {
	if backlog >= d.maxBacklog && tx.Class() == timeline.Request && lane != timeline.Webhook {
		tx.Fail(problem.Unavailable.Errorf("the %s lane is too far behind; resend with the same client_id", lane))
	}
}

// persist repeats attempt, with backoff, until it succeeds. It reports false if ctx ended first.
func (d *Dispatcher) persist(ctx context.Context, lane Lane, what string, attempt func() error) bool {
	for failures, wait := 1, 20*time.Millisecond; ; failures, wait = failures+1, min(2*wait, 500*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		d.metrics.retries.WithLabelValues(lane.String()).Inc()
		if failures%30 == 0 {
			d.log.Error("a lane is stalled", zap.Stringer("lane", lane), zap.String("at", what), zap.Error(err))
		}
		if !timeline.Sleep(ctx, wait) {
			return false
		}
	}
}

// read is timeline.Read for a loop that cannot go on without the answer.
func read[T any](ctx context.Context, d *Dispatcher, lane Lane, f func(*timeline.View) T) (result T, ok bool) {
	ok = d.persist(ctx, lane, "reading its queue", func() (err error) {
		result, err = timeline.Read(ctx, d.engine, func(v *timeline.View) (T, error) { return f(v), nil })
		return err
	})
	return result, ok
}

// readAtStart reads a term's starting point through its writer. The store might show it a queue's part of
// the term's first commit before the rest, which those duties refer to.
func (d *Dispatcher) readAtStart(ctx context.Context, term *timeline.Term, lane Lane, needs []timeline.Key, f func(timeline.Source)) bool {
	return d.persist(ctx, lane, "reading its queue", func() error {
		return term.Do(ctx, timeline.Plan{Class: timeline.Live, Needs: needs}, func(tx *timeline.Tx) error { f(tx); return nil })
	})
}

// checkpoint drops a queue's events as done reports them finished, until ctx ends.
func checkpoint(ctx context.Context, term *timeline.Term, lane Lane, queue timeline.Timeline, floor uint64, done func() uint64) {
	for timeline.Sleep(ctx, checkpointEvery) {
		for through := done(); floor < through; {
			var raised uint64
			err := term.Do(ctx, timeline.Plan{Class: lane}, func(tx *timeline.Tx) error {
				raised = queue.Trim(tx, through)
				return nil
			})
			if err != nil {
				break
			}
			floor = raised
		}
	}
}
