package feed

import (
	"context"

	"github.com/imserver/imserver/internal/dispatch"
	"github.com/imserver/imserver/internal/post"
	"github.com/imserver/imserver/internal/timeline"
)

const purgeSlice = 128

// newPurge registers the job that erases the likes and comments of a deleted post.
func newPurge(o Options) (job *dispatch.Job[timeline.ID]) {
	job = dispatch.NewJob(o.Dispatcher, "post.purge", timeline.Bulk, func(ctx context.Context, id timeline.ID) (dispatch.Slice, error) {
		return timeline.Read(ctx, o.Engine, func(v *timeline.View) (dispatch.Slice, error) {
			likes, comments := oldestEvents(v, post.Likes(id)), oldestEvents(v, post.Comments(id))
			return dispatch.Slice{Weight: len(likes) + len(comments), Commit: func(tx *timeline.Tx) error {
				eraseResponses(tx, id, likes, comments)
				if len(likes) == purgeSlice || len(comments) == purgeSlice {
					job.Start(tx, id.Slot(), id)
				}
				return nil
			}}, nil
		})
	})
	return job
}

func oldestEvents(s timeline.Source, t timeline.Timeline) []timeline.Event {
	head := t.Head(s)
	return t.Events(s, head.Floor+1, min(head.Seq, head.Floor+purgeSlice))
}

func eraseResponses(tx *timeline.Tx, id timeline.ID, likes, comments []timeline.Event) {
	for _, e := range likes {
		if user := post.Responder(e); user != "" {
			tx.Delete(post.LikeKey(id, user))
		}
	}
	for _, e := range comments {
		if c, exists := post.DecodeComment(e); exists {
			forgetComment(tx, id, c)
		}
	}
	if len(likes) > 0 {
		post.Likes(id).Trim(tx, likes[len(likes)-1].Seq)
	}
	if len(comments) > 0 {
		post.Comments(id).Trim(tx, comments[len(comments)-1].Seq)
	}
}
