package pebble

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/imserver/imserver/timeline"
)

// keyRoom is enough for most keys.
const keyRoom = 96

// appendKey lays a key out as the partition's length, the partition and the row.
func appendKey(dst []byte, partition timeline.Partition, row string) []byte {
	return append(append(binary.AppendUvarint(dst, uint64(len(partition))), partition...), row...)
}

// splitByLength ends a file where the partitions' length changes. A pass over users in slot order writes a
// narrow range at each length, and a file that bridged two of those would overlap all that lies between.
func splitByLength(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	if len(start) > 0 && start[0] < 0x80 {
		end = []byte{start[0] + 1}
	}
	return pebble.SpanPolicy{}, end, nil
}

// run is the writes in [start, end) of a list, which are to one partition.
type run struct {
	rank       uint64
	partition  timeline.Partition
	start, end int
}

// rankOf orders most partitions, so that a sort seldom waits for their bytes.
func rankOf(p timeline.Partition) uint64 {
	var front [8]byte
	binary.BigEndian.PutUint16(front[:], uint16(len(p)))
	copy(front[2:], p)
	return binary.BigEndian.Uint64(front[:])
}

// sortedRuns appends the runs of some writes, in about the store's order. Pebble's memtable is far larger
// than a processor's cache, and visiting it in order nearly halves the cost of a large commit.
func sortedRuns(runs []run, writes []timeline.Write) []run {
	for i := range writes {
		if p, last := writes[i].Key.Partition, len(runs)-1; i > 0 && runs[last].partition == p {
			runs[last].end++
		} else {
			runs = append(runs, run{rankOf(p), p, i, i + 1})
		}
	}
	slices.SortFunc(runs, func(a, b run) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return strings.Compare(string(a.partition), string(b.partition))
	})
	return runs
}

// sortedOrder is sortedRuns for a read: it returns the positions of some keys.
func sortedOrder(keys []timeline.Key) []int {
	order, ranks := make([]int, len(keys)), make([]uint64, len(keys))
	for i, key := range keys {
		order[i], ranks[i] = i, rankOf(key.Partition)
	}
	slices.SortFunc(order, func(a, b int) int {
		if ranks[a] != ranks[b] {
			return cmp.Compare(ranks[a], ranks[b])
		}
		return cmp.Or(strings.Compare(string(keys[a].Partition), string(keys[b].Partition)), strings.Compare(keys[a].Row, keys[b].Row))
	})
	return order
}
