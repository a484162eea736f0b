package feed

import (
	"context"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/timeline"
)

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
		tx.Delete(post.RepostKey(id, e.Value.ReplyTo))
	}
}
