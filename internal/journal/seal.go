package journal

import (
	"bytes"
	"context"
	"strings"

	"github.com/imserver/imserver/internal/core"
)

// A node of format 1 reads the store's format only as it starts, so one that was frozen could wake
// and claim a shard at any time. Each shard's row is therefore sealed before the store leaves
// format 1, and the journal goes on in a second row, of which such a node knows nothing.

// sealedFormat is the earliest that a store with a sealed journal is in, or on its way to.
const sealedFormat = 2

// seal is an entry whose key is too long for Cassandra. A claim replays the entry before it
// returns, so one that does not know the seal always fails.
var seal = []byte(core.AppendWrite(nil, core.Write{Key: core.ShardOwner(0).Key(strings.Repeat("-", 1<<16)), Value: []byte{}}))

func (r Row) sealed() bool { return bytes.Equal(r.Entry, seal) }

func rowAfterSeal(shard int) RowID { return RowID{Number: -1 - shard} }

// Seal shuts out the writers of format 1. Any number of nodes may call it at once.
func (js *Journals) Seal(ctx context.Context) error {
	return eachShard(js.original.Shards, func(shard int) error { return js.seal(ctx, RowID{Number: shard}) })
}

// seal keeps the row's stamp, which those of the next row must exceed.
func (js *Journals) seal(ctx context.Context, id RowID) error {
	for {
		last, err := js.table.Read(ctx, id)
		if err != nil || last.sealed() {
			return err
		}
		if err := replay(ctx, js.table, last); err != nil {
			return err
		}
		if _, err := js.table.Replace(ctx, id, last, Row{"sealed", last.Stamp, seal}); err != nil {
			return err
		}
	}
}
