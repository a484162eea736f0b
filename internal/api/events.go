package api

import (
	"slices"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
)

const (
	// maxScanned bounds the events that one page looks at, however few of them it keeps.
	maxScanned = 2000
	eventChunk = 128
)

// Order is the direction in which a timeline is listed.
type Order bool

// The two orders.
const (
	OldestFirst Order = false
	NewestFirst Order = true
)

// Events reads one page of a timeline. An event with an empty body stands for something that was
// removed and is passed over, as is any that item turns down.
func Events[T any](s timeline.Source, list timeline.List, p Page, t timeline.Timeline, order Order, item func(timeline.Event) (T, bool)) (List[T], error) {
	position, err := list.Position(p.Cursor)
	if err != nil {
		return List[T]{}, err
	}
	head := t.Head(s)
	passed := position.Uint() // the last seq that was looked at
	if order == NewestFirst && (passed == 0 || passed > head.Seq) {
		passed = head.Seq + 1
	}
	var page List[T]
	scanned, bytes := 0, 0
	for !page.HasMore {
		events := eventsPast(s, t, head, passed, order, uint64(min(p.Size()+1+scanned, eventChunk)))
		if len(events) == 0 {
			break
		}
		for _, e := range events {
			var made T
			keep := len(e.Body) > 0
			if keep {
				made, keep = item(e)
			}
			if page.HasMore = keep && len(page.Items) == p.Size() || scanned == maxScanned || bytes >= MaxPageBytes; page.HasMore {
				break
			}
			if keep {
				page.Items = append(page.Items, made)
			}
			passed, scanned, bytes = e.Seq, scanned+1, bytes+len(e.Body)
		}
	}
	page.NextCursor = list.Cursor(codec.New(10).Uint(passed))
	return page, nil
}

func eventsPast(s timeline.Source, t timeline.Timeline, head timeline.Head, passed uint64, order Order, n uint64) []timeline.Event {
	if order == OldestFirst {
		passed = max(passed, head.Floor)
		return t.Events(s, passed+1, min(head.Seq, passed+n))
	}
	events := t.Events(s, max(head.Floor+1, passed-min(n, passed)), passed-1)
	slices.Reverse(events)
	return events
}
