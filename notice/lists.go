package notice

import (
	"context"
	"time"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
	imsync "github.com/imserver/imserver/sync"
)

const (
	// Only a user's newest notices can be unread, which bounds both the marks and the count.
	unreadWindow = 10_000
	windowChunk  = 500
)

// lists keeps each user's notices.
type lists struct {
	engine          *timeline.Engine
	deliver, recall *dispatch.Route
	mark            *timeline.Command[readMark, api.Empty]
	readEvent       *imsync.Type
}

func newLists(o Options) *lists {
	l := &lists{engine: o.Engine}
	asStored := func(_ timeline.Source, _ string, ref []byte) []byte { return ref }
	createdEvent := o.Sync.Define(imsync.Type{Name: "notice.created", Needs: needsOfCreated, Fill: fillCreated})
	withdrawnEvent := o.Sync.Define(imsync.Type{Name: "notice.withdrawn", Fill: func(s timeline.Source, _ string, ref []byte) []byte {
		return timeline.EncodeJSON(s, readRequest{ID: decodeID(ref)})
	}})
	l.readEvent = o.Sync.Define(imsync.Type{Name: "notice.read", Fill: asStored})

	// No preview goes with a notice: most of a large audience is offline, and it could outlive a withdrawal.
	l.deliver = o.Dispatcher.Route(dispatch.Strategy{
		Name: "notice.deliver", Lane: timeline.Bulk, Inline: true, StandsAlone: true, Owner: account.Owner,
		Needs: func(keys []timeline.Key, user string, _ []byte) []timeline.Key {
			return append(keys, noticesOf(user).HeadKey(), imsync.Needs(user))
		},
		Land: func(tx *timeline.Tx, user string, p dispatch.Parcel) {
			seq := noticesOf(user).Append(tx, p.Payload).Seq
			createdEvent.Append(tx, user, encodeID(decodeID(p.Payload)).Uint(seq), nil)
		},
	})
	l.recall = o.Dispatcher.Route(dispatch.Strategy{
		Name: "notice.recall", Lane: timeline.Bulk, Inline: true, StandsAlone: true, Owner: account.Owner,
		Needs: func(keys []timeline.Key, user string, _ []byte) []timeline.Key {
			return append(keys, imsync.Needs(user))
		},
		Land: func(tx *timeline.Tx, user string, p dispatch.Parcel) { withdrawnEvent.Append(tx, user, p.Payload, nil) },
	})
	l.mark = timeline.Define(o.Engine, "notice.read", func(in *readMark) timeline.Plan {
		return timeline.Plan{Slot: account.Slot(in.User), Needs: []timeline.Key{readMarksKey(in.User), noticesOf(in.User).HeadKey(), imsync.Needs(in.User)}}
	}, l.markRead)
	return l
}

type notice struct {
	ID        timeline.ID `json:"id"`
	CreatedAt api.Time    `json:"created_at"`
	Title     string      `json:"title"`
	Text      string      `json:"text"`
	Custom    api.Custom  `json:"custom"`
	ExpiresAt api.Time    `json:"expires_at"`
	Read      bool        `json:"read"`
}

// getNotice is the one way in which a broadcast's content reaches a user.
func getNotice(s timeline.Source, id timeline.ID, read bool) (_ notice, visible bool) {
	p, _ := getProgress(s, id)
	if !p.visible(api.TimeOf(time.Now())) {
		return notice{}, false
	}
	c, _ := timeline.GetJSON[content](s, contentKey(id))
	return notice{id, max(api.TimeOf(id.Time()), c.SendAt), c.Title, c.Text, c.Custom, p.ExpiresAt, read}, true
}

// currentMarks returns the user's marks, in which all that is older than the window is read.
func currentMarks(s timeline.Source, user string) (_ readMarks, newest uint64) {
	s.Prefetch(readMarksKey(user), noticesOf(user).HeadKey())
	marks, newest := getReadMarks(s, user), noticesOf(user).Head(s).Seq
	marks.through = max(marks.through, newest-min(newest, unreadWindow))
	return marks, newest
}

func needsOfCreated(keys []timeline.Key, user string, ref []byte) []timeline.Key {
	return append(keys, progressKey(decodeID(ref)), contentKey(decodeID(ref)), readMarksKey(user), noticesOf(user).HeadKey())
}

func fillCreated(s timeline.Source, user string, ref []byte) []byte {
	r := codec.Reader(ref)
	id, seq := timeline.ID(r.Uint()), r.Uint()
	marks, _ := currentMarks(s, user)
	if n, visible := getNotice(s, id, marks.has(seq)); visible {
		return timeline.EncodeJSON(s, n)
	}
	return nil
}

type noticeList struct {
	api.List[notice]
	Unread int `json:"unread"`
}

func (l *lists) list(ctx context.Context, c api.Caller, page *api.Page) (noticeList, error) {
	return timeline.Read(ctx, l.engine, func(v *timeline.View) (noticeList, error) {
		marks, newest := currentMarks(v, c.User)
		needs := func(e timeline.Event) []timeline.Key {
			return []timeline.Key{progressKey(decodeID(e.Body)), contentKey(decodeID(e.Body))}
		}
		list, err := newestFirst(v, noticesOf(c.User), timeline.List("notices\x00"+c.User), *page, needs, func(e timeline.Event) (notice, int) {
			n, visible := getNotice(v, decodeID(e.Body), marks.has(e.Seq))
			if !visible {
				return n, 0
			}
			return n, len(v.Get(contentKey(n.ID))) + itemOverhead
		})
		return noticeList{list, countUnread(v, c.User, marks, newest)}, err
	})
}

func countUnread(s timeline.Source, user string, marks readMarks, newest uint64) (unread int) {
	needs := func(e timeline.Event) []timeline.Key {
		if marks.has(e.Seq) {
			return nil
		}
		return []timeline.Key{progressKey(decodeID(e.Body))}
	}
	now := api.TimeOf(time.Now())
	for e := range backwards(s, noticesOf(user), newest, marks.through, windowChunk, needs) {
		if marks.has(e.Seq) {
			continue
		}
		if p, _ := getProgress(s, decodeID(e.Body)); p.visible(now) {
			unread++
		}
	}
	return unread
}

// readRequest is also the data of the events that name one notice.
type readRequest struct {
	ID   timeline.ID `json:"id,omitzero"`
	UpTo timeline.ID `json:"up_to,omitzero"`
}

type readMark struct {
	User    string      `json:"user"`
	Seq     uint64      `json:"seq"`
	Request readRequest `json:"request"`
}

func (l *lists) read(ctx context.Context, c api.Caller, r *readRequest) (api.Empty, error) {
	if (r.ID == 0) == (r.UpTo == 0) {
		return api.Empty{}, problem.Invalid.Errorf("exactly one of id and up_to is required")
	}
	seq, err := timeline.Read(ctx, l.engine, func(v *timeline.View) (uint64, error) { return findNotice(v, c.User, max(r.ID, r.UpTo)) })
	if err != nil {
		return api.Empty{}, err
	}
	return l.mark.Do(ctx, &readMark{c.User, seq, *r})
}

// findNotice returns a notice's seq, or 0 for one that may be older than the window, and so is read.
func findNotice(s timeline.Source, user string, id timeline.ID) (uint64, error) {
	t := noticesOf(user)
	newest := t.Head(s).Seq
	floor := newest - min(newest, unreadWindow)
	for e := range backwards(s, t, newest, floor, windowChunk, func(timeline.Event) []timeline.Key { return nil }) {
		if decodeID(e.Body) == id {
			return e.Seq, nil
		}
	}
	if floor > 0 {
		return 0, nil
	}
	return 0, problem.NotFound.Errorf("notice %s is not in this user's list", id)
}

func (l *lists) markRead(tx *timeline.Tx, in *readMark) (api.Empty, error) {
	marks, _ := currentMarks(tx, in.User)
	switch {
	case in.Request.UpTo != 0 && in.Seq > marks.through:
		marks.through = in.Seq
	case !marks.has(in.Seq):
		marks.beyond[in.Seq] = true
	default:
		return api.Empty{}, nil
	}
	tx.Put(readMarksKey(in.User), marks.encode())
	data := timeline.EncodeJSON(tx, in.Request)
	l.readEvent.Append(tx, in.User, data, data)
	return api.Empty{}, nil
}
