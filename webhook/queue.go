package webhook

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// An endpoint's events wait in a timeline of its own, which a fan-out fills without any of the lane's workers.
//
//   - While the queue has events, one job sends them, many at a time. So an endpoint holds one worker at most.
//   - The state names that job. Any other does nothing, which lets an admin replace one that is resting.
//   - An event that fails leaves the queue, and joins its end again when its wait is over.

const (
	maxAge       = 24 * time.Hour
	maxRetryWait = time.Hour
	// maxRest is how often a queue that may not be sent is looked at, to drop what has grown old.
	maxRest = time.Minute
	// lostAfter is when a job counts as lost: the lane drops those that a long stop has made a day late.
	lostAfter = 10 * time.Minute
	// trimEvery saves the store a range deletion for each event.
	trimEvery = 256
)

// queued is an event as it waits.
type queued struct {
	Type     string      `json:"type"`
	ID       timeline.ID `json:"id"`
	Created  api.Time    `json:"created"`
	Ref      []byte      `json:"ref"`
	Failures uint64      `json:"failures"`
}

var queueKind = timeline.Kind[queued]{
	Name: "webhooks", Author: timeline.Nobody[queued],
	Layout: &timeline.Layout[queued]{Encode: codec.Encode[queued], Decode: codec.Decode[queued]},
}

func ownerOf(endpoint string) timeline.Owner { return timeline.NewOwner("webhook:" + endpoint) }

func queueOf(endpoint string) timeline.Timeline[queued] { return queueKind.Of(ownerOf(endpoint)) }

// queueState is how far an endpoint has got, and what it has asked for.
type queueState struct {
	// Passed is the last event that has left the queue.
	Passed uint64
	// Job is zero while the queue is empty.
	Job               timeline.ID
	Retrying, Dropped uint64
	Disabled          bool
	PausedUntil       api.Time
	// LastError is that of the latest attempt, if it failed.
	LastError string
	later     codec.Rest
}

func stateOf(s timeline.Source, endpoint string) queueState {
	return codec.Decode[queueState](s.Get(ownerOf(endpoint).Key("state")))
}

func putState(tx *timeline.Tx, endpoint string, state queueState) {
	tx.Put(ownerOf(endpoint).Key("state"), codec.Encode(state))
}

type queues struct {
	sender *Sender
	fanout *timeline.Fanout
	sends  *timeline.Job[sending]
	retry  *timeline.Job[retrying]
	enable *timeline.Command[string, api.Empty]
}

type sending struct {
	Endpoint string      `json:"endpoint"`
	Job      timeline.ID `json:"job"`
}

type retrying struct {
	Endpoint string `json:"endpoint"`
	Event    queued `json:"event"`
}

func newQueues(s *Sender) *queues {
	q := &queues{sender: s}
	timeline.Declare(s.db, queueKind)
	q.fanout = timeline.NewFanout(s.db, timeline.FanoutSpec{
		Name: "webhook.queue", Lane: timeline.Webhook, Owner: ownerOf,
		Land: func(tx *timeline.Tx, endpoint string, payload, _ []byte) {
			q.append(tx, endpoint, codec.Decode[queued](payload))
		},
	})
	q.sends = timeline.NewJob(s.db, "webhook.send", timeline.Webhook, q.turn)
	q.retry = timeline.NewJob(s.db, "webhook.retry", timeline.Webhook, func(_ context.Context, r retrying) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			state := stateOf(tx, r.Endpoint)
			state.Retrying -= min(state.Retrying, 1)
			putState(tx, r.Endpoint, state)
			q.append(tx, r.Endpoint, r.Event)
			return nil
		}}, nil
	})
	q.enable = timeline.Define(s.db, "webhook.enable", func(endpoint *string) timeline.Plan {
		return timeline.Plan{Slot: ownerOf(*endpoint).Slot()}
	}, q.runEnable)
	return q
}

func (q *queues) send(tx *timeline.Tx, endpoints []string, eventType string, e event) {
	q.fanout.Send(tx, endpoints, codec.Encode(queued{Type: eventType, ID: e.ID, Created: e.Created, Ref: e.Ref}), nil)
}

func (q *queues) append(tx *timeline.Tx, endpoint string, e queued) {
	queueOf(endpoint).Append(tx, e)
	if state := stateOf(tx, endpoint); state.Job == 0 || tx.Now().Sub(state.Job.Time()) > lostAfter {
		q.schedule(tx, endpoint, state, tx.Now())
	}
}

// schedule stores a state, with a new job if there is anything to send.
func (q *queues) schedule(tx *timeline.Tx, endpoint string, state queueState, at time.Time) {
	state.Job = 0
	if slot := ownerOf(endpoint).Slot(); queueOf(endpoint).Head(tx).Seq > state.Passed {
		state.Job = tx.NewID(slot)
		q.sends.StartAt(tx, slot, sending{endpoint, state.Job}, at)
	}
	putState(tx, endpoint, state)
}

func (q *queues) runEnable(tx *timeline.Tx, endpoint *string) (api.Empty, error) {
	if state := stateOf(tx, *endpoint); state.holdsBack(tx.Now()) {
		state.Disabled, state.PausedUntil = false, 0
		q.schedule(tx, *endpoint, state, tx.Now())
	}
	return api.Empty{}, nil
}

func (s queueState) holdsBack(now time.Time) bool {
	return s.Disabled || s.PausedUntil > api.TimeOf(now)
}
