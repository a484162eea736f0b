// Package webhook tells the application's backend of events, at least once, signed as the Standard
// Webhooks specification says. What is stored of an event is only a reference, so what is sent is the
// state at the time of sending.
//
// While the main URL is the only endpoint, each event is a job on the webhook lane. A receiver that hangs
// then takes all of the lane's workers, so once there are others, every endpoint has a queue of its own.
package webhook

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// mainTypes are all that the main URL is ever sent, since its receivers may know no others.
var mainTypes = []string{"message.created", "message.updated", "post.created", "comment.created", "friend.updated", "broadcast.done"}

// Sender posts events to endpoints. It does not change once the DB has started.
type Sender struct {
	db        *timeline.DB
	main      *endpoint   // nil without a main URL
	endpoints []*endpoint // the main one among them
	types     map[string]*eventType
	events    []api.Event
	queues    *queues
}

// New returns a sender whose main URL is mainURL, unless that is empty. Each secret that is not empty signs its requests.
func New(db *timeline.DB, mainURL, secret string, oldSecrets ...string) (*Sender, error) {
	s := &Sender{db: db, types: map[string]*eventType{}}
	s.queues = newQueues(s)
	if mainURL == "" {
		return s, nil
	}
	if !isWebURL(mainURL) {
		return nil, errors.New("--webhook-url must be an http or https URL")
	}
	s.main = newEndpoint(Endpoint{Name: mainName, URL: mainURL, Events: mainTypes})
	s.endpoints = []*endpoint{s.main}
	if !s.main.signWith(secret, oldSecrets...) {
		return nil, errors.New("--webhook-secret" + secretAdvice)
	}
	return s, nil
}

// Type is one type of event, with references of type Ref.
type Type[Ref any] struct {
	*eventType
	sender *Sender
}

type eventType struct {
	name string
	fill func(ctx context.Context, ref jsontext.Value) (any, error)
	// endpoints name those that take it.
	endpoints []string
	// job is nil unless the main URL may take it.
	job *timeline.Job[event]
}

type event struct {
	ID      timeline.ID    `json:"id"`
	Created api.Time       `json:"created"`
	Ref     jsontext.Value `json:"ref"`
}

// Define registers a type of event. data is a value whose type describes the event's data, as
// api.Description explains. fill reads that for each attempt, and returns nil if there is no longer anything to tell.
func Define[Ref any](s *Sender, name string, data any, fill func(context.Context, Ref) (any, error)) *Type[Ref] {
	t := &eventType{name: name, fill: func(ctx context.Context, stored jsontext.Value) (any, error) {
		var ref Ref
		if err := json.Unmarshal(stored, &ref); err != nil {
			return nil, timeline.Permanent(err)
		}
		return fill(ctx, ref)
	}}
	if slices.Contains(mainTypes, name) {
		t.job = timeline.NewJob(s.db, "webhook."+name, timeline.Webhook, func(ctx context.Context, e event) (timeline.Slice, error) {
			return s.sendToMain(ctx, t, e)
		})
		if s.main != nil {
			t.endpoints = []string{mainName}
		}
	}
	s.types[name] = t
	s.events = append(s.events, api.Event{By: api.ByWebhook, Name: name, Data: data})
	return &Type[Ref]{t, s}
}

// Events describes the types defined so far.
func (s *Sender) Events() []api.Event { return s.events }

// Emit commits, with the rest of tx, the duty to send an event. tx must hold the slot.
func (t *Type[Ref]) Emit(tx *timeline.Tx, slot timeline.Slot, ref Ref) {
	if len(t.endpoints) == 0 {
		return
	}
	e := event{tx.NewID(slot), api.TimeOf(tx.Now()), timeline.EncodeJSON(tx, ref)}
	if t.sender.usesQueues() {
		t.sender.queues.send(tx, t.endpoints, t.name, e)
	} else if t.endpoints[0] == mainName {
		t.job.Start(tx, slot, e)
	}
}

func (s *Sender) usesQueues() bool {
	return len(s.endpoints) > 0 && s.endpoints[len(s.endpoints)-1] != s.main
}

// sendToMain is the turn of one event's job. A job from before there were queues joins its queue.
func (s *Sender) sendToMain(ctx context.Context, t *eventType, e event) (timeline.Slice, error) {
	switch {
	case s.main == nil:
		return timeline.Slice{}, errors.New("no --webhook-url is set")
	case s.usesQueues():
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			s.queues.send(tx, []string{mainName}, t.name, e)
			return nil
		}}, nil
	}
	return timeline.Slice{}, s.main.deliver(ctx, t, e)
}

func (s *Sender) endpoint(name string) *endpoint {
	for _, e := range s.endpoints {
		if e.Name == name {
			return e
		}
	}
	return nil
}

// AddEndpoints is called once every type is defined, and before the DB starts.
func (s *Sender) AddEndpoints(endpoints []Endpoint) error {
	if len(endpoints) > maxEndpoints {
		return fmt.Errorf("--webhooks may have at most %d endpoints", maxEndpoints)
	}
	for _, config := range endpoints {
		if err := s.add(newEndpoint(config)); err != nil {
			return fmt.Errorf("--webhooks, endpoint %q: %w", config.Name, err)
		}
	}
	return nil
}
