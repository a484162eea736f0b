package api

import (
	"context"
	"strings"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	defaultLimit = 50
	// MaxLimit is the most items that a page holds.
	MaxLimit = 500

	maxWait = 55 * time.Second
)

// List is one page. Embed it to add fields.
type List[T any] struct {
	Items      []T    `json:"items"`
	NextCursor string `json:"next_cursor"`
	HasMore    bool   `json:"has_more"`
	// Users is left out when nil.
	Users map[string]Profile `json:"users,omitzero" doc:"Everyone whom the items mention, by user ID."`
}

// Profile is how a list shows a user.
type Profile struct {
	Name   string `json:"name"`
	Avatar string `json:"avatar"`
}

// Schema names the type.
func (Profile) Schema() Schema { return Schema{Name: "Profile"} }

// Page is embedded in the request for a list.
type Page struct {
	Cursor string `json:"cursor" is:"parsed" pattern:"^[A-Za-z0-9_-]*$" doc:"The next_cursor of the page before."`
	Limit  uint64 `json:"limit" doc:"50 by default. More than 500 is served as 500."`
}

// Size returns how many items to serve.
func (p Page) Size() int {
	if p.Limit == 0 {
		return defaultLimit
	}
	return int(min(p.Limit, MaxLimit))
}

// Rows reads one page of a partition's rows. item is as for timeline.Paginate.
func Rows[Item any](s timeline.Source, cursors Cursors[string], p Page, partition timeline.Partition, item func(timeline.Row) (Item, int)) (List[Item], error) {
	after := func(last string) []timeline.Row {
		return s.Scan(timeline.Range{Partition: partition, Limit: p.Size() + 1}.After(last))
	}
	return Sorted(s, cursors, p, after, func(row timeline.Row) string { return row.Row }, item)
}

// Sorted reads one page of a list that the caller keeps in order. after returns the candidates that follow a
// position: all of them, or at least one more than the page's size. item is as for timeline.Paginate.
func Sorted[P, Candidate, Item any](s timeline.Source, cursors Cursors[P], p Page,
	after func(P) []Candidate, position func(Candidate) P, item func(Candidate) (Item, int),
) (List[Item], error) {
	at, err := cursors.Parse(p.Cursor)
	if err != nil {
		return List[Item]{}, err
	}
	candidates := after(at)
	list, passed := Fill(s, candidates[:min(len(candidates), p.Size())], item)
	if passed > 0 {
		at = position(candidates[passed-1])
	}
	list.NextCursor, list.HasMore = cursors.At(at), passed < len(candidates)
	return list, nil
}

// Fill is timeline.Fill, for a List.
func Fill[Candidate, Item any](s timeline.Source, candidates []Candidate, item func(Candidate) (Item, int)) (list List[Item], passed int) {
	list.Items, passed = timeline.Fill(s, candidates, item)
	return list, passed
}

// Wait is embedded in a request that may long-poll.
type Wait struct {
	Seconds float64 `json:"wait" is:"min=0" doc:"Seconds to wait while there is nothing new. More than 55 is served as 55."`
}

// Waits tells the gateway that the request may sit idle, and can be cut short.
func (w Wait) Waits() bool { return w.Seconds > 0 }

// LongPoll repeats look, whenever the topic is published to, until it finds something or the wait is over.
func LongPoll[T any](ctx context.Context, hub *bus.Hub, topic string, w Wait, look func(context.Context) (_ T, found bool, _ error)) (T, error) {
	waiting, stop := context.WithTimeout(ctx, time.Duration(min(w.Seconds, maxWait.Seconds())*float64(time.Second)))
	defer stop()
	bell := bus.NewBell()
	if w.Waits() {
		hub.Subscribe(ctx, topic, bell)
		defer hub.Unsubscribe(topic, bell)
	}
	for {
		result, found, err := look(context.WithoutCancel(ctx))
		if found || err != nil || waiting.Err() != nil {
			return result, err
		}
		select {
		case <-bell:
		case <-waiting.Done():
			return result, nil
		}
	}
}

// Cursors are those of one list for one reader. P is a position in the list, as codec.Encode takes it.
type Cursors[P any] struct{ list timeline.CursorList }

// CursorsOf names a list, and then whatever tells it from others of that name, such as its reader.
func CursorsOf[P any](names ...string) Cursors[P] {
	return Cursors[P]{timeline.CursorList(strings.Join(names, "\x00"))}
}

// At returns the cursor of a position.
func (c Cursors[P]) At(position P) string { return c.list.Cursor(codec.Encode(position)) }

// AppendAt is At into a buffer.
func (c Cursors[P]) AppendAt(dst []byte, position P) []byte {
	return c.list.AppendCursor(dst, codec.Encode(position))
}

// Parse is the inverse of At. No cursor gives the zero position.
func (c Cursors[P]) Parse(cursor string) (P, error) {
	position, err := c.list.Position(cursor)
	return codec.Decode[P](position), err
}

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
