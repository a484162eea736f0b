package timeline

import (
	"context"
	"time"

	"github.com/imserver/imserver/timeline/codec"
)

// Throttle pushes only the latest of many changes: the first at once, and then at most one in each interval,
// the last of which follows the last change. T names what changes, and is stored as JSON.
type Throttle[T any] struct {
	interval time.Duration
	key      func(T) Key
	send     func(*Tx, T) (version uint64)
	job      *Job[T]
}

// throttled is the record of a thing whose interval is running.
type throttled struct {
	sent    uint64
	changed bool
}

// NewThrottle makes a throttle, under a name that never changes. key names a record that it may use for a
// thing, in that thing's slot. send pushes the thing as it now is, and returns which version that was.
func NewThrottle[T any](db *DB, name string, interval time.Duration, key func(T) Key, send func(*Tx, T) (version uint64)) *Throttle[T] {
	t := &Throttle[T]{interval: interval, key: key, send: send}
	t.job = NewJob(db, name, Live, func(_ context.Context, thing T) (Slice, error) {
		return Slice{Commit: func(tx *Tx) error {
			if t.read(tx, thing).changed {
				t.sendNow(tx, thing)
			} else {
				tx.Delete(key(thing))
			}
			return nil
		}}, nil
	})
	return t
}

func (t *Throttle[T]) read(s Source, thing T) throttled {
	return codec.Decode[throttled](s.Get(t.key(thing)))
}

// Changed says that a thing has changed within tx.
func (t *Throttle[T]) Changed(tx *Tx, thing T) {
	if tx.Get(t.key(thing)) == nil {
		t.sendNow(tx, thing)
	} else if record := t.read(tx, thing); !record.changed {
		tx.Put(t.key(thing), codec.Encode(throttled{record.sent, true}))
	}
}

func (t *Throttle[T]) sendNow(tx *Tx, thing T) {
	tx.Put(t.key(thing), codec.Encode(throttled{sent: t.send(tx, thing)}))
	t.job.StartAt(tx, t.key(thing).Partition.Slot(), thing, tx.Now().Add(t.interval))
}

// Held returns the version that a [Throttle] sent last of the thing with this key, if it is holding a later change back.
func Held(s Source, key Key) (sent uint64, holding bool) {
	record := codec.Decode[throttled](s.Get(key))
	return record.sent, record.changed
}
