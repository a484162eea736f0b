package conversation

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// readChunk bounds what a page reads beyond its byte limit.
const readChunk = 64

type historyRequest struct {
	Conv   string  `json:"conv"`
	Before *uint64 `json:"before"`
	After  *uint64 `json:"after"`
	api.Page
}

// window is the messages still to be listed: those between two numbers, both exclusive.
type window struct {
	forward       bool
	after, before uint64
	seen          timeline.Mark // the last message listed, which notices a restore
}

func (r *historyRequest) window(list timeline.List) (window, error) {
	if r.Cursor != "" {
		p, err := list.Position(r.Cursor)
		return window{p.Bool(), min(p.Uint(), math.MaxInt64), p.Uint(), timeline.ReadMark(&p)}, err
	}
	w := window{before: math.MaxInt64}
	if r.Before != nil {
		w.before = *r.Before
	}
	if r.After != nil {
		w.forward, w.after = true, min(*r.After, math.MaxInt64)
	}
	return w, nil
}

func (w window) cursor(list timeline.List) string {
	return list.Cursor(w.seen.Append(codec.New(32).Bool(w.forward).Uint(w.after).Uint(w.before)))
}

func (w window) hasMore(head uint64) bool { return w.after+1 < min(w.before, head+1) }

// next returns the range of up to n messages at the leading edge of a window that has more.
func (w window) next(n int, head uint64) (first, last uint64) {
	first, last = w.after+1, min(w.before-1, head)
	skipped := last - first - min(last-first, uint64(n)-1)
	if w.forward {
		return first, last - skipped
	}
	return first + skipped, last
}

func (w *window) pass(e timeline.Event) {
	if w.seen = (timeline.Mark{Seq: e.Seq, ID: e.ID}); w.forward {
		w.after = e.Seq
	} else {
		w.before = e.Seq
	}
}

func (s *Service) listMessages(ctx context.Context, caller api.Caller, r *historyRequest) (page api.List[jsontext.Value], _ error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.Engine, func(v *timeline.View) (api.List[jsontext.Value], error) { return who.history(v, r) })
}

func (a actor) history(v timeline.Source, r *historyRequest) (page api.List[jsontext.Value], _ error) {
	c, list := a.Conv, timeline.List("messages\x00"+a.Conv.name+"\x00"+a.User)
	v.Prefetch(c.memberKey(a.User), c.messages().HeadKey())
	reader, err := c.member(v, a.User)
	if err != nil {
		return page, err
	}
	w, err := r.window(list)
	if err != nil {
		return page, err
	}
	head := c.messages().Head(v)
	if w.seen.Seq != 0 && !c.messages().Holds(v, head, w.seen) {
		return page, problem.CursorExpired.Errorf("a restore has replaced the messages at this cursor: list again")
	}

	w.after = max(w.after, reader.Hidden)
	var users []string
	for bytes := 0; w.hasMore(head.Seq) && len(page.Items) < r.Size() && bytes < api.MaxPageBytes; {
		first, last := w.next(min(r.Size()-len(page.Items), readChunk), head.Seq)
		events := c.messages().Events(v, first, last)
		if uint64(len(events)) != last-first+1 {
			return page, fmt.Errorf("%s lacks a message between %d and %d", c.name, first, last)
		}
		if !w.forward {
			slices.Reverse(events)
		}
		var needs []timeline.Key
		for _, e := range events {
			needs = decodeStored(e).needs(needs, c, a.User)
		}
		v.Prefetch(needs...)
		for i := 0; i < len(events) && bytes < api.MaxPageBytes; i++ {
			m := decodeStored(events[i])
			page.Items, users, bytes = append(page.Items, m.render(v, c, a.User)), m.users(v, users), bytes+len(m.json)
			w.pass(events[i])
		}
	}
	page.NextCursor, page.HasMore, page.Users = w.cursor(list), w.hasMore(head.Seq), account.Profiles(v, users)
	return page, nil
}
