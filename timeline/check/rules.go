// Package check is how a feature says what must be true of its stored data, and how to mend that, for imserver check.
package check

import (
	"fmt"

	"github.com/imserver/imserver/timeline"
)

// Rules are what one feature knows about its data. Any field may be nil.
type Rules struct {
	// Reconcile is shown every row of the store once all deliveries have landed, from several goroutines.
	// It returns what disagrees with the facts, of the rows that it knows.
	Reconcile func(s timeline.Source, key timeline.Key, value []byte) []Finding
	// Patches make a timeline of each name readable again, after events of it are lost for good.
	// Any other is left Blank.
	Patches map[string]Patch
	// Refilled names the timelines that are derived. Their holes are left Blank, for Reconcile to fill.
	Refilled []string
	// Gaps return the holes that an owner's timeline of each name has on purpose.
	Gaps map[string]func(timeline.Source, timeline.Owner) timeline.Spans
}

// Patch closes a hole.
type Patch func(*timeline.Tx, Hole)

// Hole is the events, from First to Last, that a timeline has lost.
type Hole struct {
	Owner       timeline.Owner
	Kind        string
	First, Last uint64
}

// Finding is one thing that is wrong.
type Finding struct {
	// What says the same whenever the same fault is found. It quotes IDs, and never content.
	What string
	// Mend runs in Slot's writer, among other mends. It is nil if nothing can be done.
	Slot timeline.Slot
	Mend func(*timeline.Tx)
	// Lossy is set if Mend gives up on facts that a backup might still hold.
	Lossy bool
}

// Found returns one finding, whose mend writes to an owner's rows.
func Found(owner timeline.Owner, mend func(*timeline.Tx), format string, args ...any) []Finding {
	return []Finding{{What: fmt.Sprintf(format, args...), Slot: owner.Slot(), Mend: mend}}
}

// Lost is Found for a mend that is lossy.
func Lost(owner timeline.Owner, mend func(*timeline.Tx), format string, args ...any) []Finding {
	return []Finding{{What: fmt.Sprintf(format, args...), Slot: owner.Slot(), Mend: mend, Lossy: true}}
}

// Blank is the Patch of a timeline whose readers pass over an event with no body.
func Blank(tx *timeline.Tx, h Hole) {
	for seq := h.First; seq <= h.Last; seq++ {
		h.Timeline().Put(tx, timeline.RawEvent{Seq: seq, ID: h.StandInID(tx, seq)})
	}
}

// Trim is the Patch that treats a hole as retention would, so a reader who would miss an event is told so.
func Trim(tx *timeline.Tx, h Hole) {
	for floor := uint64(0); floor < h.Last && !tx.Failed(); {
		floor = h.Timeline().Trim(tx, h.Last)
	}
}

// Timeline returns the one that has the hole.
func (h Hole) Timeline() timeline.RawTimeline {
	return timeline.RawTimeline{Owner: h.Owner, Name: h.Kind}
}

// StandInID returns an ID for the event that takes a lost one's place. Only the head remembers its own.
func (h Hole) StandInID(tx *timeline.Tx, seq uint64) timeline.ID {
	if head := h.Timeline().Head(tx); seq == head.Seq {
		return head.ID
	}
	return tx.NewID(h.Owner.Slot())
}
