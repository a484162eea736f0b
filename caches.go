package imserver

import (
	"context"

	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/internal/rowcache"
	"github.com/imserver/imserver/timeline"
)

// The caches, by their parts of Config.CacheMiB. Each part is a MiB unless that is set.
const (
	storeCache  = 256 // Pebble's blocks
	inboxCache  = 256 // about 60,000 full inboxes
	feedCache   = 160 // circles and outboxes
	rowCache    = 64
	writerCache = 64

	defaultCacheMiB = storeCache + inboxCache + feedCache + rowCache + writerCache
	minCacheMiB     = 32
)

func (c *Config) cacheBytes(parts int) int { return c.CacheMiB << 20 / defaultCacheMiB * parts }

// makeEngine also sets what feeds and accounts are read from.
func (s *Server) makeEngine() {
	c := &s.config
	o := timeline.EngineOptions{Store: s.store, Hub: s.hub, Log: c.Log, Metrics: s.registry, CacheBytes: c.cacheBytes(writerCache), ClockBehind: s.hooks.ClockBehind}
	if s.shared == nil {
		cache := rowcache.New(s.store, c.cacheBytes(rowCache))
		o.Store, s.feedRows, s.accountRows = cache, cache.Reader(), cache.Reader()
		s.engine = timeline.NewEngine(o)
		return
	}
	cache := rowcache.Follow(s.store, s.storedSharding, c.cacheBytes(rowCache), feed.PageRows())
	s.engine, s.feedRows, s.accountRows = timeline.NewEngine(o), cache, s.store // one account costs less to read than to check
	s.engine.BeforeCommit(cache.Record)
}

func (s *Server) storedSharding(ctx context.Context) (timeline.Sharding, error) {
	state, err := s.shared.Journals().State(ctx)
	return state.Sharding, err
}
