package timeline

import (
	"context"
	"time"

	"github.com/imserver/imserver/timeline/problem"
)

// Consumer follows logs of events E from checkpoints C, in the background. A log with events to consume has exactly
// one job, whose state is the checkpoint, and any other log costs nothing. Each turn of the job takes a bounded
// batch, and commits its effects together with the next checkpoint, so they happen exactly once across crashes.
// The job then goes to the back of its lane, so logs take turns.
//
// A command appends to a log and then calls [Consumer.Wake]. The example is a whole consumer.
type Consumer[E, C any] struct {
	spec ConsumerSpec[E, C]
	job  *Job[C]
}

// ConsumerSpec describes a [Consumer]. Name, Lane, Log and Turn are required.
type ConsumerSpec[E, C any] struct {
	// Name and Lane are those of its job, as in [NewJob]. C is stored as JSON.
	Name string
	Lane Lane
	// Log returns the log that a checkpoint is in, and the last event that has been consumed.
	Log func(s Source, at C) (log Timeline[E], consumed uint64)
	// Turn reads a [Consumer.Batch], and prepares its effects. It is repeated as a job's turn is.
	Turn func(ctx context.Context, at C) (Step[C], error)
	// TrimEvery is how many consumed events are dropped together. Unless it is set, the log keeps them.
	TrimEvery uint64
	// Flag names a row in the log's slot, which exists while the log has a job. It may be left out if the store
	// shows what has been consumed: when TrimEvery is 1, or when Log reads a row that the turns write.
	Flag func(at C) Key
	// OnIdle runs in the commit that ends a log's job.
	OnIdle func(tx *Tx, at C)
	// Replaced reports whether [Consumer.Restart] has put another job in the place of the one at a checkpoint.
	Replaced func(s Source, at C) bool
}

// Step is the result of one turn of a consumer.
type Step[C any] struct {
	// Slice has the effects.
	Slice
	// Next is the checkpoint that follows them.
	Next C
	// Wait puts off the next turn. With a Flag that turn comes even if the log has been consumed, so that
	// the events which arrive meanwhile share it.
	Wait time.Duration
}

// NewConsumer registers a consumer, before the DB starts.
func NewConsumer[E, C any](db *DB, spec ConsumerSpec[E, C]) *Consumer[E, C] {
	c := &Consumer[E, C]{spec: spec}
	c.job = NewJob(db, spec.Name, spec.Lane, c.turn)
	return c
}

// Wake follows each append, in its commit. Unless the log has a job, it starts one at a checkpoint that is
// just before the new event.
func (c *Consumer[E, C]) Wake(tx *Tx, at C) {
	var idle bool
	if c.spec.Flag != nil {
		idle = tx.Get(c.spec.Flag(at)) == nil
	} else {
		idle = c.waiting(tx, at) == 1
	}
	if idle {
		c.Restart(tx, at)
	}
}

// Restart starts a job at once. If the log may have one already, Replaced must say so of that one from now on.
func (c *Consumer[E, C]) Restart(tx *Tx, at C) {
	if c.spec.Flag != nil {
		tx.Put(c.spec.Flag(at), nil)
	}
	log, _ := c.spec.Log(tx, at)
	c.job.Start(tx, log.Owner().Slot(), at)
}

// Batch returns up to limit events that follow a checkpoint. It passes over those that were trimmed. If any other
// is missing, the read fails and the turn is tried again, since a cluster may show a head before its event.
func (c *Consumer[E, C]) Batch(s Source, at C, limit uint64) []Event[E] {
	if c.isReplaced(s, at) {
		return nil
	}
	log, consumed := c.spec.Log(s, at)
	events, covered := log.EventsAfter(s, consumed, limit)
	if uint64(len(events)) != covered.Len() {
		s.Fail(problem.Unavailable.Errorf("%v", log.lacks(covered.First)))
	}
	return events
}

func (c *Consumer[E, C]) isReplaced(s Source, at C) bool {
	return c.spec.Replaced != nil && c.spec.Replaced(s, at)
}

// waiting counts the events that a log's job has yet to consume.
func (c *Consumer[E, C]) waiting(s Source, at C) uint64 {
	log, consumed := c.spec.Log(s, at)
	head := log.Head(s)
	if c.spec.Flag == nil && c.spec.TrimEvery == 1 { // the floor says so, whichever checkpoint Wake was given
		return head.Seq - head.Floor
	}
	return Span{max(consumed, head.Floor) + 1, head.Seq}.Len()
}

func (c *Consumer[E, C]) turn(ctx context.Context, at C) (Slice, error) {
	step, err := c.spec.Turn(ctx, at)
	slice := step.Slice
	slice.Commit = func(tx *Tx) error {
		if c.isReplaced(tx, at) {
			return nil
		}
		if step.Commit != nil {
			if err := step.Commit(tx); err != nil {
				return err
			}
		}
		c.advance(tx, step)
		return nil
	}
	return slice, err
}

// advance trims the log, and stores the next checkpoint as a new job unless nothing is left to do.
func (c *Consumer[E, C]) advance(tx *Tx, step Step[C]) {
	log, consumed := c.spec.Log(tx, step.Next)
	if c.spec.TrimEvery > 0 && log.NeedsTrim(tx, consumed, c.spec.TrimEvery) {
		log.Trim(tx, consumed)
	}
	hasFlag := c.spec.Flag != nil
	if c.waiting(tx, step.Next) > 0 || hasFlag && step.Wait > 0 {
		c.job.StartAt(tx, log.Owner().Slot(), step.Next, tx.Now().Add(step.Wait))
		return
	}
	if hasFlag {
		tx.Delete(c.spec.Flag(step.Next))
	}
	if c.spec.OnIdle != nil {
		c.spec.OnIdle(tx, step.Next)
	}
}

// EventsAfter reads a batch: up to limit events that follow the last one consumed and have not been trimmed.
// It also returns the span that it read, which is longer than the batch if events are missing.
//
// With NeedsTrim, it serves a reader that cannot be a [Consumer] because its checkpoint is not in the log's slot.
func (t Timeline[E]) EventsAfter(s Source, consumed, limit uint64) ([]Event[E], Span) {
	head := t.Head(s)
	consumed = max(consumed, head.Floor)
	covered := Span{consumed + 1, min(head.Seq, consumed+limit)}
	return t.Events(s, covered.First, covered.Last), covered
}

// NeedsTrim reports whether the timeline still holds at least so many consumed events. Dropping many
// together saves the store a range deletion for each.
func (t Timeline[E]) NeedsTrim(s Source, consumed, atLeast uint64) bool {
	head := t.Head(s)
	return min(consumed, head.Seq) >= head.Floor+atLeast
}
