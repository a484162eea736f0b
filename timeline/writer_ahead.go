package timeline

import "context"

// ahead is a read of what the next bulk commands need, made beside the round before theirs, so that a long
// broadcast does not take turns at reading and committing.
type ahead struct {
	keys   []Key
	values chan [][]byte // none after a failure, which the next round then meets for itself
}

// readAhead returns nil if no bulk work waits, or if users are writing, who would have to wait for the read.
func (w *writer) readAhead(ctx context.Context) *ahead {
	if w.usersActive() || w.group[0].plan().Lane == Request { // requests come first in a group
		return nil
	}
	keys := w.appendReads(nil, w.queue.peek(Bulk), true)
	if len(keys) == 0 {
		return nil
	}
	a := &ahead{keys, make(chan [][]byte, 1)}
	go func() {
		values, err := w.db.store.Get(ctx, keys...)
		if err != nil {
			values = nil
		}
		a.values <- values
	}()
	return a
}

// keep caches the rows for the next commit. Only the commit that was just made can have changed any, so
// those of the slots that it wrote are dropped.
func (a *ahead) keep(c *cache, committed []Write) {
	if a == nil {
		return
	}
	var written [Slots]bool
	for _, w := range committed {
		written[w.Key.Partition.Slot()] = true
	}
	for i, value := range <-a.values {
		if key := a.keys[i]; !written[key.Partition.Slot()] {
			c.pass(key, &cell{value: value})
		}
	}
}
