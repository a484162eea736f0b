package imserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/bleve"
	"github.com/imserver/imserver/storage/opensearch"
	"github.com/imserver/imserver/timeline"
)

func (s *Server) wireSearch(context.Context) error {
	index, err := s.openIndex()
	if err != nil {
		return fmt.Errorf("--search: %w", err)
	}
	service := search.New(search.Options{
		DB: s.db, Store: s.store, Chat: s.chat, Feeds: s.feeds, Index: index, ShardOwner: timeline.ShardOwner, Log: s.config.Log,
	})
	for i, rules := range s.rules {
		s.rules[i] = service.WatchRepairs(rules)
	}
	s.addChecked(service)
	s.addPersonal(service)
	if index == nil {
		return nil
	}
	s.search = service
	s.onClose(index.Close)
	s.engine.WhileLeading(func(term *timeline.Term) func(context.Context) { return service.Follow(term.Shard, term) })
	s.onStart(func() func() {
		ctx, cancel := context.WithCancel(context.Background())
		var building sync.WaitGroup
		building.Go(func() { service.Build(ctx) })
		return func() { cancel(); building.Wait() }
	})
	promauto.With(s.registry).NewGaugeFunc(
		prometheus.GaugeOpts{Name: "imserver_search_backlog", Help: "Changes in this node's shards that are not yet in the search index."},
		func() float64 { return float64(service.Status().Backlog) })
	return nil
}

// searchStatus is that of this node's shards, or zero while search is off.
func (s *Server) searchStatus() search.Status {
	if s.search == nil {
		return search.Status{}
	}
	return s.search.Status()
}

// openIndex returns nil while search is off.
func (s *Server) openIndex() (words.Index, error) {
	c := &s.config
	embedded := c.Search == "embedded" || c.Search == "" && c.Demo && s.embedded != nil
	dir := filepath.Join(c.Data, datadir.Search)
	// Nothing would take erased words out of an index that is not kept up. The store's lock shows that it is ours.
	if !embedded && !s.offline && s.embedded != nil && c.Data != datadir.InMemory {
		if err := os.RemoveAll(dir); err != nil {
			return nil, fmt.Errorf("delete the embedded index, which is no longer used: %w", err)
		}
	}
	switch {
	case s.offline || c.Search == "" && !embedded:
		return nil, nil
	case !embedded:
		return opensearch.New(c.Search, strings.ToLower(c.Cluster.Keyspace), s.db.Shards)
	case s.embedded == nil:
		return nil, errors.New("with --cassandra it must be the URL of OpenSearch, which all the nodes share")
	}
	if c.Data == datadir.InMemory { // where Bleve would never merge its segments
		dir = filepath.Join(os.TempDir(), "imserver-search-"+rand.Text())
		s.onClose(func() error { return os.RemoveAll(dir) })
	}
	return bleve.New(bleve.Options{Dir: dir, Shards: s.db.Shards(), CheckRoom: s.embedded.CheckRoom, Log: c.Log}), nil
}
