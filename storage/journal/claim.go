package journal

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/imserver/imserver/timeline"
)

// parallel bounds the shards that are worked on at once.
const parallel = 32

// DefaultShards is how many shards new data gets.
const DefaultShards = 16

// Journals are those of all of a store's shards.
type Journals struct {
	table    Table
	original timeline.Sharding // until the first change
	adopted  atomic.Pointer[State]
	closings singleflight.Group
}

// Open returns the journals of a store that was made with this many shards.
func Open(ctx context.Context, table Table, shards int) (*Journals, error) {
	js := &Journals{table: table, original: timeline.Sharding{Shards: shards, Widest: shards}}
	state, err := js.State(ctx)
	js.Adopt(state)
	return js, err
}

// CheckShards refuses a number of shards that is asked for, and that the data was not made with. 0 asks for none.
func (js *Journals) CheckShards(asked int) error {
	if made := js.original.Shards; asked != 0 && asked != made && !js.Sharding().Changed() {
		return fmt.Errorf("the data was made with %d shards; to have %d, start without --shards and run imserver shards", made, asked)
	}
	return nil
}

// Claim implements timeline.Store.
func (js *Journals) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	j, err := js.claimAdopted(ctx, shard)
	if err != nil {
		return nil, err
	}
	return shareable{j}, nil
}

// Fence is a shard's row as a claim left it.
type Fence struct {
	Shard  int
	Row    RowID
	Writer string
	Stamp  int64
}

// ClaimFence is Claim for a store that has transactions, and checks the fence in each of its own commits.
func (js *Journals) ClaimFence(ctx context.Context, shard int) (Fence, error) {
	j, err := js.claimAdopted(ctx, shard)
	if err != nil {
		return Fence{}, err
	}
	return Fence{shard, j.id, j.name, j.last.Stamp}, nil
}

func (js *Journals) claimAdopted(ctx context.Context, shard int) (*journal, error) {
	adopted := js.adopted.Load()
	j, err := js.claim(ctx, shard)
	if err != nil {
		return nil, err
	}
	if err := js.confirmSharding(ctx, adopted.Sharding); err != nil {
		return nil, err
	}
	j.reach(adopted.Stamp)
	return j, nil
}

func (js *Journals) claim(ctx context.Context, shard int) (*journal, error) {
	j := &journal{table: js.table, id: rowOf(shard, 0), name: rand.Text()}
	last, err := js.take(ctx, j)
	for generation := 1; err == nil && last.sealed() && generation < timeline.Format; generation++ {
		j.id = rowOf(shard, generation)
		j.reach(last.Stamp)
		last, err = js.take(ctx, j)
	}
	if err != nil {
		return nil, err
	}
	if last.Writer != j.name {
		return nil, timeline.ErrFenced
	}
	j.last = Row{Writer: last.Writer, Stamp: last.Stamp}
	j.reach(last.Stamp)
	return j, replay(ctx, js.table, last)
}

// take tries to make j its row's writer, and returns what the row then holds. It names the writer that it
// replaces, so that a copy which arrives late does nothing.
func (js *Journals) take(ctx context.Context, j *journal) (Row, error) {
	former, err := js.table.Read(ctx, j.id)
	if err != nil || former.sealed() {
		return former, err
	}
	if shared, isShared := sharedIn(former); isShared {
		return js.takeFromShared(ctx, j, former, shared)
	}
	if err := js.table.Rename(ctx, j.id, former.Writer, j.name); err != nil {
		return Row{}, err
	}
	return js.table.Read(ctx, j.id)
}

func eachShard(shards int, do func(shard int) error) error {
	var all errgroup.Group
	all.SetLimit(parallel)
	for shard := range shards {
		all.Go(func() error { return do(shard) })
	}
	return all.Wait()
}
