package imserver

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/call"
	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/feed"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/tracing"
	"github.com/imserver/imserver/importer"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/erasure"
	"github.com/imserver/imserver/internal/feature"
	"github.com/imserver/imserver/internal/node"
	"github.com/imserver/imserver/internal/openapi"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/moderation"
	"github.com/imserver/imserver/moderation/filter"
	"github.com/imserver/imserver/notice"
	"github.com/imserver/imserver/preview"
	"github.com/imserver/imserver/push"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/storage/lock"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
	"github.com/imserver/imserver/web"
	"github.com/imserver/imserver/webhook"
)

// wire builds the features on the DB, and the gateway on their operations.
func (s *Server) wire(ctx context.Context) error {
	c, db, metrics := &s.config, s.DB(), s.stores.Metrics
	tracer, err := s.openTracer()
	if err != nil {
		return err
	}
	webhooks, err := webhook.New(db, c.WebhookURL, c.WebhookSecret, c.OldWebhookSecret)
	if err != nil {
		return err
	}
	upgrade.WebhookJobs(db, webhooks)
	metrics.MustRegister(webhooks.Metrics())
	index, err := s.stores.OpenIndex(c.Search, db.Shards)
	if err != nil {
		return fmt.Errorf("--search: %w", err)
	}

	// The features that others are built on.
	accounts := account.NewRegistry(db, s.node.AccountRows)
	db.Hub().Subscribe(ctx, account.ErasureTopic, accounts)
	rules := reach.Rules{RequireTeam: c.Control.RequireTeam, Defaults: c.Control.Privacy, StrangerLimit: c.Control.StrangerLimit}
	s.sync = imsync.New(db, c.SyncRetention)
	s.sync.Listen(ctx)
	sessions := s.newSessions(accounts)
	uploads := s.newFiles(accounts, rules)
	var previews *preview.Service
	if c.LinkPreviews {
		previews = preview.New(uploads, c.LinkPreviewsPrivate)
	}
	relations := user.NewRelations(db, s.node.FeedRows, rules, accounts, s.sync, webhooks, uploads)
	notices := notice.New(notice.Options{DB: db, Accounts: accounts, Sync: s.sync, Webhooks: webhooks})
	chat := conversation.New(conversation.Options{
		DB: db, Reach: rules, Accounts: accounts, Sync: s.sync, Webhooks: webhooks, Files: uploads,
		Online: sessions.Online, Committed: func() { s.monitor.Messages.Add(1) }, Retention: c.SyncRetention,
		MessageRetention: c.MessageRetention, Tracer: tracer, Previews: previews, RollCalls: s.stores.Hooks.RollCalls,
	})
	s.ageMessages(chat)
	calls := call.New(call.Options{
		ICE: c.ICE, DB: db, Reach: rules, Accounts: accounts, Sync: s.sync, Chat: chat, Absent: sessions.Absent,
		Retention: min(c.SyncRetention, cmp.Or(c.MessageRetention, c.SyncRetention)), Timing: s.stores.Hooks.Calls,
	})
	scheduler := conversation.NewScheduler(chat, func(ctx context.Context, op string, caller api.Caller, request any) error {
		return s.gateway.CallLater(ctx, op, caller, request) // which is open before any job runs
	})
	feeds := feed.New(feed.Options{
		DB: db, Reach: rules, Accounts: accounts, Sync: s.sync, Webhooks: webhooks, Files: uploads, Reader: s.node.FeedRows, Inboxes: s.stores.Inboxes(),
		Metrics: metrics, HotFollowers: uint64(max(c.FeedHotFollowers, 0)), ByCost: c.FeedHotFollowers == 0,
		CacheBytes: s.stores.CacheBytes(stores.FeedCache), Previews: previews,
	})
	profiles := s.newProfiles(rules, accounts, sessions, uploads, feeds)
	searches := search.New(search.Options{DB: db, Reach: rules, Store: s.stores.Rows, Chat: chat, Feeds: feeds, Index: index, Metrics: metrics})
	if index != nil {
		s.steps.OnClose(index.Close)
		s.monitor.Search = searches.Status
	}
	actions := control.NewActions(db, c.Control.ActionRetention)
	keys := control.NewKeys(ctx, db, func() []api.Operation { return s.operations })
	reports := moderation.New(moderation.Options{DB: db, Accounts: accounts, Feeds: feeds, Files: uploads, Profiles: profiles, Webhooks: webhooks})
	filters := filter.New(filter.Options{DB: db, Shared: s.stores.Shared != nil, Report: reports.ReportFiltered})

	// Every feature, in the order that a user's data is exported and erased.
	s.features = feature.List{
		account.Rules(), relation.Rules(), profiles, s.sync, sessions, uploads, relations, notices, calls, chat, chat.Followers(), scheduler, feeds,
		reports, filters,
		searches,
		&importer.Importer{DB: db, Relations: relations, Chat: chat, Feeds: feeds, Room: &s.stores.Room},
		node.Shards{Node: s.node, Prepare: profiles.CatchUpIndex},
		webhooks, actions, keys, s.monitor, s.stores,
	}
	defer func() { s.features.Schedule(&s.steps) }() // after an error too, so that they are closed

	// Push can fail to open, and erasure needs every other feature.
	pushes, err := push.New(push.Options{
		Config: c.Push, DB: db, Accounts: accounts, Sync: s.sync, Chat: chat, Calls: calls, Notices: notices, Online: sessions.Online, Metrics: metrics,
	})
	if err != nil {
		return err
	}
	s.features = append(s.features, pushes)
	eraser := erasure.New(erasure.Options{DB: db, Accounts: accounts, Parts: s.features.Personal(), SelfErasure: c.Control.SelfErasure})
	s.features = append(s.features, eraser, web.Console{})

	if err := webhooks.AddEndpoints(c.Webhooks); err != nil {
		return err
	}
	uploads.SetFinders(conversation.FindCarrier, scheduler.FindCarrier, feed.FindCarrier, user.FindCarrier, moderation.FindCarrier)
	if !s.stores.Offline {
		s.monitor.Rebuild, err = upgrade.StartRebuild(ctx, db, s.stores.Shared,
			chat.Rebuild(), feeds.Rebuild(), profiles.Rebuild(), uploads.Rebuild(), eraser.Rebuild())
		if err != nil {
			return err
		}
	}
	s.monitor.Node, s.monitor.FailingWebhooks, s.monitor.StalledJobs = s.node, webhooks.Failing, eraser.Stalled
	s.monitor.RegisterMetrics()
	s.operations = s.features.Operations()
	o := gateway.Options{Sessions: sessions, Sync: s.sync, Channels: chat.Followers(), Accounts: accounts, Actions: actions, Tracer: tracer}
	o.Gate.Users = control.NewUsers(rules, chat.Strangers(), s.node.AccountRows, accounts, chat)
	o.Gate.Filter = filters
	o.Gate.Keys = keys
	builtIn := len(s.operations)
	if c.Setup != nil {
		c.Setup(s)
	}
	if len(s.operations) > builtIn {
		o.Describe = openapi.Document
	}
	return s.openGateway(o)
}

// openTracer returns nil while tracing is off.
func (s *Server) openTracer() (tracer *tracing.Tracer, err error) {
	if c := &s.config; c.Traces != nil {
		if tracer, err = tracing.New(c.Traces, c.TraceShare, c.Version); err == nil {
			s.steps.OnClose(tracer.Close)
		}
	}
	return tracer, err
}

func (s *Server) newSessions(accounts *account.Registry) (sessions *session.Service) {
	c, peers := &s.config, s.node.Cluster
	o := session.Options{
		DB: s.DB(), Accounts: accounts, Table: func() []api.Operation { return s.operations },
		Secret: []byte(c.JWTSecret), OldSecret: []byte(c.OldJWTSecret), UserClaim: c.JWTUserClaim, Provider: c.Provider, Authenticate: c.Authenticate,
		AllHaveSecret: func() bool { return peers == nil || peers.AllHold(c.clusterSecrets(c.JWTSecret)) },
	}
	if c.Cluster.Listen != "" {
		roster := s.stores.Redis.Roster(peers.ID(), peers.Peers)
		s.steps.OnStart(func() func() { return roster.Start(sessions.Refresh) })
		o.Roster = roster
	}
	return session.New(o)
}

func (s *Server) newFiles(accounts *account.Registry, rules reach.Rules) *files.Service {
	c := &s.config
	o := files.Options{
		Accounts: accounts, Reach: rules, Blobs: s.stores.Uploads, PublicURL: c.PublicURL, CDNURL: c.CDNURL, CDNMaxAge: c.CDNMaxAge,
		Quota: max(cmp.Or(c.FileQuota, s.stores.DefaultFileQuota()), 0), Room: &s.stores.Room, UnusedLife: s.stores.Hooks.UnusedFileLife,
	}
	if o.Blobs != nil {
		isOwn := c.Files == "" && (s.stores.Embedded != nil || c.Data == datadir.InMemory) // so a copy of the store has another
		o.Lock = &lock.Lock{DB: s.DB(), Blobs: o.Blobs, TakeOver: c.TakeOver, Private: isOwn}
		o.Lock.Keep("--files")
	}
	if c.FileRedirect {
		o.Redirect, _ = s.stores.Uploads.(files.Signer) // a tool opens no uploads
	}
	return files.New(s.DB(), o)
}

// ageMessages has old messages move to the archive, and expire.
func (s *Server) ageMessages(chat *conversation.Service) {
	c := &s.config
	if c.Archive != "" && !s.stores.Offline {
		s.stores.Archive.Keep(s.DB(), c.ArchiveAfter, c.TakeOver)
	}
	if c.MessageRetention > 0 {
		// Sending sets a conversation's timer, so this finds only what was sent under another setting.
		every := max(c.MessageRetention/10, time.Minute)
		s.DB().AddPass(timeline.Pass{Name: "retention", Store: s.stores.Archive.Store, Age: c.MessageRetention, Every: every, Visit: timeline.EachRow(chat.ReviewExpiry)})
	}
}

func (s *Server) newProfiles(rules reach.Rules, accounts *account.Registry, sessions *session.Service, uploads *files.Service, feeds *feed.Service) *user.Profiles {
	profiles := user.NewProfiles(s.DB(), rules, accounts, sessions, uploads, func(ctx context.Context, author string) (jsontext.Value, error) {
		side, err := feeds.Side(ctx, author)
		if err != nil {
			return nil, err
		}
		return json.Marshal(side)
	})
	s.DB().WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			if term.Shard == 0 && !s.stores.Offline { // which picks one node
				profiles.KeepIndex(ctx, s.config.Log)
			}
		}
	})
	return profiles
}

// openGateway is given the features that the gateway itself uses, and adds the settings.
func (s *Server) openGateway(o gateway.Options) (err error) {
	c, testHooks := &s.config, &s.stores.Hooks
	if o.Gate.Policy, err = control.NewPolicy(s.operations, c.Control.BackendOnly); err != nil {
		return err
	}
	if o.Gate.Hook, err = control.NewHook(s.operations, control.HookOptions{
		URL: c.Control.HookURL, Secret: c.WebhookSecret, OldSecret: c.OldWebhookSecret, Func: c.Control.Hook, Ops: c.Control.HookOps,
		Timeout: c.Control.HookTimeout, OnFailure: c.Control.HookOnFailure, Log: c.Log, Metrics: s.stores.Metrics,
	}); err != nil {
		return err
	}
	if c.Demo {
		s.operations, o.Fallback = append(s.operations, o.Sessions.DemoLogin()), web.Page()
	}
	if testHooks.SawOperations != nil {
		testHooks.SawOperations(s.operations)
	}
	o.Operations, o.Hub, o.Log, o.Metrics, o.Timing = s.operations, s.DB().Hub(), c.Log, s.stores.Metrics, testHooks.Timing
	o.AdminKey, o.OldAdminKey, o.AllowedOrigins = c.AdminKey, c.OldAdminKey, c.AllowedOrigins
	o.RateLimit, o.MessageRetention = c.RateLimit, c.MessageRetention
	if c.RateLimit > 0 && s.DB().Local() { // on another store a request mostly waits
		o.UserCores = max(runtime.GOMAXPROCS(0)/2, 1)
	}
	s.gateway, err = gateway.New(o)
	return err
}
