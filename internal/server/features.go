package server

import (
	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/check"
	"github.com/imserver/imserver/internal/files"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/webhook"
	"github.com/imserver/imserver/notice"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/user"
)

// wireFeatures builds every feature on the engine, and the gateway on their operations.
func (s *Server) wireFeatures() error {
	c := &s.Config
	accounts := account.NewRegistry(s.engine)
	webhooks, err := webhook.New(s.dispatcher, c.WebhookURL, c.WebhookSecret)
	if err != nil {
		return err
	}

	sessions, err := s.wireSessions(accounts)
	if err != nil {
		return err
	}
	s.add(user.NewProfiles(s.engine, sessions).Operations())
	s.add(files.New(s.engine, s.dispatcher, s.blobs, c.PublicURL).Operations())

	syncs := imsync.New(s.engine, s.hub, c.Log, c.SyncRetention)
	s.addChecked(syncs)
	s.add(user.NewRelations(s.engine, s.dispatcher, accounts, syncs, webhooks).Operations())

	s.addChecked(notice.New(notice.Options{Engine: s.engine, Dispatcher: s.dispatcher, Accounts: accounts, Sync: syncs, Webhooks: webhooks}))

	s.addChecked(conversation.New(conversation.Options{
		Engine: s.engine, Dispatcher: s.dispatcher, Hub: s.hub, Accounts: accounts, Sync: syncs, Webhooks: webhooks,
		Online: sessions.Online, Committed: func() { s.messages.Add(1) },
	}))

	s.rules = append(s.rules, account.Rules(), relation.Rules())
	feeds := feed.New(feed.Options{
		Engine: s.engine, Dispatcher: s.dispatcher, Hub: s.hub, Accounts: accounts, Sync: syncs, Webhooks: webhooks,
		Reader: s.feedReader, Inboxes: s.openInboxes(), Log: c.Log, Metrics: s.registry, HotFollowers: c.FeedHotFollowers,
	})
	s.onClose(feeds.Close)
	s.addChecked(feeds)

	page := s.wireDemo(sessions)
	s.add(s.monitoring())
	s.gateway = gateway.New(gateway.Options{
		Operations: s.operations, Sessions: sessions, Sync: syncs, Accounts: accounts, Hub: s.hub, Log: c.Log, Metrics: s.registry,
		AdminKey: c.AdminKey, RateLimit: c.RateLimit, AllowedOrigins: c.AllowedOrigins, Timing: c.Test.Timing, Fallback: page,
	})
	return nil
}

func (s *Server) add(operations []api.Operation) { s.operations = append(s.operations, operations...) }

// checkedFeature is one that has rules for imserver check as well as operations.
type checkedFeature interface {
	Operations() []api.Operation
	Rules() check.Rules
}

func (s *Server) addChecked(f checkedFeature) {
	s.add(f.Operations())
	s.rules = append(s.rules, f.Rules())
}
