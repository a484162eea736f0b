package feed

import (
	"context"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

// This file has the steps that take back what a user has written since a time.

// recallComments follows the footprints that an erasure does, and gives erase those of recent comments.
func (s *Service) recallComments(since time.Time, erase func(context.Context, string, account.Footprint) error) personal.Step {
	return func(ctx context.Context, user, from string) (personal.Progress, error) {
		recalled := 0
		progress, err := personal.EraseAt(s.db, commentSort, func(ctx context.Context, user string, f account.Footprint) error {
			isRecent, err := timeline.Read(ctx, s.db, func(v *timeline.View) (bool, error) {
				_, e, found := responseAt(v, user, f)
				return found && !e.ID.Time().Before(since), nil
			})
			if err != nil || !isRecent {
				return err
			}
			recalled++
			return erase(ctx, user, f)
		})(ctx, user, from)
		progress.Erased = recalled
		return progress, err
	}
}

// outboxPositions is how far each of a user's outboxes has been gone through.
type outboxPositions struct{ home, moments uint64 }

// recallPosts deletes recent posts as their author would.
func (s *Service) recallPosts(since time.Time) personal.Step {
	return func(ctx context.Context, user, from string) (progress personal.Progress, _ error) {
		at := codec.Decode[outboxPositions]([]byte(from))
		var recent []post.Post
		err := personal.Read(ctx, s.db, func(from timeline.Source) error {
			progress.Done = true
			for feed, after := range map[post.Feed]*uint64{post.Home: &at.home, post.Moments: &at.moments} {
				outbox := post.Timeline(feed, user)
				for _, e := range oldestEvents(from, outbox, max(*after, personal.OlderThrough(from, outbox, since)), postsPerStep) {
					*after, progress.Done = e.Seq, false
					if p, exists := post.Get(from, e.ID); exists && !p.ID.Time().Before(since) {
						recent = append(recent, p)
					}
				}
			}
			return nil
		})
		if err != nil {
			return progress, err
		}
		for _, p := range recent {
			if err := s.posts.deleteAs(ctx, user, &p); err != nil && !problem.NotFound.Is(err) {
				return progress, err
			}
		}
		progress.Next, progress.Erased = string(codec.Encode(at)), len(recent)
		return progress, nil
	}
}
