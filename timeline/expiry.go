package timeline

import "time"

// This file is for a kind that sweeps itself, whose events need not expire in order.

// Retention returns that of the timeline's kind, as it was declared to the DB that s reads.
func (t Timeline[E]) Retention(s Source) time.Duration {
	db := DBOf(s)
	if db == nil {
		return 0
	}
	declared, _ := db.KindOf(t.raw)
	return declared.Retention
}

// TimeOf returns when an event was written, or the zero time if it is not there. It never reads the archive.
func (t Timeline[E]) TimeOf(s Source, seq uint64) time.Time {
	db := DBOf(s)
	if db != nil && db.tier != nil {
		if at, held := db.tier.TimeOf(s, t.raw, seq); held {
			return at
		}
	}
	e := t.raw.Event(s, seq)
	switch {
	case e.Seq == 0:
		return time.Time{}
	case db == nil:
		return e.ID.Time()
	}
	return db.TimeOf(t.raw, e)
}

// Each is Events for a command: it reads by key, which does not hold up the shard as a scan does.
func (t Timeline[E]) Each(s Source, span Span) (events []Event[E]) {
	keys := make([]Key, span.Len())
	for i := range keys {
		keys[i] = t.raw.EventKey(span.First + uint64(i))
	}
	s.Prefetch(keys...)
	for seq := span.First; seq <= span.Last && !s.Failed(); seq++ {
		if e := t.Event(s, seq); e.Seq != 0 {
			events = append(events, e)
		}
	}
	return events
}

// Drop removes some events from anywhere in the timeline. The kind must remember the hole, and name it
// to [PaginateWithout].
func (t Timeline[E]) Drop(tx *Tx, events Span) { t.raw.Drop(tx, events) }

// RaiseFloor passes over a hole that [Timeline.Drop] has left at the front. No position at the new floor is held.
func (t Timeline[E]) RaiseFloor(tx *Tx, seq uint64) {
	if head := t.Head(tx); seq > head.Floor {
		head.Floor, head.FloorID = seq, 0
		t.raw.SetHead(tx, head)
	}
}
