package timeline

import (
	"math"
	"slices"
)

// Window is the part of a timeline that is still to be listed: the events between two numbers, both exclusive.
type Window struct {
	Forward       bool
	After, Before uint64
	// Last is the event that was passed last, if any.
	Last Position
}

// After returns the window of the events that follow seq, oldest first.
func After(seq uint64) Window {
	return Window{Forward: true, After: min(seq, math.MaxInt64), Before: math.MaxInt64}
}

// Before returns the window of the events that precede seq, newest first. Zero stands for the timeline's end.
func Before(seq uint64) Window {
	if seq == 0 {
		seq = math.MaxInt64
	}
	return Window{Before: seq}
}

// next returns the range of up to n events at the window's leading edge. It is empty if first > last.
func (w Window) next(head Head, gone Spans, n int) (first, last uint64) {
	parts := gone.Outside(Span{First: max(min(w.After, head.Seq), head.Floor) + 1, Last: min(max(w.Before, 1)-1, head.Seq)})
	if len(parts) == 0 {
		return 1, 0
	}
	edge := parts[len(parts)-1]
	if w.Forward {
		edge = parts[0]
	}
	first, last = edge.First, edge.Last
	switch {
	case last-first < uint64(n):
		return first, last
	case w.Forward:
		return first, first + uint64(n) - 1
	}
	return last - uint64(n) + 1, last
}

func (w *Window) pass(p Position) {
	w.Last = p
	if w.Forward {
		w.After = p.Seq
	} else {
		w.Before = p.Seq
	}
}

// Paginated is one page of a window.
type Paginated[Item any] struct {
	Items []Item
	// Rest is what is left of the window. With More, it may hold further items.
	Rest Window
	More bool
}

// Paginate reads a page of up to limit items. item makes one of an event, and gives its size in bytes, or 0
// to leave it out; it is called as by [Map]. A page that has passed over many events ends early, with More.
//
// A forward window whose first events have been trimmed fails s with [ErrCursorExpired].
func Paginate[E, Item any](s Source, t Timeline[E], w Window, limit int, item func(Event[E]) (Item, int)) Paginated[Item] {
	return PaginateWithout(s, t, nil, w, limit, item)
}

// PaginateWithout is Paginate for a timeline of which some events are gone. They are not read.
func PaginateWithout[E, Item any](s Source, t Timeline[E], gone Spans, w Window, limit int, item func(Event[E]) (Item, int)) Paginated[Item] {
	head, cutoff, page := t.Head(s), t.kind.cutoff(), filling[Item]{limit: limit}
	if w.Forward && w.After < head.Floor && !gone.Has(head.Floor) {
		s.Fail(ErrCursorExpired)
	}
	for expired := false; !expired && !page.full && !s.Failed(); {
		first, last := w.next(head, gone, page.wanted(s))
		if first > last {
			break
		}
		events := t.Events(s, first, last)
		if uint64(len(events)) != last-first+1 {
			s.Fail(t.lacks(first))
		}
		if !w.Forward {
			slices.Reverse(events)
			if i := slices.IndexFunc(events, func(e Event[E]) bool { return e.ID < cutoff }); i >= 0 {
				events, expired = events[:i], true
			}
		}
		if passed := fill(s, &page, events, item); passed > 0 {
			w.pass(Position{Seq: events[passed-1].Seq, ID: events[passed-1].ID})
		}
	}
	return Paginated[Item]{Items: page.items, Rest: w, More: page.full}
}
