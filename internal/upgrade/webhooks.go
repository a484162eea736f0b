package upgrade

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

// webhookJob is the state of a job named webhook.<type>. Formats 1 and 2 had one for each event of the main URL.
type webhookJob struct {
	ID      timeline.ID    `json:"id"`
	Created api.Time       `json:"created"`
	Ref     jsontext.Value `json:"ref"`
}

// WebhookJobs has each such job move its event to the main URL's queue. It is called before the DB starts.
func WebhookJobs(db *timeline.DB, sender *webhook.Sender) {
	for _, name := range []string{"message.created", "message.updated", "post.created", "comment.created", "friend.updated", "broadcast.done"} {
		timeline.NewJob(db, "webhook."+name, timeline.Webhook, func(_ context.Context, job webhookJob) (timeline.Slice, error) {
			return timeline.Slice{Commit: func(tx *timeline.Tx) error {
				sender.QueueForMainURL(tx, name, job.ID, job.Created, job.Ref)
				return nil
			}}, nil
		})
	}
}
