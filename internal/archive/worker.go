package archive

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// tasksPerTurn is how many of one slot's tasks are done before the next slot has its turn.
	tasksPerTurn = 8
	// gatherTime lets a run of changes to one bucket share a rewriting.
	gatherTime = 100 * time.Millisecond
	retryTime  = 2 * time.Second
)

var errWalking = errors.New("a walk of the store may still need what would be moved or removed")

// worker does one shard's tasks, one at a time. It is no job, since an archive that hangs would hold up a lane.
type worker struct {
	*Archive
	term  *timeline.Term
	log   *zap.Logger
	woken bus.Bell
	due   [timeline.Slots]atomic.Bool
	// after is the task at which each slot's last turn ended, so that one that fails holds up no other.
	after map[timeline.Slot]string
}

func newWorker(a *Archive, term *timeline.Term, log *zap.Logger) *worker {
	w := &worker{Archive: a, term: term, log: log, woken: bus.NewBell(), after: map[timeline.Slot]string{}}
	for slot := term.Shard; slot < timeline.Slots; slot += term.Sharding.Shards {
		w.wake(timeline.Slot(slot))
	}
	return w
}

func (w *worker) wake(slot timeline.Slot) {
	w.due[slot].Store(true)
	w.woken.Ring()
}

func (w *worker) run(ctx context.Context) {
	for pause := gatherTime; ; {
		select {
		case <-w.woken:
		case <-ctx.Done():
		}
		if !clock.Sleep(ctx, pause) {
			return
		}
		var failure error
		for slot := timeline.Slot(0); slot < timeline.Slots && ctx.Err() == nil; slot++ {
			if w.due[slot].Swap(false) {
				if err := w.turn(ctx, slot); err != nil {
					failure = err
				}
			}
		}
		switch pause = retryTime; {
		case failure == nil:
			pause = gatherTime
		case errors.Is(failure, lock.ErrForeign) && len(w.objects.lock.TakeOver) == 0: // which the lock logs
			pause = lock.RenewEvery
		case !errors.Is(failure, errWalking) && ctx.Err() == nil:
			w.log.Warn("the archive is behind, and will be tried again", zap.Error(failure))
		}
	}
}

func (w *worker) turn(ctx context.Context, slot timeline.Slot) error {
	after := w.after[slot]
	tasks, err := w.Store.Scan(ctx, tasksOf(slot).Prefix("", tasksPerTurn).After(after))
	delete(w.after, slot)
	for _, row := range tasks {
		w.after[slot] = row.Row
		err = w.do(ctx, bucketOfTask(w.kind, row.Row), codec.Decode[task](row.Value))
		if err != nil {
			break
		}
	}
	if err != nil || len(tasks) > 0 || after != "" {
		w.wake(slot)
	}
	return err
}

// do takes a bucket from any state that a crash may have left. It removes first, so that failures leave
// no growing list of names.
func (w *worker) do(ctx context.Context, b bucket, c task) error {
	stored, err := w.Store.Get(ctx, b.stubKey())
	if err != nil {
		return err
	}
	st := decodeStub(stored[0])
	if len(c.unused(st)) > 0 {
		err = w.removeUnused(ctx, b)
	}
	switch {
	case err != nil:
	case st == nil && c.wanted:
		err = w.copy(ctx, b)
	case st.isStale():
		err = w.rewrite(ctx, b, st)
	}
	if err != nil {
		return err
	}
	if err := w.term.Do(ctx, b.plan(timeline.BucketSize/2), b.offload); err != nil {
		return err
	}
	return w.removeUnused(ctx, b)
}

// write stores events under a new name, which the task has first.
func (w *worker) write(ctx context.Context, b bucket, all events) (stubHeader, error) {
	name := strings.ToLower(rand.Text()) + ".zst"
	err := w.term.Do(ctx, b.plan(1), func(tx *timeline.Tx) error {
		w.changeTask(tx, b, func(c *task) { c.note(name) })
		return nil
	})
	if err != nil {
		return stubHeader{}, err
	}
	return w.objects.put(ctx, name, all)
}

// copy gives a bucket a stub, which holds the events that have not changed since they were read.
//
// It waits for the store's rebuild, which must meet every event. A walk of Cassandra reads a partition in pages,
// and could pass the place of the stub before it is written and those of the events after they have gone.
func (w *worker) copy(ctx context.Context, b bucket) error {
	rebuilt, err := timeline.Read(ctx, w.Store, func(v *timeline.View) (bool, error) { return timeline.Rebuilt(v), nil })
	if !rebuilt {
		return cmp.Or(err, errWalking)
	}
	all, err := w.readStored(ctx, b, b.span())
	if err != nil {
		return err
	}
	written, err := w.write(ctx, b, all)
	if err != nil {
		return err
	}
	written.copied = true
	return w.term.Do(ctx, b.plan(timeline.BucketSize/2), func(tx *timeline.Tx) error {
		st, head, seqs := &stub{stubHeader: written}, b.timeline.Head(tx), slices.Sorted(maps.Keys(all))
		tx.Prefetch(b.keysOf(seqs)...)
		for _, seq := range seqs {
			if head.Floor < seq && seq < head.Seq && bytes.Equal(tx.Get(b.timeline.EventKey(seq)), all[seq]) {
				at := timeline.DBOf(tx).TimeOf(b.timeline, b.timeline.Event(tx, seq))
				st.held = append(st.held, heldEvent{seq, at.UnixMilli()})
			}
		}
		b.putStub(tx, st)
		w.changeTask(tx, b, func(c *task) { c.wanted = false })
		return nil
	})
}

func (b bucket) keysOf(seqs []uint64) (keys []timeline.Key) {
	for _, seq := range seqs {
		keys = append(keys, b.timeline.EventKey(seq))
	}
	return keys
}

// rewrite replaces an object by one without the events that its stub has released.
func (w *worker) rewrite(ctx context.Context, b bucket, stale *stub) error {
	all, err := w.readHeld(ctx, stale)
	if err != nil {
		return err
	}
	written, err := w.write(ctx, b, all)
	if err != nil {
		return err
	}
	return w.term.Do(ctx, b.plan(1), func(tx *timeline.Tx) error {
		st := b.stub(tx)
		if st == nil || st.object != stale.object {
			return nil
		}
		st.object, st.sum, st.count = written.object, written.sum, written.count
		b.putStub(tx, st)
		w.changeTask(tx, b, func(c *task) { c.note(stale.object) })
		return nil
	})
}

// offload takes the rows that have been copied out of the store.
func (b bucket) offload(tx *timeline.Tx) error {
	st := b.stub(tx)
	if st == nil || !st.copied {
		return nil
	}
	var keys []timeline.Key
	for _, e := range st.held {
		keys = append(keys, b.timeline.EventKey(e.seq))
	}
	tx.Prefetch(keys...)
	for _, key := range keys {
		timeline.Offload(tx, key)
	}
	st.copied = false
	b.putStub(tx, st)
	return nil
}

// removeUnused also ends the task, if nothing else is left of it.
func (w *worker) removeUnused(ctx context.Context, b bucket) error {
	for removed := []string(nil); ; {
		var unused []string
		err := w.term.Do(ctx, b.plan(1), func(tx *timeline.Tx) error {
			c, st := b.task(tx), b.stub(tx)
			unused = slices.DeleteFunc(c.unused(st), func(name string) bool { return slices.Contains(removed, name) })
			c.objects = strings.Join(unused, " ")
			if len(unused) > 0 || st.isStale() || st == nil && c.wanted || st != nil && st.copied {
				tx.Put(b.taskKey(), codec.Encode(c))
			} else {
				tx.Delete(b.taskKey())
			}
			return nil
		})
		if err != nil || len(unused) == 0 {
			return err
		}
		if w.walks.Load() > 0 {
			return errWalking
		}
		for _, name := range unused {
			if err := w.objects.remove(ctx, name); err != nil {
				return err
			}
		}
		removed = unused
	}
}
