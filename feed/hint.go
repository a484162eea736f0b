package feed

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
	"github.com/imserver/imserver/user/relation"
)

const (
	// After a round, hints rest for ten times as long as it took, within these bounds.
	minHintRest = 200 * time.Millisecond
	maxHintRest = time.Second
	// maxWaitingPosts bounds the posts that wait for a round. More than that wake nobody.
	maxWaitingPosts = 1 << 16
	// recheckedCircles is how many cached circles a round checks against the store. The rest are
	// trusted until their turn, since a hint shows nothing.
	recheckedCircles = 256
)

// hints sends the feed push. Each node matches the posts that it hears of against the circles of its own
// listeners, so the cost goes by connections and not by followers, and many posts make one push.
type hints struct {
	store   timeline.Reader
	rules   reach.Rules
	hub     *bus.Hub
	log     *zap.Logger
	circles *circles
	arrived bus.Bell
	stop    func()

	mu      sync.Mutex
	waiting map[post.Feed]postsByAuthor
	count   int
}

// postsByAuthor is the posts that have reached one feed, by author.
type postsByAuthor map[userHash][]newPost

type newPost struct {
	id   timeline.ID
	team string
}

func startHints(o Options, cs *circles) *hints {
	h := &hints{store: o.Reader, rules: o.Reach, hub: o.DB.Hub(), log: o.DB.Log(), circles: cs, arrived: bus.NewBell(), waiting: map[post.Feed]postsByAuthor{}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.run(ctx) })
	h.stop = func() { cancel(); running.Wait() }
	return h
}

// Receive implements bus.Listener.
func (h *hints) Receive(m bus.Message) {
	feed, name, team := announced(m)
	author := h.circles.hash(feed, name)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.waiting[feed] == nil {
		h.waiting[feed] = postsByAuthor{}
	}
	h.count++
	if h.count <= maxWaitingPosts {
		h.waiting[feed][author] = append(h.waiting[feed][author], newPost{timeline.ID(m.Seq), team})
	}
	h.arrived.Ring()
}

// Missed implements bus.Listener. Long polls hear that for themselves.
func (h *hints) Missed() {}

func (h *hints) run(ctx context.Context) {
	for {
		select {
		case <-h.arrived:
		case <-ctx.Done():
			return
		}
		h.mu.Lock()
		waiting := h.waiting
		h.waiting, h.count = map[post.Feed]postsByAuthor{}, 0
		h.mu.Unlock()

		began := time.Now()
		for feed, posts := range waiting {
			if err := h.push(ctx, feed, posts); err != nil && ctx.Err() == nil {
				h.log.Warn("could not tell readers of new posts", zap.Error(err))
			}
		}
		clock.Sleep(ctx, min(max(10*time.Since(began), minHintRest), maxHintRest))
	}
}

type feedHint struct {
	Feed post.Feed `json:"feed"`
}

const feedPush api.Push[feedHint] = "feed"

// push sends the feed hint to each of this node's listeners who has something new in the feed.
func (h *hints) push(ctx context.Context, feed post.Feed, posts postsByAuthor) error {
	frame, err := feedPush.Frame(feedHint{feed})
	if err != nil {
		return err
	}
	_, err = timeline.Read(ctx, h.store, func(v *timeline.View) (api.Empty, error) {
		concerned := map[string]*circle{}
		match := func(user string, c *circle) {
			if posts.reach(c, func(newPost) bool { return true }) {
				concerned[user] = c
			}
		}
		var unsure []string
		for i, user := range h.hub.Heard(account.Topic("")) { // in a new order each time
			if c := h.circles.cached(feed, user); c != nil && i >= recheckedCircles {
				match(user, c)
			} else {
				unsure = append(unsure, user)
			}
		}
		for users := range slices.Chunk(unsure, recheckedCircles) {
			timeline.Map(v, users, func(user string) relation.Totals { return relation.GetTotals(v, user) })
			for _, user := range users {
				match(user, h.circles.current(v, feed, user))
			}
		}
		for users := range slices.Chunk(slices.Collect(maps.Keys(concerned)), recheckedCircles) {
			account.Prefetch(v, users)
			for _, user := range users {
				listener := viewer{rules: h.rules, from: v, user: user}
				admits := func(p newPost) bool {
					return listener.inTeam(p.team) && (feed == post.Home || momentAdmits(v, p.id, user))
				}
				if posts.reach(concerned[user], admits) && !v.Failed() {
					h.hub.Deliver(bus.Message{Topic: account.Topic(user), Kind: bus.Frame, Data: frame})
				}
			}
		}
		return api.Empty{}, nil
	})
	return err
}

func momentAdmits(s timeline.Source, id timeline.ID, friend string) bool {
	p, exists := post.Get(s, id)
	return exists && p.Audience.Admits(friend)
}

// reach reports whether an author in the circle has a post that admits accepts.
func (n postsByAuthor) reach(c *circle, admits func(newPost) bool) bool {
	if len(n) > len(c.hashes)/8 {
		return slices.ContainsFunc(c.hashes, func(m userHash) bool { return slices.ContainsFunc(n[m], admits) })
	}
	for author, posts := range n {
		if c.has(author) && slices.ContainsFunc(posts, admits) {
			return true
		}
	}
	return false
}
