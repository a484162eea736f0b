package feed

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/webhook"
)

// responses holds the commands for likes and comments, and tells users of them.
type responses struct {
	*notifier
	accounts    *account.Registry
	affinities  *timeline.Fanout
	commented   *webhook.Type[commentRequest]
	uncommented *webhook.Type[deletedComment]

	like          *timeline.Command[like, api.Empty]
	addComment    *timeline.Command[newComment, comment]
	deleteComment *timeline.Command[commentDeletion, api.Empty]
}

func newResponses(o Options, t *notifier) *responses {
	rs := &responses{notifier: t, accounts: o.Accounts, affinities: newAffinities(o)}
	rs.commented = webhook.Define(o.Webhooks, "comment.created", comment{}, func(ctx context.Context, ref commentRequest) (any, error) {
		return timeline.Read(ctx, o.DB, func(v *timeline.View) (any, error) { return fillCommentWebhook(v, ref), nil })
	})
	rs.uncommented = defineFact[deletedComment](o, "comment.deleted")
	rs.like = timeline.Define(o.DB, "post.like", (*like).plan, rs.runLike)
	rs.addComment = timeline.Define(o.DB, "comment.add", (*newComment).plan, rs.runAddComment)
	rs.deleteComment = timeline.Define(o.DB, "comment.delete", timeline.Freeing((*commentDeletion).plan), rs.runDeleteComment)
	return rs
}

func checkResponseLimit(p *post.Post, have post.Responses, what string) error {
	if p.Feed == post.Moments && have.Count >= post.MaxMomentResponses {
		return problem.Invalid.Errorf("a moment may have at most %d %s", post.MaxMomentResponses, what)
	}
	return nil
}

type responsesRequest struct {
	postRequest
	api.Page
}

// listResponses reads a page of the likes or comments that the reader is shown.
func listResponses[T interface{ user() string }](ctx context.Context, s *Service, c api.Caller, in *responsesRequest,
	kind *timeline.Kind[post.Comment], order api.Order, item func(post.Event) T,
) (api.List[T], error) {
	return readAs(ctx, s, c.User, func(r *reader) (api.List[T], error) {
		p, err := r.visiblePost(in.Post)
		if err != nil {
			return api.List[T]{}, err
		}
		cursors := api.CursorsOf[uint64](kind.Name, c.User, in.Post.String())
		page, err := api.Events(r.view, cursors, in.Page, kind.Of(post.Owner(p.ID)), order, func(e post.Event) (T, int) {
			if e.Empty || !r.seesResponse(&p, e.Value.Author) {
				return item(e), 0
			}
			return item(e), len(e.Value.Text) + account.Size(r.view, e.Value.Author)
		})
		page.Users = account.ProfilesOf(r.view, page.Items, T.user)
		return page, err
	})
}

type like struct {
	byUser
	Liked bool `json:"liked"`
}

// unliked answers for a post that the user may no longer see.
type unliked struct {
	ID    timeline.ID `json:"id"`
	Liked bool        `json:"liked"`
}

func (s *Service) liking(liked bool) func(context.Context, api.Caller, *postRequest) (jsontext.Value, error) {
	return func(ctx context.Context, c api.Caller, in *postRequest) (jsontext.Value, error) {
		_, err := readAs(ctx, s, c.User, func(r *reader) (post.Post, error) {
			if !liked && r.view.Get(post.LikeKey(in.Post, c.User)) != nil {
				return post.Post{}, nil // one's own like can be taken back unseen
			}
			return r.visiblePost(in.Post)
		})
		if err != nil {
			return nil, err
		}
		if _, err := s.responses.like.Do(ctx, &like{byUser{in.Post, c.User}, liked}); err != nil {
			return nil, err
		}
		shown, err := s.showPost(ctx, c.User, createResult{ID: in.Post})
		if !liked && problem.NotFound.Is(err) {
			return json.Marshal(unliked{ID: in.Post})
		}
		return shown, err
	}
}

func (rs *responses) runLike(tx *timeline.Tx, in *like) (api.Empty, error) {
	if in.Liked {
		return api.Empty{}, rs.addLike(tx, in.byUser)
	}
	return api.Empty{}, rs.removeLike(tx, in.byUser)
}

func (rs *responses) addLike(tx *timeline.Tx, in byUser) error {
	p, err := in.open(tx)
	if err != nil || post.SeqAt(tx, post.LikeKey(in.Post, in.User)) != 0 {
		return err
	}
	if err := checkResponseLimit(&p, p.Likes, "likes"); err != nil {
		return err
	}
	e := p.Respond(tx, &post.LikeKind, post.Comment{Author: in.User})
	tx.Put(post.LikeKey(in.Post, in.User), codec.Encode(e.Seq))
	rs.accounts.Note(tx, in.User, footprintOn(p.ID, likeSort, 0))
	rs.notify(tx, p.Author, in.User, activityRef{p.ID, kindLike, e.Seq})
	rs.moveAffinity(tx, in.User, p.Author, likeWeight)
	return nil
}

func (rs *responses) removeLike(tx *timeline.Tx, in byUser) error {
	p, exists := post.Get(tx, in.Post)
	if !exists {
		return postNotFound(in.Post)
	}
	if seq := post.SeqAt(tx, post.LikeKey(in.Post, in.User)); seq != 0 {
		tx.Delete(post.LikeKey(in.Post, in.User))
		p.TakeBack(tx, &post.LikeKind, seq)
		rs.moveAffinity(tx, in.User, p.Author, -likeWeight)
	}
	return nil
}

type liker struct {
	User string `json:"user" is:"user"`
}

func (l liker) user() string { return l.User }

func (s *Service) listLikes(ctx context.Context, c api.Caller, in *responsesRequest) (api.List[liker], error) {
	return listResponses(ctx, s, c, in, &post.LikeKind, api.NewestFirst, func(e post.Event) liker { return liker{e.Value.Author} })
}
