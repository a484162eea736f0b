package conv

import (
	"math/bits"
	"slices"

	"github.com/imserver/imserver/timeline"
)

const seqsPerRow = 4096

// seqSet is a set of message numbers, kept as rows of bits.
type seqSet struct{ partition timeline.Partition }

func (set seqSet) key(seq uint64) timeline.Key {
	return set.partition.Key(timeline.ID(seq / seqsPerRow).Row())
}

func (set seqSet) Put(tx *timeline.Tx, seq uint64, present bool) {
	stored, at, bit := tx.Get(set.key(seq)), int(seq%seqsPerRow/8), byte(1)<<(seq%8)
	row := make([]byte, max(len(stored), at+1))
	copy(row, stored)
	row[at] &^= bit
	if present {
		row[at] |= bit
	}
	if slices.Max(row) != 0 {
		tx.Put(set.key(seq), row)
	} else if stored != nil {
		tx.Delete(set.key(seq))
	}
}

func (set seqSet) Clear(tx *timeline.Tx) { tx.DeleteRange(set.partition, "\x00", "\xff") }

func (set seqSet) Has(s timeline.Source, seq uint64) bool {
	row, at := s.Get(set.key(seq)), int(seq%seqsPerRow/8)
	return at < len(row) && row[at]&(1<<(seq%8)) != 0
}

// Count returns how many numbers are in (after, through], and in none of the other sets.
func (set seqSet) Count(s timeline.Source, after, through uint64, others ...seqSet) (n uint64) {
	var keys []timeline.Key
	for seq := after + 1; seq <= through; seq += seqsPerRow - seq%seqsPerRow {
		keys = append(keys, set.key(seq))
	}
	s.Prefetch(keys...)
	for row, key := range keys {
		for i, eight := range s.Get(key) {
			first := ((after+1)/seqsPerRow+uint64(row))*seqsPerRow + 8*uint64(i)
			for ; eight != 0; eight &= eight - 1 {
				seq := first + uint64(bits.TrailingZeros8(eight))
				if seq > after && seq <= through && !slices.ContainsFunc(others, func(other seqSet) bool { return other.Has(s, seq) }) {
					n++
				}
			}
		}
	}
	return n
}
