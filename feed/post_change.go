package feed

import (
	"bytes"
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

type changes struct {
	Text       api.Optional[string]        `json:"text,omitzero" is:"text"`
	Custom     api.Optional[api.Custom]    `json:"custom,omitzero"`
	Visibility api.Optional[post.Audience] `json:"visibility,omitzero"`
}

type editRequest struct {
	postRequest
	changes
}

type edit struct {
	byUser
	changes
}

func (s *Service) editPost(ctx context.Context, c api.Caller, in *editRequest) (jsontext.Value, error) {
	if _, err := s.postFor(ctx, c.User, in.Post); err != nil {
		return nil, err
	}
	if _, err := s.posts.edit.Do(ctx, &edit{byUser{in.Post, c.User}, in.changes}); err != nil {
		return nil, err
	}
	return s.showPost(ctx, c.User, createResult{ID: in.Post})
}

func (ps *posts) runEdit(tx *timeline.Tx, in *edit) (api.Empty, error) {
	p, err := in.openOwn(tx)
	if err != nil {
		return api.Empty{}, err
	}
	edited := timeline.DecodeJSON[storedContent](tx, p.Content)
	oldText, carried := edited.Text, edited.links()
	in.Text.Apply(&edited.Text)
	in.Custom.Apply(&edited.Custom)
	if err := api.CheckContent(edited.Text, edited.Custom, edited.Attachments); err != nil && p.RepostOf == 0 { // a repost needs none
		return api.Empty{}, err
	}
	if in.Visibility.Set && !in.Visibility.Null && p.Feed != post.Moments {
		return api.Empty{}, errPublicVisibility
	}
	edited.Fit(edited.Text)
	was := p
	p.Content = timeline.EncodeJSON(tx, edited)
	rewritten := !bytes.Equal(was.Content, p.Content)
	if rewritten {
		p.EditedAt = api.TimeOf(tx.Now())
		ps.hashtags.update(tx, &p, oldText, edited.Text)
		ps.files.Carry(tx, carrierOf(&p), carried, edited.links())
		ps.previews.Review(tx, p.ID.Slot(), p.ID, p.Content)
	}
	audience := p.Audience.Decode()
	in.Visibility.Apply(&audience)
	p.Audience = audience.Encode()
	p.Put(tx)
	ps.changed(tx, p.ID)
	redirected := !bytes.Equal(was.Audience, p.Audience)
	if redirected {
		ps.fanOut.start(tx, &p, tx.Now())
	}
	if rewritten || redirected {
		ps.updated.Emit(tx, p.ID.Slot(), p.ID)
	}
	return api.Empty{}, nil
}

func (s *Service) deletePost(ctx context.Context, c api.Caller, in *postRequest) (api.Empty, error) {
	p, err := s.postFor(ctx, c.User, in.Post)
	if err != nil {
		return api.Empty{}, err
	}
	return api.Empty{}, s.posts.deleteAs(ctx, c.User, &p)
}

func (ps *posts) deleteAs(ctx context.Context, user string, p *post.Post) error {
	_, err := ps.delete.Do(ctx, &byUser{p.ID, user})
	if err == nil {
		ps.reposts.countNow(ctx, p, true)
	}
	return err
}

func (ps *posts) runDelete(tx *timeline.Tx, in *byUser) (api.Empty, error) {
	p, err := in.openOwn(tx)
	if err != nil {
		return api.Empty{}, err
	}
	ps.remove(tx, &p)
	return api.Empty{}, nil
}

func (ps *posts) remove(tx *timeline.Tx, p *post.Post) {
	post.Delete(tx, p.ID)
	if p.Team != account.Pool {
		post.TeamList(p.Team, p.ID.Slot()).Remove(tx, p.ID)
	}
	ps.reposts.send(tx, p, true)
	body := timeline.DecodeJSON[storedContent](tx, p.Content)
	ps.hashtags.update(tx, p, body.Text, "")
	ps.files.Carry(tx, carrierOf(p), body.links(), nil)
	ps.changed(tx, p.ID)
	if once := postOnce(p.Author, p.ClientID); p.Backdated == 0 || account.IsErased(tx, p.Author) {
		once.Forget(tx)
	} else { // it stays, so that importing again does not bring the post back
		ps.accounts.NoteRecords(tx, p.Author, once.Keys()...)
	}
	ps.deleted.Emit(tx, p.ID.Slot(), deletedPost{p.ID, p.Feed, p.Author})
	if p.Likes.Count+p.Comments.Count+p.Reposts.Count > 0 {
		ps.purge.Start(tx, p.ID.Slot(), p.ID)
	}
}

const purgeSlice = 128

// newPurge registers the job that erases the responses to a deleted post.
func newPurge(o Options) (job *timeline.Job[timeline.ID]) {
	job = timeline.NewJob(o.DB, "post.purge", timeline.Bulk, func(ctx context.Context, id timeline.ID) (timeline.Slice, error) {
		return timeline.Read(ctx, o.DB, func(v *timeline.View) (timeline.Slice, error) {
			for _, kind := range post.ResponseKinds {
				if events := oldestEvents(v, kind.Of(post.Owner(id)), 0, purgeSlice); len(events) > 0 {
					return timeline.Slice{Weight: len(events), Frees: true, Commit: func(tx *timeline.Tx) error {
						eraseResponses(tx, id, kind, events)
						job.Start(tx, id.Slot(), id)
						return nil
					}}, nil
				}
			}
			return timeline.Slice{Frees: true}, nil
		})
	})
	return job
}

func eraseResponses(tx *timeline.Tx, id timeline.ID, kind *timeline.Kind[post.Comment], events []post.Event) {
	for _, e := range events {
		if !e.Empty {
			forgetResponse(tx, id, kind, e)
		}
	}
	kind.Of(post.Owner(id)).Trim(tx, events[len(events)-1].Seq)
}

// forgetResponse drops the records that lead to a response to a deleted post.
func forgetResponse(tx *timeline.Tx, id timeline.ID, kind *timeline.Kind[post.Comment], e post.Event) {
	post.RosterOf(id, kind).Remove(tx, e.Seq)
	for _, to := range e.Value.Told {
		tx.Delete(post.TallyKey(id, to))
	}
	switch kind {
	case &post.LikeKind:
		tx.Delete(post.LikeKey(id, e.Value.Author))
	case &post.CommentKind:
		forgetComment(tx, id, e)
	case &post.RepostKind:
		own := post.ReposterKey(id, e.Value.Author)
		for _, repost := range append(unpackIDs(tx.Get(own)), e.Value.ReplyTo) {
			tx.Delete(post.RepostKey(id, repost))
		}
		tx.Delete(own)
	}
}

// The admin deletes as the post's author would, so all that follows is the same.

func (s *Service) anyPost(ctx context.Context, id timeline.ID) (post.Post, error) {
	return timeline.Read(ctx, s.store, func(v *timeline.View) (post.Post, error) {
		p, exists := post.Get(v, id)
		if !exists {
			return p, postNotFound(id)
		}
		return p, nil
	})
}

func (s *Service) deleteAnyPost(ctx context.Context, in *postRequest) (api.Empty, error) {
	p, err := s.anyPost(ctx, in.Post)
	if err != nil {
		return api.Empty{}, err
	}
	return api.Empty{}, s.posts.deleteAs(ctx, p.Author, &p)
}

func (s *Service) deleteAnyComment(ctx context.Context, in *commentRequest) (api.Empty, error) {
	p, err := s.anyPost(ctx, in.Post)
	if err != nil {
		return api.Empty{}, err
	}
	return s.responses.deleteComment.Do(ctx, &commentDeletion{byUser: byUser{p.ID, p.Author}, Comment: in.Comment})
}
