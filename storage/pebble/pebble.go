// Package pebble is the embedded store: one atomic, synced batch for each commit, and nothing to install.
package pebble

import (
	"context"
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
)

// Options say where the store is.
type Options struct {
	Dir string
	// FS is the real file system unless set.
	FS vfs.FS
	// Shards is one unless set. Only tests use more, to exercise the paths between shards.
	Shards int
	// MinFree is the free space, in bytes, below which commits are refused, but for those that free some.
	// Unless set it is 256 MiB, or a quarter of a disk smaller than 1 GiB.
	MinFree uint64
	// CacheBytes is the memory for blocks and for the latest writes: 256 MiB unless set.
	CacheBytes int
	// Verify reads every table whole before the store opens, to find damage that only a read would meet.
	Verify bool
	// Untouched changes no file: commits are kept in memory, and lost when the store closes.
	Untouched bool
	Log       *zap.Logger
}

// Store implements timeline.Store.
type Store struct {
	// Fixed once it is open.
	limits
	lock       io.Closer
	fs         vfs.FS
	dir        string
	log        *zap.Logger
	shards     int
	cacheBytes int64
	untouched  bool
	readOnly   *pebble.DB // set by a start on a full disk; it is db until there is room
	needToOpen uint64     // that room
	logs       *logFiles
	mark       vfs.File // open while db is open for writing

	// life ends at Close, which then waits for the background work.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	commitMu sync.Mutex // makes a commit and its snapshot one step, and guards these
	db       *pebble.DB
	claims   []int // by shard
	runs     []run
	reserved bool
	filters  lastFilters

	durableMu sync.Mutex
	durable   *snapshot // nil once closed
	readers   sync.WaitGroup

	damaged sync.Map // the paths that have been logged
}

// Sharding implements timeline.Store.
func (s *Store) Sharding() timeline.Sharding {
	return timeline.Sharding{Shards: s.shards, Widest: s.shards}
}

// Local implements timeline.Store.
func (s *Store) Local() bool { return true }

// Atomic implements timeline.Store.
func (s *Store) Atomic() bool { return true }
