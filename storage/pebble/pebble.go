// Package pebble is the embedded store: one atomic, synced batch for each commit, and nothing to install.
package pebble

import (
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// format is the version of all that is stored: the key layout here, and every record above it.
const format = "1"

// formatKey sorts before every row, whose first byte is the length of a partition's name.
const formatKey = "\x00format"

// Options say where the store is.
type Options struct {
	Dir string
	// FS is the real file system unless set.
	FS vfs.FS
	// Shards is one unless set. Only tests use more, to exercise the paths between shards.
	Shards int
	Log    *zap.Logger
}

// Store implements timeline.Store.
type Store struct {
	db     *pebble.DB
	shards int

	commitMu sync.Mutex // makes a commit and its snapshot one step
	claims   []int      // by shard, under commitMu

	durableMu sync.Mutex
	durable   *snapshot // nil once closed
	readers   sync.WaitGroup
}

// Open opens the store in a directory, and makes it if there is none.
func Open(o Options) (*Store, error) {
	options := &pebble.Options{
		FS:                    o.FS,
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		CacheSize:             256 << 20,
		MemTableSize:          64 << 20,
		L0CompactionThreshold: 4,
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         512 << 20,
		Logger:                logger{o.Log.Sugar()},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // most idempotency keys that are looked up are absent
	db, err := pebble.Open(o.Dir, options)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", o.Dir, err)
	}
	if err := checkFormat(db); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", o.Dir, err), db.Close())
	}
	s := &Store{db: db, shards: max(o.Shards, 1)}
	s.claims = make([]int, s.shards)
	s.show(s.newSnapshot())
	return s, nil
}

func checkFormat(db *pebble.DB) error {
	stored, closer, err := db.Get([]byte(formatKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return db.Set([]byte(formatKey), []byte(format), pebble.Sync)
	} else if err != nil {
		return err
	}
	if string(stored) != format {
		err = fmt.Errorf("the data is in format %q, and this imserver knows only format %s: run a newer one", stored, format)
	}
	return errors.Join(err, closer.Close())
}

// Shards implements timeline.Store.
func (s *Store) Shards() int { return s.shards }

// Close waits for the reads in progress. Later reads and commits fail.
func (s *Store) Close() error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.show(nil)
	s.readers.Wait()
	return s.db.Close()
}

// logger keeps Pebble's chatter out of the log. Its Fatalf must not return, or a failed commit would
// report success; zap's exits the process.
type logger struct{ *zap.SugaredLogger }

func (l logger) Infof(format string, args ...any) { l.Debugf(format, args...) }
