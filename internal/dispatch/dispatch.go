// Package dispatch carries out the duties that a commit leaves behind, exactly once.
//
// There are two sorts. A Fanout lands a payload in known targets, in order. A Job is work that needs
// reads or the outside world: it runs in slices, takes turns and is retried. Both are stored in the same
// commit as the event that causes them, in their shard's queue for one lane.
package dispatch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/clock"
	"github.com/imserver/imserver/internal/core"
	"github.com/imserver/imserver/internal/problem"
)

// Lanes returns every lane.
func Lanes() []core.Lane {
	return []core.Lane{core.Live, core.Feed, core.Bulk, core.Webhook, core.Notify}
}

const (
	// defaultMaxBacklog is how far behind a target shard, or a lane's jobs, may be before the requests that feed it are refused.
	defaultMaxBacklog = 500_000
	// dropEvery is how often finished duties are dropped from the store. A takeover sees the rest again and skips them.
	dropEvery = time.Second
)

// Dispatcher runs the lanes of the shards that this node leads.
type Dispatcher struct {
	// Fixed once the engine leads any shard.
	engine                       *core.Engine
	log                          *zap.Logger
	metrics                      metrics
	maxBacklog, maxSourceBacklog uint64
	workers                      map[core.Lane]chan struct{}
	feeding                      *Job[feeding]
	firstRetry                   time.Duration
	moves                        *Fanout
	held                         bool
	stop                         func()
	fanouts                      map[string]*Fanout
	jobs                         map[string]*jobKind
	deliver                      *core.Command[delivery, struct{}]
	retry                        *core.Command[parkedRef, struct{}]

	shards [core.Slots]atomic.Pointer[shardLanes] // nil unless this node leads the shard
}

// shardLanes is the dispatcher's state for one term of one shard.
type shardLanes struct {
	deliverers  map[core.Lane]*deliverer
	runners     map[jobQueue]*runner
	retractions atomic.Uint64
}

// New returns a dispatcher that starts and stops with the engine's writers.
func New(engine *core.Engine, log *zap.Logger, registry prometheus.Registerer) *Dispatcher {
	d := &Dispatcher{
		engine: engine, log: log, maxBacklog: defaultMaxBacklog, maxSourceBacklog: defaultMaxSourceBacklog, firstRetry: time.Second,
		fanouts: map[string]*Fanout{}, jobs: map[string]*jobKind{},
		workers: map[core.Lane]chan struct{}{},
	}
	for _, lane := range Lanes() {
		d.workers[lane] = make(chan struct{}, max(workers(lane), 2*engine.Shards()))
	}
	engine.Declare(backlogKind, core.Kind{Author: func(core.Source, core.Owner, core.Event) string { return "" }})
	d.feeding = NewJob(d, "dispatch.feed", core.Live, d.feed)
	d.moves = d.NewFanout(FanoutSpec{Name: "dispatch.move", Lane: core.Live, Owner: moveOwner, Land: d.landMove})
	d.metrics = newMetrics(d, registry)
	d.deliver = core.Define(engine, "dispatch.deliver", d.planDelivery, d.land)
	d.retry = core.Define(engine, "dispatch.retry", planRetry, d.retryParked)
	engine.WhileLeading(d.begin)
	return d
}

// Engine returns the engine that the dispatcher works with.
func (d *Dispatcher) Engine() *core.Engine { return d.engine }

// Start leads every shard until Stop, as a process with no peers does.
func (d *Dispatcher) Start(ctx context.Context) (err error) {
	d.stop, err = d.engine.LeadAll(ctx)
	return err
}

// Stop finishes the writes that were accepted, and ends what Start began.
func (d *Dispatcher) Stop() {
	if d.stop != nil {
		d.stop()
	}
}

func (d *Dispatcher) begin(term *core.Term) func(context.Context) {
	lanes := &shardLanes{deliverers: map[core.Lane]*deliverer{}, runners: map[jobQueue]*runner{}}
	for _, fanout := range d.fanouts {
		lanes.deliverers[fanout.spec.Lane] = newDeliverer(d, term, fanout.spec.Lane, &lanes.retractions)
	}
	for _, kind := range d.jobs {
		for _, shard := range term.HeldShards() {
			if queue := (jobQueue{shard, kind.lane}); lanes.runners[queue] == nil {
				lanes.runners[queue] = newRunner(d, term, queue)
			}
		}
	}
	d.shards[term.Shard].Store(lanes)
	return func(ctx context.Context) {
		defer d.shards[term.Shard].Store(nil)
		if d.held {
			<-ctx.Done()
			return
		}
		var all sync.WaitGroup
		for _, o := range lanes.deliverers {
			all.Go(func() { o.run(ctx) })
		}
		for _, r := range lanes.runners {
			all.Go(func() { r.run(ctx) })
		}
		if term.Sharding.Changed() {
			d.moveParked(ctx, term)
		}
		all.Wait()
	}
}

// lanesOf returns the state of the term that tx belongs to, or nil if the term is winding up.
func (d *Dispatcher) lanesOf(tx *core.Tx) *shardLanes { return d.shards[tx.Shard()].Load() }

// admit refuses a request that would add to a lane which is too far behind. Work that was already
// accepted is never refused, and the webhook lane drops what grows old instead.
func (d *Dispatcher) admit(tx *core.Tx, lane core.Lane, backlog uint64) {
	if backlog >= d.maxBacklog && core.LaneOf(tx) == core.Request && !core.CallsOut(lane) {
		tx.Fail(problem.Unavailable.Errorf("the %s lane is too far behind; resend with the same client_id", lane))
	}
}

// persist repeats attempt, with backoff, until it succeeds. It reports false if ctx ended first.
func (d *Dispatcher) persist(ctx context.Context, lane core.Lane, what string, attempt func() error) bool {
	for failures, wait := 1, 20*time.Millisecond; ; failures, wait = failures+1, min(2*wait, 500*time.Millisecond) {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		d.metrics.retries.WithLabelValues(lane.String()).Inc()
		if failures%30 == 0 {
			d.log.Error("a lane is stalled", zap.Stringer("lane", lane), zap.String("at", what), zap.Error(err))
		}
		if !clock.Sleep(ctx, wait) {
			return false
		}
	}
}

// read is core.Read for a loop that cannot go on without the answer.
func read[T any](ctx context.Context, d *Dispatcher, lane core.Lane, f func(*core.View) T) (result T, ok bool) {
	ok = d.persist(ctx, lane, "reading its queue", func() (err error) {
		result, err = core.Read(ctx, d.engine, func(v *core.View) (T, error) { return f(v), nil })
		return err
	})
	return result, ok
}

// readAtStart reads a term's starting point through its writer. The store might show it a queue's part of
// the term's first commit before the rest, which those duties refer to.
func (d *Dispatcher) readAtStart(ctx context.Context, term *core.Term, lane core.Lane, f func(core.Source)) bool {
	return d.persist(ctx, lane, "reading its queue", func() error {
		return term.Do(ctx, core.Draining(core.Plan{Lane: core.Live}), func(tx *core.Tx) error { f(tx); return nil })
	})
}

// dropFinished drops a queue's events as done reports them finished, until ctx ends.
func dropFinished(ctx context.Context, term *core.Term, lane core.Lane, queue core.Timeline, floor uint64, done func() uint64) {
	for wait := dropEvery; clock.Sleep(ctx, wait); {
		if wait = dropEvery; term.Paused() {
			wait /= 10 // a change of sharding is waiting for this
		}
		for through := done(); floor < through; {
			var raised uint64
			err := term.Do(ctx, core.Draining(core.Plan{Lane: lane, Frees: true}), func(tx *core.Tx) error {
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
