package feed

import (
	"context"
	"slices"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// reader is one request's view of feeds, as one user.
type reader struct {
	*Service
	viewer
	ctx  context.Context
	view *timeline.View

	following, friends *circle // nil until needed
	// originals are what the plain reposts being added to a page share, which the page has had to look up.
	originals []post.Post
}

func readAs[T any](ctx context.Context, s *Service, user string, read func(*reader) (T, error)) (T, error) {
	return timeline.Read(ctx, s.store, func(v *timeline.View) (T, error) {
		return read(&reader{Service: s, ctx: ctx, view: v, viewer: viewer{rules: s.reach, from: v, user: user}})
	})
}

// circle returns the authors of one of the reader's feeds.
func (r *reader) circle(feed post.Feed) *circle {
	kept := &r.following
	if feed == post.Moments {
		kept = &r.friends
	}
	if *kept == nil {
		c := r.circles.current(r.view, feed, r.user)
		if r.view.Failed() {
			return c
		}
		*kept = c
	}
	return *kept
}

// loadAccounts reads many users' accounts at once, and the reader's with the first. They may repeat.
func (r *reader) loadAccounts(users []string) {
	if r.loaded == nil {
		r.loaded, users = make(map[string]feedAccount, len(users)+1), append(slices.Clip(users), r.user)
	}
	unread, keys := make([]string, 0, len(users)), make([]timeline.Key, 0, len(users))
	for _, user := range users {
		if _, known := r.loaded[user]; !known {
			r.loaded[user] = feedAccount{}
			unread, keys = append(unread, user), append(keys, account.Key(user))
		}
	}
	for i, record := range r.view.GetAll(keys) {
		r.loaded[unread[i]] = r.parseAccount(record)
	}
}

// maxKeptProfile bounds the memory that profiles take, since their cache counts only entries.
const maxKeptProfile = 384

// profile returns a user's profile as JSON. One whom the reader does not meet has that of an ID that nobody has.
func (r *reader) profile(user string) []byte {
	var record []byte
	if r.meets(user) {
		record = r.account(user).record
	}
	if known, found := r.profiles.Get(string(record)); found {
		return known
	}
	encoded := timeline.EncodeJSON(r.view, timeline.DecodeJSON[api.Profile](r.view, record))
	if !r.view.Failed() && len(record) <= maxKeptProfile {
		r.profiles.Add(string(record), encoded)
	}
	return encoded
}

// visiblePost returns a post that the reader may see.
func (r *reader) visiblePost(id timeline.ID) (post.Post, error) {
	p, exists := post.Get(r.view, id)
	if !exists || !r.sees(&p) {
		return post.Post{}, postNotFound(id)
	}
	return p, nil
}

// visiblePosts returns those of some posts that the reader may see, in the same order.
func (r *reader) visiblePosts(ids []timeline.ID) []post.Post {
	posts := timeline.Map(r.view, ids, func(id timeline.ID) post.Post {
		p, _ := r.visiblePost(id)
		return p
	})
	return slices.DeleteFunc(posts, func(p post.Post) bool { return p.ID == 0 })
}

// postFor returns a post that a user may see.
func (s *Service) postFor(ctx context.Context, user string, id timeline.ID) (post.Post, error) {
	return readAs(ctx, s, user, func(r *reader) (post.Post, error) { return r.visiblePost(id) })
}

// seesResponse reports whether the reader is shown a user's like of a post, or comment on it.
func (r *reader) seesResponse(p *post.Post, user string) bool {
	return r.countsResponsesOf(p, user) && !r.hidden(user)
}

// countsResponsesOf reports whether the reader may know of a user's responses to a post. On a moment, those
// are only the author's, the reader's own and their friends'.
func (r *reader) countsResponsesOf(p *post.Post, user string) bool {
	return p.Feed == post.Home || user == p.Author || user == r.user || r.circle(post.Moments).has(r.circles.hash(post.Moments, user))
}
