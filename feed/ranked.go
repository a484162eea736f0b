package feed

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/feed/internal/rank"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

const (
	// rankedPosts is how many of a feed's newest posts are ranked, unless they come to more than rankedBytes.
	rankedPosts = 500
	rankedBytes = 32 << 20
)

// rankedPosition is a position in a ranked feed. The first page fixes the order and each cursor carries the rest
// of it, so paging needs nothing from any node's memory, and no change of score can disturb it.
type rankedPosition struct {
	rankedAt api.Time
	// rest packs the ranked posts that are still to come. After them come those below before, by time.
	rest   []byte
	before timeline.ID
	head   head
	shared []byte // from page.sharedSoFar
}

func (s *Service) listRanked(ctx context.Context, user string, in *feedRequest) (jsontext.Value, error) {
	cursors := api.CursorsOf[rankedPosition]("ranked", string(in.Feed), user, in.Ranking)
	at, err := cursors.Parse(in.Cursor)
	if err != nil {
		return nil, err
	}
	if turns := s.rankings.turns; turns != nil {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return readAs(ctx, s, user, func(r *reader) (jsontext.Value, error) {
		r.view.Prefetch(relation.TotalsKey(user), post.OutboxKey(in.Feed, user))
		formula, err := s.rankings.formula(r.view, in.Ranking)
		if err != nil {
			return nil, err
		}
		at.rankedAt = cmp.Or(at.rankedAt, api.TimeOf(time.Now()))
		box, p := &openInbox{r: r, feed: in.Feed}, r.newPage(in.Size())
		p.ranker = r.ranker(formula, at.rankedAt.Time())
		p.shared = unpackIDs(at.shared)
		ranked := unpackIDs(at.rest)
		if in.Cursor == "" {
			ranked = p.ranker.rankNewest(box, &at)
		}
		last := p.fill(r.walkThrough(ranked, r.inFeed))
		at.rest = nil
		if p.more {
			at.rest = packIDs(after(ranked, last))
		} else {
			at.before = p.fill(r.walkBelow(at.before, r.feedSource(box, true), r.inFeed))
		}
		at.shared = p.sharedSoFar()
		return p.finish(cursors.At(at), headsOf(in.Feed, user).At(at.head)), nil
	})
}

// rankNewest returns the feed's newest posts in ranked order, and notes where they end and what the feed held.
func (k *ranker) rankNewest(box *openInbox, at *rankedPosition) []timeline.ID {
	w := k.r.walkBelow(0, k.r.feedSource(box, true), k.r.inFeed)
	w.wanted, w.chunk, w.spareBytes = rankedPosts, rankedPosts/2, rankedBytes
	all := make([]scored, 0, rankedPosts)
	for len(all) < rankedPosts {
		posts := w.next()
		if len(posts) == 0 {
			break
		}
		all = k.appendScored(all, posts[:min(len(posts), rankedPosts-len(all))])
	}
	box.forget(w.deleted)
	at.before, at.head = w.passed, w.head(headDepth)
	if len(all) == rankedPosts {
		at.before = all[rankedPosts-1].id
	}
	slices.SortFunc(all, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.id, a.id)) })
	ids := make([]timeline.ID, len(all))
	for i, one := range all {
		ids[i] = one.id
	}
	return ids
}

type scored struct {
	id    timeline.ID
	score float64
}

func (k *ranker) appendScored(all []scored, posts []post.Post) []scored {
	if k.needs("likes", "comments", "reposts") {
		k.r.narrow(posts)
	}
	for i, score := range k.scores(posts) {
		all = append(all, scored{posts[i].ID, score})
	}
	return all
}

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
