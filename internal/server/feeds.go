package server

import (
	"github.com/imserver/imserver/internal/inbox"
	"github.com/imserver/imserver/internal/rowcache"
	"github.com/imserver/imserver/internal/timeline"
)

// What an embedded server keeps in memory for feeds, at most.
const (
	embeddedInboxBytes = 256 << 20 // about 60,000 full inboxes
	embeddedRowBytes   = 64 << 20
)

// cacheForFeeds sets what feeds read from, and returns the store that the engine must commit through.
// A cluster gets no cache, since a node does not see the other nodes' commits.
func (s *Server) cacheForFeeds() timeline.Store {
	if s.cassandra != nil {
		s.feedReader = s.store
		return s.store
	}
	cache := rowcache.New(s.store, embeddedRowBytes)
	s.feedReader = cache.Reader()
	return cache
}

func (s *Server) openInboxes() (inboxes inbox.Store) {
	if s.redis != nil {
		inboxes = s.redis.Inboxes()
	} else {
		inboxes = inbox.NewMemory(embeddedInboxBytes)
	}
	if wrap := s.Config.Test.WrapInboxes; wrap != nil {
		return wrap(inboxes)
	}
	return inboxes
}
