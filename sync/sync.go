// Package sync keeps one timeline for each user, of references to all that is addressed to them, so
// that one cursor brings any device up to date. Import it as imsync.
package sync

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/timeline"
)

// maxCatchUps bounds the connections that read the store at once, as all do after a restart.
const maxCatchUps = 64

// Service reads users' sync timelines and trims them.
type Service struct {
	engine    *timeline.Engine
	hub       *bus.Hub
	log       *zap.Logger
	retention time.Duration
	types     map[string]*Type // fixed once the engine leads any shard
	catchUps  chan struct{}
}

// New returns a service that keeps events for retention.
func New(engine *timeline.Engine, hub *bus.Hub, log *zap.Logger, retention time.Duration) *Service {
	s := &Service{engine: engine, hub: hub, log: log, retention: retention, types: map[string]*Type{}, catchUps: make(chan struct{}, maxCatchUps)}
	engine.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) { s.sweep(ctx, term) }
	})
	return s
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return []api.Operation{api.Op("sync", "GET /v1/sync", s.poll)}
}

func timelineOf(user string) timeline.Timeline {
	return timeline.Timeline{Owner: account.Owner(user), Name: "sync"}
}

// Needs names the row that Type.Append reads.
func Needs(user string) timeline.Key { return timelineOf(user).HeadKey() }

// Type is one type of event. Only a reference is stored; the data is read, and authorised, on the way out.
type Type struct {
	// Name is the type on the wire. It is stored with each event.
	Name string
	// Needs appends the rows that Fill will probably read. It may be nil.
	Needs func(keys []timeline.Key, user string, ref []byte) []timeline.Key
	// Fill returns the event's data as JSON, or nil if the user may no longer see it.
	Fill func(s timeline.Source, user string, ref []byte) []byte
}

// Define registers a type, before the engine leads any shard.
func (s *Service) Define(t Type) *Type {
	s.types[t.Name] = &t
	return &t
}

// Append adds an event to a user's timeline; tx must hold the user's slot. preview is what Fill would
// return now, which saves the user's connections a read. It may be nil.
func (t *Type) Append(tx *timeline.Tx, user string, ref, preview []byte) {
	line := timelineOf(user)
	e := line.Append(tx, append(codec.New(1+len(t.Name)+len(ref)).Text(t.Name), ref...))
	push := bus.Message{Topic: account.TopicOf(line.Owner), Kind: bus.Event, Seq: e.Seq}
	if preview != nil {
		push.ID, push.Type, push.Data = uint64(e.ID), t.Name, preview
	}
	tx.Publish(push)
}
