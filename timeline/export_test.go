package timeline

import (
	"context"
)

var CountBulkWrites = (*Tx).countBulkWrites

// SweepAll is for the tests outside the package, which cannot wait for a sweep to go round.
func (ts *Timelines[E]) SweepAll() (sweep func(context.Context) error) {
	var term *Term
	ts.db.WhileLeading(func(begun *Term) func(context.Context) { term = begun; return func(context.Context) {} })
	return func(ctx context.Context) (err error) {
		for slot := Slot(0); slot < Slots && err == nil; slot++ {
			err = ts.sweepSlot(ctx, term, slot)
		}
		return err
	}
}

// ApplyTrims trims each timeline to its head, and returns how many one commit left.
func ApplyTrims[E any](ctx context.Context, term *Term, timelines []Timeline[E]) (int, error) {
	var trims []trim
	for _, t := range timelines {
		trims = append(trims, trim{t.raw, 1})
	}
	left, err := applySome(ctx, term, trims)
	return len(left), err
}
