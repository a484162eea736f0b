package feed

import (
	"context"
	"slices"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/relation"
)

type comment struct {
	ID        timeline.ID  `json:"id"`
	Post      timeline.ID  `json:"post"`
	Author    string       `json:"author" is:"user"`
	CreatedAt api.Time     `json:"created_at" is:"required"`
	Text      string       `json:"text"`
	ReplyTo   *timeline.ID `json:"reply_to" doc:"A comment's ID."`
	Mentions  []string     `json:"mentions,omitempty" is:"user"`
	Duplicate bool         `json:"duplicate,omitzero" doc:"True when this client_id had already made it."`
}

func (c comment) user() string { return c.Author }

func showComment(id timeline.ID, e post.Event) comment {
	shown := comment{ID: e.ID, Post: id, Author: e.Value.Author, CreatedAt: api.TimeOf(e.ID.Time()), Text: e.Value.Text, Mentions: e.Value.Mentions}
	if e.Value.ReplyTo != 0 {
		shown.ReplyTo = new(e.Value.ReplyTo)
	}
	return shown
}

func (s *Service) listComments(ctx context.Context, c api.Caller, in *responsesRequest) (api.List[comment], error) {
	return listResponses(ctx, s, c, in, &post.CommentKind, api.OldestFirst, func(e post.Event) comment { return showComment(in.Post, e) })
}

type addCommentRequest struct {
	postRequest
	api.ClientID
	Text     string      `json:"text" is:"required,text"`
	ReplyTo  timeline.ID `json:"reply_to" doc:"A comment's ID."`
	Mentions []string    `json:"mentions" is:"user,max=100" doc:"They are told if they may see the comment."`
}

func (in *addCommentRequest) stored(author, clientID string) post.Comment {
	return post.Comment{Author: author, Text: in.Text, ClientID: clientID, ReplyTo: in.ReplyTo, Mentions: distinct(in.Mentions)}
}

type newComment struct {
	byUser
	verdict
	ClientID string      `json:"client_id"`
	Text     string      `json:"text"`
	ReplyTo  timeline.ID `json:"reply_to"`
	// Answers is whom a reply is for: nobody if the user is not shown the comment, and only the user across a block.
	Answers string `json:"answers"`
	// Reached are those of the Mentions who may see the comment.
	Mentions []string `json:"mentions,omitempty"`
	Reached  []string `json:"reached,omitempty"`
}

func (s *Service) addComment(ctx context.Context, c api.Caller, in *addCommentRequest) (comment, error) {
	clientID := in.IdempotencyKey()
	command := &newComment{byUser: byUser{in.Post, c.User}, ClientID: clientID, Text: in.Text, ReplyTo: in.ReplyTo, Mentions: distinct(in.Mentions)}
	command.verdict = verdictOf(c, func() timeline.Digest { return api.AsSent(c, in).stored(c.User, clientID).Digest() })
	_, err := readAs(ctx, s, c.User, func(r *reader) (api.Empty, error) { return api.Empty{}, r.address(command) })
	if err != nil {
		return comment{}, err
	}
	return s.responses.addComment.Do(ctx, command)
}

// address checks that the reader may see the post, and works out whom their comment reaches.
func (r *reader) address(in *newComment) error {
	p, err := r.visiblePost(in.Post)
	if err != nil {
		return err
	}
	in.Reached = r.reached(&p, in.Mentions)
	if in.ReplyTo == 0 {
		return nil
	}
	in.Answers = r.commentAuthor(&p, in.ReplyTo)
	if in.Answers != "" && relation.Get(r.view, r.user, in.Answers).Blocked() {
		in.Answers = r.user
	}
	return nil
}

// commentAuthor returns the author of a comment that the reader is shown, or "".
func (r *reader) commentAuthor(p *post.Post, id timeline.ID) string {
	if c, exists := post.GetComment(r.view, p.ID, id); exists && r.seesResponse(p, c.Value.Author) {
		return c.Value.Author
	}
	return ""
}

func commentOnce(id timeline.ID, author, clientID string) timeline.Once {
	return post.Owner(id).Once("comment\x00"+author, clientID)
}

func (rs *responses) runAddComment(tx *timeline.Tx, in *newComment) (comment, error) {
	p, err := in.open(tx)
	if err != nil {
		return comment{}, err
	}
	value := post.Comment{Author: in.User, Text: in.Text, ClientID: in.ClientID, ReplyTo: in.ReplyTo, Mentions: in.Mentions}
	seq, duplicate, err := in.once(tx, commentOnce(p.ID, in.User, in.ClientID), value.Digest(), func() (uint64, error) {
		return rs.addNewComment(tx, &p, in, value)
	})
	added := showComment(p.ID, post.Comments(p.ID).Event(tx, seq))
	added.Duplicate = duplicate
	return added, err
}

func (rs *responses) addNewComment(tx *timeline.Tx, p *post.Post, in *newComment, value post.Comment) (seq uint64, _ error) {
	if in.ReplyTo != 0 && in.Answers == "" {
		return 0, problem.At("reply_to", problem.Invalid.Errorf("reply_to must be the ID of a comment on this post"))
	}
	if err := checkResponseLimit(p, p.Comments, "comments"); err != nil {
		return 0, err
	}
	told := in.addressees(p.Author)
	value.Told = told
	e := p.Respond(tx, &post.CommentKind, value)
	tx.Put(post.CommentKey(p.ID, e.ID), codec.Encode(e.Seq))
	post.Count(tx, p.ID, e)
	rs.accounts.Note(tx, in.User, footprintOn(p.ID, commentSort, e.Seq))
	for _, to := range told {
		rs.notify(tx, to.User, in.User, activityRef{p.ID, to.Kind, e.Seq})
		if to.Kind != kindMention {
			rs.moveAffinity(tx, in.User, to.User, commentWeight)
		}
	}
	rs.commented.Emit(tx, p.ID.Slot(), commentRequest{postRequest{p.ID}, e.ID})
	return e.Seq, nil
}

func (in *newComment) addressees(postAuthor string) []post.Addressee {
	all := []post.Addressee{{User: in.Answers, Kind: kindReply}}
	if in.Answers != postAuthor {
		all = append(all, post.Addressee{User: postAuthor, Kind: kindComment})
	}
	for _, user := range in.Reached {
		all = append(all, post.Addressee{User: user, Kind: kindMention})
	}
	return slices.DeleteFunc(all, func(to post.Addressee) bool { return to.User == "" || to.User == in.User })
}

type commentRequest struct {
	postRequest
	Comment timeline.ID `json:"comment" is:"required"`
}

type commentDeletion struct {
	byUser
	Comment timeline.ID `json:"comment"`
	// Shown says that the user may know of the comment.
	Shown bool `json:"shown"`
	// OwnOnly says that the user no longer sees the post, and so has no say in it even as its author.
	OwnOnly bool `json:"own_only,omitzero"`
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
	return s.responses.deleteComment.Do(ctx, &commentDeletion{byUser{in.Post, c.User}, in.Comment, shown, err != nil})
}

func (rs *responses) runDeleteComment(tx *timeline.Tx, in *commentDeletion) (api.Empty, error) {
	p, postExists := post.Get(tx, in.Post)
	c, exists := post.GetComment(tx, in.Post, in.Comment)
	switch allowed := in.User == c.Value.Author || in.User == p.Author && !in.OwnOnly; {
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
