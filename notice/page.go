package notice

import (
	"iter"
	"slices"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
)

const (
	itemOverhead = 256
	// A page reads a chunk of events at a time, and gives up after maxPageScan of them.
	pageChunk   = 50
	maxPageScan = 2000
)

// newestFirst reads a page of a timeline backwards. fill returns an item and its size, or 0 to leave it out.
func newestFirst[T any](s timeline.Source, t timeline.Timeline, name timeline.List, page api.Page,
	needs func(timeline.Event) []timeline.Key, fill func(timeline.Event) (T, int),
) (api.List[T], error) {
	position, err := name.Position(page.Cursor)
	if err != nil {
		return api.List[T]{}, err
	}
	next := t.Head(s).Seq
	if page.Cursor != "" {
		next = min(next, position.Uint())
	}
	list, bytes, start := api.List[T]{Users: map[string]api.Profile{}}, 0, next
	for e := range backwards(s, t, next, 0, pageChunk, needs) {
		item, size := fill(e)
		if size > 0 && (len(list.Items) == page.Size() || bytes >= api.MaxPageBytes) || start-next >= maxPageScan {
			break
		}
		if next = e.Seq - 1; size > 0 {
			list.Items, bytes = append(list.Items, item), bytes+size
		}
	}
	list.NextCursor, list.HasMore = name.Cursor(codec.New(8).Uint(next)), next > 0
	return list, nil
}

// backwards yields the events in (floor, newest], newest first, having prefetched what each needs.
func backwards(s timeline.Source, t timeline.Timeline, newest, floor, chunk uint64, needs func(timeline.Event) []timeline.Key) iter.Seq[timeline.Event] {
	return func(yield func(timeline.Event) bool) {
		for last := newest; last > floor; last -= min(chunk, last-floor) {
			events := t.Events(s, last-min(chunk, last-floor)+1, last)
			var keys []timeline.Key
			for _, e := range events {
				keys = append(keys, needs(e)...)
			}
			s.Prefetch(keys...)
			for _, e := range slices.Backward(events) {
				if !yield(e) {
					return
				}
			}
		}
	}
}
