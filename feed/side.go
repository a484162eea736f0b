package feed

import (
	"context"
	"math"
	"time"

	"github.com/imserver/imserver/feed/internal/cost"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

const (
	// fewFollowers are too few to be worth weighing.
	fewFollowers = 8
	// pacePosts is how many of an author's last posts say how often they post.
	pacePosts = 8
)

// Side says whether an author's next public post would be pushed or pulled, and why.
type Side struct {
	Side   string `json:"side" is:"enum=push|pull"`
	Reason string `json:"reason" is:"enum=feed_mode|threshold|few_followers|first_post|burst|cost"`

	Followers       uint64  `json:"followers"`
	ActiveFollowers uint64  `json:"active_followers,omitzero" doc:"About how many have an inbox."`
	ReadsPerPost    float64 `json:"reads_per_post,omitzero" doc:"How often followers read their feeds between two of the author's posts."`
	PushMicros      int64   `json:"push_us,omitzero" doc:"What pushing one post would cost, in microseconds."`
	PullMicros      int64   `json:"pull_us,omitzero" doc:"What pulling it would."`
}

func (s Side) because(reason string, pushed bool) Side {
	s.Side, s.Reason = "pull", reason
	if pushed {
		s.Side = "push"
	}
	return s
}

// sides decides which authors are pushed.
type sides struct {
	hotFollowers uint64
	prices       *cost.Prices
	demand       *cost.Demand // nil unless costs decide
}

func newSides(o Options) *sides {
	s := &sides{hotFollowers: o.HotFollowers, prices: cost.NewPrices()}
	if o.ByCost {
		s.demand = cost.NewDemand(o.DB.Hub())
		o.DB.Hub().Subscribe(context.Background(), cost.Topic, s.demand)
	}
	return s
}

func (s *sides) byCost() bool { return s.demand != nil }

// pushes decides whether a new post is pushed, or left to be pulled.
func (s *sides) pushes(tx *timeline.Tx, p *post.Post) bool {
	return p.Feed == post.Moments || s.of(tx, p.Author, tx.Now()).Side == "push"
}

func (s *sides) of(from timeline.Source, author string, now time.Time) Side {
	from.Prefetch(account.Key(author), relation.TotalsKey(author), post.OutboxKey(post.Home, author))
	side := Side{Followers: relation.GetTotals(from, author).Followers}
	switch a, _ := account.Get(from, author); {
	case a.FeedMode != "":
		return side.because("feed_mode", a.FeedMode == "push")
	case !s.byCost():
		return side.because("threshold", s.hotFollowers > 0 && side.Followers <= s.hotFollowers)
	case side.Followers < fewFollowers:
		return side.because("few_followers", true)
	}
	return s.weigh(side, post.GetOutbox(from, post.Home, author), now)
}

func (s *sides) weigh(side Side, box *post.Outbox, now time.Time) Side {
	side.ActiveFollowers = side.Followers * (100 - min(box.IdlePercent, 100)) / 100
	push := s.prices.Push(side.Followers, side.ActiveFollowers)
	side.PushMicros = push.Microseconds()
	last := box.Recent[:min(len(box.Recent), pacePosts)]
	switch {
	case push > cost.MaxBurst:
		return side.because("burst", false)
	case len(last) == 0:
		return side.because("first_post", true)
	}
	between := max(now.Sub(last[len(last)-1].Time()), 0) / time.Duration(len(last))
	reads := s.demand.Rate(box.Author) * between.Seconds()
	pull := s.prices.Pull(reads)
	side.ReadsPerPost, side.PullMicros = math.Round(reads*10)/10, pull.Microseconds()
	return side.because("cost", cost.Pushes(push, pull, box.Unpushed != last[0]))
}

// noteRead counts a merge of a feed towards the cost of pulling its authors.
func (s *sides) noteRead(c *circle) {
	if len(c.authors) > 0 && s.byCost() {
		s.demand.Read(c.authors)
	}
}

// noteActive keeps how many of some followers had an inbox, when that has changed enough to matter.
func (s *sides) noteActive(tx *timeline.Tx, author string, active, followers int) {
	if followers < fewFollowers || !s.byCost() {
		return
	}
	box, idle := post.GetOutbox(tx, post.Home, author), 100-min(100*active/followers, 100)
	if math.Abs(float64(idle)-float64(box.IdlePercent)) >= 5 {
		box.IdlePercent = uint64(idle)
		box.Put(tx)
	}
}

// Side returns a user's side, for the admin.
func (s *Service) Side(ctx context.Context, user string) (Side, error) {
	if err := s.accounts.Require(ctx, "user", user); err != nil {
		return Side{}, err
	}
	return timeline.Read(ctx, s.store, func(v *timeline.View) (Side, error) { return s.sides.of(v, user, time.Now()), nil })
}

type sideRequest struct {
	User string `json:"user" is:"required,user"`
}

func (s *Service) getSide(ctx context.Context, in *sideRequest) (Side, error) {
	return s.Side(ctx, in.User)
}

// Schema names the type.
func (Side) Schema() api.Schema { return api.Schema{Name: "FeedSide"} }
