package timeline

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/imserver/imserver/timeline/codec"
)

// Merger gathers the newest IDs of several lists, each once.
type Merger struct {
	// Limit is how many are wanted, and Above what they must all exceed.
	Limit int
	Above ID
	// IDs are those found so far, newest first.
	IDs []ID
}

// Bar is what an ID must be above to get in. A list whose newest is not need not be read.
func (m *Merger) Bar() ID {
	if len(m.IDs) == m.Limit {
		return m.IDs[m.Limit-1]
	}
	return m.Above
}

// Add offers an ID, and reports whether a lower one could still get in.
func (m *Merger) Add(id ID) bool {
	if id <= m.Bar() {
		return false
	}
	at, found := slices.BinarySearchFunc(m.IDs, id, func(a, b ID) int { return cmp.Compare(b, a) })
	if !found {
		m.IDs = slices.Insert(m.IDs[:min(len(m.IDs), m.Limit-1)], at, id)
	}
	return true
}

// AddBelow offers those of a list's IDs, newest first, that are below before.
func (m *Merger) AddBelow(before ID, ids []ID) {
	for _, id := range ids {
		if id < before && !m.Add(id) {
			return
		}
	}
}

// Merge reads several timelines as one, newest first: an inbox, say, and the authors who are not pushed
// into it. A pushed event takes its place by when it arrived. If the timeline that it was written to is
// merged as well, it is shown once, from there.
func Merge[E any](ctx context.Context, db *DB, q Query, timelines ...Timeline[E]) (Page[E], error) {
	list, before := CursorList("merge\x00"+q.Reader), ID(math.MaxInt64)
	if q.Cursor != "" && q.Cursor != Now {
		position, err := list.Position(q.Cursor)
		if err != nil {
			return Page[E]{}, err
		}
		before = codec.Decode[ID](position)
	}
	return Read(ctx, db, func(v *View) (page Page[E], _ error) {
		m := newMerge(db, v, q.Reader, timelines)
		for scanned, bytes, ended := 0, 0, false; !ended && !page.More && !v.Failed(); {
			wanted := min(q.limit()+1+scanned-2*len(page.Events), pageChunk)
			found := m.below(before, wanted)
			ended = len(found) < wanted
			for _, c := range found {
				page.More = c.bytes > 0 && (len(page.Events) == q.limit() || bytes >= MaxPageBytes) || scanned == maxScanned
				if page.More {
					break
				}
				before, scanned, bytes = c.place, scanned+1, bytes+c.bytes
				if c.bytes > 0 {
					c.event.Cursor = list.Cursor(codec.Encode(before))
					page.Events = append(page.Events, c.event)
				}
			}
		}
		page.Next = list.Cursor(codec.Encode(before))
		return page, nil
	})
}

type merge[E any] struct {
	db        *DB
	source    Source
	reader    string
	timelines []Timeline[E] // the one with the newest event first
	merged    map[RawTimeline]bool
}

func newMerge[E any](db *DB, s Source, reader string, timelines []Timeline[E]) *merge[E] {
	m := &merge[E]{db, s, reader, slices.Clone(timelines), map[RawTimeline]bool{}}
	Map(s, timelines, func(t Timeline[E]) Head { return t.Head(s) })
	slices.SortFunc(m.timelines, func(a, b Timeline[E]) int { return b.Head(s).ID.Compare(a.Head(s).ID) })
	for _, t := range timelines {
		m.merged[t.raw] = true
	}
	return m
}

// candidate is an event at its place in a merge, which is the rank of the ID that it has there.
// It has no bytes if the reader is not shown it there.
type candidate[E any] struct {
	place ID
	event Event[E]
	bytes int
}

// below returns the newest n candidates below a place.
func (m *merge[E]) below(before ID, n int) []candidate[E] {
	found, stored, from := Merger{Limit: n}, map[ID]Event[E]{}, map[ID]Timeline[E]{}
	for _, t := range m.timelines {
		if t.Head(m.source).ID.Rank() <= found.Bar() {
			break
		}
		for _, e := range t.Older(m.source, FirstOfRank(before, t.Owner().Slot()), n) {
			place := e.ID.Rank()
			if e.ID < t.kind.cutoff() || !found.Add(place) {
				break
			}
			stored[place], from[place] = e, t
		}
	}
	return Map(m.source, found.IDs, func(place ID) candidate[E] {
		c := candidate[E]{place: place}
		if r := stored[place].reference; r == nil || !m.merged[r.timeline()] {
			c.event, c.bytes = from[place].open(m.db, m.source, m.reader, stored[place])
		}
		return c
	})
}
