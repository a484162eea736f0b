package sync

import (
	"context"
	"fmt"
	"sort"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// fillChunk bounds what a page reads beyond its byte limit.
const fillChunk = 100

var errExpired = problem.CursorExpired.Errorf("events after this cursor are gone: discard the cache, take cursor=now and list again")

// page is a run of events, ready to send.
type page struct {
	items []item
	bytes int
	end   timeline.Mark
	more  bool
}

type item struct {
	seq  uint64
	name string
	data []byte
}

// itemOverhead is about what an item's JSON adds to its data.
const itemOverhead = 64

func (p *page) add(at timeline.Mark, name string, data []byte) {
	p.items, p.bytes, p.end = append(p.items, item{at.Seq, name, data}), p.bytes+itemOverhead+len(data), at
}

func (p *page) appendJSON(dst []byte, list timeline.List) []byte {
	dst = append(dst, `{"items":[`...)
	for i, item := range p.items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(append(dst, `{"seq":`...), item.seq, 10)
		dst = append(append(append(dst, `,"type":"`...), item.name...), `","data":`...)
		dst = append(append(dst, item.data...), '}')
	}
	dst = list.AppendCursor(append(dst, `],"next_cursor":"`...), p.end.Append(codec.New(20)))
	return append(strconv.AppendBool(append(dst, `","has_more":`...), p.more), '}')
}

func listOf(user string) timeline.List { return timeline.List("sync\x00" + user) }

// cutoff is the lowest ID that retention keeps. Reads apply it at once; the sweep frees the space later.
func (s *Service) cutoff() timeline.ID { return timeline.FirstID(time.Now().Add(-s.retention)) }

// lastExpired returns the mark just before the oldest event that is kept.
func (s *Service) lastExpired(v timeline.Source, t timeline.Timeline, head timeline.Head) timeline.Mark {
	cutoff := s.cutoff()
	if head.Seq == head.Floor || head.ID < cutoff {
		return timeline.Mark{Seq: head.Seq, ID: head.ID}
	}
	kept := func(i int) bool { return t.Event(v, head.Floor+1+uint64(i)).ID >= cutoff }
	if head.FloorID >= cutoff || kept(0) {
		return timeline.Mark{Seq: head.Floor, ID: head.FloorID}
	}
	seq := head.Floor + uint64(sort.Search(int(head.Seq-head.Floor), kept))
	return timeline.Mark{Seq: seq, ID: t.Event(v, seq).ID}
}

// locate turns a client's cursor into a mark that the timeline still holds.
func (s *Service) locate(v timeline.Source, user, cursor string) (timeline.Mark, error) {
	t := timelineOf(user)
	head := t.Head(v)
	var mark timeline.Mark
	switch cursor {
	case "":
		mark = s.lastExpired(v, t, head)
	case "now":
		return timeline.Mark{Seq: head.Seq, ID: head.ID}, nil
	default:
		position, err := listOf(user).Position(cursor)
		if err != nil {
			return mark, err
		}
		mark = timeline.ReadMark(&position)
	}
	switch {
	case head.Floor < mark.Seq && mark.Seq < head.Seq && t.Event(v, mark.Seq).Seq == 0:
		// The sweep has passed since the head was read, and its new floor may be this very mark.
		return mark, fmt.Errorf("a sync timeline lacks event %d", mark.Seq)
	case cursor != "" && (!t.Holds(v, head, mark) || mark.Seq < head.Seq && t.Event(v, mark.Seq+1).ID < s.cutoff()):
		return mark, errExpired
	}
	return mark, nil
}

// read returns the events after a mark, each filled in as it is now.
func (s *Service) read(v timeline.Source, user string, after timeline.Mark, limit int) (page, error) {
	t := timelineOf(user)
	head, p := t.Head(v), page{end: after}
	if after.Seq < head.Floor || after.Seq > head.Seq {
		return page{}, errExpired
	}
	last := min(head.Seq, after.Seq+uint64(limit))
	for p.end.Seq < last && p.bytes < api.MaxPageBytes {
		through := min(last, p.end.Seq+fillChunk)
		events := t.Events(v, p.end.Seq+1, through)
		if uint64(len(events)) != through-p.end.Seq {
			// The sweep may have just passed, and then a second try is told that its cursor expired.
			return page{}, fmt.Errorf("a sync timeline lacks an event after %d", p.end.Seq)
		}
		if err := s.fill(v, user, events, &p); err != nil {
			return page{}, err
		}
	}
	p.more = p.end.Seq < head.Seq
	return p, nil
}

func (s *Service) fill(v timeline.Source, user string, events []timeline.Event, p *page) error {
	var needs []timeline.Key
	for _, e := range events {
		if t, ref := s.typeOf(e); t != nil && t.Needs != nil {
			needs = t.Needs(needs, user, ref)
		}
	}
	v.Prefetch(needs...)
	for _, e := range events {
		if p.bytes >= api.MaxPageBytes {
			break
		}
		t, ref := s.typeOf(e)
		if t == nil {
			return fmt.Errorf("sync event %s has a type that this version does not know", e.ID)
		}
		name, data := t.Name, t.Fill(v, user, ref)
		if data == nil {
			name, data = "redacted", []byte("{}")
		}
		p.add(timeline.Mark{Seq: e.Seq, ID: e.ID}, name, data)
	}
	return nil
}

func (s *Service) typeOf(e timeline.Event) (_ *Type, ref []byte) {
	body := codec.Reader(e.Body)
	t := s.types[string(body.Bytes())]
	return t, body
}

type pollRequest struct {
	api.Page
	api.Wait
}

func (s *Service) poll(ctx context.Context, c api.Caller, r *pollRequest) (jsontext.Value, error) {
	var from *timeline.Mark // fixed by the first look, or "now" would move on
	p, err := api.LongPoll(ctx, s.hub, account.Topic(c.User), r.Wait, func(ctx context.Context) (page, bool, error) {
		p, err := timeline.Read(ctx, s.engine, func(v *timeline.View) (page, error) {
			if from == nil {
				mark, err := s.locate(v, c.User, r.Cursor)
				if err != nil {
					return page{}, err
				}
				from = &mark
			}
			return s.read(v, c.User, *from, r.Size())
		})
		return p, len(p.items) > 0, err
	})
	if err != nil {
		return nil, err
	}
	return p.appendJSON(make([]byte, 0, p.bytes+128), listOf(c.User)), nil
}
