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
//   - While the queue has events, its consumer sends them, many at a time. So an endpoint holds one worker at most.
//   - The state names the consumer's job. Any other does nothing, which lets an admin replace one that is waiting.
//   - An event that fails leaves the queue, and joins its end again when its wait is over.

const (
	maxAge       = 24 * time.Hour
	maxRetryWait = time.Hour
	// heldBackEvery is how often a queue that may not be sent is looked at, to drop what has grown old.
	heldBackEvery = time.Minute
	// lostAfter is when a job counts as lost: the lane drops those that a long stop has made a day late.
	lostAfter = 10 * time.Minute
	trimEvery = 256
)

// event is what waits in a queue.
type event struct {
	Type     string      `json:"type"`
	ID       timeline.ID `json:"id"`
	Created  api.Time    `json:"created"`
	Ref      []byte      `json:"ref"`
	Failures uint64      `json:"failures"`
}

var queueKind = timeline.Kind[event]{
	Name: "webhooks", Author: timeline.Nobody[event],
	Layout: &timeline.Layout[event]{Encode: codec.Encode[event], Decode: codec.Decode[event]},
}

func ownerOf(endpoint string) timeline.Owner { return timeline.NewOwner("webhook:" + endpoint) }

func queueOf(endpoint string) timeline.Timeline[event] { return queueKind.Of(ownerOf(endpoint)) }

// queueState is how far an endpoint has got, and what it has asked for.
type queueState struct {
	// Consumed is the last event that has left the queue.
	Consumed uint64
	// Job names the job that may consume the queue.
	Job               timeline.ID
	Retrying, Dropped uint64
	Disabled          bool
	PausedUntil       api.Time
	// LastError is that of the latest attempt, if it failed.
	LastError string
	// LastTurn is when the job was started or last ended a turn.
	LastTurn api.Time
	// FailingSince is when the oldest event was made, of those that have failed since Retrying was last zero.
	FailingSince  api.Time
	unknownFields codec.Rest
}

func stateOf(s timeline.Source, endpoint string) queueState {
	return codec.Decode[queueState](s.Get(ownerOf(endpoint).Key("state")))
}

func putState(tx *timeline.Tx, endpoint string, state queueState) {
	tx.Put(ownerOf(endpoint).Key("state"), codec.Encode(state))
}

// sending names a queue's job. The checkpoint itself is in the queue's state, where any node can read it.
type sending struct {
	Endpoint string      `json:"endpoint"`
	Job      timeline.ID `json:"job"`
}

type retrying struct {
	Endpoint string `json:"endpoint"`
	Event    event  `json:"event"`
}

func (s *Sender) defineQueues() {
	timeline.Declare(s.db, queueKind)
	s.fanout = timeline.NewFanout(s.db, timeline.FanoutSpec{
		Name: "webhook.queue", Lane: timeline.Webhook, Owner: ownerOf,
		Land: func(tx *timeline.Tx, endpoint string, payload, _ []byte) {
			s.enqueue(tx, endpoint, codec.Decode[event](payload))
		},
	})
	s.consumer = timeline.NewConsumer(s.db, timeline.ConsumerSpec[event, sending]{
		Name: "webhook.send", Lane: timeline.Webhook, Turn: s.turn, TrimEvery: trimEvery,
		Log: func(from timeline.Source, job sending) (timeline.Timeline[event], uint64) {
			return queueOf(job.Endpoint), stateOf(from, job.Endpoint).Consumed
		},
		Replaced: func(from timeline.Source, job sending) bool { return stateOf(from, job.Endpoint).Job != job.Job },
	})
	s.retry = timeline.NewJob(s.db, "webhook.retry", timeline.Webhook, func(_ context.Context, r retrying) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			state := stateOf(tx, r.Endpoint)
			state.Retrying -= min(state.Retrying, 1)
			putState(tx, r.Endpoint, state)
			s.enqueue(tx, r.Endpoint, r.Event)
			return nil
		}}, nil
	})
	s.resume = timeline.Define(s.db, "webhook.enable", func(endpoint *string) timeline.Plan {
		return timeline.Plan{Slot: ownerOf(*endpoint).Slot()}
	}, s.runResume)
}

func (s *Sender) enqueue(tx *timeline.Tx, endpoint string, e event) {
	seq, state := queueOf(endpoint).Append(tx, e).Seq, stateOf(tx, endpoint)
	wasIdle, isLost := seq == state.Consumed+1, tx.Now().Sub(state.LastTurn.Time()) > lostAfter
	if wasIdle || isLost {
		s.restart(tx, endpoint, state)
	}
}

// restart stores a state, and replaces the queue's job if it has one.
func (s *Sender) restart(tx *timeline.Tx, endpoint string, state queueState) {
	state.Job, state.LastTurn = tx.NewID(ownerOf(endpoint).Slot()), api.TimeOf(tx.Now())
	putState(tx, endpoint, state)
	if queueOf(endpoint).Head(tx).Seq > state.Consumed {
		s.consumer.Restart(tx, sending{endpoint, state.Job})
	}
}

func (s *Sender) runResume(tx *timeline.Tx, endpoint *string) (api.Empty, error) {
	if state := stateOf(tx, *endpoint); state.holdsBack(tx.Now()) {
		state.Disabled, state.PausedUntil = false, 0
		s.restart(tx, *endpoint, state)
	}
	return api.Empty{}, nil
}

func (s queueState) holdsBack(now time.Time) bool {
	return s.Disabled || s.PausedUntil > api.TimeOf(now)
}
