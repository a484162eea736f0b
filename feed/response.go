package feed

import (
	"context"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/post"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/relation"
	"github.com/imserver/imserver/internal/timeline"
	"github.com/imserver/imserver/internal/webhook"
	imsync "github.com/imserver/imserver/sync"
)

// maxMomentResponses bounds a moment's likes, and its comments, since its record lists them all.
const maxMomentResponses = 5000

// responses holds the commands for likes and comments, and tells users of them.
type responses struct {
	activities *dispatch.Route
	commented  *webhook.Type[commentRequest]

	like          *timeline.Command[like, api.Empty]
	addComment    *timeline.Command[newComment, comment]
	deleteComment *timeline.Command[commentDeletion, api.Empty]
}

func newResponses(o Options) *responses {
	event := o.Sync.Define(imsync.Type{Name: "post.activity", Fill: fillActivity, Needs: func(keys []timeline.Key, _ string, ref []byte) []timeline.Key {
		a := decodeActivity(ref)
		return append(keys, post.Key(a.post), a.timeline().EventKey(a.seq))
	}})
	rs := &responses{activities: o.Dispatcher.Route(dispatch.Strategy{
		Name: "post.activity", Lane: timeline.Feed, Inline: true, Owner: account.Owner,
		Needs: func(keys []timeline.Key, user string, _ []byte) []timeline.Key {
			return append(keys, imsync.Needs(user))
		},
		Land: func(tx *timeline.Tx, user string, p dispatch.Parcel) { event.Append(tx, user, p.Payload, nil) },
	})}
	rs.commented = webhook.Define(o.Webhooks, "comment.created", func(ctx context.Context, ref commentRequest) (any, error) {
		return timeline.Read(ctx, o.Engine, func(v *timeline.View) (any, error) { return fillCommentWebhook(v, ref), nil })
	})
	rs.like = timeline.Define(o.Engine, "post.like", (*like).plan, rs.runLike)
	rs.addComment = timeline.Define(o.Engine, "comment.add", (*newComment).plan, rs.runAddComment)
	rs.deleteComment = timeline.Define(o.Engine, "comment.delete", (*commentDeletion).plan, runDeleteComment)
	return rs
}

// kept returns how many of its latest likes or comments a post's record lists.
func kept(p *post.Post, shown int) int {
	if p.Feed == post.Moments {
		return maxMomentResponses
	}
	return shown
}

func checkRoom(p *post.Post, have post.Responses, what string) error {
	if p.Feed == post.Moments && have.Count >= maxMomentResponses {
		return problem.Invalid.Errorf("a moment may have at most %d %s", maxMomentResponses, what)
	}
	return nil
}

type responsesRequest struct {
	postRequest
	api.Page
}

// listResponses reads a page of the likes or comments that the reader is shown.
func listResponses[T interface{ user() string }](ctx context.Context, s *Service, c api.Caller, in *responsesRequest,
	t timeline.Timeline, order api.Order, item func(timeline.Event) T,
) (api.List[T], error) {
	return readAs(ctx, s, c.User, func(r *reader) (api.List[T], error) {
		p, err := r.visiblePost(in.Post)
		if err != nil {
			return api.List[T]{}, err
		}
		list := timeline.List(t.Name + "\x00" + c.User + "\x00" + in.Post.String())
		page, err := api.Events(r.view, list, in.Page, t, order, func(e timeline.Event) (T, bool) {
			return item(e), r.seesResponse(&p, post.Responder(e))
		})
		users := make([]string, len(page.Items))
		for i, shown := range page.Items {
			users[i] = shown.user()
		}
		page.Users = account.Profiles(r.view, users)
		return page, err
	})
}

// The kinds of activity.
const (
	kindLike    = "like"
	kindComment = "comment"
	kindReply   = "reply"
)

// activity refers to a like or a comment that a user is told of.
type activity struct {
	post timeline.ID
	kind string
	seq  uint64
}

func decodeActivity(r codec.Reader) activity {
	return activity{timeline.ID(r.Uint()), r.Text(), r.Uint()}
}

func (a activity) timeline() timeline.Timeline {
	if a.kind == kindLike {
		return post.Likes(a.post)
	}
	return post.Comments(a.post)
}

func (rs *responses) tell(tx *timeline.Tx, user, actor string, a activity) {
	if user != actor {
		rs.activities.Send(tx, []string{user}, dispatch.Parcel{Payload: codec.New(24).Uint(uint64(a.post)).Text(a.kind).Uint(a.seq)})
	}
}

func fillActivity(s timeline.Source, user string, ref []byte) []byte {
	a := decodeActivity(ref)
	p, exists := post.Get(s, a.post)
	e := a.timeline().Event(s, a.seq)
	actor := post.Responder(e)
	if !exists || actor == "" || !p.VisibleTo(s, user) || !p.Feed.OpenTo(relation.Get(s, user, actor)) {
		return nil
	}
	data := struct {
		Post    timeline.ID `json:"post"`
		User    string      `json:"user"`
		Kind    string      `json:"kind"`
		Comment comment     `json:"comment,omitzero"`
	}{Post: a.post, User: actor, Kind: a.kind}
	if a.kind != kindLike {
		data.Comment = commentOf(a.post, e)
	}
	return timeline.EncodeJSON(s, data)
}
