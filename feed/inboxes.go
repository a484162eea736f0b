package feed

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// maxRebuilds bounds the inboxes that one node builds at once, as all must be after Redis is flushed.
	maxRebuilds     = 16
	rebuildPatience = 5 * time.Second
)

// inboxes reads inboxes, and builds those that are missing or were built from an older circle.
type inboxes struct {
	store    inbox.Store
	outboxes *outboxes
	log      *zap.Logger
	logging  rate.Sometimes
	turns    chan struct{}
	rebuilds prometheus.Counter
}

func newInboxes(o Options, boxes *outboxes) *inboxes {
	return &inboxes{
		store: o.Inboxes, outboxes: boxes, log: o.DB.Log(), logging: rate.Sometimes{Interval: time.Minute}, turns: make(chan struct{}, maxRebuilds),
		rebuilds: promauto.With(o.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "imserver_feed_inbox_rebuilds_total", Help: "Inboxes that a read had to build from the authors' outboxes.",
		}),
	}
}

// openInbox is an inbox as one request reads it, which builds it at most once.
type openInbox struct {
	r     *reader
	feed  post.Feed
	built *inbox.Window // set if this request built it
}

func (in *openInbox) name() inbox.Name { return inbox.Name{Feed: string(in.feed), User: in.r.user} }

// below returns the inbox's first IDs below before. While the inbox store is away it serves them from
// the outboxes, so a feed is slower then but never incomplete.
func (in *openInbox) below(before timeline.ID, limit int) inbox.Window {
	if in.built == nil {
		r, c := in.r, in.r.circle(in.feed)
		window, found, err := r.inboxes.store.Read(r.ctx, in.name(), c.version, before, limit)
		if found {
			return window
		}
		r.inboxes.logFailure(r.ctx, err)
		window, err = in.rebuild(c.version, err == nil)
		r.view.Fail(err)
		in.built = &window
	}
	return in.built.Below(before, limit)
}

func (in *openInbox) rebuild(version uint64, keep bool) (inbox.Window, error) {
	r, all := in.r, in.r.inboxes
	select {
	case all.turns <- struct{}{}:
		defer func() { <-all.turns }()
	case <-time.After(rebuildPatience):
		return inbox.Window{}, problem.Unavailable.Errorf("too many feeds are being rebuilt; try again shortly")
	case <-r.ctx.Done():
		return inbox.Window{}, r.ctx.Err()
	}
	all.rebuilds.Inc()
	var ticket uint64
	if keep {
		var err error
		ticket, err = all.store.Begin(r.ctx, in.name())
		all.logFailure(r.ctx, err)
		keep = err == nil
	}
	boxes, err := all.outboxes.read(r.ctx, in.feed, authorsOf(r.view, in.feed, r.user))
	if err != nil || r.view.Failed() {
		return inbox.Window{}, err
	}
	window := pushedPosts(boxes)
	if keep {
		all.logFailure(r.ctx, all.store.Complete(r.ctx, in.name(), ticket, version, window))
	}
	return window, nil
}

// pushedPosts returns what an inbox would hold, as far back as the outboxes' records reach.
func pushedPosts(boxes []*post.Outbox) inbox.Window {
	found := timeline.Merger{Limit: inbox.Cap + 1}
	for _, box := range boxes {
		if horizon := box.Horizon(); horizon > box.Unpushed {
			found.Above = max(found.Above, horizon)
		}
	}
	for _, box := range boxes {
		for _, id := range box.Recent {
			if id <= box.Unpushed || !found.Add(id) {
				break
			}
		}
	}
	return inbox.Window{IDs: found.IDs[:min(len(found.IDs), inbox.Cap)], Floor: found.Bar()}
}

// forget drops the references to deleted posts that a read met.
func (in *openInbox) forget(deleted []timeline.ID) {
	if len(deleted) > 0 && in.built == nil {
		in.r.inboxes.logFailure(in.r.ctx, in.r.inboxes.store.Remove(in.r.ctx, in.name(), deleted))
	}
}

// logFailure logs a failure of the inbox store, which a read can do without.
func (all *inboxes) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		all.logging.Do(func() { all.log.Warn("reading feeds without their inboxes", zap.Error(err)) })
	}
}
