// Package search finds messages and posts by their words.
//
// The index is derived, and has a part for each shard. These keep it true:
//
//   - While a shard has a build record, each command that changes a text adds its key to the shard's log. A node
//     with search off removes the record instead, and so does a repair. One from an earlier sharding counts as none.
//   - The shard's leader follows the log. It indexes what each key holds by then, so a repeat is harmless,
//     and keeps its checkpoint in the part.
//   - Without a record, or with a checkpoint that is not of that build and that log, it makes a new record and
//     then walks the store. What changes meanwhile is in the log.
//   - The index only suggests. Each hit is read from the store, and checked against the query and the reader.
package search

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/reach"
)

// Options are what search is made from.
type Options struct {
	DB    *timeline.DB
	Reach reach.Rules
	Store timeline.Store
	Chat  *conversation.Service
	Feeds *feed.Service
	// Index is nil while search is off.
	Index   words.Index
	Metrics prometheus.Registerer
}

// Service is the feature.
type Service struct {
	options Options
	// possible has every shard that there can be.
	possible []shard
	// followers has one for each shard that this node leads, and nil for the others.
	followers [timeline.Slots]atomic.Pointer[follower]
	builds    chan *building
	writes    atomic.Uint64 // that this node has logged
}

// New declares search on a DB that has not started.
func New(o Options) *Service {
	s := &Service{options: o, builds: make(chan *building)}
	timeline.Declare(o.DB, logKind)
	for number := range timeline.Slots {
		owner := timeline.ShardOwner(number)
		s.possible = append(s.possible, shard{o.DB, number, owner.Key("search"), logKind.Of(owner)})
	}
	o.Chat.Observe(func(tx *timeline.Tx, c conversation.Change) {
		if c.Type == conversation.Sent || c.Type == conversation.Rewritten || c.Type == conversation.Imported {
			s.changed(tx, subject{c.Conv, c.Seq})
		}
	})
	o.Feeds.Observe(func(tx *timeline.Tx, id timeline.ID) { s.changed(tx, subject{number: uint64(id)}) })
	if o.Index != nil {
		o.DB.WhileLeading(s.follow)
		promauto.With(o.Metrics).NewGaugeFunc(
			prometheus.GaugeOpts{Name: "imserver_search_backlog", Help: "Changes in this node's shards that are not yet in the search index."},
			func() float64 { return float64(s.Status().Backlog) })
	}
	return s
}

// Start builds the index of each shard that needs it, in the background.
func (s *Service) Start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var building sync.WaitGroup
	if s.options.Index != nil {
		building.Go(func() { s.buildParts(ctx) })
	}
	return func() { cancel(); building.Wait() }
}

func (s *Service) shards() []shard { return s.possible[:s.options.DB.Shards()] }

// Operations returns search's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("search", api.Op("search", "GET /v1/search", s.search).Names(api.Lists, "conv", "from").
		Returns(api.AnyOf{messageResults{}, postResults{}}).
		Doc("Find messages or posts by their words, newest first. Only what the caller may read now is found."))
}
