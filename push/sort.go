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
	// crowdPage is how many of a channel's members are looked at together.
	crowdPage = 512
)

// change is a message that was sent, or with a reader, only a reason to look at their badge.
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
	crowds  *timeline.Job[crowd]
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

// crowd is the job that goes through the rest of a channel's members for one message, a page at a time.
type crowd struct {
	Slot timeline.Slot `json:"slot"`
	Item item          `json:"item"`
	Sent time.Time     `json:"sent"`
	From uint64        `json:"from"`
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
	s.crowds = timeline.NewJob(o.DB, "push.crowd", timeline.Bulk, s.sortCrowd)
	return s
}

func changesIn(slot timeline.Slot) timeline.Timeline[change] { return changeKind.Of(slotOwners[slot]) }

func (s *sorter) note(tx *timeline.Tx, c conversation.Change) {
	if c.Type != conversation.Sent || !isOn(tx) {
		return
	}
	slot := firstSlot(tx)
	seq := changesIn(slot).Append(tx, change{conv: c.Conv, seq: c.Seq}).Seq
	s.consumer.Wake(tx, checkpoint{slot, seq - 1})
}

// sorted is what one or more changes come to.
type sorted struct {
	alerts []delivery
	// badges are the users who get no alert, and whose badge may no longer be their total.
	badges []string
	crowds []crowd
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
	slice := s.dispatch(ctx, at.Slot, found)
	step.Next.Sorted, step.Weight, step.Commit = max(at.Sorted, found.last), slice.Weight, slice.Commit
	return step, nil
}

// dispatch returns the commit that queues what was found, and starts the jobs for the rest.
func (s *sorter) dispatch(ctx context.Context, slot timeline.Slot, found sorted) timeline.Slice {
	now, later := s.splitByPresence(ctx, found.alerts)
	now = append(now, badgesFor(found.badges))
	return timeline.Slice{Weight: weigh(now), Commit: func(tx *timeline.Tx) error {
		s.queues.send(tx, now)
		if len(later) > 0 {
			s.delayed.StartAt(tx, slot, later, found.latest.Add(s.delay))
		}
		for _, rest := range found.crowds {
			rest.Slot = slot
			s.crowds.Start(tx, slot, rest)
		}
		return nil
	}}
}

func badgesFor(users []string) delivery {
	return delivery{item{Type: badgeItem}, slices.Compact(slices.Sorted(slices.Values(users)))}
}

func (s *sorter) sortCrowd(ctx context.Context, job crowd) (timeline.Slice, error) {
	found, err := timeline.Read(ctx, s.db, func(v *timeline.View) (found sorted, _ error) {
		if _, pushed := pushedContent(v, job.Item.Conv, job.Item.Seq); pushed {
			a := audience{item: job.Item, sent: job.Sent}
			a.members, a.next = conversation.Crowd(v, job.Item.Conv, job.Item.Seq, job.From, crowdPage)
			found.add(v, []audience{a})
		}
		return found, nil
	})
	return s.dispatch(ctx, job.Slot, found), err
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
	reader  string   // who has read the conversation, by marking it or by writing in it
	next    uint64   // where a channel's crowd goes on, if it does
	quiet   []string // whose total it may raise with no alert
}

func audienceOf(s timeline.Source, e timeline.Event[change]) audience {
	c := e.Value
	if e.Empty || c.reader != "" || time.Since(e.ID.Time()) > maxAge {
		return audience{reader: c.reader}
	}
	content, pushed := pushedContent(s, c.conv, c.seq)
	if content.System == "call" { // which has no alert, and is unread if it was missed
		return audience{quiet: conversation.Audience(s, c.conv, c.seq)}
	}
	if !pushed {
		return audience{}
	}
	others, next := conversation.Crowd(s, c.conv, c.seq, 0, crowdPage)
	return audience{item{Type: messageItem, Conv: c.conv, Seq: c.seq}, e.ID.Time(), append(conversation.Audience(s, c.conv, c.seq), others...), content.From, next, nil}
}

func (all *sorted) add(v *timeline.View, audiences []audience) {
	var alerts []delivery
	for _, a := range audiences {
		if len(a.members) > 0 {
			alerts, all.latest = append(alerts, delivery{a.item, a.members}), a.sent
		}
		all.badges = append(all.badges, a.quiet...)
		if a.next != 0 {
			all.crowds = append(all.crowds, crowd{Item: a.item, Sent: a.sent, From: a.next})
		}
	}
	due, quiet := stillDue(v, alerts)
	all.alerts, all.badges = append(all.alerts, due...), append(all.badges, quiet...)
	for i, stale := range timeline.Map(v, audiences, func(a audience) bool { return a.reader != "" && mayShowBadge(v, a.reader) }) {
		if stale {
			all.badges = append(all.badges, audiences[i].reader)
		}
	}
}

// stillDue keeps, of each message's users, those who have a device and are to be pushed. quiet are the others
// with a device, whose total the message may still have raised.
func stillDue(v *timeline.View, alerts []delivery) (due []delivery, quiet []string) {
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
	standings := timeline.Map(v, pairs, func(p pair) conversation.Standing {
		if v.Get(devicesKey(p.user)) == nil {
			return conversation.Standing{}
		}
		return conversation.StandingOf(v, p.user, alerts[p.alert].Item.Conv, alerts[p.alert].Item.Seq)
	})
	for i, p := range pairs {
		switch standing := standings[i]; {
		case awaits(standing):
			kept[p.alert].Users = append(kept[p.alert].Users, p.user)
		case standing.MaySee && !standing.Muted && !standing.Request:
			quiet = append(quiet, p.user)
		}
	}
	return slices.DeleteFunc(kept, func(p delivery) bool { return len(p.Users) == 0 }), quiet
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
	due, err := timeline.Read(ctx, s.db, func(v *timeline.View) ([]delivery, error) {
		due, quiet := stillDue(v, alerts)
		return append(due, badgesFor(quiet)), nil
	})
	return timeline.Slice{Weight: weigh(due), Commit: func(tx *timeline.Tx) error { s.queues.send(tx, due); return nil }}, err
}

func weigh(deliveries []delivery) (users int) {
	for _, p := range deliveries {
		users += len(p.Users)
	}
	return users
}
