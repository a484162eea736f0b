package pebble

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/imserver/imserver/timeline"
)

const (
	// The new store is made beside the old, under the first name, and has the second once it is whole.
	salvagingSuffix = ".salvaging"
	salvagedSuffix  = ".salvaged"
	salvageBatch    = 1 << 20 // bytes
)

// Salvage replaces a damaged store by a new one with all that can be read of it. A row whose last write
// is lost is as it was before that write, if a table still has it so. The old files move, unchanged, to
// the directory that it returns.
func Salvage(ctx context.Context, o Options) (keptAt string, err error) {
	s, err := lock(o)
	if err != nil {
		return "", err
	}
	fresh := o
	fresh.Dir, fresh.Untouched, fresh.MinFree = s.dir+salvagingSuffix, false, 0
	err = s.copyReadable(ctx, fresh)
	if err = errors.Join(err, s.lock.Close()); err != nil {
		return "", errors.Join(fmt.Errorf("salvage %s: %w", s.dir, err), s.fs.RemoveAll(fresh.Dir))
	}
	keptAt = s.dir + ".damaged-" + time.Now().UTC().Format("20060102-150405.000")
	err = s.fs.RemoveAll(s.dir + salvagedSuffix)
	if err == nil {
		err = s.move(fresh.Dir, s.dir+salvagedSuffix)
	}
	if err == nil {
		err = s.move(s.dir, keptAt)
	}
	if err != nil {
		return "", err
	}
	return keptAt, s.finishSalvage()
}

// finishSalvage puts a salvaged store in the place that the damaged one has left. Every start calls it,
// or one after a crash between the two moves would make an empty store.
func (s *Store) finishSalvage() error {
	_, inPlace := s.fs.Stat(s.dir)
	if _, err := s.fs.Stat(s.dir + salvagedSuffix); err == nil && errors.Is(inPlace, fs.ErrNotExist) {
		return s.move(s.dir+salvagedSuffix, s.dir)
	}
	return nil
}

func (s *Store) move(from, to string) error {
	if err := s.fs.Rename(from, to); err != nil {
		return err
	}
	return syncDir(s.fs, s.fs.PathDir(to))
}

func (s *Store) copyReadable(ctx context.Context, fresh Options) (err error) {
	names, err := s.tablesToSalvage()
	if err != nil {
		return err
	}
	tables, err := s.openTables(names)
	defer closeTables(tables)
	if err != nil {
		return err
	}
	sources, err := s.sources(tables)
	if err != nil {
		return err
	}
	if err := s.fs.RemoveAll(fresh.Dir); err != nil {
		return err
	}
	to, err := Open(fresh)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	return to.load(ctx, latest(sources))
}

func (s *Store) load(ctx context.Context, entries iter.Seq[entry]) (err error) {
	batch := s.db.NewBatch()
	defer batch.Close()
	commit := func() error {
		defer batch.Reset()
		if err := cmp.Or(ctx.Err(), s.checkRoom(s.needs[timeline.AcceptedPriority])); err != nil {
			return err
		}
		return batch.Commit(pebble.Sync)
	}
	for e := range entries {
		if !e.deleted {
			err = batch.Set(e.key, e.value, nil)
		}
		if err == nil && batch.Len() >= salvageBatch {
			err = commit()
		}
		if err != nil {
			return err
		}
	}
	return commit()
}

// sources returns the entries of each table, and of the logs.
func (s *Store) sources(tables map[string]*sstable.Reader) (sources []iter.Seq[entry], _ error) {
	var flushed pebble.SeqNum
	for _, table := range tables {
		sources = append(sources, readTable(table))
		for e := range readTable(table) {
			flushed = max(flushed, e.seq)
		}
	}
	logs, err := s.readLogs(true)
	var entries []entry
	for i, l := range logs {
		// An old log waits to be used again. With later writes missing from the logs, it would undo them.
		if i > 0 && l.first != logs[i-1].end && l.first <= flushed+1 {
			entries = nil
		}
		entries = append(entries, l.entries...)
	}
	slices.SortFunc(entries, compareEntries)
	return append(sources, slices.Values(entries)), err
}

// tablesToSalvage leaves out those that a compaction has replaced, if the manifest can still tell.
func (s *Store) tablesToSalvage() ([]string, error) {
	names, err := s.fs.List(s.dir)
	if err != nil {
		return nil, err
	}
	found, err := pebble.Peek(s.dir, s.fs)
	if err == nil && found.Exists && s.isWhole(found.ManifestFilename) {
		if db, err := s.openForReading(); err == nil {
			listed, forgotten, err := s.tablesInUse(db, names)
			return append(listed, forgotten...), errors.Join(err, db.Close())
		}
	}
	return tablesAmong(names), nil
}

func compareEntries(a, b entry) int {
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(b.seq, a.seq))
}

// latest merges sorted sources, and yields the entry that holds for each key.
func latest(sources []iter.Seq[entry]) iter.Seq[entry] {
	type cursor struct {
		entry
		next func() (entry, bool)
	}
	return func(yield func(entry) bool) {
		var cursors []cursor // the last is the next to yield
		advance := func(next func() (entry, bool)) {
			if e, ok := next(); ok {
				at, _ := slices.BinarySearchFunc(cursors, e, func(c cursor, e entry) int { return compareEntries(e, c.entry) })
				cursors = slices.Insert(cursors, at, cursor{e, next})
			}
		}
		for _, source := range sources {
			next, stop := iter.Pull(source)
			defer stop()
			advance(next)
		}
		for previous := []byte(nil); len(cursors) > 0; {
			first := cursors[len(cursors)-1]
			cursors = cursors[:len(cursors)-1]
			if !bytes.Equal(first.key, previous) && !yield(first.entry) {
				return
			}
			previous = append(previous[:0], first.key...)
			advance(first.next)
		}
	}
}
