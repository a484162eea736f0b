package journal

import (
	"bytes"
	"context"
	"strings"

	"github.com/imserver/imserver/timeline"
)

// A node reads the store's format only as it starts, so one that was frozen through an upgrade could wake
// and claim a shard at any time. An upgrade therefore seals the shard's row, and the journal goes on in a row
// of the next generation. A node of format N knows N generations, and cannot claim a shard whose first N are sealed.

// seal is an entry whose key is too long for Cassandra. A claim replays the entry before it
// returns, so one that does not know the seal always fails.
var seal = []byte(timeline.AppendWrite(nil, timeline.Write{Key: timeline.ShardOwner(0).Key(strings.Repeat("-", 1<<16)), Value: []byte{}}))

func (r Row) sealed() bool { return bytes.Equal(r.Entry, seal) }

func rowOf(shard, generation int) RowID {
	if generation == 0 {
		return RowID{Number: shard}
	}
	return RowID{Number: -1 - shard - (generation-1)*timeline.Slots}
}

// Seal shuts out the writers of every earlier format. Any number of nodes may call it at once.
func (js *Journals) Seal(ctx context.Context) error {
	state, err := js.State(ctx)
	if err != nil {
		return err
	}
	return eachShard(max(state.Widest, state.Wanted), func(shard int) error {
		for generation := range timeline.Format - 1 {
			if err := js.seal(ctx, rowOf(shard, generation)); err != nil {
				return err
			}
		}
		return nil
	})
}

// seal applies the row's last commit first, and keeps its stamp, which those of the next row must exceed.
func (js *Journals) seal(ctx context.Context, id RowID) error {
	for {
		last, err := js.table.Read(ctx, id)
		if err != nil || last.sealed() {
			return err
		}
		stamp := last.Stamp
		if shared, isShared := sharedIn(last); isShared {
			stamp, err = js.closeShared(ctx, shared)
		} else {
			err = replay(ctx, js.table, last)
		}
		if err != nil {
			return err
		}
		if _, err := js.table.Replace(ctx, id, last, Row{"sealed", max(stamp, last.Stamp), seal}); err != nil {
			return err
		}
	}
}
