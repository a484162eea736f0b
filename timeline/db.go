package timeline

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

// The errors that a caller can act on. Match them with errors.Is.
var (
	// ErrInvalid is a key or a cursor that is not valid.
	ErrInvalid = problem.Invalid.Errorf("not valid")
	// ErrConflict is a client ID that was used before, for another event.
	ErrConflict = problem.Conflict.Errorf("the client ID was used for another event")
	// ErrCursorExpired is a cursor whose events retention or a restore has taken.
	ErrCursorExpired = problem.CursorExpired.Errorf("the events at this cursor are gone: list again")
	// ErrUnavailable is a write that may or may not have been made. Repeat it with the same client ID.
	ErrUnavailable = problem.Unavailable.Errorf("the outcome is unknown")
)

// Options are a DB's settings. Each may be left out.
type Options struct {
	Log     *zap.Logger
	Metrics prometheus.Registerer
	// TrustClock lets a store be written however long it has lain unused. Without it, a gap of over 180 days
	// is taken for a wrong clock.
	TrustClock bool
}

// DB is a store, with the writers and the workers that keep its timelines. It is a [Reader].
type DB struct {
	*Engine

	// Fixed once the engine leads any shard.
	laneMetrics                  laneMetrics
	maxBacklog, maxSourceBacklog uint64
	workerSlots                  map[Lane]chan struct{}
	feeding                      *Consumer[waitingSend, feeding]
	laneReports                  []func(Lane, *LaneStatus)
	firstRetry                   time.Duration
	moves                        *Fanout
	held                         bool
	stop                         func()
	fanouts                      map[string]*Fanout
	jobs                         map[string]*jobKind
	deliver                      *Command[delivery, struct{}]
	retry                        *Command[parkedRef, struct{}]

	shards [Slots]atomic.Pointer[shardLanes] // nil unless this node leads the shard
}

// New returns a DB that has no kinds yet and is not started.
func New(store Store, o Options) *DB {
	engine := NewEngine(EngineOptions{Store: store, Hub: bus.NewHub(), Log: cmp.Or(o.Log, zap.NewNop()), Metrics: o.Metrics})
	if o.TrustClock {
		engine.TrustClock()
	}
	return NewDB(engine, o.Metrics)
}

// NewDB returns a DB whose lanes start and stop with an engine's writers. Most programs call [New].
func NewDB(engine *Engine, registry prometheus.Registerer) *DB {
	d := &DB{
		Engine: engine, maxBacklog: defaultMaxBacklog, maxSourceBacklog: defaultMaxSourceBacklog, firstRetry: time.Second,
		fanouts: map[string]*Fanout{}, jobs: map[string]*jobKind{},
		workerSlots: map[Lane]chan struct{}{},
	}
	for _, lane := range Lanes() {
		d.workerSlots[lane] = make(chan struct{}, max(workersOf(lane), 2*engine.Shards()))
	}
	engine.declare(backlogKind, RawKind{Author: func(Source, Owner, RawEvent) string { return "" }})
	d.feeding = d.newBacklogConsumer()
	d.moves = NewFanout(d, FanoutSpec{Name: "dispatch.move", Lane: Live, Owner: moveOwner, Land: d.landMove})
	d.laneMetrics = newLaneMetrics(d, registry)
	d.deliver = Define(d, "dispatch.deliver", d.planDelivery, d.land)
	d.retry = Define(d, "dispatch.retry", planRetry, d.runRetry)
	engine.WhileLeading(d.beginTerm)
	return d
}

// Start makes this process the store's only writer, and resumes the work that an earlier one left.
// ctx bounds only the start.
func (d *DB) Start(ctx context.Context) (err error) {
	d.stop, err = d.LeadAll(ctx)
	return err
}

// Close finishes the writes that were accepted, and stops. The store is still the caller's to close.
func (d *DB) Close() {
	if d.stop != nil {
		d.stop()
	}
}

// Freeing marks a command's plan as one that only takes away or shuts out, which a nearly full disk still allows.
func Freeing[In any](plan func(*In) Plan) func(*In) Plan {
	return func(in *In) Plan {
		p := plan(in)
		p.Frees = true
		return p
	}
}
