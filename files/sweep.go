package files

import (
	"cmp"
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// This file decides when a file ends. Shards tell a file of its carriers in no order, so one that seems to
// have none left is not deleted at once: a sweep first waits for all that any shard had queued by then.

const (
	// sweepDelay lets a client move a file from one message to another in either order.
	sweepDelay = 2 * time.Second
	// longestSweepPause bounds how long a sweep that has had to wait sleeps before it looks again.
	longestSweepPause = time.Minute
	defaultUnusedLife = 24 * time.Hour
)

// isOver reports whether nothing but open reports stands between a file and its end.
func (f record) isOver() bool {
	return f.Deleted || (f.Used || hasAttachedMark(f.ID)) && !f.Kept && f.Carriers == f.Reports
}

// hasAttachedMark reports whether a file's ID is a letter longer than most, which marks an upload with
// attached=true that is not Tracked. Such a file ends with its last carrier, whoever's that is.
func hasAttachedMark(id string) bool { return len(id) == idLength+1 }

// isWithheld reports whether a file is gone for all but those who may read reports.
func (f record) isWithheld(s timeline.Source) bool {
	return f.Deleted || f.isOver() && f.Reports > 0 && f.knowsCarriers(s)
}

func (f record) isDue() bool { return f.isOver() && f.Reports == 0 }

// putAndReview stores a changed record, and starts a sweep if the change has left nothing to keep the file.
func (s *Service) putAndReview(tx *timeline.Tx, file record) {
	if file.isDue() {
		file.SweptSince = s.sweepAfter(tx, file.ID, sweepDelay)
	}
	timeline.PutJSON(tx, recordKey(file.ID), file)
}

// sweepJob is the job that deletes a file unless something keeps it.
type sweepJob struct {
	ID string `json:"id"`
	// Since is when it may have lost its last carrier.
	Since api.Time `json:"since"`
}

func (s *Service) sweepAfter(tx *timeline.Tx, id string, delay time.Duration) (since api.Time) {
	due := tx.Now().Add(delay)
	since = api.TimeOf(due.Add(-sweepDelay / 2))
	s.sweep.StartAt(tx, owner(id).Slot(), sweepJob{id, since}, due)
	return since
}

// sweepFile is also the day's limit of attached=true, which counts as the uploader's use. Any other sweep
// is of a file that has been used or deleted already.
func (s *Service) sweepFile(ctx context.Context, job sweepJob) (timeline.Slice, error) {
	ready, err := timeline.Read(ctx, s.db, func(v *timeline.View) (bool, error) {
		file, _ := timeline.GetJSON[record](v, recordKey(job.ID))
		return file.knowsCarriers(v), nil
	})
	if ready && err == nil {
		ready, err = s.db.Landed(ctx, timeline.Feed, job.Since.Time())
	}
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		file, exists := timeline.GetJSON[record](tx, recordKey(job.ID))
		if !exists {
			return nil
		}
		if !file.Used {
			file.Used = true
			timeline.PutJSON(tx, recordKey(file.ID), file)
		}
		switch superseded := file.SweptSince > job.Since; {
		case !file.isDue() || superseded:
		case ready:
			s.drop(tx, file)
		default:
			waited := tx.Now().Sub(job.Since.Time())
			s.sweep.StartAt(tx, owner(job.ID).Slot(), job, tx.Now().Add(min(max(waited/4, sweepDelay/2), longestSweepPause)))
		}
		return nil
	}}, err
}

func (s *Service) unusedLife() time.Duration { return cmp.Or(s.options.UnusedLife, defaultUnusedLife) }

// pendingKey holds the uploader of a file whose bytes may have been written, and whose record has not.
func pendingKey(id string) timeline.Key { return owner(id).Lookup("pending") }

// beginUpload commits before any byte is written, so that a crash leaves no blob that the store does not know of.
func (s *Service) beginUpload(tx *timeline.Tx, file *record) (api.Empty, error) {
	tx.Put(pendingKey(file.ID), []byte(file.Uploader))
	s.options.Accounts.Note(tx, file.Uploader, footprintOf(file.ID))
	s.abandon.StartAt(tx, owner(file.ID).Slot(), file.ID, tx.Now().Add(s.unusedLife()))
	return api.Empty{}, nil
}

// abandonUpload frees what an upload has left, unless that has become a file. After this it never will.
func (s *Service) abandonUpload(tx *timeline.Tx, id string) {
	if uploader := tx.Get(pendingKey(id)); uploader != nil {
		tx.Delete(pendingKey(id))
		s.drop(tx, record{ID: id, Uploader: string(uploader)})
	}
}
