package pebble

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/imserver/imserver/internal/timeline"
)

// appendKey lays a key out as the partition's length, the partition and the row.
func appendKey(dst []byte, partition timeline.Partition, row string) []byte {
	return append(append(binary.AppendUvarint(dst, uint64(len(partition))), partition...), row...)
}

// sortedKeys is many keys, laid out and sorted. Pebble's memtable is far larger than a processor's cache,
// and visiting it in order nearly halves the cost of a large commit. It holds no pointers, and can be reused.
type sortedKeys struct {
	bytes  []byte
	places []keyPlace
}

type keyPlace struct {
	first      uint64 // the key's first bytes, which settle most comparisons
	start, end uint32
	index      int // among the keys as they were given
}

func (s *sortedKeys) sort(n int, key func(int) timeline.Key) {
	s.bytes, s.places = slices.Grow(s.bytes[:0], 48*n), slices.Grow(s.places[:0], n)
	for i := range n {
		k, start := key(i), len(s.bytes)
		s.bytes = appendKey(s.bytes, k.Partition, k.Row)
		var first [8]byte
		copy(first[:], s.bytes[start:])
		s.places = append(s.places, keyPlace{binary.BigEndian.Uint64(first[:]), uint32(start), uint32(len(s.bytes)), i})
	}
	slices.SortFunc(s.places, func(a, b keyPlace) int {
		if a.first != b.first {
			return cmp.Compare(a.first, b.first)
		}
		return bytes.Compare(s.key(a), s.key(b))
	})
}

func (s *sortedKeys) key(p keyPlace) []byte { return s.bytes[p.start:p.end] }
