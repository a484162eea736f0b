package timeline

import (
	"cmp"
	"context"

	"github.com/imserver/imserver/timeline/codec"
)

const (
	defaultLimit = 50
	maxLimit     = 500
)

// Now is the cursor of a timeline's newest event, whichever that is when the read begins.
const Now = "now"

// Query says what to read. The zero Query is the first 50 events, as nobody in particular.
type Query struct {
	// Reader is whom the kind's MayRead is asked about.
	Reader string
	// Cursor is an Event's, a Page's, [Now], or empty to start from one end.
	Cursor string
	// Limit is at most 500.
	Limit int
	// NewestFirst reads backwards. [Merge] always does, and Watch never.
	NewestFirst bool
}

func (q Query) limit() int { return min(cmp.Or(max(q.Limit, 0), defaultLimit), maxLimit) }

// Page is some events that the reader may see.
type Page[E any] struct {
	Events []Event[E]
	// Next is the cursor to go on from. Read forwards, it finds the events that are appended later too.
	Next string
	// More says that there may be further events now. A page can be short, or empty, and still have it.
	More bool
}

// Page reads from one timeline. Reading on from a cursor neither skips nor repeats an event.
func (ts *Timelines[E]) Page(ctx context.Context, key string, q Query) (Page[E], error) {
	page, _, err := ts.page(ctx, key, q)
	return page, err
}

// page also returns the position that the page's Next stands for.
func (ts *Timelines[E]) page(ctx context.Context, key string, q Query) (_ Page[E], end Position, _ error) {
	if err := checkKey("key", key); err != nil {
		return Page[E]{}, end, err
	}
	page, err := Read(ctx, ts.db, func(v *View) (Page[E], error) {
		t := ts.Of(key)
		from, err := ts.position(v, key, q)
		if err != nil {
			return Page[E]{}, err
		}
		window := After(from.Seq)
		if q.NewestFirst {
			window = Window{Before: from.Seq}
		}
		window.Last = from
		page := Paginate(v, t, window, q.limit(), func(stored Event[E]) (Event[E], int) {
			e, size := t.open(ts.db, v, q.Reader, stored)
			e.Cursor = ts.cursor(key, Position{Seq: stored.Seq, ID: stored.ID})
			return e, size
		})
		end = page.Rest.Last
		return Page[E]{page.Items, ts.cursor(key, end), page.More}, nil
	})
	return page, end, err
}

// position returns the place that a query starts beside.
func (ts *Timelines[E]) position(s Source, key string, q Query) (Position, error) {
	t := ts.Of(key)
	switch {
	case q.Cursor == Now && !q.NewestFirst:
		return t.Newest(s), nil
	case q.Cursor == "" && !q.NewestFirst:
		return t.Oldest(s), nil
	case q.Cursor == "" || q.Cursor == Now:
		if head := t.Head(s); head.Seq > head.Floor && head.ID >= ts.kind.cutoff() {
			return Position{Seq: head.Seq + 1}, nil
		}
		return t.Newest(s), nil
	}
	encoded, err := CursorList(ts.topic(key)).Position(q.Cursor)
	p := codec.Decode[Position](encoded)
	pastTheEnd := q.NewestFirst && (p.Seq <= t.Head(s).Floor || p.ID < ts.kind.cutoff())
	if err == nil && !pastTheEnd && !t.Holds(s, p) {
		err = ErrCursorExpired
	}
	return p, err
}

func (ts *Timelines[E]) cursor(key string, p Position) string {
	return CursorList(ts.topic(key)).Cursor(codec.Encode(p))
}

// open returns a stored event as a reader sees it, and its size, which is 0 if they do not.
func (t Timeline[E]) open(db *DB, s Source, reader string, stored Event[E]) (Event[E], int) {
	e := stored
	if stored.reference != nil {
		var shown bool
		e, shown = stored.reference.Event(db, s, reader)
		e.Seq, e.Empty = stored.Seq, !shown
	}
	if e.Empty || !t.kind.allows(s, reader, e) {
		return e, 0
	}
	return e, e.bytes
}
