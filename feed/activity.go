package feed

import (
	"context"
	"slices"

	"github.com/imserver/imserver/feed/internal/activity"
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

const (
	groupUsers = 3
	// followerWindow is how many of the latest followers are looked through for those who still follow.
	followerWindow = 32
)

type shownGroup struct {
	Kind      string       `json:"kind" is:"enum=like|comment|reply|repost|mention|follow"`
	Post      *timeline.ID `json:"post" doc:"Null for follows."`
	Count     uint64       `json:"count"`
	UserCount uint64       `json:"user_count" doc:"How many people they are from."`
	Users     []string     `json:"users" is:"user" doc:"The latest 3, newest first."`
	LastAt    api.Time     `json:"last_at" is:"required"`
	Read      bool         `json:"read"`
}

type activityPage struct {
	api.List[shownGroup]
	Unread int `json:"unread" doc:"How many groups of the whole list are unread."`
}

func (s *Service) listActivity(ctx context.Context, c api.Caller, in *api.Page) (activityPage, error) {
	cursors := api.CursorsOf[timeline.ID]("activity", c.User)
	before, err := cursors.Parse(in.Cursor)
	if err != nil {
		return activityPage{}, err
	}
	return readAs(ctx, s, c.User, func(r *reader) (page activityPage, _ error) {
		list := r.openActivity()
		page.Unread = list.unread()
		groups := slices.DeleteFunc(list.groups, func(g activity.Group) bool { return before != 0 && g.Last >= before })
		passed := list.fill(&page.List, groups, in.Size())
		if passed > 0 {
			before = groups[passed-1].Last
		}
		var users []string
		for _, item := range page.Items {
			users = append(users, item.Users...)
		}
		page.NextCursor, page.HasMore, page.Users = cursors.At(before), passed < len(groups), account.Profiles(r.view, users)
		return page, nil
	})
}

// openActivity is the reader's activity, as one request has read it.
type openActivity struct {
	r       *reader
	mark    timeline.ID
	groups  []activity.Group // newest first
	follows post.Responses
}

func (r *reader) openActivity() *openActivity {
	list := &openActivity{r: r, mark: activity.Mark(r.view, r.user), groups: activity.Groups(r.view, r.user)}
	list.addFollows()
	return list
}

// addFollows adds the group of follows. It is not stored, but made from the reader's list of followers.
func (a *openActivity) addFollows() {
	followers, group := relation.Followers(a.r.user), activity.Group{Kind: kindFollow}
	end := followers.Head(a.r.view).Seq
	if end == 0 {
		return
	}
	a.follows.Count = relation.GetTotals(a.r.view, a.r.user).Followers
	for _, e := range followers.Events(a.r.view, end-min(end, followerWindow)+1, end) {
		if e.Empty {
			continue
		}
		a.follows.Latest, group.Last = append(a.follows.Latest, post.Response{Seq: e.Seq, User: e.Value}), e.ID
		if e.ID <= a.mark {
			group.FirstNew = e.Seq + 1
		}
	}
	a.follows.Count = max(a.follows.Count, uint64(len(a.follows.Latest))) // the two were read at different times
	if group.Last != 0 {
		a.groups = append(a.groups, group)
		slices.SortFunc(a.groups, activity.NewestFirst)
	}
}

// fill adds groups to a page, and returns how many it passed. It goes on while the reader is shown none of them.
func (a *openActivity) fill(page *api.List[shownGroup], groups []activity.Group, size int) (passed int) {
	for passed < len(groups) && len(page.Items) == 0 {
		var more int
		*page, more = api.Fill(a.r.view, groups[passed:min(len(groups), passed+size)], func(g activity.Group) (shownGroup, int) {
			shown := a.show(g)
			return shown, account.Size(a.r.view, shown.Users...)
		})
		passed += more
	}
	return passed
}

func (a *openActivity) unread() (count int) {
	grown := slices.DeleteFunc(slices.Clone(a.groups), func(g activity.Group) bool { return g.Last <= a.mark })
	for _, shown := range timeline.Map(a.r.view, grown, a.show) {
		if !shown.Read {
			count++
		}
	}
	return count
}

// show returns a group, with no users if nothing of it is left for the reader. It is called as by timeline.Map.
func (a *openActivity) show(g activity.Group) shownGroup {
	sum, feed := a.sumUp(g)
	unlisted := sum.People() - min(sum.ListedPeople(), sum.People())
	sum.Omit(func(user string) bool {
		return user == a.r.user || !a.r.hearsOf(feed, user) || g.Kind == kindRepost && a.r.keptOut(user)
	})

	shown := shownGroup{Kind: g.Kind, Count: sum.Count, UserCount: unlisted + sum.ListedPeople(), LastAt: api.TimeOf(g.Last.Time()), Read: true}
	if g.Post != 0 {
		shown.Post = new(g.Post)
	}
	for _, one := range slices.Backward(sum.Latest) {
		shown.Read = shown.Read && (g.Last <= a.mark || one.Seq < g.FirstNew)
		if len(shown.Users) < groupUsers && !slices.Contains(shown.Users, one.User) {
			shown.Users = append(shown.Users, one.User)
		}
	}
	return shown
}

// sumUp returns what a group holds now, and the feed whose rules say who in it is shown.
func (a *openActivity) sumUp(g activity.Group) (post.Sum, post.Feed) {
	r := a.r
	if g.Kind == kindFollow {
		return post.Sum{Responses: post.Responses{Count: a.follows.Count, Latest: slices.Clone(a.follows.Latest)}}, post.Home
	}
	p, err := r.visiblePost(g.Post)
	switch {
	case err != nil:
		return post.Sum{}, post.Home
	case g.Kind == kindRepost:
		return post.Sum{Responses: p.Reposts}, p.Feed
	case g.Kind == kindLike:
		own := post.SeqAt(r.view, post.LikeKey(p.ID, r.user))
		if own != 0 && !p.Likes.Whole() && !slices.Contains(p.Likes.Latest, post.Response{Seq: own, User: r.user}) {
			p.Likes.Count--
		}
		return post.Sum{Responses: p.Likes}, p.Feed
	}
	sum := post.Tally(r.view, p.ID, post.Addressee{User: r.user, Kind: g.Kind})
	if g.Kind == kindMention && slices.Contains(p.Mentions, r.user) {
		sum.Count, sum.Latest = sum.Count+1, slices.Insert(sum.Latest, 0, post.Response{User: p.Author})
	}
	return sum, p.Feed
}

func (s *Service) readActivity(ctx context.Context, c api.Caller, _ *api.Empty) (api.Empty, error) {
	return s.markRead.Do(ctx, &c.User)
}

func runMarkRead(tx *timeline.Tx, user *string) (api.Empty, error) {
	activity.MarkRead(tx, *user)
	return api.Empty{}, nil
}

// The kinds of activity.
const (
	kindLike    = "like"
	kindComment = "comment"
	kindReply   = "reply"
	kindRepost  = "repost"
	kindMention = "mention"
	kindFollow  = "follow"
)

// activityRef refers to a response that a user is told of. A mention in the post itself has no seq.
type activityRef struct {
	post timeline.ID
	kind string
	seq  uint64
}

// notifier adds responses and mentions to the sync and the activity of the users whom they concern.
type notifier struct{ duties *timeline.Fanout }

func newNotifier(o Options) *notifier {
	fill := func(s timeline.Source, user string, ref []byte) []byte {
		return fillActivity(&viewer{rules: o.Reach, from: s, user: user}, codec.Decode[activityRef](ref))
	}
	// Clients that were written for post.activity take it to have no other kinds than its three.
	responded := o.Sync.Define(imsync.Type{Name: "post.activity", Data: shownActivity{}, Fill: fill})
	referred := o.Sync.Define(imsync.Type{Name: "post.referral", Data: referral{}, Fill: fill})
	return &notifier{timeline.NewFanout(o.DB, timeline.FanoutSpec{
		Name: "post.activity", Lane: timeline.Feed, Owner: account.Owner,
		Land: func(tx *timeline.Tx, user string, payload, _ []byte) {
			d, event := codec.Decode[activityRef](payload), responded
			if d.kind == kindRepost || d.kind == kindMention {
				event = referred
			}
			event.Append(tx, user, payload, nil)
			activity.Note(tx, user, d.kind, d.post, d.seq)
		},
	})}
}

func (t *notifier) notify(tx *timeline.Tx, user, actor string, d activityRef) {
	if user != actor {
		t.duties.Send(tx, []string{user}, codec.Encode(d), nil)
	}
}

type shownActivity struct {
	Post    timeline.ID `json:"post"`
	User    string      `json:"user" is:"user"`
	Kind    string      `json:"kind" is:"enum=like|comment|reply"`
	Comment comment     `json:"comment,omitzero" doc:"Left out of a like."`
}

type referral struct {
	Post    timeline.ID `json:"post"`
	User    string      `json:"user" is:"user"`
	Kind    string      `json:"kind" is:"enum=repost|mention"`
	Comment comment     `json:"comment,omitzero" doc:"The comment that has the mention, if one has."`
}

func fillActivity(v *viewer, d activityRef) []byte {
	s := v.from
	p, exists := post.Get(s, d.post)
	data := shownActivity{Post: d.post, Kind: d.kind}
	switch {
	case d.kind == kindLike:
		data.User = post.Likes(d.post).Event(s, d.seq).Value.Author
	case d.kind == kindRepost:
		data.User = post.RepostKind.Of(post.Owner(d.post)).Event(s, d.seq).Value.Author
	case d.seq == 0:
		data.User = p.Author
	default:
		data.Comment = showComment(d.post, post.Comments(d.post).Event(s, d.seq))
		data.User = data.Comment.Author
	}
	if !exists || data.User == "" || !v.sees(&p) || !v.hearsOf(p.Feed, data.User) || d.kind == kindRepost && v.keptOut(data.User) {
		return nil
	}
	return timeline.EncodeJSON(s, data)
}

// reached returns those of the users who would be shown the reader's post, or their comment on one.
func (r *reader) reached(p *post.Post, mentions []string) []string {
	return timeline.Filter(r.view, distinct(mentions), func(user string) bool {
		v := r.as(user)
		hears := user != r.user && v.account(user).record != nil && v.meets(r.user) && p.Feed.OpenTo(relation.Get(r.view, user, r.user))
		return hears && v.inAudience(p) && v.meets(p.Author) && v.reads(p.Feed, p.Author)
	})
}

// distinct keeps the first of each item, and gives nil for none.
func distinct[T comparable](items []T) (firsts []T) {
	for _, item := range items {
		if !slices.Contains(firsts, item) {
			firsts = append(firsts, item)
		}
	}
	return firsts
}
