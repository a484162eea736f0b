package pebble

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strconv"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
)

// Pebble deletes every file that its manifest does not account for. So a store is first opened for
// reading only and inspected, and is opened for writing only if it is whole and there is room.

const (
	// formatKey sorts before every row, whose first byte is the length of a partition's name.
	formatKey = "\x00format"
	lockFile  = "LOCK"
	// stoppedFile is there from a clean stop until the next start.
	stoppedFile       = "STOPPED"
	defaultCacheBytes = 256 << 20
	// flushPatience bounds the flush at a stop, which Pebble would retry for ever on a failing disk.
	flushPatience = 10 * time.Second
)

// InMemory returns an empty store that keeps nothing once it is closed.
func InMemory() (*Store, error) { return Open(Options{Dir: "store", FS: vfs.NewMem()}) }

// Open opens the store in a directory, and makes it if there is none.
// It refuses a damaged one with ErrDamaged, and leaves its files as they are.
func Open(o Options) (*Store, error) {
	s, err := lock(o)
	if err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancel(context.Background())
	if err := s.open(o); err != nil {
		s.end()
		return nil, errors.Join(fmt.Errorf("open %s: %w", o.Dir, err), s.lock.Close())
	}
	s.show(s.newSnapshot())
	if s.db != s.readOnly {
		s.startBackground()
	}
	return s, nil
}

// lock returns a store that has its directory to itself, and is not yet open.
func lock(o Options) (_ *Store, err error) {
	shards := max(o.Shards, 1)
	s := &Store{fs: cmp.Or(o.FS, vfs.Default), dir: o.Dir, log: cmp.Or(o.Log, zap.NewNop()), shards: shards, claims: make([]int, shards)}
	s.cacheBytes = int64(cmp.Or(o.CacheBytes, defaultCacheBytes))
	s.logs = &logFiles{grown: bus.NewBell(), synced: map[uint64]int64{}}
	if err := s.finishSalvage(); err != nil {
		return nil, err
	}
	if err := s.fs.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	s.lock, err = s.fs.Lock(s.path(lockFile))
	switch {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, syscall.ENOSPC):
		return nil, fmt.Errorf("%s cannot be locked for writing: %w", o.Dir, err)
	case err != nil:
		return nil, fmt.Errorf("%s is in use by another imserver, which must stop first (%w)", o.Dir, err)
	}
	disk, _ := s.fs.GetDiskUsage(o.Dir) // memory has no size
	s.limits = fitTo(disk.TotalBytes, o.MinFree)
	return s, nil
}

func (s *Store) path(name string) string { return s.fs.PathJoin(s.dir, name) }

func (s *Store) open(o Options) error {
	reading, err := s.inspect(o.Verify)
	if err != nil {
		return err
	}
	if o.Untouched {
		s.fs, err = newShadow(s.fs, s.dir)
		s.untouched, s.limits = true, fitTo(0, 0)
	}
	if reading != nil {
		s.needToOpen = flushSize(reading) + s.needs[timeline.FreeingPriority]
		if err == nil && s.makeRoom(s.needToOpen) != nil {
			s.log.Warn("the disk is full: serving reads only, until there is room")
			s.db, s.readOnly = reading, reading
			return nil
		}
		err = errors.Join(err, reading.Close())
	}
	if err != nil {
		return err
	}
	return s.openForWriting()
}

// flushSize estimates the tables that would be made of what is now only in the log.
func flushSize(db *pebble.DB) uint64 { return db.Metrics().MemTable.Size / 2 }

func (s *Store) options() *pebble.Options {
	options := &pebble.Options{
		FS:                    lockedFS{logFS{sparingFS{s.fs, s}, s.logs}},
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		CacheSize:             s.cacheBytes,
		MemTableSize:          min(s.memTable, uint64(s.cacheBytes/4)), // which counts towards the cache
		L0CompactionThreshold: 8,
		FlushSplitBytes:       16 << 20,
		TargetFileSizes:       [7]int64{8 << 20, 16 << 20, 16 << 20}, // a filter must fit in one shard of the cache
		L0StopWritesThreshold: 64,
		LBaseMaxBytes:         512 << 20,
		Logger:                logger{s.log.Sugar()},
		EventListener:         &pebble.EventListener{DataCorruption: s.metDamage, CompactionEnd: s.filters.forget},
	}
	if s.untouched { // a compaction would copy the store into memory
		options.DisableAutomaticCompactions, options.L0StopWritesThreshold = true, math.MaxInt32
	}
	options.Experimental.SpanPolicyFunc = splitByLength
	setFilters(options)
	return options
}

func (s *Store) openForWriting() error {
	if s.fs.Remove(s.path(stoppedFile)) == nil {
		if err := syncDir(s.fs, s.dir); err != nil {
			return err
		}
	}
	db, err := pebble.Open(s.dir, s.options())
	if err != nil {
		return err
	}
	format, err := formatOf(db)
	if err == nil && format == 0 { // a new store has nothing to purge
		err = s.notePurge(time.Now())
	}
	if err == nil && format != timeline.Format {
		err = db.Set([]byte(formatKey), []byte(strconv.Itoa(timeline.Format)), pebble.Sync)
	}
	if err == nil && format != 0 && format != timeline.Format {
		s.log.Info("the stored format is upgraded, and earlier versions can no longer open this directory", zap.Int("from", format), zap.Int("format", timeline.Format))
	}
	if err == nil {
		err = s.openMark()
	}
	if err != nil {
		return errors.Join(err, db.Close())
	}
	s.db = db
	s.keepReserve()
	return nil
}

// resumeWriting ends a start on a full disk, once there is room. The caller holds commitMu.
func (s *Store) resumeWriting() error {
	if err := s.makeRoom(s.needToOpen); err != nil {
		return err
	}
	if err := s.openForWriting(); err != nil {
		return fmt.Errorf("%w: %w", timeline.ErrRefused, err)
	}
	s.show(s.newSnapshot())
	s.startBackground()
	return nil
}

// startBackground is called once db is open for writing, after which it never changes. The caller holds
// commitMu, or has the store to itself.
func (s *Store) startBackground() {
	if !s.untouched && s.life.Err() == nil {
		s.background.Go(func() { s.keepMark(s.life) })
		s.background.Go(func() { s.keepPurging(s.life) })
	}
}

// formatOf returns 0 for a new store, and refuses a format that it does not know.
func formatOf(db *pebble.DB) (int, error) {
	stored, closer, err := db.Get([]byte(formatKey))
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	format, err := timeline.ParseFormat("the data", string(stored))
	return format, errors.Join(err, closer.Close())
}

// Close waits for the reads in progress. Later reads and commits fail.
func (s *Store) Close() (err error) {
	s.commitMu.Lock()
	s.end()
	s.commitMu.Unlock()
	s.background.Wait() // a purge takes commitMu
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.show(nil)
	s.readers.Wait()
	if s.db != s.readOnly {
		err = errors.Join(s.stopWriting(), s.mark.Close())
	}
	if s.readOnly != nil {
		err = errors.Join(err, s.readOnly.Close())
	}
	return errors.Join(err, s.lock.Close())
}

// stopWriting moves the log into tables, where damage is always noticed and costs only a block.
// If that cannot be done, the log still holds everything.
func (s *Store) stopWriting() error {
	if s.untouched {
		return s.db.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushPatience)
	defer cancel()
	if s.flush(ctx) != nil {
		_ = s.writeMark() // the disk may be failing, and the earlier mark is still true
		return s.db.Close()
	}
	if err := s.db.Close(); err != nil {
		return err
	}
	sign, err := s.fs.Create(s.path(stoppedFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return sign.Close()
}

// checkFlush fails if a flush would. Pebble ends the process if it cannot make its next log.
func (s *Store) checkFlush() error {
	if _, err := s.fs.Stat(s.path(lockFile)); err != nil {
		return err
	}
	return s.checkRoom(flushSize(s.db) + s.needs[timeline.FreeingPriority])
}

func syncDir(in vfs.FS, path string) error {
	dir, err := in.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// lockedFS spares Pebble the lock that the store already holds.
type lockedFS struct{ vfs.FS }

func (lockedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// logger keeps Pebble's chatter out of the log. Its Fatalf must not return, or a failed commit would
// report success; zap's exits the process.
type logger struct{ *zap.SugaredLogger }

func (l logger) Infof(format string, args ...any) { l.Debugf(format, args...) }
