package api

import "github.com/imserver/imserver/timeline"

// Order is the direction in which a timeline is listed, and what its cursors hold.
type Order uint8

const (
	// OldestFirst and NewestFirst have cursors that name the last event passed.
	OldestFirst Order = iota
	NewestFirst
	// NewestFirstFrom has cursors that name the next event.
	NewestFirstFrom
)

// Events reads one page of a timeline. item is as for timeline.Paginate.
func Events[E, Item any](s timeline.Source, cursors Cursors[uint64], p Page, t timeline.Timeline[E], order Order,
	item func(timeline.Event[E]) (Item, int),
) (List[Item], error) {
	seq, err := cursors.Parse(p.Cursor)
	if err != nil {
		return List[Item]{}, err
	}
	window := timeline.Before(seq)
	if order == OldestFirst {
		window = timeline.After(max(seq, t.Head(s).Floor))
	} else if order == NewestFirstFrom && p.Cursor != "" {
		window = timeline.Before(seq + 1)
	}
	page := timeline.Paginate(s, t, window, p.Size(), item)
	before := min(page.Rest.Before, t.Head(s).Seq+1)
	next := [...]uint64{OldestFirst: page.Rest.After, NewestFirst: before, NewestFirstFrom: before - 1}[order]
	return List[Item]{Items: page.Items, NextCursor: cursors.At(next), HasMore: page.More}, nil
}

// Locate turns the cursor of a timeline that is followed into a position that it still holds, or else fails
// with expired. No cursor is its oldest event, and "now" its end.
func Locate[E any](s timeline.Source, t timeline.Timeline[E], cursors Cursors[timeline.Position], cursor string, expired error) (timeline.Position, error) {
	switch cursor {
	case "":
		return t.Oldest(s), nil
	case timeline.Now:
		return t.Newest(s), nil
	}
	position, err := cursors.Parse(cursor)
	if err == nil && !t.Holds(s, position) {
		err = expired
	}
	return position, err
}
