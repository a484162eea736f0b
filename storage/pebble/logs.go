package pebble

import (
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/timeline/bus"
)

// logFiles follows the logs that Pebble has made since the store was opened, and has not yet removed.
type logFiles struct {
	// grown rings after each sync of a log.
	grown bus.Bell
	// noReuse has new logs start empty. Pebble otherwise writes over an old log, whose tail stays in the file.
	noReuse atomic.Bool

	mu     sync.Mutex
	synced map[uint64]int64 // how many bytes are durable, by the log's number
}

func (l *logFiles) setSynced(number uint64, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced[number] = size
}

func (l *logFiles) forget(number uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.synced, number)
}

func (l *logFiles) sizes() map[uint64]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.synced)
}

// logFS keeps logFiles up to date.
type logFS struct {
	vfs.FS
	logs *logFiles
}

func (f logFS) numberOf(path string) (number uint64, isLog bool) {
	digits, isLog := strings.CutSuffix(f.PathBase(path), logSuffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, isLog && err == nil
}

func (f logFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := f.FS.Create(path, category)
	if err != nil {
		return nil, err
	}
	return f.follow(path, file), nil
}

func (f logFS) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if f.logs.noReuse.Load() {
		if err := f.Remove(old); err != nil {
			return nil, err
		}
		return f.Create(path, category)
	}
	file, err := f.FS.ReuseForWrite(old, path, category)
	if err != nil {
		return nil, err
	}
	f.forget(old)
	return f.follow(path, file), nil
}

func (f logFS) Remove(path string) error {
	defer f.forget(path)
	return f.FS.Remove(path)
}

func (f logFS) forget(path string) {
	if number, isLog := f.numberOf(path); isLog {
		f.logs.forget(number)
	}
}

func (f logFS) follow(path string, file vfs.File) vfs.File {
	number, isLog := f.numberOf(path)
	if !isLog {
		return file
	}
	f.logs.setSynced(number, 0)
	return &logFile{File: file, logs: f.logs, number: number}
}

// logFile is written and synced by one goroutine at a time.
type logFile struct {
	vfs.File
	logs    *logFiles
	number  uint64
	written int64
}

func (f *logFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written += int64(n)
	return n, err
}

// SyncData is how Pebble syncs a log.
func (f *logFile) SyncData() error {
	if err := f.File.SyncData(); err != nil {
		return err
	}
	f.logs.setSynced(f.number, f.written)
	f.logs.grown.Ring()
	return nil
}
