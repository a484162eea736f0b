// Package archive is the cold tier: it moves whole old buckets of one kind's events to compressed objects,
// and is a store that reads them back as if they were still rows. No feature knows of it.
//
// A bucket that has moved leaves a stub in its partition, which says what its object holds. These stay true:
//
//   - A row in the store is newer than any copy. A command that replaces or drops an event takes it out
//     of the stub in the same commit, and the object is then written again without it.
//   - Rows leave the store only after their object has been read back, and a commit after their stub.
//   - An object never changes. Its name is in a task from before it is written until a stub has it, and
//     again until it is removed, so a crash leaves none that is forgotten.
//   - Only a shard's writer can say that an object is unused, so one that was deposed removes nothing.
//     An object that nothing names at all is from before a restore, and is swept.
//   - Only the store that holds the archive's lock writes or removes objects. Its copies only read them.
package archive

import (
	"context"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/timeline"
)

// minInterval is the least time between two looks for old buckets.
const minInterval = 10 * time.Second

// Blobs is where the objects are.
type Blobs interface {
	// Put returns once the whole content is durable.
	Put(ctx context.Context, name string, content io.Reader) (size int64, err error)
	// Open fails with fs.ErrNotExist if there is no such object.
	Open(ctx context.Context, name string) (io.ReadSeekCloser, error)
	// Remove succeeds if there is no such object.
	Remove(ctx context.Context, name string) error
	// List shows the name of every object.
	List(ctx context.Context, visit func(name string)) error
}

// Archive is a store with its cold tier. Commits go straight to the store.
type Archive struct {
	timeline.Store
	kind    string
	objects *objects
	walks   atomic.Int64                           // in progress, whose stubs may name objects that have since been replaced
	workers [timeline.Slots]atomic.Pointer[worker] // by shard
}

// New wraps a store. With no blobs, whatever has been archived is unavailable.
func New(store timeline.Store, kind string, blobs Blobs) *Archive {
	return &Archive{Store: store, kind: kind, objects: newObjects(blobs)}
}

func (a *Archive) covers(t timeline.RawTimeline) bool {
	return t.Name == a.kind && !strings.HasPrefix(t.Owner.Name(), timeline.KeyedPrefix)
}

// Keep moves buckets once their last event is of some age, and keeps their objects up to date.
// takeOver is a lock.Lock's. It is called before the DB starts.
func (a *Archive) Keep(db *timeline.DB, age time.Duration, takeOver []string) {
	a.objects.lock = &lock.Lock{DB: db, Blobs: a.objects.blobs, TakeOver: takeOver, HasUnknown: func(ctx context.Context) (bool, error) {
		unknown, err := a.unknownObjects(ctx)
		return len(unknown) > 0, err
	}}
	a.objects.lock.Keep("--archive")
	db.WhileLeading(func(term *timeline.Term) func(context.Context) {
		w := newWorker(a, term, db.Log())
		a.workers[term.Shard].Store(w)
		return w.run
	})
	db.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			if term.Shard == 0 {
				a.keepSweeping(ctx, term, db.Log())
			}
		}
	})
	want := timeline.Define(db, "archive.want", func(row *[]byte) timeline.Plan { return bucketOfTask(a.kind, string(*row)).plan(1) },
		func(tx *timeline.Tx, row *[]byte) (struct{}, error) {
			if b := bucketOfTask(a.kind, string(*row)); tx.Get(b.stubKey()) == nil {
				a.changeTask(tx, b, func(c *task) { c.wanted = true })
			}
			return struct{}{}, nil
		})
	find := func(key timeline.Key, value []byte) func(context.Context) error {
		b, seq, isEvent := a.eventAt(key)
		if !isEvent || seq != b.span().Last || time.Since(idOf(value).Time()) < age {
			return nil
		}
		return func(ctx context.Context) error {
			movable, err := timeline.Read(ctx, a.Store, func(v *timeline.View) (bool, error) { return b.isClosed(v) && v.Get(b.stubKey()) == nil, nil })
			if movable {
				_, err = want.Do(ctx, new([]byte(b.taskKey().Row)))
			}
			return err
		}
	}
	db.AddPass(timeline.Pass{Name: "archive", Store: a.Store, Age: age, Every: max(age/10, minInterval), Visit: timeline.EachRow(find)})
}

// Release implements timeline.Tier.
func (a *Archive) Release(tx *timeline.Tx, t timeline.RawTimeline, events timeline.Span) {
	if !a.covers(t) {
		return
	}
	for b := bucketOf(t, events.First); b.span().First <= events.Last && b.isClosed(tx); b.number++ {
		st := b.stub(tx)
		if st == nil || !st.release(events) {
			continue
		}
		b.putStub(tx, st)
		a.changeTask(tx, b, func(c *task) { c.note(st.object) })
	}
}

// TimeOf implements timeline.Tier.
func (a *Archive) TimeOf(s timeline.Source, t timeline.RawTimeline, seq uint64) (time.Time, bool) {
	if !a.covers(t) {
		return time.Time{}, false
	}
	at, held := bucketOf(t, seq).stub(s).timeOf(seq)
	return time.UnixMilli(at), held
}
