package feed

import (
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/feed/internal/rank"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

// What a response adds to its user's affinity for an author.
const (
	likeWeight    = 1
	commentWeight = 2
)

type move struct {
	author string
	by     int64
}

// newAffinities returns the fan-out that brings each response to the weights of the user who made it.
func newAffinities(o Options) *timeline.Fanout {
	return timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "post.affinity", Lane: timeline.Feed, Owner: account.Owner,
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
			m := codec.Decode[move](payload)
			rank.AddWeight(tx, user, m.author, float64(m.by))
		},
	})
}

func (rs *responses) moveAffinity(tx *timeline.Tx, user, author string, by int64) {
	if user != author {
		rs.affinities.Send(tx, []string{user}, codec.Encode(move{author, by}), nil)
	}
}

// A ranker scores posts for one reader, as of one time.
type ranker struct {
	r       *reader
	formula *rank.Formula
	now     time.Time
	// needs reports whether any of some inputs must be filled in.
	needs func(inputs ...string) bool
}

func (r *reader) ranker(formula *rank.Formula, now time.Time) *ranker {
	return &ranker{r, formula, now, formula.Uses}
}

// scores takes posts that have been narrowed.
func (k *ranker) scores(posts []post.Post) []float64 {
	scores := make([]float64, len(posts))
	k.eachInputs(posts, func(i int, in *rank.Inputs) { scores[i] = k.formula.Score(in) })
	return scores
}

func (k *ranker) eachInputs(posts []post.Post, visit func(i int, in *rank.Inputs)) {
	view := k.r.view
	var weights rank.Weights
	if k.needs("affinity") {
		weights = rank.GetWeights(view, k.r.user, k.now)
	}
	var followers map[string]uint64
	if k.needs("author_followers") {
		followers = k.followers(posts)
	}
	needsContent := k.needs("has_media", "custom")
	var in rank.Inputs
	for i := range posts {
		p := &posts[i]
		in = rank.Inputs{
			AgeHours: max(k.now.Sub(p.ID.Time()).Hours(), 0), Likes: p.Likes.Count, Comments: p.Comments.Count, Reposts: p.Reposts.Count,
			AuthorFollowers: followers[p.Author], Affinity: weights.Affinity(p.Author),
		}
		if needsContent {
			body := timeline.DecodeJSON[content](view, p.Content)
			in.HasMedia, in.Custom = len(body.Attachments) > 0, body.Custom
		}
		visit(i, &in)
	}
}

func (k *ranker) followers(posts []post.Post) map[string]uint64 {
	keys, counts := make([]timeline.Key, len(posts)), map[string]uint64{}
	for i := range posts {
		keys[i] = relation.TotalsKey(posts[i].Author)
	}
	k.r.view.Prefetch(keys...)
	for i := range posts {
		if _, known := counts[posts[i].Author]; !known {
			counts[posts[i].Author] = relation.GetTotals(k.r.view, posts[i].Author).Followers
		}
	}
	return counts
}
