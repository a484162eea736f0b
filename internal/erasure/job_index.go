package erasure

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Jobs are spread over the slots, so one owner keeps an index: a timeline of all their IDs, and a row for each job
// that is not done.

const (
	stallAfter = 10 * time.Minute
	// watchedJobs is how many of the unfinished jobs are looked at for stalls, oldest first.
	watchedJobs = 200
	// failureShownFor ends the alarm about a failed recall or team deletion, whose repeat is another job.
	failureShownFor = 24 * time.Hour
)

var (
	indexOwner     = timeline.NewOwner("job index")
	jobLogKind     = timeline.Kind[timeline.ID]{Name: "joblog", Author: timeline.Nobody[timeline.ID]}
	unfinishedJobs = indexOwner.Part("unfinished")
)

type jobChange struct {
	Job       timeline.ID
	New, Done bool
}

func newIndex(db *timeline.DB) *timeline.Fanout {
	timeline.Declare(db, jobLogKind)
	return timeline.NewFanout(db, timeline.FanoutSpec{
		Name: "job.index", Lane: timeline.Bulk, Owner: func(string) timeline.Owner { return indexOwner },
		Land: func(tx *timeline.Tx, _ string, payload, _ []byte) {
			change := codec.Decode[jobChange](payload)
			if change.New {
				jobLogKind.Of(indexOwner).Append(tx, change.Job)
			}
			if row := unfinishedJobs.Key(change.Job.Row()); change.Done {
				tx.Delete(row)
			} else {
				tx.Put(row, nil)
			}
		},
	})
}

func (s *Service) listJobs(ctx context.Context, page *api.Page) (api.List[job], error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (api.List[job], error) {
		return api.Events(v, api.CursorsOf[uint64]("jobs"), *page, jobLogKind.Of(indexOwner), api.NewestFirst, func(e timeline.Event[timeline.ID]) (job, int) {
			return jobOf(v, e.Value).shown(), len(v.Get(jobKey(e.Value))) // a size of 0 leaves out a job that a repair has lost
		})
	})
}

// Stalled counts the jobs that need an operator.
func (s *Service) Stalled(ctx context.Context) (int, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (count int, _ error) {
		rows := v.Scan(unfinishedJobs.Prefix("", watchedJobs))
		for _, j := range timeline.Map(v, rows, func(row timeline.Row) job { return jobOf(v, timeline.RowID(row.Row)) }) {
			isOldFailure := j.State == failed && j.Kind != "erasure" && time.Since(j.FinishedAt.Time()) > failureShownFor
			if j.ID != 0 && j.shown().Stalled && !isOldFailure {
				count++
			}
		}
		return count, nil
	})
}
