package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/personal"
)

const (
	// turnTime is how long a turn takes steps before it records where it is, and lets other jobs have theirs.
	turnTime = 200 * time.Millisecond
	pause    = 100 * time.Millisecond
	// A step that fails is tried again ever more slowly. Unless something is only away, the job then fails.
	maxFailures  = 12
	maxRetryWait = 30 * time.Second
)

// checkpoint is where a job goes on from. With only a User, it is the start of a round.
type checkpoint struct {
	User     string `json:"user"`
	Part     string `json:"part,omitzero"`
	From     []byte `json:"from,omitzero"`
	Failures int    `json:"failures,omitzero"`
	// Job is set if it is no erasure. It then deletes the Team, or else recalls what the user has written Since.
	Job   timeline.ID `json:"job,omitzero"`
	Team  string      `json:"team,omitzero"`
	Since api.Time    `json:"since,omitzero"`
}

// turnResult is what one turn did.
type turnResult struct {
	first, next int // the indexes of the part that it began at, and of the one to go on with
	from        string
	erased      int
	wait        bool
	err         error
}

func (s *Service) turn(ctx context.Context, at checkpoint) (timeline.Slice, error) {
	var did turnResult
	parts, record := s.parts, s.record
	if at.Team != "" {
		parts, record = s.teamParts(), s.recordOnlyRound
	} else if at.Job != 0 {
		parts, record = s.recallParts(at.Since), s.recordOnlyRound
	}
	// A part that this version does not know starts the round again.
	if i := slices.IndexFunc(parts, func(p personal.Part) bool { return p.Name == at.Part }); i >= 0 {
		did = turnResult{first: i, next: i, from: string(at.From)}
	}
	for began := time.Now(); did.next < len(parts) && !did.wait && did.err == nil && time.Since(began) < turnTime; {
		did.step(ctx, parts[did.next], cmp.Or(at.Team, at.User))
		if did.first < s.preparing && did.next == s.preparing {
			break // so that record clears Again before any feature looks
		}
	}
	return timeline.Slice{Frees: true, Commit: func(tx *timeline.Tx) error {
		record(tx, at, did, parts)
		return nil
	}}, nil
}

func (did *turnResult) step(ctx context.Context, part personal.Part, user string) {
	got := personal.Progress{Done: true}
	if part.Erase != nil {
		got, did.err = part.Erase(ctx, user, did.from)
	}
	if did.err != nil {
		return
	}
	did.from, did.erased, did.wait = got.Next, did.erased+got.Erased, got.Wait && !got.Done
	if got.Done {
		did.next, did.from = did.next+1, ""
	}
}

// record ends a turn: it schedules the next, starts another round, or finishes the job.
func (s *Service) record(tx *timeline.Tx, at checkpoint, did turnResult, parts []personal.Part) {
	tombstone, _ := account.TombstoneOf(tx, at.User)
	j := jobOf(tx, tombstone.Job)
	j.Progress.Erased += did.erased
	switch {
	case did.next < len(parts):
		tombstone.Again = tombstone.Again && did.first >= s.preparing // a feature that has yet to look will find what was gained
		s.scheduleNext(tx, at, did, parts, j)
	case tombstone.Again:
		s.startRound(tx, at.User, j)
	default:
		s.clear(tx, at.User)
		account.DropFootprints(tx, at.User)
		tombstone.Unfinished = false
		s.finish(tx, j)
	}
	tombstone.Put(tx, at.User)
}

// recordOnlyRound is record for a job that never goes round again.
func (s *Service) recordOnlyRound(tx *timeline.Tx, at checkpoint, did turnResult, parts []personal.Part) {
	j := jobOf(tx, at.Job)
	j.Progress.Erased += did.erased
	if did.next < len(parts) {
		s.scheduleNext(tx, at, did, parts, j)
	} else {
		s.finish(tx, j)
	}
}

func (s *Service) scheduleNext(tx *timeline.Tx, at checkpoint, did turnResult, parts []personal.Part, j job) {
	next, wait := at, time.Duration(0)
	next.Part, next.From, next.Failures = parts[did.next].Name, []byte(did.from), 0
	j.Progress.Step, j.Progress.StepsDone, j.Progress.Steps, j.Error = next.Part, did.next, len(parts), ""
	if next.Part != at.Part || did.from != string(at.From) || did.erased > 0 {
		j.AdvancedAt = api.TimeOf(tx.Now())
	}
	if did.wait {
		wait = pause
	}
	if did.err != nil {
		next.Failures, wait = min(at.Failures+1, maxFailures), clock.Backoff(pause, maxRetryWait, at.Failures)
		j.Error = strings.ToValidUTF8(fmt.Sprintf("%.500s", did.err), "?")
	}
	if next.Failures == maxFailures && !errors.Is(did.err, timeline.ErrUnavailable) {
		j.State, j.FinishedAt = failed, api.TimeOf(tx.Now())
		tx.After(func() {
			s.db.Log().Error("a job has failed", zap.String("kind", j.Kind), zap.Stringer("job", j.ID), zap.Error(did.err))
		})
	} else {
		s.rounds.StartAt(tx, j.ID.Slot(), next, tx.Now().Add(wait))
	}
	s.put(tx, j)
}

// awaitDeliveries is done once all that was queued at its first step has landed.
func (s *Service) awaitDeliveries(ctx context.Context, _, from string) (personal.Progress, error) {
	return timeline.Read(ctx, s.db, func(v *timeline.View) (personal.Progress, error) {
		queued := timeline.DecodeJSON[timeline.Queued](v, []byte(from))
		if from == "" {
			queued = s.db.Queued(v)
		}
		return personal.Progress{Next: string(timeline.EncodeJSON(v, queued)), Wait: true, Done: s.db.Delivered(v, queued)}, nil
	})
}

// loneRecords is the part for account.LoneRecords.
func loneRecords(db *timeline.DB) personal.Part {
	forget := timeline.Define(db, "user.erase_record", func(p *timeline.Partition) timeline.Plan { return personal.Plan(p.Slot(), 1) },
		func(tx *timeline.Tx, p *timeline.Partition) (api.Empty, error) {
			tx.Delete(p.Key(""))
			return api.Empty{}, nil
		})
	return personal.Part{Name: "client IDs", Erase: personal.EraseAt(db, account.LoneRecords, func(ctx context.Context, _ string, f account.Footprint) error {
		_, err := forget.Do(ctx, new(timeline.Partition(f.Name)))
		return err
	})}
}
