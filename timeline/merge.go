package timeline

import (
	"cmp"
	"context"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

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

// Pullable is a list of IDs that takes a read of the store to merge.
type Pullable interface {
	// Ceiling is at or above all of its IDs.
	Ceiling() ID
	// Newest reads its first n IDs, newest first. Several lists are read at once, each from its own Source.
	Newest(s Source, n int) []ID
}

// parallelPulls is how many lists one merge reads at once.
const parallelPulls = 8

// Pull adds the IDs of some lists, whose slice it overwrites. It reads the highest first, and a list only
// if it could still change the result.
func Pull[List Pullable](ctx context.Context, reader Reader, m *Merger, lists []List) error {
	for {
		lists = slices.DeleteFunc(lists, func(l List) bool { return l.Ceiling() <= m.Bar() })
		if len(lists) == 0 {
			return nil
		}
		slices.SortFunc(lists, func(a, b List) int { return cmp.Compare(b.Ceiling(), a.Ceiling()) })
		found := make([][]ID, min(len(lists), parallelPulls))
		var reads errgroup.Group
		for i := range found {
			list, n := lists[i], m.Limit
			reads.Go(func() (err error) {
				found[i], err = Read(ctx, reader, func(v *View) ([]ID, error) { return list.Newest(v, n), nil })
				return err
			})
		}
		if err := reads.Wait(); err != nil {
			return err
		}
		for _, ids := range found {
			m.AddBelow(math.MaxInt64, ids)
		}
		lists = lists[len(found):]
	}
}

// Merge reads several timelines as one, newest first: an inbox, say, and the authors who are not pushed
// into it. A pushed event is ordered by when it arrived. If the timeline that it was written to is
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
	merged := map[RawTimeline]bool{}
	for _, t := range timelines {
		merged[t.raw] = true
	}
	return Read(ctx, db, func(v *View) (Page[E], error) {
		page := filling[Event[E]]{limit: q.limit()}
		for ended := false; !ended && !page.full && !v.Failed(); {
			found := Merger{Limit: page.wanted(v)}
			parts := Map(v, timelines, func(t Timeline[E]) *mergePart[E] {
				return &mergePart[E]{timeline: t, before: before, ceiling: min(t.Head(v).ID.Rank(), before)}
			})
			v.Fail(Pull(ctx, db, &found, slices.Clone(parts)))
			byRank := map[ID]*mergePart[E]{}
			for _, part := range parts {
				for rank := range part.events {
					byRank[rank] = part
				}
			}
			passed := fill(v, &page, found.IDs, func(rank ID) (Event[E], int) {
				t, stored := byRank[rank].timeline, byRank[rank].events[rank]
				if stored.reference != nil && merged[stored.reference.timeline()] {
					return stored, 0
				}
				e, size := t.open(db, v, q.Reader, stored)
				e.Cursor = list.Cursor(codec.Encode(rank))
				return e, size
			})
			if passed > 0 {
				before = found.IDs[passed-1]
			}
			ended = len(found.IDs) < found.Limit
		}
		return Page[E]{page.items, list.Cursor(codec.Encode(before)), page.full}, nil
	})
}

// mergePart is the events of one timeline that rank below before. Merge orders events by the Rank of their IDs.
type mergePart[E any] struct {
	timeline        Timeline[E]
	before, ceiling ID
	events          map[ID]Event[E] // those that Newest read, by rank
}

func (p *mergePart[E]) Ceiling() ID { return p.ceiling }

func (p *mergePart[E]) Newest(s Source, n int) (ranks []ID) {
	p.events = map[ID]Event[E]{}
	for _, e := range p.timeline.Older(s, firstOfRank(p.before, p.timeline.Owner().Slot()), n) {
		if e.ID < p.timeline.kind.cutoff() {
			break
		}
		p.events[e.ID.Rank()], ranks = e, append(ranks, e.ID.Rank())
	}
	return ranks
}
