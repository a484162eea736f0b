package timeline

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/core"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/problem"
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

// DB is a store, with the writers and workers that keep its timelines. It is a [Reader].
type DB dispatch.Dispatcher

// New returns a DB that has no kinds yet and is not started.
func New(store Store, o Options) *DB {
	log := cmp.Or(o.Log, zap.NewNop())
	engine := core.New(core.Options{Store: store, Hub: bus.NewHub(), Log: log, Metrics: o.Metrics})
	if o.TrustClock {
		engine.TrustClock()
	}
	return (*DB)(dispatch.New(engine, log, o.Metrics))
}

func (db *DB) dispatcher() *dispatch.Dispatcher { return (*dispatch.Dispatcher)(db) }

func (db *DB) engine() *core.Engine { return db.dispatcher().Engine() }

// Start makes this process the store's only writer, and resumes the work that an earlier one left.
// ctx bounds only the start.
func (db *DB) Start(ctx context.Context) error { return db.dispatcher().Start(ctx) }

// Close finishes the writes that were accepted, and stops. The store is still the caller's to close.
func (db *DB) Close() { db.dispatcher().Stop() }

// Shards returns the number of shards, which a cluster can change. One command can write to the slots of one.
func (db *DB) Shards() int { return db.engine().Shards() }

// Sharding returns how the slots are divided into shards at present.
func (db *DB) Sharding() Sharding { return db.engine().Sharding() }

// MayExpire reports whether the clock is sure enough for data to be deleted for its age.
func (db *DB) MayExpire() bool { return db.engine().MayExpire(time.Now()) }

// Get implements [Reader].
func (db *DB) Get(ctx context.Context, keys ...Key) ([][]byte, error) {
	return db.engine().Get(ctx, keys...)
}

// Scan implements [Reader].
func (db *DB) Scan(ctx context.Context, r Range) ([]Row, error) { return db.engine().Scan(ctx, r) }

// Local implements [Reader].
func (db *DB) Local() bool { return db.engine().Local() }

// Freeing marks a command's plan as one that only takes away or shuts out, which a nearly full disk still allows.
func Freeing[In any](plan func(*In) Plan) func(*In) Plan {
	return func(in *In) Plan {
		p := plan(in)
		p.Frees = true
		return p
	}
}
