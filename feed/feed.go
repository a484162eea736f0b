// Package feed serves posts, their likes and comments, and the two feeds that they flow into.
//
// A post is a fact in its author's outbox. Its ID is either pushed into its readers' inboxes or left for
// them to pull. A read merges the two, and only then fetches the posts and checks who may see them, so
// an inbox that is lost, late or out of date can never show what is hidden.
package feed

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/inbox"
	"github.com/imserver/imserver/internal/post"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/internal/webhook"
	imsync "github.com/imserver/imserver/sync"
)

// Options are what the service is made from.
type Options struct {
	Engine *timeline.Engine
	// Reader serves reads. It may be a cache, if one that is never stale.
	Reader     timeline.Reader
	Dispatcher *dispatch.Dispatcher
	Hub        *bus.Hub
	Accounts   *account.Registry
	Sync       *imsync.Service
	Webhooks   *webhook.Sender
	Inboxes    inbox.Store
	Log        *zap.Logger
	Metrics    prometheus.Registerer
	// HotFollowers is the most followers that an author can have and still be pushed. With 0, nobody is.
	HotFollowers uint64
}

// Service serves feeds.
type Service struct {
	store    timeline.Reader
	hub      *bus.Hub
	accounts *account.Registry

	circles   *circles
	outboxes  *outboxes
	inboxes   *inboxes
	hints     *hints
	posts     *posts
	responses *responses
}

// New defines the commands, jobs and events of feeds. The caller must Close the service.
func New(o Options) *Service {
	s := &Service{store: o.Reader, hub: o.Hub, accounts: o.Accounts, circles: newCircles()}
	s.outboxes = newOutboxes(o.Reader, s.circles)
	s.inboxes = newInboxes(o, s.outboxes)
	s.hints = startHints(o, s.circles)
	s.posts = newPosts(o, newFanOut(o), s.fillPostWebhook)
	s.responses = newResponses(o)
	o.Hub.Subscribe(context.Background(), postedTopic, s.outboxes)
	o.Hub.Subscribe(context.Background(), deliveredTopic, s.hints)
	return s
}

// Close stops the service's background work.
func (s *Service) Close() error {
	s.hints.stop()
	return nil
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return []api.Operation{
		api.Op("post.create", "POST /v1/posts", s.createPost),
		api.Op("post.get", "GET /v1/posts/{post}", s.getPost),
		api.Op("post.edit", "PATCH /v1/posts/{post}", s.editPost),
		api.Op("post.delete", "DELETE /v1/posts/{post}", s.deletePost),
		api.Op("post.list", "GET /v1/users/{user}/posts", s.listPosts),
		api.Op("feed.list", "GET /v1/feeds/{feed}", s.listFeed),
		api.Op("feed.count", "GET /v1/feeds/{feed}/new", s.countNew),
		api.Op("like.add", "PUT /v1/posts/{post}/like", s.liking(true)),
		api.Op("like.remove", "DELETE /v1/posts/{post}/like", s.liking(false)),
		api.Op("like.list", "GET /v1/posts/{post}/likes", s.listLikes),
		api.Op("comment.add", "POST /v1/posts/{post}/comments", s.addComment),
		api.Op("comment.list", "GET /v1/posts/{post}/comments", s.listComments),
		api.Op("comment.delete", "DELETE /v1/posts/{post}/comments/{comment}", s.deleteComment),
	}
}

// reader is one request's view of feeds, as one user.
type reader struct {
	*Service
	ctx  context.Context
	view *timeline.View
	user string

	following, friends *circle // nil until needed
}

func readAs[T any](ctx context.Context, s *Service, user string, read func(*reader) (T, error)) (T, error) {
	return timeline.Read(ctx, s.store, func(v *timeline.View) (T, error) {
		return read(&reader{Service: s, ctx: ctx, view: v, user: user})
	})
}

// circle returns the authors of one of the reader's feeds.
func (r *reader) circle(feed post.Feed) *circle {
	kept := &r.following
	if feed == post.Moments {
		kept = &r.friends
	}
	if *kept == nil {
		*kept = r.circles.current(r.view, feed, r.user)
	}
	return *kept
}

// visiblePost returns a post that the reader may see.
func (r *reader) visiblePost(id timeline.ID) (post.Post, error) {
	if id == 0 {
		return post.Post{}, problem.Invalid.Errorf("post is required")
	}
	p, exists := post.Get(r.view, id)
	if !exists || !p.VisibleTo(r.view, r.user) {
		return post.Post{}, postNotFound(id)
	}
	return p, nil
}

// mustSee checks that a user may see a post.
func (s *Service) mustSee(ctx context.Context, user string, id timeline.ID) error {
	_, err := readAs(ctx, s, user, func(r *reader) (post.Post, error) { return r.visiblePost(id) })
	return err
}

// seesResponse reports whether the reader is shown a user's like of a post, or comment on it.
func (r *reader) seesResponse(p *post.Post, user string) bool {
	return p.Feed == post.Home || user == p.Author || user == r.user || r.circle(post.Moments).has(r.circles.member(post.Moments, user))
}

func postNotFound(id timeline.ID) error {
	return problem.NotFound.Errorf("post %s does not exist, or is not shown to this user", id)
}

func checkFeed(feed post.Feed) error {
	if feed != post.Home && feed != post.Moments {
		return problem.Invalid.Errorf("feed must be %q or %q", post.Home, post.Moments)
	}
	return nil
}
