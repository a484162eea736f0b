// Package webhook tells the application's backend of events, at least once, signed as the Standard
// Webhooks specification says. What is stored of an event is only a reference, so what is sent is the
// state at the time of sending.
//
// Every endpoint has a queue of its own, so one that hangs holds up no other. The main URL, which is
// --webhook-url, is an endpoint too.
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
	"github.com/imserver/imserver/timeline/codec"
)

// mainTypes are all that the main URL is ever sent, since its receivers may know no others.
var mainTypes = []string{"message.created", "message.updated", "post.created", "comment.created", "friend.updated", "broadcast.done"}

// Sender posts events to endpoints. It does not change once the DB has started.
type Sender struct {
	db        *timeline.DB
	endpoints []*endpoint // the main URL first, if there is one
	types     map[string]*eventType
	events    []api.Event

	fanout   *timeline.Fanout
	consumer *timeline.Consumer[event, sending]
	retry    *timeline.Job[retrying]
	resume   *timeline.Command[string, api.Empty]
}

// New returns a sender whose main URL is mainURL, unless that is empty. Each secret that is not empty signs its requests.
func New(db *timeline.DB, mainURL, secret string, oldSecrets ...string) (*Sender, error) {
	s := &Sender{db: db, types: map[string]*eventType{}}
	s.defineQueues()
	if mainURL == "" {
		return s, nil
	}
	if !api.IsWebURL(mainURL) {
		return nil, errors.New("--webhook-url must be an http or https URL")
	}
	signer, wellFormed := NewSigner(secret, oldSecrets...)
	if !wellFormed {
		return nil, errors.New("--webhook-secret" + secretAdvice)
	}
	s.endpoints = []*endpoint{newEndpoint(Endpoint{Name: mainName, URL: mainURL, Events: mainTypes}, signer)}
	db.ExtendLaneStatus(s.reportMainURL)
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
}

// Define registers a type of event. data is a value whose type describes the event's data, as
// api.Description explains. fill reads that for each attempt, and returns nil if there is no longer anything to tell.
func Define[Ref any](s *Sender, name string, data any, fill func(context.Context, Ref) (any, error)) *Type[Ref] {
	t := &eventType{name: name, fill: func(ctx context.Context, stored jsontext.Value) (any, error) {
		var ref Ref
		if err := json.Unmarshal(stored, &ref); err != nil {
			return nil, err
		}
		return fill(ctx, ref)
	}}
	if slices.Contains(mainTypes, name) && s.endpoint(mainName) != nil {
		t.endpoints = []string{mainName}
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
	e := event{Type: t.name, ID: tx.NewID(slot), Created: api.TimeOf(tx.Now()), Ref: timeline.EncodeJSON(tx, ref)}
	t.sender.fanout.Send(tx, t.endpoints, codec.Encode(e), nil)
}

// QueueForMainURL is Emit for an event that already has its ID and time, and is for the main URL alone.
func (s *Sender) QueueForMainURL(tx *timeline.Tx, eventType string, id timeline.ID, created api.Time, ref jsontext.Value) {
	s.fanout.Send(tx, []string{mainName}, codec.Encode(event{Type: eventType, ID: id, Created: created, Ref: ref}), nil)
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
		if err := s.add(config); err != nil {
			return fmt.Errorf("--webhooks, endpoint %q: %w", config.Name, err)
		}
	}
	return nil
}
