package push

import (
	"context"
	"slices"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

const (
	// maxQueued bounds what a provider that is away costs. The oldest item gives way.
	maxQueued = 100
	// badgeDelay lets a user's total follow the change, and several changes share one correction.
	badgeDelay = time.Second
	// overdue is when a queue's job is taken to have been dropped.
	overdue = time.Hour
)

// itemType says what an item refers to. The numbers are stored.
type itemType uint8

const (
	messageItem itemType = iota + 1
	noticeItem
	badgeItem
	// ringItem has the ID of a call as its Seq.
	ringItem
	activityItem
)

// item is a reference to something that a device may have to be told.
type item struct {
	Type itemType `json:"type"`
	Conv string   `json:"conv,omitzero"`
	// Seq is a message's, a notice's in its user's list, or an activity's in their sync.
	Seq uint64 `json:"seq,omitzero"`
	// ID and Due are given as it joins a queue.
	ID  timeline.ID `json:"id,omitzero"`
	Due api.Time    `json:"due,omitzero"`
}

// queue is what one device has yet to be told, in order. While it has items, it has a job.
type queue struct {
	Items []item `json:"items,omitempty"`
	// Badge is the last that the device was sent.
	Badge uint64 `json:"badge,omitzero"`
	// Job names the one job that counts, which runs at JobAt. One that was replaced by an earlier does nothing.
	Job   timeline.ID `json:"job,omitzero"`
	JobAt api.Time    `json:"job_at,omitzero"`
	// Hold is a time before which nothing is sent, however new.
	Hold api.Time `json:"hold,omitzero"`
	// Failures counts the attempts in a row that must be repeated, and Waits the turns in a row with no result.
	Failures int                    `json:"failures,omitzero"`
	Waits    int                    `json:"waits,omitzero"`
	Unknown  timeline.UnknownFields `json:",embed"`
}

func queueOf(s timeline.Source, to deviceRef) queue {
	q, _ := timeline.GetJSON[queue](s, queueKey(to.User, to.Device))
	return q
}

// mayShowBadge reports whether any of a user's devices has a badge above zero, or is about to.
func mayShowBadge(s timeline.Source, user string) bool {
	return slices.ContainsFunc(storedDevices(s, user), func(d device) bool {
		q := queueOf(s, deviceRef{user, d.Name})
		return d.hasBadge() && (q.Badge > 0 || len(q.Items) > 0)
	})
}

// queues adds to devices' queues, and keeps their jobs.
type queues struct {
	fanout  *timeline.Fanout
	job     *timeline.Job[queueJob]
	metrics metrics
}

type queueJob struct {
	deviceRef
	ID timeline.ID `json:"id"`
}

func newQueues(db *timeline.DB, metrics metrics, turn func(context.Context, queueJob) (timeline.Slice, error)) *queues {
	qs := &queues{job: timeline.NewJob(db, "push.send", timeline.Notify, turn), metrics: metrics}
	qs.fanout = timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "push.queue", Lane: timeline.Notify, Owner: account.Owner,
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) { qs.add(tx, user, codec.Decode[item](payload)) },
	})
	return qs
}

func (qs *queues) send(tx *timeline.Tx, deliveries []delivery) {
	for _, p := range deliveries {
		qs.fanout.Send(tx, p.Users, codec.Encode(p.Item), nil)
	}
}

// add queues an item for each of a user's devices.
func (qs *queues) add(tx *timeline.Tx, user string, it item) {
	all := storedDevices(tx, user)
	if len(all) == 0 || isBanned(tx, user) {
		return
	}
	for _, d := range all {
		if !d.takes(it) {
			continue
		}
		to := deviceRef{user, d.Name}
		q := queueOf(tx, to)
		if it.Type != badgeItem {
			q.append(tx, user, it, 0)
		}
		// A message's push can outrun its user's total, so its badge is looked at again too.
		if (it.Type == messageItem || it.Type == badgeItem) && d.hasBadge() {
			q.Items = slices.DeleteFunc(q.Items, func(old item) bool { return old.Type == badgeItem })
			q.append(tx, user, item{Type: badgeItem}, badgeDelay)
		}
		if excess := len(q.Items) - maxQueued; excess > 0 {
			q.Items = q.Items[excess:]
			tx.After(func() { qs.metrics.dropped.WithLabelValues(d.Provider).Add(float64(excess)) })
		}
		qs.put(tx, to, q)
	}
}

func (q *queue) append(tx *timeline.Tx, user string, it item, wait time.Duration) {
	it.ID, it.Due = tx.NewID(account.Slot(user)), api.TimeOf(tx.Now().Add(wait))
	q.Items = append(q.Items, it)
}

// put stores a queue, with a job for when it next has something to send.
func (qs *queues) put(tx *timeline.Tx, to deviceRef, q queue) {
	if len(q.Items) > 0 {
		soonest := q.Items[0].Due
		for _, it := range q.Items {
			soonest = min(soonest, it.Due)
		}
		at, slot := max(soonest, q.Hold, api.TimeOf(tx.Now())), account.Slot(to.User)
		if q.Job == 0 || at < q.JobAt || tx.Now().Sub(q.JobAt.Time()) > overdue {
			q.Job, q.JobAt = tx.NewID(slot), at
			qs.job.StartAt(tx, slot, queueJob{to, q.Job}, at.Time())
		}
	}
	timeline.PutJSON(tx, queueKey(to.User, to.Device), q)
}
