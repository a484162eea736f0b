package sync

import (
	"context"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

var errExpired = problem.CursorExpired.Errorf("events after this cursor are gone: discard the cache, take cursor=now and list again")

// page is a run of events, ready to send.
type page struct {
	items []item
	end   timeline.Position
	bytes int32
	more  bool
	// due makes a stream send the page even if it is empty, to announce the end of the backlog.
	due bool
	// debt is a stream's too. It is here, where it takes no room.
	debt debtState
}

type item struct {
	seq  uint64
	name string
	data []byte
}

// size is about what the item takes as JSON.
func (i item) size() int { return 64 + len(i.data) }

func (p *page) add(at timeline.Position, name string, data []byte) {
	added := item{at.Seq, name, data}
	p.items, p.bytes, p.end = append(p.items, added), p.bytes+int32(added.size()), at
}

type cursors = api.Cursors[timeline.Position]

func cursorsOf(user string) cursors { return api.CursorsOf[timeline.Position]("sync", user) }

func (p *page) appendJSON(dst []byte, c cursors) []byte {
	dst = append(dst, `{"items":[`...)
	for i, item := range p.items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendUint(append(dst, `{"seq":`...), item.seq, 10)
		dst = append(append(append(dst, `,"type":"`...), item.name...), `","data":`...)
		dst = append(append(dst, item.data...), '}')
	}
	dst = c.AppendAt(append(dst, `],"next_cursor":"`...), p.end)
	return append(strconv.AppendBool(append(dst, `","has_more":`...), p.more), '}')
}

// locate turns a client's cursor into a position that the timeline still holds.
func (s *Service) locate(v timeline.Source, user, cursor string) (timeline.Position, error) {
	return api.Locate(v, s.timelines.Of(user), cursorsOf(user), cursor, errExpired)
}

// read returns the events after a position, each filled in as it is now.
func (s *Service) read(v timeline.Source, user string, after timeline.Position, limit int) (page, error) {
	t := s.timelines.Of(user)
	if head := t.Head(v); after.Seq < head.Floor || after.Seq > head.Seq {
		return page{}, errExpired
	}
	window := timeline.After(after.Seq)
	window.Last = after
	found := timeline.Paginate(v, t, window, limit, func(e timeline.Event[event]) (item, int) {
		filled := s.fill(v, user, e)
		return filled, filled.size()
	})
	p := page{items: found.Items, end: found.Rest.Last, more: found.More}
	for _, filled := range p.items {
		p.bytes += int32(filled.size())
	}
	return p, nil
}

func (s *Service) fill(v timeline.Source, user string, e timeline.Event[event]) item {
	t := s.types[e.Value.name]
	if t == nil {
		v.Fail(problem.FromNewerVersion("the sync event " + e.Value.name))
		return item{}
	}
	if t.Superseded != nil && t.Superseded(v, e.Value.ref) {
		return item{e.Seq, Superseded, []byte("{}")}
	}
	if data := t.Fill(v, user, e.Value.ref); data != nil {
		return item{e.Seq, t.Name, data}
	}
	return item{e.Seq, Redacted, []byte("{}")}
}

type pollRequest struct {
	api.Page
	api.Wait
}

func (s *Service) poll(ctx context.Context, c api.Caller, r *pollRequest) (jsontext.Value, error) {
	var from *timeline.Position // fixed by the first look, or "now" would move on
	p, err := api.LongPoll(ctx, s.db.Hub(), account.Topic(c.User), r.Wait, func(ctx context.Context) (page, bool, error) {
		p, err := s.settler.readSettled(ctx, c.User, from == nil && r.Cursor == timeline.Now, func(v *timeline.View) (page, error) {
			if from == nil {
				position, err := s.locate(v, c.User, r.Cursor)
				if err != nil {
					return page{}, err
				}
				from = &position
			}
			return s.read(v, c.User, *from, r.Size())
		})
		return p, len(p.items) > 0 || p.more, err
	})
	if err != nil {
		return nil, err
	}
	return p.appendJSON(make([]byte, 0, p.bytes+128), cursorsOf(c.User)), nil
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("sync",
		api.Op("sync", "GET /v1/sync", s.poll).NamesNobody().Returns(eventPage{}).
			Doc("Read the caller's events, oldest first. With no cursor it starts at the oldest event kept, and with `cursor=now` at the head."),
	)
}

// eventPage describes what page.appendJSON writes.
type eventPage struct {
	Items      []any  `json:"items" is:"as=Event"`
	NextCursor string `json:"next_cursor"`
	HasMore    bool   `json:"has_more"`
}

func (eventPage) Schema() api.Schema { return api.Schema{Name: "EventPage"} }
