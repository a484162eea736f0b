package journal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/timeline"
)

// The sharding is in one more row. No two writers ever hold a slot under different shardings, because:
//
//   - A claim reads the row after it has taken its shard, and fails if that shows Switching or another sharding.
//   - The sharding changes only from Switching, after every shard has been fenced in that same revision.

var shardingRow = RowID{Name: "sharding"}

// Phase is how far a change of sharding has got.
type Phase string

// A change goes through the phases in this order, and can go back to Steady from either.
const (
	Steady Phase = ""
	// Draining asks the nodes to hold new work back, so that the queues empty.
	Draining Phase = "draining"
	// Switching lets nobody claim a shard.
	Switching Phase = "switching"
)

// State is the sharding, and any change to it that is under way.
type State struct {
	timeline.Sharding
	// Stamp is the highest of the shardings before.
	Stamp int64 `json:"stamp"`
	Phase Phase `json:"phase,omitzero"`
	// Wanted is the number of shards after the change.
	Wanted int `json:"wanted,omitzero"`

	revision Row
}

// ErrOutdated is a write that was decided on a state which has since changed.
var ErrOutdated = errors.New("the number of shards is being changed")

// State reads the present state.
func (js *Journals) State(ctx context.Context) (State, error) {
	row, err := js.table.Read(ctx, shardingRow)
	state := State{Sharding: js.original, revision: Row{Writer: row.Writer, Stamp: row.Stamp}}
	if err == nil && len(row.Entry) > 0 {
		err = json.Unmarshal(row.Entry, &state)
	}
	if err != nil {
		return state, fmt.Errorf("read the number of shards: %w", err)
	}
	return state, nil
}

// Advance stores a state that was read and then changed, unless another has been stored since.
func (js *Journals) Advance(ctx context.Context, next State) (State, error) {
	entry, err := json.Marshal(next)
	if err != nil {
		return next, err
	}
	was := next.revision
	next.revision = Row{Writer: rand.Text(), Stamp: was.Stamp + 1}
	held, err := js.table.Replace(ctx, shardingRow, was, Row{next.revision.Writer, next.revision.Stamp, entry})
	if err == nil && !held {
		err = ErrOutdated
	}
	return next, err
}

// Undo gives up the change that is under way, if any.
func (js *Journals) Undo(ctx context.Context, state State) (err error) {
	if state.Phase != Steady {
		state.Phase, state.Wanted = Steady, 0
		_, err = js.Advance(ctx, state)
	}
	return err
}

// Sharding implements timeline.Store.
func (js *Journals) Sharding() timeline.Sharding { return js.adopted.Load().Sharding }

// Adopt makes a state's sharding the one that claims are made under. The caller leads no shard.
func (js *Journals) Adopt(state State) { js.adopted.Store(&state) }

func (js *Journals) confirmSharding(ctx context.Context, adopted timeline.Sharding) error {
	state, err := js.State(ctx)
	if err == nil && (state.Phase == Switching || state.Sharding != adopted) {
		return ErrOutdated
	}
	return err
}

// Fence deposes the writer of every shard, and returns the highest stamp of any commit.
func (js *Journals) Fence(ctx context.Context, state State) (stamp int64, _ error) {
	stamps := make([]int64, state.Shards)
	err := eachShard(state.Shards, func(shard int) error {
		j, err := js.claim(ctx, shard)
		if err != nil {
			return err
		}
		stamps[shard] = j.reached.Load()
		// Replayed long after its slots had moved on, an entry could bring back a row whose tombstone was gone.
		return j.replace(ctx, j.last)
	})
	return max(state.Stamp, slices.Max(stamps)), err
}
