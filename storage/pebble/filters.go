package pebble

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

// Most idempotency keys that are looked up are absent, which a table's filter tells at once. But a filter is
// read whole, and is hundreds of times the size of the block that it saves. Once the filters outgrow the cache,
// each lookup would read one again. So only those are used that are sure to fit.

const (
	lastLevel = 6
	// filteredPerCacheByte keeps filters, which are at most about a tenth of their tables, within half of the cache.
	filteredPerCacheByte = 4
)

// setFilters gives filters to the first level, which is small, and to the last, which is all of a small store.
func setFilters(options *pebble.Options) {
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	options.Levels[1].FilterPolicy = pebble.NoFilterPolicy // the levels below inherit it
	// Each key that a filter lets by caches a useless block for as long as its file lives.
	options.Levels[lastLevel].FilterPolicy = bloom.FilterPolicy(14)
}

// lastFilters knows whether the last level's filters fit in the cache.
type lastFilters struct {
	known atomic.Bool
	fit   bool
}

// forget is called with Pebble's lock held, so it cannot ask for the levels' sizes.
func (f *lastFilters) forget(pebble.CompactionInfo) { f.known.Store(false) }

// fitIn is called with commitMu held.
func (f *lastFilters) fitIn(db *pebble.DB, cacheBytes int64) bool {
	if !f.known.Swap(true) {
		f.fit = db.Metrics().Levels[lastLevel].TablesSize <= filteredPerCacheByte*cacheBytes
	}
	return f.fit
}
