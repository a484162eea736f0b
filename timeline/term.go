package timeline

import (
	"context"
	"sync"
	"sync/atomic"
)

// Term is one unbroken period in which a node leads a shard.
type Term struct {
	Shard    int
	Sharding Sharding

	incarnation uint64 // the store's, at the claim
	writer      *writer
	over        atomic.Bool // set under the lock of the writer's queue
	unfinished  sync.WaitGroup
}

// Do runs a function as a command of this term's writer, and fails if the term is over.
// Like any command, it may be rehearsed.
func (t *Term) Do(ctx context.Context, plan Plan, run func(*Tx) error) error {
	if err := t.writer.db.awaitResume(ctx, plan); err != nil {
		return err
	}
	return t.do(ctx, &localTask{planned: plan, body: run, rehearsed: true})
}

func (t *Term) do(ctx context.Context, local *localTask) error {
	_, err := await(ctx, func(done func(struct{}, error)) {
		local.done = done
		if !t.add(local) {
			local.finish(errNoWriter)
		}
	})
	return err
}

func (t *Term) holds(slot Slot) bool { return slot.Shard(t.Sharding.Shards) == t.Shard }

// add takes charge of a task, unless the term is over.
func (t *Term) add(added task) bool { return t.writer.queue.add(accepted{task: added, term: t}) }

// close accepts no more, and waits until all that was accepted is finished.
func (t *Term) close() {
	t.writer.queue.closeTo(t)
	t.unfinished.Wait()
}

type localTask struct {
	planned   Plan
	body      func(*Tx) error
	rehearsed bool
	done      func(struct{}, error)
}

func (t *localTask) plan() *Plan      { return &t.planned }
func (t *localTask) run(tx *Tx) error { return t.body(tx) }
func (t *localTask) repeatable() bool { return t.rehearsed }
func (t *localTask) finish(err error) { t.done(struct{}{}, err) }

// HeldShards returns the retired shards that the term holds, and then its own.
func (t *Term) HeldShards() []int { return append(t.Sharding.Retired(t.Shard), t.Shard) }
