package erasure

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// The states of a job.
const (
	running = "running"
	done    = "done"
	failed  = "failed"
)

// job is long work as the admin sees it. It is stored in the slot of its ID, for good.
type job struct {
	ID         timeline.ID            `json:"id"`
	Kind       string                 `json:"kind" is:"enum=erasure|recall|team_deletion"`
	State      string                 `json:"state" is:"enum=running|done|failed"`
	User       string                 `json:"user,omitzero" is:"user" doc:"Of an erasure or a recall."`
	Team       string                 `json:"team,omitzero" doc:"The team that it deletes."`
	Since      api.Time               `json:"since,omitzero" doc:"Of a recall."`
	Progress   jobProgress            `json:"progress"`
	CreatedAt  api.Time               `json:"created_at" is:"required"`
	AdvancedAt api.Time               `json:"advanced_at,omitzero" doc:"When it last got any further."`
	Stalled    bool                   `json:"stalled,omitzero" doc:"It has failed, its last attempt did, or it has got no further for ten minutes."`
	FinishedAt api.Time               `json:"finished_at"`
	Error      string                 `json:"error,omitzero" doc:"Why the last attempt did not get on. While the job is running, it tries again."`
	Unknown    timeline.UnknownFields `json:",embed"`
}

type jobProgress struct {
	Step      string `json:"step,omitzero" doc:"What it is working on."`
	StepsDone int    `json:"steps_done"`
	Steps     int    `json:"steps"`
	Erased    int    `json:"erased" doc:"About how many messages, posts, relations and the like have gone."`
}

func (job) Schema() api.Schema { return api.Schema{Name: "Job"} }

func jobKey(id timeline.ID) timeline.Key { return id.Slot().Owner("jobs").Lookup(id.String()) }

func jobOf(s timeline.Source, id timeline.ID) job {
	j, _ := timeline.GetJSON[job](s, jobKey(id))
	return j
}

// put stores a job, and tells the index when it is new, is done, or is taken up again.
func (s *Service) put(tx *timeline.Tx, j job) {
	before := jobOf(tx, j.ID)
	change := jobChange{Job: j.ID, New: before.ID == 0, Done: j.State == done}
	if change.New || change.Done != (before.State == done) {
		s.index.Send(tx, []string{""}, codec.Encode(change), nil)
	}
	timeline.PutJSON(tx, jobKey(j.ID), j)
}

func (s *Service) finish(tx *timeline.Tx, j job) {
	j.State, j.FinishedAt, j.Error = done, api.TimeOf(tx.Now()), ""
	j.Progress.Step, j.Progress.StepsDone = "", j.Progress.Steps
	s.put(tx, j)
}

func (j job) shown() job {
	j.Unknown = nil
	j.Stalled = j.State != done && (j.Error != "" || time.Since(max(j.CreatedAt, j.AdvancedAt).Time()) > stallAfter)
	return j
}

type jobRequest struct {
	ID timeline.ID `json:"id" is:"required"`
}

func (s *Service) getJob(ctx context.Context, r *jobRequest) (job, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (job, error) {
		j := jobOf(v, r.ID)
		if j.ID == 0 {
			return j, problem.NotFound.Errorf("no job has the ID %s", r.ID)
		}
		return j.shown(), nil
	})
}
