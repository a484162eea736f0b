package feed

import (
	"slices"

	"github.com/imserver/imserver/feed/internal/activity"
	"github.com/imserver/imserver/feed/internal/post"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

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
	// Clients that were written for post.activity take it to have no other kinds than its three.
	responded := o.Sync.Define(imsync.Type{Name: "post.activity", Data: shownActivity{}, Fill: fillActivity})
	referred := o.Sync.Define(imsync.Type{Name: "post.referral", Data: referral{}, Fill: fillActivity})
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

func fillActivity(s timeline.Source, user string, ref []byte) []byte {
	d := codec.Decode[activityRef](ref)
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
	if !exists || data.User == "" || !p.VisibleTo(s, user) || !p.Feed.Shows(s, user, data.User) {
		return nil
	}
	return timeline.EncodeJSON(s, data)
}

// reached returns those of the users who would be shown the reader's post, or their comment on one.
func (r *reader) reached(p *post.Post, mentions []string) []string {
	return timeline.Filter(r.view, distinct(mentions), func(user string) bool {
		return user != r.user && r.view.Get(account.Key(user)) != nil && p.Feed.OpenTo(relation.Get(r.view, user, r.user)) && p.OpenTo(r.view, user)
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
