package pebble

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// Pebble keeps a deleted or replaced value until a compaction happens to meet it, and a log until it is
// written over. On a quiet server neither ever happens. A purge takes all that was deleted before it began
// out of the files.

const (
	// purgedFile holds the time at which the last complete purge began.
	purgedFile = "PURGED"
	// purgeEvery leaves the other half of a day for a purge to finish in.
	purgeEvery = 12 * time.Hour
	purgePoll  = 10 * time.Minute
	// purgeStep is about how many bytes are compacted at once. It bounds the room that a purge needs, and
	// how long other compactions and a stop wait for it.
	purgeStep = 256 << 20
)

// keepPurging purges whenever that is due, until ctx ends. The first minute is left to clients that reconnect.
func (s *Store) keepPurging(ctx context.Context) {
	for wait := time.Minute; clock.Sleep(ctx, wait); wait = purgePoll {
		if err := s.purgeIfDue(ctx); err != nil && ctx.Err() == nil {
			s.log.Warn("deleted data is still in the store's files, and the purge will be tried again", zap.Error(err))
		}
	}
}

func (s *Store) purgeIfDue(ctx context.Context) error {
	line, err := s.readLine(purgedFile)
	if err != nil {
		return err
	}
	last, _ := time.Parse(time.RFC3339, string(line)) // without a time, it is due
	began := time.Now()
	if began.Sub(last).Abs() < purgeEvery {
		return nil
	}
	if err := s.purge(ctx); err != nil {
		return err
	}
	return s.notePurge(began)
}

func (s *Store) notePurge(began time.Time) error {
	file, err := s.fs.OpenReadWrite(s.path(purgedFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(writeLine(file, began.UTC().AppendFormat(nil, time.RFC3339)), file.Close())
}

func (s *Store) purge(ctx context.Context) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	tables := slices.Concat(levels...)
	var newest pebble.SeqNum
	for _, table := range tables {
		newest = max(newest, table.LargestSeqNum)
	}
	// A compaction keeps what a read in progress, such as a backup, can still see.
	for s.db.Metrics().Snapshots.EarliestSeqNum <= newest {
		if !clock.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}
	// One damaged table must not keep the others, or the logs, from being purged.
	return errors.Join(s.compact(ctx, tables), s.rewriteLeftovers(ctx, newest), s.replaceLogs(ctx))
}

// flush moves the log into tables, and starts a new one.
func (s *Store) flush(ctx context.Context) error {
	if err := errors.Join(ctx.Err(), s.checkFlush()); err != nil {
		return err
	}
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// compact takes the keys that some tables span down to the last level, a step at a time.
func (s *Store) compact(ctx context.Context, tables []pebble.SSTableInfo) (failures error) {
	slices.SortFunc(tables, func(a, b pebble.SSTableInfo) int { return bytes.Compare(a.Largest.UserKey, b.Largest.UserKey) })
	var from []byte
	var size uint64
	for i, table := range tables {
		size += table.Size
		until := append(bytes.Clone(table.Largest.UserKey), 0)
		if size < purgeStep && i < len(tables)-1 || bytes.Equal(from, until) {
			continue
		}
		if err := errors.Join(ctx.Err(), s.checkFlush(), s.checkRoom(s.needs[timeline.AcceptedPriority])); err != nil {
			return err
		}
		failures = errors.Join(failures, s.db.Compact(ctx, from, until, false))
		from, size = until, 0
	}
	return failures
}

// rewriteLeftovers finds the tables with writes up to newest that still hold deletions, or values that were kept
// for a read. Pebble rewrites a table only if a newer one overlaps it, so one key of each is written again.
func (s *Store) rewriteLeftovers(ctx context.Context, newest pebble.SeqNum) error {
	levels, err := s.db.SSTables(pebble.WithProperties())
	if err != nil {
		return err
	}
	leftovers := slices.DeleteFunc(slices.Concat(levels...), func(table pebble.SSTableInfo) bool {
		return table.SmallestSeqNum > newest || table.Properties.NumDeletions+table.Properties.SnapshotPinnedKeys == 0
	})
	for _, table := range leftovers {
		if err := errors.Join(ctx.Err(), s.writeAgain(table.Smallest.UserKey)); err != nil {
			return err
		}
	}
	return s.compact(ctx, leftovers)
}

// writeAgain commits a key as it is now.
func (s *Store) writeAgain(key []byte) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if err := s.checkRoom(s.needs[timeline.AcceptedPriority]); err != nil {
		return err
	}
	value, closer, err := s.db.Get(key)
	if err == nil {
		err = errors.Join(s.db.Set(key, value, pebble.Sync), closer.Close())
	} else if errors.Is(err, pebble.ErrNotFound) {
		err = s.db.Delete(key, pebble.Sync)
	}
	if err == nil {
		s.show(s.newSnapshot())
	}
	return err
}

// replaceLogs starts new logs until all the present ones are gone. Each takes the place of one that waits for reuse.
func (s *Store) replaceLogs(ctx context.Context) error {
	s.logs.noReuse.Store(true)
	defer s.logs.noReuse.Store(false)
	if err := s.flush(ctx); err != nil { // a log that was being started just now may still be a reused one
		return err
	}
	numbers := func() []uint64 { return slices.Collect(maps.Keys(s.logs.sizes())) }
	for first := slices.Max(numbers()); slices.Min(numbers()) < first; {
		if err := s.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}
