package imserver

import (
	"cmp"
	"context"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	"github.com/imserver/imserver/importer"
	"github.com/imserver/imserver/notice"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// wireFeatures builds every feature on the DB, and the gateway on their operations.
func (s *Server) wireFeatures(ctx context.Context) error {
	c := &s.config
	s.accounts = account.NewRegistry(s.db, s.accountRows)
	s.hub.Subscribe(ctx, account.ErasureTopic, s.accounts)
	s.rules = append(s.rules, account.Rules(), relation.Rules())
	s.sync = imsync.New(s.db, s.hub, c.Log, c.SyncRetention)
	s.addChecked(s.sync)
	s.addPersonal(s.sync)
	for _, wire := range []func(context.Context) error{
		s.wireTracing, s.wireWebhooks, s.wireSessions, s.wireFiles, s.wireUsers, s.wireNotices, s.wireChat, s.wireAging, s.wireFeeds, s.wireModeration, s.wireSearch, s.wirePush, s.wireErasure,
		s.wireCarriers,
	} {
		if err := wire(ctx); err != nil {
			return err
		}
	}
	s.add((&importer.Importer{DB: s.db, Relations: s.relations, Chat: s.chat, Feeds: s.feeds}).Operations())
	s.add(s.monitoring())
	s.add([]api.Operation{api.Announce(s.sync.Events()...), api.Announce(s.webhooks.Events()...)})
	if c.Setup != nil {
		c.Setup(s)
	}
	return s.wireGateway()
}

func (s *Server) wireTracing(context.Context) (err error) {
	if c := &s.config; c.Traces != nil && !s.offline {
		if s.tracer, err = tracing.New(c.Traces, cmp.Or(c.TraceShare, 0.01), c.Version); err == nil {
			s.onClose(s.tracer.Close)
		}
	}
	return err
}

func (s *Server) wireNotices(context.Context) error {
	s.notices = notice.New(notice.Options{DB: s.db, Accounts: s.accounts, Sync: s.sync, Webhooks: s.webhooks})
	s.addChecked(s.notices)
	s.addPersonal(s.notices)
	return nil
}

func (s *Server) wireChat(context.Context) error {
	s.chat = conversation.New(conversation.Options{
		DB: s.db, Hub: s.hub, Accounts: s.accounts, Sync: s.sync, Webhooks: s.webhooks, Files: s.files,
		Online: s.sessions.Online, Committed: func() { s.messages.Add(1) }, Retention: s.config.SyncRetention,
		MessageRetention: s.config.MessageRetention, Tracer: s.tracer,
	})
	s.channels = s.chat.Followers()
	s.onClose(s.chat.Followers().Close)
	s.addChecked(s.chat)
	s.addPersonal(s.chat)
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
