package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type commentRequest struct {
	postRequest
	Comment timeline.ID `json:"comment" is:"required"`
}

type commentDeletion struct {
	byUser
	Comment timeline.ID `json:"comment"`
	// Shown says that the user may know of the comment.
	Shown bool `json:"shown"`
}

// deleteComment lets a comment's author take it back even when the post is no longer shown to them.
func (s *Service) deleteComment(ctx context.Context, c api.Caller, in *commentRequest) (api.Empty, error) {
	shown, err := readAs(ctx, s, c.User, func(r *reader) (bool, error) {
		p, err := r.visiblePost(in.Post)
		return err == nil && r.commentAuthor(&p, in.Comment) != "", err
	})
	if err != nil && !problem.NotFound.Is(err) {
		return api.Empty{}, err
	}
	return s.responses.deleteComment.Do(ctx, &commentDeletion{byUser{in.Post, c.User}, in.Comment, shown})
}

func (rs *responses) runDeleteComment(tx *timeline.Tx, in *commentDeletion) (api.Empty, error) {
	p, postExists := post.Get(tx, in.Post)
	c, exists := post.GetComment(tx, in.Post, in.Comment)
	switch allowed := in.User == c.Value.Author || in.User == p.Author; {
	case !postExists || !exists || !allowed && !in.Shown:
		return api.Empty{}, commentNotFound(in.Comment)
	case !allowed:
		return api.Empty{}, problem.Forbidden.Errorf("only its author or the post's may delete a comment")
	}
	rs.removeComment(tx, &p, c)
	return api.Empty{}, nil
}

func (rs *responses) removeComment(tx *timeline.Tx, p *post.Post, c post.Event) {
	forgetComment(tx, p.ID, c)
	p.TakeBack(tx, &post.CommentKind, c.Seq)
	post.Discount(tx, p.ID, c)
	rs.uncommented.Emit(tx, p.ID.Slot(), deletedComment{c.ID, p.ID, c.Value.Author})
}

// forgetComment drops the records that lead to a comment.
func forgetComment(tx *timeline.Tx, id timeline.ID, c post.Event) {
	tx.Delete(post.CommentKey(id, c.ID))
	commentOnce(id, c.Value.Author, c.Value.ClientID).Forget(tx)
}

func commentNotFound(id timeline.ID) error {
	return problem.NotFound.Errorf("comment %s does not exist, or is not shown to this user", id)
}
