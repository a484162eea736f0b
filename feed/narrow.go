package feed

import (
	"slices"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
)

// maxScreened is how many of a post's latest likes, or comments, are looked through for hidden users.
// Earlier ones are only counted, never shown, and knowing would take an account for each.
const maxScreened = 100

func newest(list []post.Response, n int) []post.Response { return list[max(len(list)-n, 0):] }

// narrow leaves posts with the responses that the reader is shown and has counted.
func (r *reader) narrow(posts []post.Post) {
	var users []string
	for i := range posts {
		for _, kind := range post.ResponseKinds {
			sum := posts[i].Summary(kind)
			if posts[i].Feed == post.Moments {
				r.narrowToFriends(&posts[i], kind)
			}
			sum.Latest = newest(sum.Latest, maxScreened)
			for _, response := range sum.Latest {
				users = append(users, response.User)
			}
		}
	}
	if len(users) == 0 {
		return
	}
	r.loadAccounts(users)
	for i := range posts {
		for _, kind := range post.ResponseKinds {
			posts[i].Summary(kind).Omit(r.hidden)
		}
		posts[i].Reposts.Omit(r.keptOut) // a repost is a home post of its author's
	}
}

func (r *reader) narrowToFriends(p *post.Post, kind *timeline.Kind[post.Comment]) {
	sum := p.Summary(kind)
	sum.Latest = slices.DeleteFunc(post.RosterOf(p.ID, kind).All(r.view, *sum), func(one post.Response) bool { return !r.countsResponsesOf(p, one.User) })
	sum.Count = uint64(len(sum.Latest))
}

// A card is a post as the reader is shown it.
type card struct {
	*post.Post
	liked bool
	// original is what a repost shares. It is nested, and does not hold what it may share in turn.
	original *card
	nested   bool
}

// prepare makes cards of posts that the reader may see, and reads at once what writing them will need.
func (r *reader) prepare(posts []post.Post) []card {
	cards := r.cards(posts)
	r.addOriginals(cards)
	return cards
}

func (r *reader) cards(posts []post.Post) []card {
	r.narrow(posts)
	cards := make([]card, len(posts))
	var mentioned []string
	for i := range posts {
		p := &posts[i]
		mentioned = append(mentioned, p.Mentions...)
		cards[i] = card{Post: p, liked: slices.ContainsFunc(p.Likes.Latest, func(like post.Response) bool { return like.User == r.user })}
		p.Likes.Latest, p.Comments.Latest = newest(p.Likes.Latest, post.RecentLikes), newest(p.Comments.Latest, post.RecentComments)
	}
	r.loadAccounts(mentioned)
	return timeline.Map(r.view, cards, func(c card) card {
		for _, comment := range c.Comments.Latest {
			post.Comments(c.ID).Event(r.view, comment.Seq)
		}
		c.liked = c.liked || !c.Likes.Whole() && r.view.Get(post.LikeKey(c.ID, r.user)) != nil
		return c
	})
}

// appendUsers adds everyone whom the card names.
func (c card) appendUsers(users []string) []string {
	users = append(append(users, c.Author), c.Mentions...)
	if c.original != nil {
		users = c.original.appendUsers(users)
	}
	for _, response := range slices.Concat(c.Likes.Latest, c.Comments.Latest) {
		users = append(users, response.User)
	}
	return users
}
