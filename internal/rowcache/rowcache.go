// Package rowcache keeps often-read rows in memory. It is never stale, so a delete or a block takes effect at once.
package rowcache

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"github.com/imserver/imserver/timeline"
)

// Rows hash to stripes. A stripe's stamp counts, in its low half, the writes to it that are being
// committed, and in its high half those that have been. A row is kept with the stamp from before it was
// read, only if nothing was being committed then, and is good while the stamp stays. So a commit pays
// two additions a write, and never takes the lock.
const (
	stripes       = 1 << 18
	writeBegun    = 1
	writeEnded    = 1<<32 - writeBegun
	pendingWrites = 1<<32 - 1
)

// cache is a timeline.Reader. Its values are shared and must not be changed, and one Get may see a partition
// both before and after a commit.
type cache struct {
	timeline.Reader
	seed   maphash.Seed
	stamps []atomic.Uint64
	// stamp returns the stamp of a row's stripe, or pendingWrites for one that is not to be kept.
	stamp       func(timeline.Key) uint64
	sharedReads *sharedReads // nil unless reads are round trips

	mu   sync.RWMutex
	rows rows
}

func newCache(reader timeline.Reader, bytes int) *cache {
	return &cache{Reader: reader, seed: maphash.MakeSeed(), stamps: make([]atomic.Uint64, stripes), rows: rows{index: map[uint64]location{}, limit: bytes}}
}

// A lookup is the state of one key in a Get.
type lookup struct {
	hash, stamp uint64
	location    location
}

func (c *cache) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	values, lookups := make([][]byte, len(keys)), make([]lookup, len(keys))
	misses := c.find(keys, lookups, values)
	if len(misses) == 0 {
		return values, nil
	}
	read, err := c.fetch(ctx, keys, lookups, misses)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for n, i := range misses {
		values[i] = read[n]
		if l := lookups[i]; l.stamp&pendingWrites == 0 {
			c.rows.keep(l.hash, keys[i], read[n], l.stamp)
		}
	}
	return values, nil
}

func (c *cache) fetch(ctx context.Context, keys []timeline.Key, lookups []lookup, misses []int) ([][]byte, error) {
	if c.sharedReads != nil {
		wanted := make([]stampedKey, len(misses))
		for n, i := range misses {
			wanted[n] = stampedKey{keys[i], lookups[i].stamp}
		}
		return c.sharedReads.fetch(ctx, wanted)
	}
	missing := make([]timeline.Key, len(misses))
	for n, i := range misses {
		missing[n] = keys[i]
	}
	return c.Reader.Get(ctx, missing...)
}

// find fills in the values that are kept, and returns the positions of the others. Each step is taken
// for all keys before the next, so that their waits for memory overlap.
func (c *cache) find(keys []timeline.Key, lookups []lookup, values [][]byte) (misses []int) {
	for i, key := range keys {
		lookups[i] = lookup{hash: maphash.Comparable(c.seed, key), stamp: c.stamp(key)}
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for i := range lookups {
		lookups[i].location = c.rows.index[lookups[i].hash]
	}
	for i, l := range lookups {
		if value, found := c.rows.at(l.location, keys[i]); found && l.location.stamp == l.stamp {
			values[i] = value
		} else {
			misses = append(misses, i)
		}
	}
	return misses
}
