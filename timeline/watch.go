package timeline

import (
	"context"
	"iter"
	"sync"

	"github.com/imserver/imserver/timeline/bus"
)

// maxWatchReads bounds the calls of Watch, for one kind, that read the store at once.
const maxWatchReads = 64

// Watch yields each event after the query's cursor, in order and once, and then waits for more. It ends
// with an error: that of ctx, or one after which it can be started again from the last event's Cursor.
// A slow reader holds up nobody, since the events wait for it in the store.
func (ts *Timelines[E]) Watch(ctx context.Context, key string, q Query) iter.Seq2[Event[E], error] {
	return func(yield func(Event[E], error) bool) {
		w, rest := &watcher{tail: NewTail(0), hinted: bus.NewBell()}, Query{Reader: q.Reader, Cursor: q.Cursor, Limit: q.Limit}
		ts.db.Hub().Subscribe(ctx, ts.topic(key), w)
		defer ts.db.Hub().Unsubscribe(ts.topic(key), w)
		var page Page[E]
		var end Position
		var err error
		read := func(uint64) bool {
			page, end, err = ts.page(ctx, key, rest)
			return true // after an error, it is the caller who chooses whether to go on
		}
		for ctx.Err() == nil && w.tail.Read(ctx, ts.watchTurns, &w.mu, read) {
			if err != nil {
				yield(Event[E]{}, err)
				return
			}
			for _, e := range page.Events {
				if !yield(e, nil) {
					return
				}
			}
			rest.Cursor = page.Next
			w.awaitNextRead(ctx, end.Seq, page.More)
		}
		yield(Event[E]{}, ctx.Err())
	}
}

// watcher is the listener of one call of Watch.
type watcher struct {
	hinted bus.Bell

	mu   sync.Mutex
	tail Tail
}

// Receive implements bus.Listener. It takes no hint, since only a read can tell what its reader may see.
func (w *watcher) Receive(m bus.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tail.Hint(m.Seq-1, m.Seq, func() bool { return false })
	w.hinted.Ring()
}

// Missed implements bus.Listener.
func (w *watcher) Missed() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tail.Missed()
	w.hinted.Ring()
}

// awaitNextRead ends a read, and returns when another has begun or ctx has ended.
func (w *watcher) awaitNextRead(ctx context.Context, seq uint64, more bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tail.EndRead(seq, more)
	for ctx.Err() == nil && !w.tail.BeginRead() {
		w.mu.Unlock()
		select {
		case <-w.hinted:
		case <-ctx.Done():
		}
		w.mu.Lock()
	}
}
