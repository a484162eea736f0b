package conversation

import (
	"cmp"
	"context"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

type historyRequest struct {
	Conv   string  `json:"conv" is:"required,as=Conv"`
	Before *uint64 `json:"before" doc:"Newest first, from below this seq."`
	After  *uint64 `json:"after" doc:"Oldest first, from above this seq. The cursor can then be polled for new messages."`
	Around *uint64 `json:"around" is:"min=1" doc:"Newest first, with this seq in the middle of the page. It goes with neither before nor after."`
	api.Page
}

func (s *Service) listMessages(ctx context.Context, caller api.Caller, r *historyRequest) (page api.List[jsontext.Value], _ error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err == nil && r.Around != nil && (*r.Around == 0 || r.Before != nil || r.After != nil) {
		err = problem.Invalid.Errorf("around must be a seq, and goes with neither before nor after")
	}
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[jsontext.Value], error) { return who.history(v, r) })
}

func (a actor) history(s timeline.Source, r *historyRequest) (list api.List[jsontext.Value], _ error) {
	c, cursors := a.Conv, api.CursorsOf[timeline.Window]("messages", a.Conv.name, a.User)
	s.Prefetch(c.memberKey(a.User), c.settingsKey(), c.messages().HeadKey())
	reader, err := a.member(s)
	w, cursorErr := cursors.Parse(r.Cursor)
	if err := cmp.Or(err, cursorErr); err != nil {
		return list, err
	}
	expired := c.expired(s)
	if r.Cursor == "" {
		w = a.firstWindow(s, reader, r)
	}
	if w.Last.Seq > reader.Hidden && !expired.Has(w.Last.Seq) && !c.messages().Holds(s, w.Last) {
		return list, problem.CursorExpired.Errorf("a restore has replaced the messages at this cursor: list again")
	}
	w.After = max(w.After, reader.floor())
	page := timeline.PaginateWithout(s, c.messages(), expired, w, r.Size(), func(e timeline.Event[stored]) (listedMessage, int) { return a.listed(s, reader, e) })
	return messageList(s, page.Items, cursors.At(page.Rest), page.More), nil
}

func (a actor) firstWindow(s timeline.Source, reader member, r *historyRequest) timeline.Window {
	w := timeline.Before(0)
	switch {
	case r.Around != nil:
		w.Before = a.lastOfHalf(s, reader, min(*r.Around, math.MaxInt64-1), (r.Size()-1)/2) + 1
	case r.After != nil:
		w = timeline.After(*r.After)
	}
	if r.Before != nil {
		w.Before = *r.Before
	}
	return w
}

// lastOfHalf returns the last of up to n messages after seq that fill no more than half a page.
func (a actor) lastOfHalf(s timeline.Source, reader member, seq uint64, n int) uint64 {
	type sized struct {
		seq   uint64
		bytes int
	}
	after := timeline.After(max(seq, reader.floor()))
	newer := timeline.PaginateWithout(s, a.Conv.messages(), a.Conv.expired(s), after, n, func(e timeline.Event[stored]) (sized, int) {
		_, bytes := a.listed(s, reader, e)
		return sized{e.Seq, bytes}, bytes
	})
	bytes := 0
	for _, m := range newer.Items {
		bytes += m.bytes
		if bytes > timeline.MaxPageBytes/2 {
			break
		}
		seq = m.seq
	}
	return seq
}

// listedMessage is a message as its reader sees it, and everyone whom it names.
type listedMessage struct {
	json  jsontext.Value
	users []string
}

// listed returns an unexpired message for a page and its size there, which is 0 if the reader is not shown it.
func (a actor) listed(s timeline.Source, reader member, e timeline.Event[stored]) (listedMessage, int) {
	if !a.keeps(s, reader, e.Seq) {
		return listedMessage{}, 0
	}
	m := listedMessage{storedOf(e).render(s, a.Conv, a.User), e.Value.users(s, nil)}
	return m, len(m.json) + account.Size(s, m.users...)
}

func messageList(s timeline.Source, messages []listedMessage, cursor string, more bool) api.List[jsontext.Value] {
	list := api.List[jsontext.Value]{NextCursor: cursor, HasMore: more}
	var users []string
	for _, m := range messages {
		list.Items, users = append(list.Items, m.json), append(users, m.users...)
	}
	list.Users = account.Profiles(s, users)
	return list
}

func (s *Service) getMessage(ctx context.Context, caller api.Caller, r *messageRequest) (jsontext.Value, error) {
	in, err := s.messageCommand(ctx, caller, *r)
	if err != nil {
		return nil, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (jsontext.Value, error) {
		_, m, err := in.open(v)
		return m.render(v, in.Conv, in.User), err
	})
}
