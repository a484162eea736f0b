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
)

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
