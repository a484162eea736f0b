package timeline

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

// Lanes returns every lane.
func Lanes() []Lane {
	return []Lane{Live, Feed, Bulk, Webhook, Notify, Preview}
}

const (
	// defaultMaxBacklog is how far behind a target shard, or a lane's jobs, may be before the requests that feed it are refused.
	defaultMaxBacklog = 500_000
	// dropEvery is how often finished duties are dropped from the store. A takeover sees the rest again and skips them.
	dropEvery = time.Second
)

// shardLanes is what runs the lanes for one term of one shard.
type shardLanes struct {
	deliverers  map[Lane]*deliverer
	runners     map[jobQueue]*runner
	retractions atomic.Uint64
}

func (db *DB) beginTerm(term *Term) func(context.Context) {
	lanes := &shardLanes{deliverers: map[Lane]*deliverer{}, runners: map[jobQueue]*runner{}}
	for _, fanout := range db.fanouts {
		lanes.deliverers[fanout.spec.Lane] = newDeliverer(db, term, fanout.spec.Lane, &lanes.retractions)
	}
	for _, kind := range db.jobs {
		for _, shard := range term.HeldShards() {
			if queue := (jobQueue{shard, kind.lane}); lanes.runners[queue] == nil {
				lanes.runners[queue] = newRunner(db, term, queue)
			}
		}
	}
	db.shards[term.Shard].Store(lanes)
	return func(ctx context.Context) {
		defer db.shards[term.Shard].Store(nil)
		if db.held {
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
			db.moveParked(ctx, term)
		}
		all.Wait()
	}
}

// lanesOf returns the state of the term that tx belongs to, or nil if the term is winding up.
func (db *DB) lanesOf(tx *Tx) *shardLanes { return db.shards[tx.Shard()].Load() }

// isRefusable reports whether a queue that is too long may refuse the running command. Work that was already
// accepted is never refused, nor is what would end the flood.
func (tx *Tx) isRefusable() bool { return tx.lane == Request && !tx.urgent }

// admit refuses a request that would add to a lane which is too far behind. The webhook lane drops what grows
// old instead.
func (db *DB) admit(tx *Tx, lane Lane, backlog uint64) {
	if backlog >= db.maxBacklog && tx.isRefusable() && !callsOut(lane) {
		tx.Fail(problem.Unavailable.Errorf("the %s lane is too far behind; resend with the same client_id", lane))
	}
}

// persist repeats attempt, with backoff, until it succeeds. It reports false if ctx ended first.
func (db *DB) persist(ctx context.Context, lane Lane, what string, attempt func() error) bool {
	for failures := 1; ; failures++ {
		err := attempt()
		if err == nil || ctx.Err() != nil {
			return err == nil
		}
		db.laneMetrics.retries.WithLabelValues(lane.String()).Inc()
		if failures%30 == 0 {
			db.log.Error("a lane is stalled", zap.Stringer("lane", lane), zap.String("at", what), zap.Error(err))
		}
		if !clock.Sleep(ctx, clock.Backoff(20*time.Millisecond, 500*time.Millisecond, failures-1)) {
			return false
		}
	}
}

// mustRead is Read for a loop that cannot go on without the answer.
func mustRead[T any](ctx context.Context, db *DB, lane Lane, f func(*View) T) (result T, ok bool) {
	ok = db.persist(ctx, lane, "reading its queue", func() (err error) {
		result, err = Read(ctx, db, func(v *View) (T, error) { return f(v), nil })
		return err
	})
	return result, ok
}

// readAtStart reads a term's starting point through its writer. The store might show it a queue's part of
// the term's first commit before the rest, which those duties refer to.
func (db *DB) readAtStart(ctx context.Context, term *Term, lane Lane, f func(Source)) bool {
	return db.persist(ctx, lane, "reading its queue", func() error {
		return term.Do(ctx, Plan{Lane: Live, drains: true}, func(tx *Tx) error { f(tx); return nil })
	})
}

// dropFinished drops a queue's events as done reports them finished, until ctx ends.
func (db *DB) dropFinished(ctx context.Context, term *Term, lane Lane, queue RawTimeline, floor uint64, done func() uint64) {
	for wait := dropEvery; clock.Sleep(ctx, wait); {
		if wait = dropEvery; db.isPaused() {
			wait /= 10 // a change of sharding is waiting for this
		}
		for through := done(); floor < through; {
			var raised uint64
			err := term.Do(ctx, Plan{Lane: lane, Frees: true, drains: true}, func(tx *Tx) error {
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
