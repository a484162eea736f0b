package rowcache

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Each shard of a cluster stores how many times a cached row of its has changed, and the stripes of the latest
// changes. Both become readable after the rows themselves, and before the commit is acknowledged.

const (
	listedChanges  = 256
	stripesPerSlot = stripes / timeline.Slots
	stripeBytes    = 4
)

func countKey(shard int) timeline.Key   { return timeline.ShardOwner(shard).Key("changes/count") }
func changesKey(shard int) timeline.Key { return timeline.ShardOwner(shard).Key("changes/latest") }

type changes struct {
	count  uint64
	latest []byte // oldest first
}

// stripeOf is the same on every node, and keeps a slot's stripes together.
func stripeOf(key timeline.Key) uint32 {
	hash := xxhash.Sum64String(string(key.Partition)) + uint64(len(key.Row))
	return uint32(key.Partition.Slot())*stripesPerSlot + uint32(hash%stripesPerSlot)
}

// Record lists the changes of a commit to the command's shard. Every node's writers must run it before each.
func (f *Follower) Record(tx *timeline.Tx) error {
	var changed []byte
	for w := range timeline.WritesOf(tx) {
		for _, row := range f.names {
			if row == w.Key.Row || w.Key.Row < row && row < w.Until {
				changed = binary.BigEndian.AppendUint32(changed, stripeOf(w.Key.Partition.Key(row)))
			}
		}
	}
	if changed == nil {
		return nil
	}
	shard := tx.Shard()
	c := codec.Decode[changes](tx.Get(changesKey(shard)))
	c.count, c.latest = c.count+uint64(len(changed)/stripeBytes), slices.Concat(c.latest, changed)
	c.latest = c.latest[max(len(c.latest)-listedChanges*stripeBytes, 0):]
	timeline.Join(tx, timeline.Slot(shard), func() {
		tx.Put(changesKey(shard), codec.Encode(c))
		tx.Put(countKey(shard), codec.Encode(c.count))
	})
	return nil
}

// after returns the stripes that have changed since an earlier count, if they are all still listed.
func (c changes) after(count uint64) (changed []uint32, listed bool) {
	if count > c.count || c.count-count > uint64(len(c.latest)/stripeBytes) {
		return nil, false
	}
	for stripe := range slices.Chunk(c.latest[len(c.latest)-int(c.count-count)*stripeBytes:], stripeBytes) {
		changed = append(changed, binary.BigEndian.Uint32(stripe)%stripes)
	}
	return changed, true
}
