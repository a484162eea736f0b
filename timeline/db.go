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
	// CacheBytes is what the writers may cache between them: 64 MiB unless set.
	CacheBytes int
	// ClockBehind sets back the clock that IDs are made from, as a faulty machine would. It is for tests.
	ClockBehind time.Duration
	// Restartable is needed only if the DB's store wraps one that is.
	Restartable Restartable
}

const defaultCacheBytes = 64 << 20

// DB is a store, with the writers and the workers that keep its timelines. It reads any shard, and writes for
// those that this node leads.
type DB struct {
	Reader

	// Fixed once the DB has started: its settings,
	store                        Store
	restartable                  Restartable
	hub                          *bus.Hub
	log                          *zap.Logger
	metrics                      commitMetrics
	laneMetrics                  laneMetrics
	cacheBytes                   int
	clockBehind, firstRetry      time.Duration
	maxBacklog, maxSourceBacklog uint64
	born                         time.Time
	workerSlots                  map[Lane]chan struct{}
	held                         bool
	stop                         func()

	// what has been declared to it,
	kinds       map[string]RawKind
	commands    map[string]func(input []byte, reply func([]byte, error)) (Call, error)
	fanouts     map[string]*Fanout
	jobs        map[string]*jobKind
	whileLed    []func(*Term) func(context.Context)
	closings    []func(*Tx) error
	forgetters  []func()
	laneReports []func(Lane, *LaneStatus)
	onAuthored  func(tx *Tx, t RawTimeline, seq uint64, author string)
	forwarder   Forwarder
	tier        Tier

	// and what it declares for itself.
	feeding *Consumer[waitingSend, feeding]
	moves   *Fanout
	deliver *Command[delivery, struct{}]
	retry   *Command[parkedRef, struct{}]
	touch   *Command[Slot, struct{}]

	// By shard; nil unless this node leads it.
	terms  [Slots]atomic.Pointer[Term]
	shards [Slots]atomic.Pointer[shardLanes]

	incarnation atomic.Uint64
	newestID    atomic.Uint64 // that this node has issued, which the store may lose

	clock   clockGuard
	writers writers
	resumed atomic.Pointer[chan struct{}] // nil unless paused
}

// New returns a DB that has no kinds yet and is not started.
func New(store Store, o Options) *DB {
	db := &DB{
		Reader: store, store: store, hub: bus.NewHub(), log: cmp.Or(o.Log, zap.NewNop()), metrics: newCommitMetrics(o.Metrics),
		cacheBytes: cmp.Or(o.CacheBytes, defaultCacheBytes), clockBehind: o.ClockBehind, born: time.Now(),
		maxBacklog: defaultMaxBacklog, maxSourceBacklog: defaultMaxSourceBacklog, firstRetry: time.Second,
		kinds: map[string]RawKind{}, fanouts: map[string]*Fanout{}, jobs: map[string]*jobKind{},
		commands:    map[string]func([]byte, func([]byte, error)) (Call, error){},
		workerSlots: map[Lane]chan struct{}{},
	}
	db.clock.trusting = o.TrustClock
	if db.restartable = o.Restartable; db.restartable == nil {
		db.restartable, _ = store.(Restartable)
	}
	for _, lane := range Lanes() {
		db.workerSlots[lane] = make(chan struct{}, max(workersOf(lane), 2*db.Shards()))
	}
	db.declare(backlogKind, RawKind{Author: func(Source, Owner, RawEvent) string { return "" }})
	db.feeding = db.newBacklogConsumer()
	db.moves = NewFanout(db, FanoutSpec{Name: "dispatch.move", Lane: Live, Owner: moveOwner, Land: db.landMove})
	db.laneMetrics = newLaneMetrics(db, o.Metrics)
	db.deliver = Define(db, "dispatch.deliver", db.planDelivery, db.land)
	db.retry = Define(db, "dispatch.retry", planRetry, db.runRetry)
	db.touch = defineTouch(db)
	db.WhileLeading(db.beginTerm)
	return db
}

// Shards returns the number of shards.
func (db *DB) Shards() int { return db.Sharding().Shards }

// Sharding returns the store's.
func (db *DB) Sharding() Sharding { return db.store.Sharding() }

// Hub returns the bus that [Tx.Publish] sends on.
func (db *DB) Hub() *bus.Hub { return db.hub }

// Log returns Options.Log, or one that discards.
func (db *DB) Log() *zap.Logger { return db.log }

// Start makes this process the store's only writer, and resumes the work that an earlier one left.
// ctx bounds only the start.
func (db *DB) Start(ctx context.Context) (err error) {
	db.stop, err = db.LeadAll(ctx)
	return err
}

// Close finishes the writes that were accepted, and stops. The store is still the caller's to close.
func (db *DB) Close() {
	if db.stop != nil {
		db.stop()
	}
}
