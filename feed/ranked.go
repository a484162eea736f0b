package feed

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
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
