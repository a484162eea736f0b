package cluster

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

// The number of shards changes in the steps of journal.Phase, which every node reads at each beat.
//
//   - While it is draining, nodes keep new calls back, and only deliveries go on.
//   - One node waits for the queues to empty, fences every shard, and sees that they are still empty. It then
//     stores the new sharding, and otherwise the old one again. Any other can take over from it at any point.
//   - A node adopts a sharding once it leads nothing and has no call on its way, and then lets its calls go.

const (
	// drainTime is how long the queues get to empty.
	drainTime = 4 * time.Second
	// quietTime is how long they must be seen empty, since some nodes hear of the change later than others.
	quietTime = 300 * time.Millisecond
	lookEvery = 50 * time.Millisecond
)

var errUndone = problem.Unavailable.Errorf("the number of shards is as it was, since deliveries were too far behind or a node failed; try again")

// Reshard changes the number of shards, and returns once this node works with the outcome.
func (n *Node) Reshard(ctx context.Context, shards int) error {
	journals := n.Registry.Journals()
	for asked := false; ; {
		state, err := journals.State(ctx)
		switch {
		case err != nil:
			return err
		case state.Phase != journal.Steady || state.Sharding != n.DB.Sharding():
			asked = asked || state.Wanted == shards
		case state.Shards == shards:
			n.await(ctx, memberLife, n.settled)
			return nil
		case asked:
			return errUndone
		default:
			state.Phase, state.Wanted = journal.Draining, shards
			_, err := journals.Advance(ctx, state)
			if asked = err == nil; !asked && !errors.Is(err, journal.ErrOutdated) {
				return err
			}
			n.wake.Ring()
		}
		if !clock.Sleep(ctx, lookEvery) {
			return ctx.Err()
		}
	}
}

// followSharding does this node's part in a change, and reports whether it must claim no shard for now.
func (n *Node) followSharding(members view, state journal.State) (wait bool) {
	if state.Phase != n.phase {
		n.phase = state.Phase
		n.nudge()
	}
	outdated := state.Sharding != n.DB.Sharding()
	n.pause(outdated || state.Phase != journal.Steady)
	if outdated {
		n.releaseAll()
		if len(n.terms) > 0 || !n.forwardersAreIdle() {
			time.AfterFunc(lookEvery, n.wake.Ring)
			return true
		}
		n.Registry.Journals().Adopt(state)
		n.Log.Info("the number of shards has changed", zap.Int("shards", state.Shards))
		n.pause(state.Phase != journal.Steady)
	}
	if state.Phase != journal.Steady && members.assign(1)[0] == n.id && n.changing.CompareAndSwap(false, true) {
		n.running.Go(func() { n.carryOut(state) })
	}
	if state.Phase == journal.Switching {
		n.releaseAll()
	}
	return state.Phase == journal.Switching
}

func (n *Node) pause(paused bool) {
	switch {
	case paused && n.resume == nil:
		n.resume = n.DB.Pause()
	case !paused && n.resume != nil:
		n.resume()
		n.resume = nil
	}
	n.pauseForwarding(paused)
}

// carryOut takes a change one step further. The next beat finds what is left to do.
func (n *Node) carryOut(state journal.State) {
	step := n.drain
	if state.Phase == journal.Switching {
		step = n.switchSharding
	}
	if err := step(n.life, state); err != nil && !errors.Is(err, journal.ErrOutdated) && n.life.Err() == nil {
		n.Log.Warn("could not go on with the change of the number of shards, and will try again", zap.Error(err))
		clock.Sleep(n.life, failedTermRest)
	}
	n.changing.Store(false)
	n.wake.Ring()
}

func (n *Node) drain(ctx context.Context, state journal.State) error {
	for began, busy := time.Now(), time.Now(); time.Since(busy) < quietTime; {
		if drained, err := n.Drained(ctx); err != nil || !drained {
			busy = time.Now()
		}
		if busy.Sub(began) > drainTime || !clock.Sleep(ctx, lookEvery) {
			return n.Registry.Journals().Undo(ctx, state)
		}
	}
	state.Phase = journal.Switching
	_, err := n.Registry.Journals().Advance(ctx, state)
	return err
}

func (n *Node) switchSharding(ctx context.Context, state journal.State) error {
	journals := n.Registry.Journals()
	stamp, err := journals.Fence(ctx, state)
	if err != nil {
		return err
	}
	drained, err := n.Drained(ctx)
	if err != nil {
		return err
	}
	if !drained {
		return journals.Undo(ctx, state)
	}
	newest, err := timeline.NewestID(ctx, n.DB, state.Sharding)
	if err != nil {
		return err
	}
	state.Sharding, state.Stamp, state.Phase, state.Wanted = timeline.NextSharding(state.Sharding, state.Wanted, newest), stamp, journal.Steady, 0
	_, err = journals.Advance(ctx, state)
	return err
}
