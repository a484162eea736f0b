package journal

import (
	"context"
	"fmt"
	"slices"

	"github.com/imserver/imserver/timeline"
)

// apply writes a commit's rows in the order that timeline.Reader promises. It may be repeated, whole or in
// part, at any later time.
func apply(ctx context.Context, table Table, writes []timeline.Write, stamp int64) error {
	for _, stage := range stages(writes, table.Replicated()) {
		if len(stage) == 0 {
			continue
		}
		if err := table.Write(ctx, stage, stamp); err != nil {
			return fmt.Errorf("apply a commit: %w", err)
		}
	}
	return nil
}

// stages puts the owners that have a Last write after the others. Their events need not wait, since nobody
// finds one before its head.
func stages(writes []timeline.Write, replicated bool) [][]timeline.Write {
	late := map[timeline.Owner]bool{}
	for _, w := range writes {
		if w.Last {
			late[w.Key.Partition.Owner()] = true
		}
	}
	var early, last, bookkeeping []timeline.Write
	for _, w := range writes {
		switch owner := w.Key.Partition.Owner(); {
		case !late[owner] || w.Key.IsEvent() && precedesHome(w, replicated):
			early = append(early, w)
		case owner.IsShard():
			bookkeeping = append(bookkeeping, w)
		default:
			last = append(last, w)
		}
	}
	return slices.Concat(homesLast(early, replicated), homesLast(last, replicated), homesLast(bookkeeping, replicated))
}

// homesLast holds an owner's home back only if something that it may point at must be readable first.
func homesLast(writes []timeline.Write, replicated bool) [][]timeline.Write {
	waits := map[timeline.Partition]bool{}
	for _, w := range writes {
		if precedesHome(w, replicated) {
			waits[w.Key.Partition.Owner().Home()] = true
		}
	}
	var first, second []timeline.Write
	for _, w := range writes {
		if waits[w.Key.Partition] && !precedesHome(w, replicated) {
			second = append(second, w)
		} else {
			first = append(first, w)
		}
	}
	return [][]timeline.Write{first, second}
}

func precedesHome(w timeline.Write, replicated bool) bool {
	owner := w.Key.Partition.Owner()
	if owner.IsShard() && w.Key.IsEvent() {
		return false
	}
	if w.Key.Partition != owner.Home() {
		return !w.Key.IsLookup() || w.Until != ""
	}
	// While a write has reached one replica of three, a reader could find the head there and then look
	// for its event in the other two.
	return replicated && w.Value != nil && w.Key.IsEvent()
}
