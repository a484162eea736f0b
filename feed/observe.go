package feed

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

// This file is how features above feeds, such as search and webhooks, follow posts and read them.

// Observe has the ID of each post that is made, edited or deleted shown to observer within its command,
// which holds the ID's slot. It is called before the DB starts.
func (s *Service) Observe(observer func(*timeline.Tx, timeline.ID)) {
	s.posts.observers = append(s.posts.observers, observer)
}

func (ps *posts) changed(tx *timeline.Tx, id timeline.ID) {
	for _, observer := range ps.observers {
		observer(tx, id)
	}
}

// Content is what a post says, whoever may read it.
type Content struct {
	ID           timeline.ID
	Author, Text string
	Attachments  []api.Attachment
	// Public is false for a moment, which at most its author's friends may read.
	Public bool
	// Team is whose it is, or account.Pool.
	Team string
}

// ContentOf returns a post's content, unless it is deleted.
func ContentOf(s timeline.Source, id timeline.ID) (Content, bool) {
	p, exists := post.Get(s, id)
	body := timeline.DecodeJSON[content](s, p.Content)
	return Content{id, p.Author, body.Text, body.Attachments, p.Feed == post.Home, p.Team}, exists
}

// ContentAt is ContentOf for a row that a walk of the store has met, which may be no post at all.
func ContentAt(s timeline.Source, key timeline.Key) (Content, bool) {
	id, isPost := post.IDOf(key.Partition.Owner())
	if !isPost || key != post.Key(id) {
		return Content{}, false
	}
	return ContentOf(s, id)
}

// Shown is a Post as one user sees it, and everyone whom it names.
type Shown struct {
	Post  jsontext.Value
	Users []string
}

// Show returns one Shown for each post, which is zero where the user may not see it now.
func (s *Service) Show(ctx context.Context, user string, ids []timeline.ID) ([]Shown, error) {
	return readAs(ctx, s, user, func(r *reader) ([]Shown, error) {
		shown, posts := make([]Shown, len(ids)), r.visiblePosts(ids)
		for _, c := range r.prepare(posts) {
			one := Shown{append(r.appendPost(nil, c), '}'), c.appendUsers(nil)}
			for i, id := range ids {
				if id == c.ID {
					shown[i] = one
				}
			}
		}
		return shown, nil
	})
}

// ShowComment returns a Comment if the user is shown it now, and is otherwise not_found.
func (s *Service) ShowComment(ctx context.Context, user string, id, comment timeline.ID) (jsontext.Value, error) {
	return readAs(ctx, s, user, func(r *reader) (jsontext.Value, error) {
		p, err := r.visiblePost(id)
		if err != nil {
			return nil, err
		}
		c, exists := post.GetComment(r.view, id, comment)
		if !exists || !r.seesResponse(&p, c.Value.Author) {
			return nil, commentNotFound(comment)
		}
		return timeline.EncodeJSON(r.view, showComment(id, c)), nil
	})
}

type deletedPost struct {
	ID     timeline.ID `json:"id"`
	Feed   post.Feed   `json:"feed"`
	Author string      `json:"author" is:"user"`
}

type deletedComment struct {
	ID     timeline.ID `json:"id"`
	Post   timeline.ID `json:"post"`
	Author string      `json:"author" is:"user"`
}

// defineFact defines a webhook whose data is fixed when it happens.
func defineFact[T any](o Options, name string) *webhook.Type[T] {
	return webhook.Define(o.Webhooks, name, *new(T), func(_ context.Context, fact T) (any, error) { return fact, nil })
}

// fillPostWebhook gives the post as its author sees it, or would if they were still in its team.
func (s *Service) fillPostWebhook(ctx context.Context, id timeline.ID) (any, error) {
	return readAs(ctx, s, "", func(r *reader) (any, error) {
		p, exists := post.Get(r.view, id)
		if !exists {
			return nil, nil
		}
		r.user = p.Author
		return r.writePost(p, false), nil
	})
}

func fillCommentWebhook(s timeline.Source, ref commentRequest) any {
	_, postExists := post.Get(s, ref.Post)
	if c, exists := post.GetComment(s, ref.Post, ref.Comment); exists && postExists {
		return showComment(ref.Post, c)
	}
	return nil
}
