package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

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

// fillPostWebhook gives the post as its author sees it.
func (s *Service) fillPostWebhook(ctx context.Context, id timeline.ID) (any, error) {
	return readAs(ctx, s, "", func(r *reader) (any, error) {
		p, exists := post.Get(r.view, id)
		if !exists {
			return nil, nil
		}
		r.user = p.Author
		return r.showPost(id, false)
	})
}

func fillCommentWebhook(s timeline.Source, ref commentRequest) any {
	_, postExists := post.Get(s, ref.Post)
	if c, exists := post.GetComment(s, ref.Post, ref.Comment); exists && postExists {
		return showComment(ref.Post, c)
	}
	return nil
}
