package imserver

import (
	"context"

	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/feed/inbox"
)

func (s *Server) wireFeeds(context.Context) error {
	s.feeds = feed.New(feed.Options{
		DB: s.db, Hub: s.hub, Accounts: s.accounts, Sync: s.sync, Webhooks: s.webhooks, Files: s.files, Reader: s.feedRows, Inboxes: s.openInboxes(),
		Log: s.config.Log, Metrics: s.registry, HotFollowers: uint64(max(s.config.FeedHotFollowers, 0)), ByCost: s.config.FeedHotFollowers == 0,
		CacheBytes: s.config.cacheBytes(feedCache),
	})
	s.onClose(s.feeds.Close)
	s.addChecked(s.feeds)
	s.addPersonal(s.feeds)
	return nil
}

func (s *Server) openInboxes() (inboxes inbox.Store) {
	if s.redis != nil {
		inboxes = s.redis.Inboxes()
	} else {
		inboxes = inbox.NewMemory(s.config.cacheBytes(inboxCache))
	}
	if wrap := s.hooks.WrapInboxes; wrap != nil {
		return wrap(inboxes)
	}
	return inboxes
}
