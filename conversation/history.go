package conversation

import (
	"cmp"
	"context"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/conversation/internal/channel"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/expiry"
	"github.com/imserver/imserver/conversation/internal/membership"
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
	Has    string  `json:"has" is:"enum=image|video|audio|file|link" doc:"Only messages with such an attachment, by its mime, or with a link in their text. It goes with neither after nor around."`
	api.Page
}

func (s *Service) listMessages(ctx context.Context, caller api.Caller, r *historyRequest) (page api.List[jsontext.Value], _ error) {
	who, err := s.actor(ctx, caller, r.Conv)
	read := history
	switch {
	case err != nil:
	case r.Around != nil && (r.Before != nil || r.After != nil):
		err = problem.Invalid.Errorf("around goes with neither before nor after")
	case r.Has != "" && (r.Around != nil || r.After != nil):
		err = problem.Invalid.Errorf("has goes with neither after nor around")
	case r.Has != "":
		read, err = historyHaving, s.awaitRebuilt(ctx, "files and links")
	}
	if err != nil {
		return page, err
	}
	return timeline.Read(ctx, s.options.DB, func(v *timeline.View) (api.List[jsontext.Value], error) { return read(v, who, r) })
}

func history(s timeline.Source, a membership.Actor, r *historyRequest) (list api.List[jsontext.Value], _ error) {
	c, cursors := a.Conv, api.CursorsOf[timeline.Window]("messages", a.Conv.Name, a.User)
	s.Prefetch(membership.Key(c, a.User), c.SettingsKey(), c.Messages().HeadKey())
	reader, err := a.Visitor(s)
	w, cursorErr := cursors.Parse(r.Cursor)
	if err := cmp.Or(err, cursorErr); err != nil {
		return list, err
	}
	expired := expiry.Expired(s, c)
	if r.Cursor == "" {
		w = firstWindow(s, a, reader, r)
	}
	if w.Last.Seq > reader.Hidden && !expired.Has(w.Last.Seq) && !c.Messages().Holds(s, w.Last) {
		return list, problem.CursorExpired.Errorf("a restore has replaced the messages at this cursor: list again")
	}
	w.After = max(w.After, reader.Floor())
	page := timeline.PaginateWithout(s, c.Messages(), expired, w, r.Size(), func(e timeline.Event[conv.Stored]) (listedMessage, int) { return listMessage(s, a, reader, e) })
	return messageList(s, page.Items, cursors.At(page.Rest), page.More), nil
}

func firstWindow(s timeline.Source, a membership.Actor, reader membership.Member, r *historyRequest) timeline.Window {
	w := timeline.Before(0)
	switch {
	case r.Around != nil:
		w.Before = lastOfHalf(s, a, reader, min(*r.Around, math.MaxInt64-1), (r.Size()-1)/2) + 1
	case r.After != nil:
		w = timeline.After(*r.After)
	}
	if r.Before != nil {
		w.Before = *r.Before
	}
	return w
}

// lastOfHalf returns the last of up to n messages after seq that fill no more than half a page.
func lastOfHalf(s timeline.Source, a membership.Actor, reader membership.Member, seq uint64, n int) uint64 {
	type sized struct {
		seq   uint64
		bytes int
	}
	after := timeline.After(max(seq, reader.Floor()))
	newer := timeline.PaginateWithout(s, a.Conv.Messages(), expiry.Expired(s, a.Conv), after, n, func(e timeline.Event[conv.Stored]) (sized, int) {
		_, bytes := listMessage(s, a, reader, e)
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

// listMessage returns an unexpired message for a page and its size there, which is 0 if the reader is not shown it.
func listMessage(s timeline.Source, a membership.Actor, reader membership.Member, e timeline.Event[conv.Stored]) (listedMessage, int) {
	if !a.Keeps(s, reader, e.Seq) {
		return listedMessage{}, 0
	}
	m := listedMessage{render(s, conv.StoredOf(e), a.Conv, a.User), usersIn(s, e.Value)}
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
	return readAs(ctx, s, caller, r.Conv, func(v *timeline.View, who membership.Actor) (jsontext.Value, error) {
		_, m, err := who.Open(v, r.Seq)
		return render(v, m, who.Conv, who.User), err
	})
}

type channelSyncRequest struct {
	convRequest
	api.Page
	api.Wait
}

func (s *Service) syncChannel(ctx context.Context, caller api.Caller, r *channelSyncRequest) (channel.Page, error) {
	who, err := s.actor(ctx, caller, r.Conv)
	if err == nil && who.Conv.Kind != conv.Channel {
		err = problem.Invalid.Errorf("only a channel has a sync of its own")
	}
	if err != nil {
		return channel.Page{}, err
	}
	return s.channels.Sync(ctx, who, r.Page, r.Wait)
}
