package push

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// sortEvery lets a busy shard's changes share a turn.
	sortEvery = 100 * time.Millisecond
	// A turn sorts sortChunk changes at a time, until it has done sortChanges or has looked at sortUsers.
	sortChunk, sortChanges, sortUsers = 32, 1024, 2048
	// trimEvery is how many sorted changes are dropped together.
	trimEvery = 256
)

// change is a message that was sent, or with a reader, their read mark.
type change struct {
	conv   string
	seq    uint64
	reader string
}

var changeKind = timeline.Kind[change]{
	Name: "pushes", Author: func(e timeline.Event[change]) string { return e.Value.reader },
	Layout: &timeline.Layout[change]{Encode: codec.Encode[change], Decode: codec.Decode[change]},
}

// sorter finds who is to be pushed for each change. It consumes one log for each shard,
// so a message that is for nobody's device costs one small row and a share of a turn.
type sorter struct {
	db       *timeline.DB
	online   func(context.Context, []string) []bool
	delay    time.Duration
	queues   *queues
	consumer *timeline.Consumer[change, checkpoint]
	// delayed looks again at those who were connected, once they have had time to mark their messages.
	delayed *timeline.Job[[]delivery]
}

type checkpoint struct {
	Slot   timeline.Slot `json:"slot"`
	Sorted uint64        `json:"sorted"`
}

// delivery is an item and the users whom it is for.
type delivery struct {
	Item  item     `json:"item"`
	Users []string `json:"users"`
}

func newSorter(o Options, queues *queues) *sorter {
	timeline.Declare(o.DB, changeKind)
	s := &sorter{db: o.DB, online: o.Online, delay: cmp.Or(o.Delay, DefaultDelay), queues: queues}
	s.consumer = timeline.NewConsumer(o.DB, timeline.ConsumerSpec[change, checkpoint]{
		Name: "push.sort", Turn: s.sortSome, TrimEvery: trimEvery,
		Lane: timeline.Feed, // not Notify, which may drop a job
		Log: func(_ timeline.Source, at checkpoint) (timeline.Timeline[change], uint64) {
			return changesIn(at.Slot), at.Sorted
		},
		Flag: func(at checkpoint) timeline.Key { return sortingKey(at.Slot) },
	})
	s.delayed = timeline.NewJob(o.DB, "push.delayed", timeline.Notify, s.recheck)
	return s
}

func changesIn(slot timeline.Slot) timeline.Timeline[change] { return changeKind.Of(slotOwners[slot]) }

func (s *sorter) note(tx *timeline.Tx, c conversation.Change) {
	if c.Type != conversation.Sent && c.Type != conversation.Read || !isOn(tx) {
		return
	}
	noted := change{conv: c.Conv, seq: c.Seq}
	if c.Type == conversation.Read {
		noted.reader = c.User
	}
	slot := firstSlot(tx)
	seq := changesIn(slot).Append(tx, noted).Seq
	s.consumer.Wake(tx, checkpoint{slot, seq - 1})
}

// sorted is what one or more changes come to.
type sorted struct {
	alerts []delivery
	// readers have less unread than they had, and a badge that may show more.
	readers []string
	// latest is when the last alert's message was sent.
	latest time.Time
	// last is the last change that was sorted, if any was.
	last uint64
}

func (s *sorter) sortSome(ctx context.Context, at checkpoint) (timeline.Step[checkpoint], error) {
	step := timeline.Step[checkpoint]{Next: at}
	found, err := timeline.Read(ctx, s.db, func(v *timeline.View) (sorted, error) {
		found := sortFirst(v, s.consumer.Batch(v, at, sortChanges))
		if found.last > 0 && found.last == changesIn(at.Slot).Head(v).Seq {
			step.Wait = sortEvery
		}
		return found, nil
	})
	if err != nil {
		return step, err
	}
	now, later := s.splitByPresence(ctx, found.alerts)
	now = append(now, delivery{item{Type: badgeItem}, slices.Compact(slices.Sorted(slices.Values(found.readers)))})
	step.Next.Sorted, step.Weight = max(at.Sorted, found.last), weigh(now)
	step.Commit = func(tx *timeline.Tx) error {
		s.queues.send(tx, now)
		if len(later) > 0 {
			s.delayed.StartAt(tx, at.Slot, later, found.latest.Add(s.delay))
		}
		return nil
	}
	return step, nil
}

// sortFirst sorts as many of the changes as one turn may.
func sortFirst(v *timeline.View, changes []timeline.Event[change]) (all sorted) {
	users := 0
	for chunk := range slices.Chunk(changes, sortChunk) {
		audiences := timeline.Map(v, chunk, func(e timeline.Event[change]) audience { return audienceOf(v, e) })
		taken := 0
		for ; taken < len(chunk) && users < sortUsers; taken++ {
			users, all.last = users+len(audiences[taken].members), chunk[taken].Seq
		}
		all.add(v, audiences[:taken])
		if users >= sortUsers || v.Failed() {
			break
		}
	}
	return all
}

// audience is everyone whom a change may concern.
type audience struct {
	item    item
	sent    time.Time
	members []string
	reader  string // who has read the conversation, by marking it or by writing in it
}

func audienceOf(s timeline.Source, e timeline.Event[change]) audience {
	c := e.Value
	if e.Empty || c.reader != "" || time.Since(e.ID.Time()) > maxAge {
		return audience{reader: c.reader}
	}
	content, pushed := pushedContent(s, c.conv, c.seq)
	if !pushed {
		return audience{}
	}
	return audience{item{Type: messageItem, Conv: c.conv, Seq: c.seq}, e.ID.Time(), conversation.Audience(s, c.conv, c.seq), content.From}
}

func (all *sorted) add(v *timeline.View, audiences []audience) {
	var alerts []delivery
	for _, a := range audiences {
		if len(a.members) > 0 {
			alerts, all.latest = append(alerts, delivery{a.item, a.members}), a.sent
		}
	}
	all.alerts = append(all.alerts, stillDue(v, alerts)...)
	for i, stale := range timeline.Map(v, audiences, func(a audience) bool { return a.reader != "" && mayShowBadge(v, a.reader) }) {
		if stale {
			all.readers = append(all.readers, audiences[i].reader)
		}
	}
}

// stillDue keeps, of each message's users, those who have a device and are to be pushed.
func stillDue(v *timeline.View, alerts []delivery) (due []delivery) {
	type pair struct {
		alert int
		user  string
	}
	var pairs []pair
	kept := make([]delivery, len(alerts))
	for i, alert := range alerts {
		kept[i].Item = alert.Item
		for _, user := range alert.Users {
			pairs = append(pairs, pair{i, user})
		}
	}
	wanted := timeline.Map(v, pairs, func(p pair) bool {
		return v.Get(devicesKey(p.user)) != nil && awaits(v, p.user, alerts[p.alert].Item)
	})
	for i, p := range pairs {
		if wanted[i] {
			kept[p.alert].Users = append(kept[p.alert].Users, p.user)
		}
	}
	return slices.DeleteFunc(kept, func(p delivery) bool { return len(p.Users) == 0 })
}

func (s *sorter) splitByPresence(ctx context.Context, alerts []delivery) (away, connected []delivery) {
	if len(alerts) == 0 || s.delay < 0 {
		return alerts, nil
	}
	var users []string
	for _, alert := range alerts {
		users = append(users, alert.Users...)
	}
	online := s.online(ctx, users)
	for _, alert := range alerts {
		byPresence := map[bool][]string{}
		for i, user := range alert.Users {
			byPresence[online[i]] = append(byPresence[online[i]], user)
		}
		online = online[len(alert.Users):]
		away = append(away, delivery{alert.Item, byPresence[false]})
		if len(byPresence[true]) > 0 {
			connected = append(connected, delivery{alert.Item, byPresence[true]})
		}
	}
	return away, connected
}

func (s *sorter) recheck(ctx context.Context, alerts []delivery) (timeline.Slice, error) {
	due, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]delivery, error) { return stillDue(v, alerts), nil })
	return timeline.Slice{Weight: weigh(due), Commit: func(tx *timeline.Tx) error { s.queues.send(tx, due); return nil }}, err
}

func weigh(deliveries []delivery) (users int) {
	for _, p := range deliveries {
		users += len(p.Users)
	}
	return users
}
