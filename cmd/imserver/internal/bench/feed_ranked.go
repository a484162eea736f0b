package bench

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"net/url"
	"strconv"
)

// visitPages is how many ranked pages a user reads before another takes their place.
const visitPages = 5

// A visit is one user's way down their ranked feed.
type visit struct {
	user, pages int
	cursor      string
	seen        map[string]bool
	lastScore   float64
}

func (n *network) measureRanked(ctx context.Context) error {
	if n.Reuse == "" {
		ids, err := n.postAll(ctx, "post and fan out", n.Posts, n.authorOf)
		if err == nil && n.Likes > 0 {
			err = n.like(ctx, ids)
		}
		if err != nil {
			return err
		}
	}
	visits := make([]visit, n.Readers)
	return n.measureReads(ctx, "ranked", func(ctx context.Context, worker int) bool {
		v := &visits[worker]
		if v.cursor == "" || v.pages == visitPages {
			*v = visit{user: rand.IntN(n.Users), seen: map[string]bool{}, lastScore: math.Inf(1)}
		}
		return n.fetch(ctx, v.user, "&ranking="+url.QueryEscape(n.Ranking)+"&cursor="+v.cursor, func(page []byte) bool {
			right := v.take(page)
			if !right {
				n.r.fault(faultWrong, "page %d of the ranked feed of %s is short, repeats a post or has a score that rises", v.pages, n.r.userName(v.user))
			}
			return right
		})
	})
}

// like gives most of the likes to a few of the posts.
func (n *network) like(ctx context.Context, ids []string) error {
	return n.r.phase(ctx, "like", "likes", func(m *meter) error {
		// Affinities, and so scores, are changing until the fan-out is done.
		return n.r.write(ctx, m, n.Likes, setupWorkers, func(ctx context.Context, i int) error {
			return n.users[i%n.Users].Like(ctx, ids[famous(rand.New(rand.NewPCG(uint64(i), 2)), len(ids))])
		})
	})
}

// take checks a page, and moves on past it.
func (v *visit) take(page []byte) (right bool) {
	posts, more := postsOf(page), bytes.Contains(page, []byte(`"has_more":true`))
	v.pages, v.cursor, right = v.pages+1, "", len(posts) == readLimit || !more
	if more {
		v.cursor = between(page, `"next_cursor":"`, `"`)
	}
	for _, post := range posts {
		id := between(post, "", `"`)
		score, err := strconv.ParseFloat(between(post, `"score":`, `}`), 64)
		right = right && err == nil && score <= v.lastScore && !v.seen[id]
		v.seen[id], v.lastScore = true, score
	}
	return right
}

func between(text []byte, before, after string) string {
	_, rest, _ := bytes.Cut(text, []byte(before))
	found, _, _ := bytes.Cut(rest, []byte(after))
	return string(found)
}
