// Package feed serves posts, their likes and comments, and the two feeds that they flow into.
//
// A post is a fact in its author's outbox. Its ID is either pushed into its readers' inboxes or left for
// them to pull. A read merges the two, and only then fetches the posts and checks who may see them, so
// an inbox that is lost, late or out of date can never show what is hidden.
package feed

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/preview"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
	"github.com/imserver/imserver/webhook"
)

// Options are what the service is made from.
type Options struct {
	DB    *timeline.DB
	Reach reach.Rules
	// Reader serves reads. It may be a cache, if one that is never stale.
	Reader   timeline.Reader
	Accounts *account.Registry
	Sync     *imsync.Service
	Webhooks *webhook.Sender
	Files    *files.Service
	Previews *preview.Service // nil while they are off
	Inboxes  inbox.Store
	Metrics  prometheus.Registerer
	// HotFollowers is the most followers that an author can have and still be pushed. With 0, nobody is.
	HotFollowers uint64
	// ByCost lets measured costs decide who is pushed, and HotFollowers is ignored.
	ByCost bool
	// CacheBytes is for readers' circles and authors' outboxes.
	CacheBytes int
}

// Service serves feeds.
type Service struct {
	db       *timeline.DB
	store    timeline.Reader
	accounts *account.Registry
	reach    reach.Rules

	profiles  *recent.Map[[]byte] // by the account's record, so none is ever stale
	circles   *circles
	outboxes  *outboxes
	inboxes   *inboxes
	hints     *hints
	posts     *posts
	responses *responses
	rankings  *rankings
	sides     *sides
	markRead  *timeline.Command[string, api.Empty]
}

// New defines the commands, jobs and events of feeds. The caller must Close the service.
func New(o Options) *Service {
	timeline.Declare(o.DB, *post.Home.Kind())
	timeline.Declare(o.DB, *post.Moments.Kind())
	for _, kind := range post.ResponseKinds {
		timeline.Declare(o.DB, *kind)
	}
	s := &Service{db: o.DB, store: o.Reader, accounts: o.Accounts, reach: o.Reach, circles: newCircles(o.DB, o.CacheBytes*3/5), rankings: newRankings(o), sides: newSides(o)}
	s.profiles = recent.New[[]byte](recent.Life)
	s.outboxes = newOutboxes(o.Reader, s.circles, o.CacheBytes*2/5)
	s.inboxes = newInboxes(o, s.outboxes)
	s.hints = startHints(o, s.circles)
	t := newNotifier(o)
	s.posts = newPosts(o, newFanOut(o, s.sides), t, s.fillPostWebhook)
	s.responses = newResponses(o, t)
	s.markRead = timeline.Define(o.DB, "activity.read", account.Plan, runMarkRead)
	o.DB.Hub().Subscribe(context.Background(), postedTopic, s.outboxes)
	o.DB.Hub().Subscribe(context.Background(), deliveredTopic, s.hints)
	return s
}

// PageRows names the rows that every page reads, which are worth caching.
func PageRows() []string {
	return []string{
		post.Key(0).Row, account.Key("").Row, relation.TotalsKey("").Row, post.OutboxKey(post.Home, "").Row, post.OutboxKey(post.Moments, "").Row,
	}
}

// Close stops the service's background work.
func (s *Service) Close() error {
	s.hints.stop()
	return nil
}

func postNotFound(id timeline.ID) error {
	return problem.NotFound.Errorf("post %s does not exist, or is not shown to this user", id)
}
