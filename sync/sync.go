// Package sync keeps one timeline for each user, of references to all that is addressed to them, so
// that one cursor brings any device up to date. Import it as imsync.
package sync

import (
	"regexp"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// maxCatchUps bounds the connections that read the store at once, as all do after a restart.
const maxCatchUps = 64

// Service reads users' sync timelines.
type Service struct {
	db        *timeline.DB
	timelines *timeline.Timelines[event]
	types     map[string]*Type // fixed once the DB starts
	catchUps  timeline.Turns
	settler   *settler
}

// New returns a service that keeps events for retention.
func New(db *timeline.DB, retention time.Duration) *Service {
	kind := events
	kind.Retention = retention
	return &Service{
		db: db, timelines: timeline.Declare(db, kind), types: map[string]*Type{}, catchUps: make(timeline.Turns, maxCatchUps),
		settler: newSettler(db),
	}
}

// event is the name of a Type, and the reference that it fills in.
type event struct {
	name string
	ref  []byte
}

var events = timeline.Kind[event]{Name: "sync", Author: timeline.Nobody[event], Layout: &timeline.Layout[event]{
	Owner: account.Owner, Directory: account.Directory,
	Encode: func(e event) []byte { return codec.EncodeWith(e.name, e.ref) },
	Decode: func(body []byte) (e event) {
		e.name, e.ref = codec.DecodeFront[string](body)
		return e
	},
}}

// HeadKey names the row that Type.Append reads.
func HeadKey(user string) timeline.Key { return events.Of(account.Owner(user)).HeadKey() }

// Type is one type of event. Only a reference is stored; the data is read, and authorised, on the way out.
type Type struct {
	// Name is the type on the wire. It is stored with each event.
	Name string
	// Data is a value whose type describes what Fill returns, as api.Description explains.
	Data any
	// Fill returns the event's data as JSON, or nil if the user may no longer see it.
	// It is called as by timeline.Map.
	Fill func(s timeline.Source, user string, ref []byte) []byte
	// Superseded may report whether a later event, which the user has or is sure to get, makes this one needless.
	Superseded func(s timeline.Source, ref []byte) bool

	observer func(tx *timeline.Tx, user string, seq uint64)
}

// The types of the events that stand in for others, and have no data.
const (
	// Redacted is for one that its user may no longer see.
	Redacted = "redacted"
	// Superseded is for one that a later event makes needless.
	Superseded = "superseded"
)

var typeName = regexp.MustCompile(`^[\w.]+$`)

// Define registers a type, before the DB starts.
func (s *Service) Define(t Type) *Type {
	if s.types[t.Name] != nil || !typeName.MatchString(t.Name) || t.Name == Redacted || t.Name == Superseded {
		panic("sync: the event type " + t.Name + " is taken, or is not letters, digits, dots and underscores")
	}
	s.types[t.Name] = &t
	return &t
}

// Events describes the types defined so far.
func (s *Service) Events() []api.Event {
	all := []api.Event{{By: api.BySync, Name: Redacted, Data: api.Empty{}}, {By: api.BySync, Name: Superseded, Data: api.Empty{}}}
	for _, t := range s.types {
		all = append(all, api.Event{By: api.BySync, Name: t.Name, Data: t.Data})
	}
	return all
}

// Append adds an event to a user's timeline; tx must hold the user's slot. preview is what Fill would
// return now, which saves the user's connections a read. It may be nil.
func (t *Type) Append(tx *timeline.Tx, user string, ref, preview []byte) {
	owner := account.Owner(user)
	e := events.Of(owner).Append(tx, event{t.Name, ref})
	push := bus.Message{Topic: account.TopicOf(owner), Kind: bus.Event, Seq: e.Seq}
	if preview != nil {
		push.ID, push.Type, push.Data = uint64(e.ID), t.Name, preview
	}
	tx.Publish(push)
	if t.observer != nil {
		t.observer(tx, user, e.Seq)
	}
}

// Observe has observer shown each new event of a type that is defined, in its commit. A type has one observer,
// set before the DB starts.
func (s *Service) Observe(name string, observer func(tx *timeline.Tx, user string, seq uint64)) {
	s.types[name].observer = observer
}

// Event returns the type and the data of one of a user's events. data is nil if it is gone, or they may no longer see it.
func (s *Service) Event(from timeline.Source, user string, seq uint64) (name string, data []byte) {
	e := events.Of(account.Owner(user)).Event(from, seq).Value
	if t := s.types[e.name]; t != nil {
		data = t.Fill(from, user, e.ref)
	}
	return e.name, data
}

// Personal returns what sync keeps of a user, which is only references.
func (s *Service) Personal() []personal.Part {
	return []personal.Part{{Name: "sync", Clear: func(tx *timeline.Tx, user string) { personal.Empty(tx, s.timelines.Of(user)) }}}
}
