// Package personal is how a feature declares what it keeps of a user, for erasure and export.
package personal

import (
	"context"
	"sort"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// Part is one sort of a user's data. Any function may be nil.
type Part struct {
	// Name is stored with a running erasure, and shown in its progress.
	Name string
	// Stop runs in the commit that acknowledges an erasure, for what must end at once.
	Stop func(tx *timeline.Tx, user string)
	// Erase takes one step of an erasure.
	Erase Step
	// EraseTeam takes one step of deleting a team, whose name it is given in place of a user's. The team has
	// been taken from its users by then.
	EraseTeam Step
	// Recall returns the step that takes back what a user, who stays, has written since a time.
	Recall func(since time.Time) Step
	// Clear empties what the user's own slot has for them. It runs as an erasure ends, and again as the ID is remade.
	Clear func(tx *timeline.Tx, user string)
	// Export writes all that the user wrote or set.
	Export func(ctx context.Context, user string, write Writer) error
	// FindFootprints is shown any row of the store, and reports the footprints that must lead to it.
	FindFootprints func(s timeline.Source, key timeline.Key, value []byte, found func(user string, f account.Footprint))
}

// Step does a bounded amount of work, and is safe to repeat. from is empty at first, and then the last Next.
type Step func(ctx context.Context, user, from string) (Progress, error)

// Progress is what a step came to.
type Progress struct {
	Next string
	// Erased counts the things that went, such as messages.
	Erased int
	// Wait asks for a pause before the next step.
	Wait bool
	Done bool
}

// Writer adds a line to an export. After an error the export is over.
type Writer func(lineType string, data any) error

const footprintsPerStep = 64

// EraseAt returns the step that gives erase a user's footprints of one sort, a few at a time.
func EraseAt(db timeline.Reader, sort string, erase func(ctx context.Context, user string, f account.Footprint) error) Step {
	return func(ctx context.Context, user, from string) (Progress, error) {
		found, next, err := account.Footprints(ctx, db, user, sort, from, footprintsPerStep)
		for _, f := range found {
			if err := erase(ctx, user, f); err != nil {
				return Progress{}, err
			}
		}
		return Progress{Next: next, Erased: len(found), Done: len(found) == 0}, err
	}
}

// ExportAt returns the export that reads each of a user's footprints of one sort.
func ExportAt(db timeline.Reader, sort string, export func(s timeline.Source, user string, f account.Footprint, write Writer) error) func(context.Context, string, Writer) error {
	return func(ctx context.Context, user string, write Writer) error {
		for from := ""; ; {
			found, next, err := account.Footprints(ctx, db, user, sort, from, footprintsPerStep)
			if err != nil || len(found) == 0 {
				return err
			}
			for _, f := range found {
				if err := Read(ctx, db, func(s timeline.Source) error { return export(s, user, f, write) }); err != nil {
					return err
				}
			}
			from = next
		}
	}
}

// Read is timeline.Read for a read that has no result.
func Read(ctx context.Context, db timeline.Reader, read func(timeline.Source) error) error {
	_, err := timeline.Read(ctx, db, func(v *timeline.View) (any, error) { return nil, read(v) })
	return err
}

// Plan is that of a command which erases about so many things, and gives way to chat.
func Plan(slot timeline.Slot, weight int) timeline.Plan {
	return timeline.Plan{Slot: slot, Lane: timeline.Bulk, Weight: weight, Frees: true}
}

// OlderThrough returns a seq through which all of a timeline's events are from before a time. Later ones may be too.
func OlderThrough[E any](s timeline.Source, t timeline.Timeline[E], since time.Time) uint64 {
	head := t.Head(s)
	if head.ID.Time().Before(since) {
		return head.Seq
	}
	return head.Floor + uint64(sort.Search(int(head.Seq-head.Floor), func(i int) bool {
		e := t.Event(s, head.Floor+1+uint64(i))
		return e.ID == 0 || !e.ID.Time().Before(since) // an event that has expired says nothing of those before it
	}))
}

// Empty trims a timeline to its end.
func Empty[E any](tx *timeline.Tx, t timeline.Timeline[E]) {
	for head := t.Head(tx); head.Floor < head.Seq && !tx.Failed(); {
		head.Floor = t.Trim(tx, head.Seq)
	}
}
