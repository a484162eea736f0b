package feed

import "sync"

// cache is a map of bounded size that forgets at random, which costs a hit nothing. Its users hold the lock.
type cache[V interface{ size() int }] struct {
	sync.RWMutex
	entries      map[userHash]V
	bytes, limit int
}

func newCache[V interface{ size() int }](bytes int) *cache[V] {
	return &cache[V]{entries: map[userHash]V{}, limit: bytes}
}

func (c *cache[V]) put(key userHash, value V) {
	c.remove(key)
	for c.bytes += value.size(); c.bytes > c.limit && len(c.entries) > 0; {
		for victim := range c.entries {
			c.remove(victim)
			break
		}
	}
	c.entries[key] = value
}

func (c *cache[V]) remove(key userHash) {
	if old, ok := c.entries[key]; ok {
		c.bytes -= old.size()
		delete(c.entries, key)
	}
}
