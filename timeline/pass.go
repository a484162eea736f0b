package timeline

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// A pass's batch closes at either size.
	passBatchRows, passBatchBytes = 4096, 4 << 20
	// passStartPatience is how long the shards may take to find writers before that counts as a failure.
	passStartPatience = 10 * time.Second
	// passPoll is how often a pass looks whether what it waits for has happened.
	passPoll = 50 * time.Millisecond
	// passLongestSleep bounds what a change of the clock can cost.
	passLongestSleep = time.Minute
)

// Pass walks the whole store in the background, for work that no list leads to.
//
//	db.AddPass(timeline.Pass{Name: "reminders", Every: time.Hour, Visit: timeline.EachRow(findOverdue)})
//
// The leader of the first shard makes the pass. It visits a batch of rows, stores a checkpoint, and rests for as
// long as the batch took. After a failure, a restart or a change of leader it goes on from the checkpoint.
// Each row that is in the store from the pass's start to its end is visited at least once, in no promised
// order, and perhaps with a value that has since changed.
type Pass struct {
	// Name is stored, and never changes.
	Name string
	// Every is the time from the start of one pass to the start of the next. With none, the store has one pass ever.
	Every time.Duration
	// Age is what Visit counts as old, if it looks for that. A change of it starts the pass again at once.
	Age time.Duration
	// Store is what is walked, if not the DB's own.
	Store Store
	Visit Visitor
	// Finish, if set, runs after the last batch and before the pass counts as finished.
	Finish func(context.Context) error
	// Skip records the pass as finished without a walk, for a store that is known to need none.
	Skip bool
}

// Visitor is shown a batch of rows. What it does must be safe to repeat.
type Visitor func(ctx context.Context, rows []Write) error

// PassProgress is how far a pass has got.
type PassProgress struct {
	// Rows is about how many the current pass has visited, or the last one if none is running.
	Rows uint64
	// Finished says that a pass with no Every has been made.
	Finished bool
}

// passCheckpoint is the record of the current pass, or else of the last.
type passCheckpoint struct {
	age   time.Duration
	began int64 // in Unix milliseconds
	// reached is where the pass goes on from, and is empty once it has ended.
	reached Partition
	rows    uint64
}

// checkpointKey belongs to a shard so that a migration leaves it behind, since another store walks in another order.
func (p Pass) checkpointKey() Key { return ShardOwner(0).Key("survey/" + p.Name) }

// finishedKey does not belong to a shard, so a migration takes it along.
func (p Pass) finishedKey() Key { return Slot(0).Owner("passes").Key(p.Name) }

// Progress reads the stored progress of the pass of this Name. Any node may call it.
func (p Pass) Progress(s Source) PassProgress {
	s.Prefetch(p.checkpointKey(), p.finishedKey())
	return PassProgress{codec.Decode[passCheckpoint](s.Get(p.checkpointKey())).rows, s.Get(p.finishedKey()) != nil}
}

// AddPass is called before the DB starts.
func (db *DB) AddPass(p Pass) {
	if p.Store == nil {
		p.Store = db.store
	}
	db.WhileLeading(func(term *Term) func(context.Context) {
		if term.Shard != 0 {
			return func(context.Context) {}
		}
		return (&passRunner{Pass: p, db: db, term: term}).run
	})
}

// defineTouch defines an empty command. Once a shard has answered it, all of that shard's earlier commits can be
// read. Every DB has it, since nodes with other settings have other passes.
func defineTouch(db *DB) *Command[Slot, struct{}] {
	return Define(db, "pass.touch", func(slot *Slot) Plan { return Plan{Slot: *slot, Lane: Bulk, Frees: true} },
		func(*Tx, *Slot) (struct{}, error) { return struct{}{}, nil })
}

// passRunner makes a pass for as long as one term lasts.
type passRunner struct {
	Pass
	db   *DB
	term *Term
}

func (r *passRunner) run(ctx context.Context) {
	for failures := 0; ; {
		wait, err := r.passIfDue(ctx)
		if err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			r.db.log.Warn("a pass over the store failed, and will go on", zap.String("for", r.Name), zap.Error(err))
			wait, failures = clock.Backoff(time.Second, passLongestSleep, failures), failures+1
		}
		if err == nil && r.Every == 0 || !clock.Sleep(ctx, min(wait, passLongestSleep)) {
			return
		}
	}
}

// passIfDue returns how long to wait before the next call.
func (r *passRunner) passIfDue(ctx context.Context) (time.Duration, error) {
	stored, err := r.Store.Get(ctx, r.checkpointKey(), r.finishedKey())
	if err != nil || stored[1] != nil {
		return r.Every, err
	}
	at := codec.Decode[passCheckpoint](stored[0])
	switch since := time.Since(time.UnixMilli(at.began)); {
	case at.age == r.Age && at.reached != "": // it was interrupted
	case at.age == r.Age && since >= 0 && since < r.Every:
		return r.Every - since, nil
	default:
		at = passCheckpoint{age: r.Age, began: time.Now().UnixMilli()}
	}
	if !r.Skip {
		if err := r.walk(ctx, &at); err != nil {
			return 0, err
		}
	}
	at.reached = ""
	return time.Second, r.save(ctx, at)
}

func (r *passRunner) walk(ctx context.Context, at *passCheckpoint) error {
	if err := r.awaitWriters(ctx); err != nil {
		return err
	}
	began := time.Now()
	err := WalkBatches(ctx, r.Store, at.reached, func(ctx context.Context, rows []Write) error {
		if err := r.Visit(ctx, rows); err != nil {
			return err
		}
		at.reached, at.rows = rows[len(rows)-1].Key.Partition, at.rows+uint64(len(rows))
		if err := r.save(ctx, *at); err != nil {
			return err
		}
		clock.Sleep(ctx, time.Since(began))
		began = time.Now()
		return ctx.Err()
	})
	if err != nil || r.Finish == nil {
		return err
	}
	return r.Finish(ctx)
}

// WalkBatches shows visit a store's rows from a partition on, as [Store.Walk] finds them, in batches that
// are bounded and never empty. It is the walk of a [Pass], for a caller that keeps no checkpoint.
func WalkBatches(ctx context.Context, store Store, from Partition, visit Visitor) error {
	var batch []Write
	size := 0
	err := store.Walk(ctx, from, func(key Key, value []byte) error {
		if key.Partition.Valid() {
			batch, size = append(batch, Write{Key: key, Value: value}), size+len(value)
		}
		if len(batch) < passBatchRows && size < passBatchBytes {
			return ctx.Err()
		}
		full := batch
		batch, size = nil, 0
		return visit(ctx, full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return visit(ctx, batch)
}

// awaitWriters returns once every shard has a writer. The first shard is led before the others are, so for a
// while a failure is expected.
func (r *passRunner) awaitWriters(ctx context.Context) error {
	deadline := time.Now().Add(passStartPatience)
	for shard := 0; shard < r.db.Shards(); {
		_, err := r.db.touch.Do(ctx, new(Slot(shard)))
		if err == nil {
			shard++
		} else if time.Now().After(deadline) || !clock.Sleep(ctx, passPoll) {
			return err
		}
	}
	return nil
}

func (r *passRunner) save(ctx context.Context, at passCheckpoint) error {
	return r.term.Do(ctx, Plan{Lane: Bulk, Frees: true}, func(tx *Tx) error {
		tx.Put(r.checkpointKey(), codec.Encode(at))
		if r.Every == 0 && at.reached == "" {
			tx.Put(r.finishedKey(), nil)
		}
		return nil
	})
}
