// Package check holds a stopped deployment's data against what must be true of it, and mends it.
// It knows only timelines; each feature brings the rules of its own layout.
package check

import (
	"fmt"

	"github.com/imserver/imserver/internal/timeline"
)

// Rules are what one feature knows about its data. Any field may be nil.
type Rules struct {
	// Reconcile is shown every row of the store once all deliveries have landed, from several goroutines.
	// It returns what disagrees with the facts, of the rows that it knows.
	Reconcile func(s timeline.Source, key timeline.Key, value []byte) []Finding
	// Patches make a timeline of each name readable again, after events of it are lost for good.
	Patches map[string]Patch
	// Refilled names the timelines that are derived. Their holes are left Blank, for Reconcile to fill.
	Refilled []string
}

// Patch closes the hole from first to last.
type Patch func(tx *timeline.Tx, t timeline.Timeline, first, last uint64)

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
func Blank(tx *timeline.Tx, t timeline.Timeline, first, last uint64) {
	for seq := first; seq <= last; seq++ {
		t.Put(tx, timeline.Event{Seq: seq, ID: StandInID(tx, t, seq)})
	}
}

// StandInID returns an ID for the event that takes a lost one's place. Only the head remembers its own.
func StandInID(tx *timeline.Tx, t timeline.Timeline, seq uint64) timeline.ID {
	if head := t.Head(tx); seq == head.Seq {
		return head.ID
	}
	return tx.NewID(t.Owner.Slot())
}
