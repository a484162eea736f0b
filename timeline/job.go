package timeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Slice is the result of one turn of a job.
type Slice struct {
	// Batches are those that Commit may send.
	Batches []Batch
	// Weight describes the rest of Commit, as in a Plan.
	Weight int
	// Frees is as in a Plan: the job only takes something away, and so goes on while the disk is nearly full.
	Frees bool
	// Commit runs exactly once, in the job's shard, in the commit that ends the turn. A job with more to
	// do starts itself again here, which puts it at the back of the queue. Commit may be nil.
	Commit func(*Tx) error
}

func (s Slice) plan(lane Lane) Plan {
	plan := Plan{Lane: lane, Weight: s.Weight, Frees: s.Frees}
	for _, b := range s.Batches {
		b.fanout.addTo(&plan, b.targets, b.payload)
	}
	return plan
}

// Job is one kind of background work. Its state T is stored as JSON, and holds references only.
type Job[T any] struct {
	db   *DB
	name string
	lane Lane
}

type jobKind struct {
	lane Lane
	turn func(ctx context.Context, state []byte) (Slice, error)
}

// NewJob registers a kind of job under a name that never changes, before the DB starts.
//
// turn does a bounded amount of work. It may run more than once for the same state, so what it does
// outside Slice.Commit must be safe to repeat. After an error it is tried again in 1 s, 2 s, 4 s and so
// on. A job that panics, fails with Permanent or fails too often is parked for an operator; on the
// webhook lane it is instead dropped after a day. Jobs run side by side, in no promised order.
func NewJob[T any](db *DB, name string, lane Lane, turn func(context.Context, T) (Slice, error)) *Job[T] {
	if db.jobs[name] != nil {
		panic("timeline: job " + name + " is registered twice")
	}
	db.jobs[name] = &jobKind{lane, func(ctx context.Context, stored []byte) (Slice, error) {
		var state T
		if err := json.Unmarshal(stored, &state); err != nil {
			return Slice{}, Permanent(err)
		}
		return turn(ctx, state)
	}}
	return &Job[T]{db, name, lane}
}

// Start commits, with the rest of tx, the duty to run the job. Its Slice.Commit can write to slot, which
// tx must hold.
func (j *Job[T]) Start(tx *Tx, slot Slot, state T) {
	j.StartAt(tx, slot, state, tx.Now())
}

// StartAt is Start for a job that must not run before a given time.
func (j *Job[T]) StartAt(tx *Tx, slot Slot, state T, at time.Time) {
	due := time.UnixMilli(max(at.UnixMilli(), tx.Now().UnixMilli()))
	j.Postpone(tx, slot, state, due, due)
}

// Postpone is StartAt for a job that was due at one time and is put off until another. If the clock turns out
// to have been ahead, the job is due at the first again.
func (j *Job[T]) Postpone(tx *Tx, slot Slot, state T, due, until time.Time) {
	if !tx.Holds(slot) {
		tx.Fail(notHeld(tx, "the job "+j.name))
	}
	lane := j.db.jobLane(tx, j.lane)
	head := lane.ready.Head(tx)
	j.db.admit(tx, j.lane, head.Seq-head.Floor+lane.ledger().Retrying)
	lane.file(storedJob{Name: j.name, Slot: slot, State: EncodeJSON(tx, state), Due: due.UnixMilli()}, until.UnixMilli())
}

// storedJob is a job in a ready queue, among the timers, or parked.
type storedJob struct {
	Name     string         `json:"name"`
	Slot     Slot           `json:"slot"`
	State    jsontext.Value `json:"state"`
	Due      int64          `json:"due"` // when it was first due, in Unix milliseconds
	Failures int            `json:"failures,omitzero"`
}

var errPermanent = errors.New("cannot succeed")

// Permanent marks an error that no retry can cure.
func Permanent(err error) error { return fmt.Errorf("%w: %w", errPermanent, err) }

// decodeJob never fails: a damaged entry becomes a job of no known kind, which ends up parked.
func decodeJob(stored []byte) (job storedJob) {
	if json.Unmarshal(stored, &job) != nil {
		return storedJob{Name: "damaged"}
	}
	return job
}
