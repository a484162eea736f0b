package timeline

import (
	"slices"
	"time"

	"github.com/imserver/imserver/timeline/recent"
)

// cell is a writer's knowledge of one row.
type cell struct {
	value []byte
	write int // 1 + its place among the open commit's writes, or 0
	// offloaded makes that write a deletion, since the tier has the value.
	offloaded bool
	// checked is how many of the cache's range deletions are known not to have outdated the value.
	checked uint64
}

// stored returns what the store is to hold.
func (c *cell) stored() []byte {
	if c.offloaded {
		return nil
	}
	return c.value
}

// cellOverhead is roughly what a cell costs beyond its key and value.
const cellOverhead = 112

// cache holds rows as they will be once the open commit is made. Only the shard's writer changes those
// rows, so it is never stale. Rows that commands have read stay for two generations, each ended by its
// size or its age; rows that were only written, lookups, and the needs of bulk work stay until the commit.
type cache struct {
	young, old, passing map[Key]*cell
	youngBytes, limit   int
	born                time.Time // of young
	passingPeak         int

	// Finding the cached rows of a deleted range would take a pass over all of them. So the range is noted, for
	// as long as a row from before it can last, and a row is held against the notes when it is next read.
	youngDeletions, oldDeletions map[Partition][]rangeDeletion
	deletions                    uint64

	// Most writes follow a read of the same row, and hashing its key again would cost more than the write.
	lastKey Key
	last    *cell
}

// rangeDeletion is the rows in [from, until). A cache numbers its range deletions from 1.
type rangeDeletion struct {
	from, until string
	number      uint64
}

func newCache(limit int) *cache {
	return &cache{young: map[Key]*cell{}, passing: map[Key]*cell{}, youngDeletions: map[Partition][]rangeDeletion{}, limit: limit, born: time.Now()}
}

func (c *cache) find(key Key) *cell {
	if c.last == nil || key != c.lastKey {
		c.lastKey, c.last = key, c.search(key)
	}
	return c.last
}

func (c *cache) search(key Key) *cell {
	if !key.IsLookup() {
		if found := c.young[key]; found != nil && c.confirm(key, found) {
			return found
		}
		if found := c.old[key]; found != nil && c.confirm(key, found) {
			c.keep(key, found)
			return found
		}
	}
	return c.passing[key]
}

// confirm reports whether a kept row is still what the store has, and forgets it if a range deletion has taken it.
func (c *cache) confirm(key Key, kept *cell) bool {
	if kept.checked == c.deletions {
		return true
	}
	took := func(d rangeDeletion) bool { return d.number > kept.checked && d.from <= key.Row && key.Row < d.until }
	if slices.ContainsFunc(c.youngDeletions[key.Partition], took) || slices.ContainsFunc(c.oldDeletions[key.Partition], took) {
		delete(c.young, key)
		delete(c.old, key)
		return false
	}
	kept.checked = c.deletions
	return true
}

// noteDeletions outdates the rows that a commit, which has just been made, deleted by range.
func (c *cache) noteDeletions(committed []Write) {
	for _, w := range committed {
		if p := w.Key.Partition; w.Until != "" {
			c.deletions++
			c.youngDeletions[p] = append(c.youngDeletions[p], rangeDeletion{w.Key.Row, w.Until, c.deletions})
			c.youngBytes += cellOverhead + len(p) + len(w.Key.Row) + len(w.Until)
		}
	}
}

func (c *cache) keep(key Key, kept *cell) {
	if key.IsLookup() {
		c.pass(key, kept)
		return
	}
	c.young[key], kept.checked = kept, c.deletions
	c.youngBytes += cellOverhead + len(key.Partition) + len(key.Row) + len(kept.value)
}

// pass keeps a row only until the commit.
func (c *cache) pass(key Key, kept *cell) { c.passing[key] = kept }

// unpass forgets a row whose only write was undone.
func (c *cache) unpass(key Key) {
	delete(c.passing, key)
	c.last = nil
}

// settle runs between commits, the only time at which it is safe to forget a row.
func (c *cache) settle(now time.Time) {
	c.last = nil
	// Clearing a map costs its greatest size, and growing a new one costs more.
	c.passingPeak = max(c.passingPeak, len(c.passing))
	if c.passingPeak > 16*len(c.passing)+256 {
		c.passing, c.passingPeak = map[Key]*cell{}, 0
	} else {
		clear(c.passing)
	}
	if c.youngBytes > c.limit/2 || now.Sub(c.born) >= recent.Life {
		c.old, c.young, c.youngBytes, c.born = c.young, make(map[Key]*cell, len(c.young)), 0, now
		c.oldDeletions, c.youngDeletions = c.youngDeletions, map[Partition][]rangeDeletion{}
	}
}
