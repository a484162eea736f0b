package notice

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const (
	// Only a user's newest notices can be unread, which bounds both the marks and the count.
	unreadWindow = 10_000
	itemOverhead = 256
)

// lists keeps each user's notices.
type lists struct {
	db                                      *timeline.DB
	deliver, recall                         *timeline.Fanout
	mark                                    *timeline.Command[readMark, api.Empty]
	createdEvent, withdrawnEvent, readEvent *imsync.Type
	settle                                  func(ctx context.Context, user string)
	observer                                *observer // nil unless there is one
}

// delivery is the payload of notice.deliver.
type delivery struct {
	id   timeline.ID
	push bool
}

func newLists(o Options) *lists {
	l := &lists{db: o.DB}
	asStored := func(_ timeline.Source, _ string, ref []byte) []byte { return ref }
	l.createdEvent = o.Sync.Define(imsync.Type{Name: "notice.created", Data: notice{}, Fill: fillCreated})
	l.withdrawnEvent = o.Sync.Define(imsync.Type{Name: "notice.withdrawn", Data: broadcastRequest{}, Fill: func(s timeline.Source, _ string, ref []byte) []byte {
		return timeline.EncodeJSON(s, readRequest{ID: codec.Decode[timeline.ID](ref)})
	}})
	l.readEvent = o.Sync.Define(imsync.Type{Name: "notice.read", Data: readRequest{}, Fill: asStored})

	// No preview goes with a notice: most of a large audience is offline, and it could outlive a withdrawal.
	l.deliver = timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "notice.deliver", Lane: timeline.Bulk, Owner: account.Owner,
		Reads: func(keys []timeline.Key, user string, payload []byte) []timeline.Key {
			if codec.Decode[delivery](payload).push && l.observer != nil {
				keys = append(keys, l.observer.reads(user))
			}
			return append(keys, noticesOf(user).HeadKey(), imsync.HeadKey(user))
		},
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
			d := codec.Decode[delivery](payload)
			if seq := l.add(tx, user, d.id); d.push && l.observer != nil {
				l.observer.land(tx, user, seq)
			}
		},
	})
	l.recall = timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "notice.recall", Lane: timeline.Bulk, Owner: account.Owner,
		Reads: func(keys []timeline.Key, user string, _ []byte) []timeline.Key {
			return append(keys, imsync.HeadKey(user))
		},
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
			l.withdraw(tx, user, codec.Decode[timeline.ID](payload))
		},
	})
	l.mark = timeline.Define(o.DB, "notice.read", func(in *readMark) timeline.Plan { return account.Plan(&in.User) }, l.markRead)
	return l
}

// add returns the notice's seq in the user's list.
func (l *lists) add(tx *timeline.Tx, user string, id timeline.ID) uint64 {
	seq := noticesOf(user).Append(tx, id).Seq
	l.createdEvent.Append(tx, user, codec.Encode(delivered{id, seq}), nil)
	return seq
}

func (l *lists) withdraw(tx *timeline.Tx, user string, id timeline.ID) {
	l.withdrawnEvent.Append(tx, user, codec.Encode(id), nil)
}

type notice struct {
	ID        timeline.ID `json:"id" doc:"The broadcast's ID."`
	CreatedAt api.Time    `json:"created_at" is:"required"`
	Title     string      `json:"title"`
	Text      string      `json:"text"`
	Custom    api.Custom  `json:"custom"`
	ExpiresAt api.Time    `json:"expires_at"`
	Read      bool        `json:"read"`
}

// getNotice is the one way in which a broadcast's content reaches a user.
func getNotice(s timeline.Source, id timeline.ID, read bool) (_ notice, visible bool) {
	p, _ := getStatus(s, id)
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

// delivered is the reference of notice.created.
type delivered struct {
	id  timeline.ID
	seq uint64
}

func fillCreated(s timeline.Source, user string, ref []byte) []byte {
	to := codec.Decode[delivered](ref)
	marks, _ := currentMarks(s, user)
	if n, visible := getNotice(s, to.id, marks.has(to.seq)); visible {
		return timeline.EncodeJSON(s, n)
	}
	return nil
}

type noticeList struct {
	api.List[notice]
	Unread int `json:"unread"`
}

func (l *lists) list(ctx context.Context, c api.Caller, page *api.Page) (noticeList, error) {
	l.settle(ctx, c.User)
	return timeline.Read(ctx, l.db, func(v *timeline.View) (noticeList, error) {
		marks, _ := currentMarks(v, c.User)
		cursors := api.CursorsOf[uint64]("notices", c.User)
		list, err := api.Events(v, cursors, *page, noticesOf(c.User), api.NewestFirstFrom, func(e timeline.Event[timeline.ID]) (notice, int) {
			n, visible := getNotice(v, e.Value, marks.has(e.Seq))
			if !visible {
				return n, 0
			}
			return n, len(v.Get(contentKey(n.ID))) + itemOverhead
		})
		list.Users = map[string]api.Profile{}
		return noticeList{list, countUnread(v, c.User, marks)}, err
	})
}

func countUnread(s timeline.Source, user string, marks readMarks) (unread int) {
	now := api.TimeOf(time.Now())
	for page := (timeline.Paginated[bool]{Rest: timeline.After(marks.through), More: true}); page.More; unread += len(page.Items) {
		page = timeline.Paginate(s, noticesOf(user), page.Rest, api.MaxLimit, func(e timeline.Event[timeline.ID]) (bool, int) {
			if marks.has(e.Seq) {
				return false, 0
			}
			if p, _ := getStatus(s, e.Value); !p.visible(now) {
				return false, 0
			}
			return true, 1
		})
	}
	return unread
}

// readRequest is also the data of the events that name one notice.
type readRequest struct {
	ID   timeline.ID `json:"id,omitzero" doc:"This notice alone."`
	UpTo timeline.ID `json:"up_to,omitzero" doc:"This notice and all received before it."`
}

type readMark struct {
	User    string      `json:"user"`
	Seq     uint64      `json:"seq"`
	Request readRequest `json:"request"`
}

func (l *lists) read(ctx context.Context, c api.Caller, r *readRequest) (api.Empty, error) {
	l.settle(ctx, c.User)
	seq, err := timeline.Read(ctx, l.db, func(v *timeline.View) (uint64, error) { return findNotice(v, c.User, max(r.ID, r.UpTo)) })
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
	for last := newest; last > floor; last -= min(api.MaxLimit, last) {
		for _, e := range t.Events(s, max(floor, last-min(api.MaxLimit, last))+1, last) {
			if e.Value == id {
				return e.Seq, nil
			}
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

// What follows is how push follows notices and reads them.

type observer struct {
	reads func(user string) timeline.Key
	land  func(tx *timeline.Tx, user string, seq uint64)
}

// withDevices returns those of some users to whom a notice could be pushed.
func (l *lists) withDevices(s timeline.Source, users []string) []string {
	if l.observer == nil {
		return nil
	}
	return timeline.Filter(s, users, func(user string) bool { return s.Get(l.observer.reads(user)) != nil })
}

// ObservePushed has land called, in the commit that adds it to a user's list, for each notice whose broadcast
// has push set. reads names a row that land is sure to read, and without which it has nothing to do.
// It is called once, before the DB starts.
func (s *Service) ObservePushed(reads func(user string) timeline.Key, land func(tx *timeline.Tx, user string, seq uint64)) {
	s.lists.observer = &observer{reads, land}
}

// Summary is what an alert needs of a notice.
type Summary struct {
	ID          timeline.ID
	Title, Text string
	ExpiresAt   api.Time
}

// Unread returns the notice at seq in a user's list, unless it is read, withdrawn or expired.
func Unread(s timeline.Source, user string, seq uint64) (Summary, bool) {
	marks, _ := currentMarks(s, user)
	n, visible := getNotice(s, noticesOf(user).Event(s, seq).Value, marks.has(seq))
	return Summary{n.ID, n.Title, n.Text, n.ExpiresAt}, visible && !n.Read
}
