package feed

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

// feedPosition is a position in a feed. It names IDs, so posts that arrive meanwhile cannot shift it.
type feedPosition struct {
	before timeline.ID
	head   head   // of the first page
	shared []byte // from page.sharedSoFar
}

type postsRequest struct {
	User string    `json:"user" is:"required,user"`
	Feed post.Feed `json:"feed" doc:"home by default."`
	api.Page
}

func (s *Service) listPosts(ctx context.Context, c api.Caller, in *postsRequest) (jsontext.Value, error) {
	feed := cmp.Or(in.Feed, post.Home)
	cursors := api.CursorsOf[timeline.ID]("posts", string(feed), c.User, in.User)
	before, err := cursors.Parse(in.Cursor)
	if err == nil {
		err = s.accounts.Require(ctx, "user", in.User)
	}
	if err != nil {
		return nil, err
	}
	return readAs(ctx, s, c.User, func(r *reader) (jsontext.Value, error) {
		w := r.walkBelow(before, r.outboxSource(feed, in.User), func(*post.Post) bool { return true })
		r.loadAccounts([]string{in.User})
		w.drained = !r.reads(feed, in.User) || r.hidden(in.User)
		p := r.newPage(in.Size())
		return p.finish(cursors.At(p.fill(w)), ""), nil
	})
}

type feedRequest struct {
	Feed    post.Feed `json:"feed" is:"required"`
	Ranking string    `json:"ranking" doc:"The name of a formula to order the newest 500 by, such as top."`
	api.Page
}

func (s *Service) listFeed(ctx context.Context, c api.Caller, in *feedRequest) (jsontext.Value, error) {
	if in.Ranking != "" {
		return s.listRanked(ctx, c.User, in)
	}
	cursors := api.CursorsOf[feedPosition]("feed", string(in.Feed), c.User)
	at, err := cursors.Parse(in.Cursor)
	if err != nil {
		return nil, err
	}
	return readAs(ctx, s, c.User, func(r *reader) (jsontext.Value, error) {
		r.view.Prefetch(relation.TotalsKey(c.User), post.OutboxKey(in.Feed, c.User))
		box := &openInbox{r: r, feed: in.Feed}
		w := r.walkBelow(at.before, r.feedSource(box, true), r.inFeed)
		if at.before == 0 {
			w.wanted = headDepth
		}
		p := r.newPage(in.Size())
		p.shared = unpackIDs(at.shared)
		next := feedPosition{before: p.fill(w), head: at.head}
		next.shared = p.sharedSoFar()
		if at.before == 0 {
			next.head = w.head(max(in.Size(), headDepth))
		}
		box.forget(w.deleted)
		return p.finish(cursors.At(next), headsOf(in.Feed, c.User).At(next.head)), nil
	})
}

// inFeed reports whether a post's author belongs in the reader's feed now. A block needs no check of its own,
// since it empties both circles of the other user, and nor does a private account, since the reader follows it.
func (r *reader) inFeed(p *post.Post) bool {
	return p.Author == r.user || r.circle(p.Feed).has(r.circles.hash(p.Feed, p.Author))
}

// inView reports whether the reader's relation to any author opens their post.
func (r *reader) inView(p *post.Post) bool { return r.reads(p.Feed, p.Author) }

// after returns the IDs that follow one, or all if it is not among them.
func after(ids []timeline.ID, last timeline.ID) []timeline.ID { return ids[slices.Index(ids, last)+1:] }

const maxBatch = 100

type batchRequest struct {
	IDs []string `json:"id" is:"max=100" pattern:"^[0-9]+$" doc:"In a query, repeat it for each post."`
	api.Page
}

func (in *batchRequest) posts() ([]timeline.ID, error) {
	ids := make([]timeline.ID, len(in.IDs))
	for i, text := range in.IDs {
		if err := ids[i].UnmarshalText([]byte(text)); err != nil {
			return nil, problem.Invalid.Errorf("each of id must be a post's ID, which %s is not", api.Quote(text))
		}
	}
	return slices.DeleteFunc(distinct(ids), func(id timeline.ID) bool { return id == 0 }), nil
}

// listBatch serves all of the IDs unless it is given a limit, or they pass a page's bytes.
func (s *Service) listBatch(ctx context.Context, c api.Caller, in *batchRequest) (jsontext.Value, error) {
	ids, err := in.posts()
	if err != nil {
		return nil, err
	}
	cursors := api.CursorsOf[timeline.ID]("batch", c.User, string(packIDs(ids)))
	last, err := cursors.Parse(in.Cursor)
	if err != nil {
		return nil, err
	}
	return readAs(ctx, s, c.User, func(r *reader) (jsontext.Value, error) {
		p := r.newPage(int(min(cmp.Or(in.Limit, maxBatch), maxBatch)))
		p.keepsAll = true
		w := r.walkThrough(after(ids, last), r.inView)
		w.passed = last
		return p.finish(cursors.At(p.fill(w)), ""), nil
	})
}
