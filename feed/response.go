package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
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
