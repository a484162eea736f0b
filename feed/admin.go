package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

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
