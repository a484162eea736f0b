package imserver

import (
	"context"

	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/internal/rowcache"
	"github.com/imserver/imserver/timeline"
)

func (s *Server) wireFeeds(context.Context) error {
	s.feeds = feed.New(feed.Options{
		DB: s.db, Hub: s.hub, Accounts: s.accounts, Sync: s.sync, Webhooks: s.webhooks, Files: s.files, Reader: s.cachedRows, Inboxes: s.openInboxes(),
		Log: s.config.Log, Metrics: s.registry, HotFollowers: uint64(max(s.config.FeedHotFollowers, 0)), ByCost: s.config.FeedHotFollowers == 0,
	})
	s.onClose(s.feeds.Close)
	s.addChecked(s.feeds)
	s.addPersonal(s.feeds)
	return nil
}

// What an embedded server keeps in memory for feeds, at most.
const (
	embeddedInboxBytes = 256 << 20 // about 60,000 full inboxes
	embeddedRowBytes   = 64 << 20
)

// cacheRows sets what feeds and accounts are read from, and returns the store that the engine must commit through.
// A cluster gets no cache, since a node does not see the other nodes' commits.
func (s *Server) cacheRows() timeline.Store {
	if s.shared != nil {
		s.cachedRows = s.store
		return s.store
	}
	cache := rowcache.New(s.store, embeddedRowBytes)
	s.cachedRows = cache.Reader()
	return cache
}

func (s *Server) openInboxes() (inboxes inbox.Store) {
	if s.redis != nil {
		inboxes = s.redis.Inboxes()
	} else {
		inboxes = inbox.NewMemory(embeddedInboxBytes)
	}
	if wrap := s.hooks.WrapInboxes; wrap != nil {
		return wrap(inboxes)
	}
	return inboxes
}
