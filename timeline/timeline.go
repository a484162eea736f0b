package timeline

import (
	"fmt"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"
)

// Timeline is one log of events numbered 1, 2, 3… Its methods work inside a command or a [Read], and
// apply neither the kind's MayRead nor its Strategy.
type Timeline[E any] struct {
	raw  RawTimeline
	kind *Kind[E]
}

// Owner returns whose timeline it is.
func (t Timeline[E]) Owner() Owner { return t.raw.Owner }

// HeadKey names the row of the timeline's head.
func (t Timeline[E]) HeadKey() Key { return t.raw.HeadKey() }

// Head returns the timeline's head, which is zero before its first event.
func (t Timeline[E]) Head(s Source) Head { return t.raw.Head(s) }

// Event returns the event at seq.
func (t Timeline[E]) Event(s Source, seq uint64) Event[E] { return t.decode(s, t.raw.Event(s, seq)) }

// Events returns those of the events in [first, last] that are there, oldest first. The caller keeps the
// two close enough to bound the result.
func (t Timeline[E]) Events(s Source, first, last uint64) []Event[E] {
	return t.decodeAll(s, t.raw.Events(s, first, last))
}

// searchWindow is where a search stops halving and scans.
const searchWindow = 128

// Older returns the newest n events whose IDs are below before, newest first.
func (t Timeline[E]) Older(s Source, before ID, n int) []Event[E] {
	head := t.Head(s)
	// Events through low are below before, and those past high are not.
	low, high := head.Floor, head.Seq
	if head.ID < before {
		low = high
	}
	for high-low > searchWindow {
		middle := (low + high) / 2
		if t.raw.Event(s, middle).ID < before {
			low = middle
		} else {
			high = middle - 1
		}
	}
	events := t.raw.Events(s, max(head.Floor, low-min(low, uint64(n)))+1, high)
	events = slices.DeleteFunc(events, func(e RawEvent) bool { return e.ID >= before })
	slices.Reverse(events)
	return t.decodeAll(s, events[:min(len(events), n)])
}

// All yields every event, oldest first, reading a bucket's worth at a time.
func (t Timeline[E]) All(s Source) iter.Seq[Event[E]] {
	return func(yield func(Event[E]) bool) {
		head := t.Head(s)
		for first := head.Floor + 1; first <= head.Seq; first += BucketSize {
			for _, e := range t.raw.Events(s, first, min(head.Seq, first+BucketSize-1)) {
				if !yield(t.decode(s, e)) {
					return
				}
			}
		}
	}
}

// Append adds an event.
func (t Timeline[E]) Append(tx *Tx, value E) Event[E] {
	e := t.Next(tx)
	e.Value = value
	t.Put(tx, e)
	return e
}

// Next returns the number and ID of a new event, which the caller must then Put: a value may need to hold both.
func (t Timeline[E]) Next(tx *Tx) Event[E] {
	e := t.raw.Next(tx)
	return Event[E]{Seq: e.Seq, ID: e.ID, Key: t.key()}
}

// NextAt is Next for an event that is imported, whose ID has its original time. That must not be in the
// future, and should not be before the last event's.
func (t Timeline[E]) NextAt(tx *Tx, at time.Time) Event[E] {
	head := t.Head(tx)
	head.Seq++
	head.ID = tx.pastID(t.Owner().Slot(), at, head.ID)
	t.raw.SetHead(tx, head)
	return Event[E]{Seq: head.Seq, ID: head.ID, Key: t.key()}
}

// Put stores an event from Next, or replaces an earlier one.
func (t Timeline[E]) Put(tx *Tx, e Event[E]) {
	stored := RawEvent{Seq: e.Seq, ID: e.ID}
	switch layout := t.kind.Layout; {
	case e.Empty:
	case layout == nil:
		stored.Body = EncodeJSON(tx, e.Value)
	case layout.Encode != nil:
		stored.Body = layout.Encode(e.Value)
	}
	t.raw.Put(tx, stored)
}

// Remove empties the event at seq, if there is one. It keeps its place, so seq has no hole.
func (t Timeline[E]) Remove(tx *Tx, seq uint64) {
	if e := t.raw.Event(tx, seq); e.Seq != 0 {
		t.raw.Put(tx, RawEvent{Seq: seq, ID: e.ID})
	}
}

// Trim drops the events up to seq, which must have been committed. It returns the new floor, which falls
// short when that would be too much for one commit.
func (t Timeline[E]) Trim(tx *Tx, seq uint64) uint64 { return t.raw.Trim(tx, seq) }

// Oldest returns the position just before the oldest event that retention keeps.
func (t Timeline[E]) Oldest(s Source) Position {
	head, cutoff := t.Head(s), t.kind.cutoff()
	if head.Seq == head.Floor || head.ID < cutoff {
		return Position{Seq: head.Seq, ID: head.ID}
	}
	kept := func(i int) bool { return t.raw.Event(s, head.Floor+1+uint64(i)).ID >= cutoff }
	if head.FloorID >= cutoff || kept(0) {
		return Position{Seq: head.Floor, ID: head.FloorID}
	}
	seq := head.Floor + uint64(sort.Search(int(head.Seq-head.Floor), kept))
	return Position{Seq: seq, ID: t.stillHeld(s, seq).ID}
}

// Newest returns the position of the last event.
func (t Timeline[E]) Newest(s Source) Position {
	head := t.Head(s)
	return Position{Seq: head.Seq, ID: head.ID}
}

// Holds reports whether the timeline still has all that followed a position when that was handed out.
func (t Timeline[E]) Holds(s Source, p Position) bool {
	head, cutoff := t.Head(s), t.kind.cutoff()
	if head.Floor < p.Seq && p.Seq < head.Seq {
		t.stillHeld(s, p.Seq)
	}
	return t.raw.Holds(s, head, p) && (p.ID >= cutoff || p.Seq == head.Seq || t.raw.Event(s, p.Seq+1).ID >= cutoff)
}

// stillHeld fails the read, to be tried again, if a sweep has taken an event since its head was read.
func (t Timeline[E]) stillHeld(s Source, seq uint64) RawEvent {
	e := t.raw.Event(s, seq)
	if e.Seq == 0 {
		s.Fail(t.lacks(seq))
	}
	return e
}

func (t Timeline[E]) lacks(seq uint64) error {
	return fmt.Errorf("the %s timeline of %q lacks an event at or after %d", t.raw.Name, t.raw.Owner.Name(), seq)
}

func (t Timeline[E]) key() string { return strings.TrimPrefix(t.raw.Owner.Name(), KeyedPrefix) }

func (t Timeline[E]) decode(s Source, stored RawEvent) Event[E] {
	e := Event[E]{Seq: stored.Seq, ID: stored.ID, Key: t.key(), Empty: len(stored.Body) == 0, bytes: len(stored.Body)}
	switch layout := t.kind.Layout; {
	case e.Empty:
	case layout != nil && layout.Decode != nil:
		e.Value = layout.Decode(stored.Body)
	case layout != nil:
	case stored.Body[0] == referenceTag:
		e.reference = stored.Body
	default:
		e.Value = DecodeJSON[E](s, stored.Body)
	}
	return e
}

func (t Timeline[E]) decodeAll(s Source, stored []RawEvent) []Event[E] {
	events := make([]Event[E], len(stored))
	for i, e := range stored {
		events[i] = t.decode(s, e)
	}
	return events
}
