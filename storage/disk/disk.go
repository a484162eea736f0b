// Package disk keeps the bytes of uploaded files in a directory.
package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/timeline/clock"
)

// abandonedAfter is how long an unfinished upload may go unwritten. Another node may share the directory.
const abandonedAfter = time.Hour

// Dir is a directory of blobs, made on first use. A blob is at <its first two letters>/<name>, and in
// partial/<name> until it is whole.
type Dir string

func (d Dir) partial() string { return filepath.Join(string(d), "partial") }

// Path returns where a blob is kept.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name[:2], name) }

// Prepare makes the directory, and removes the unfinished uploads that a crash left.
func (d Dir) Prepare() error {
	if err := os.MkdirAll(d.partial(), 0o700); err != nil {
		return err
	}
	d.RemoveUnfinished(abandonedAfter)
	return SyncDir(filepath.Dir(string(d)))
}

// RemoveUnfinished removes the unfinished uploads that have gone unwritten for so long. With zero it removes all.
func (d Dir) RemoveUnfinished(idle time.Duration) {
	RemoveIdle(d.partial(), idle, func(string) bool { return true })
}

// StartTidying removes what other crashes leave, and what was too new for Prepare, until it is stopped.
func (d Dir) StartTidying() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for clock.Sleep(ctx, abandonedAfter/4) {
			d.RemoveUnfinished(abandonedAfter)
		}
	})
	return func() { cancel(); running.Wait() }
}

// RemoveIdle removes the chosen files of a directory that have gone unwritten for so long.
// Whatever it fails at is left for the next time.
func RemoveIdle(dir string, idle time.Duration, chosen func(name string) bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && chosen(entry.Name()) && time.Since(info.ModTime()).Abs() >= idle {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// Put implements files.Blobs.
func (d Dir) Put(_ context.Context, name string, content io.Reader) (int64, error) {
	if err := os.MkdirAll(d.partial(), 0o700); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(filepath.Join(d.partial(), name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	defer func() { _, _ = file.Close(), os.Remove(file.Name()) }() // after a success, neither has anything to do
	size, err := io.Copy(file, content)
	if err != nil {
		return 0, err
	}
	folder := filepath.Dir(d.Path(name))
	if err := errors.Join(file.Sync(), file.Close(), os.MkdirAll(folder, 0o700)); err != nil {
		return 0, err
	}
	if err := errors.Join(os.Rename(file.Name(), d.Path(name)), SyncDir(folder), SyncDir(string(d))); err != nil {
		return 0, errors.Join(err, os.Remove(d.Path(name)))
	}
	return size, nil
}

// SyncDir makes the entries of a directory durable.
func SyncDir(path string) error {
	dir, err := vfs.Default.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open implements files.Blobs.
func (d Dir) Open(_ context.Context, name string) (io.ReadSeekCloser, error) {
	return os.Open(d.Path(name))
}

// Remove implements files.Blobs. It also removes what a crash left of a Put.
func (d Dir) Remove(_ context.Context, name string) error {
	for _, path := range []string{filepath.Join(d.partial(), name), d.Path(name)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// List shows the name of every whole blob.
func (d Dir) List(_ context.Context, visit func(name string)) error {
	folders, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	for _, folder := range folders {
		if !folder.IsDir() || len(folder.Name()) != 2 {
			continue
		}
		blobs, err := os.ReadDir(filepath.Join(string(d), folder.Name()))
		if err != nil {
			return err
		}
		for _, blob := range blobs {
			visit(blob.Name())
		}
	}
	return nil
}
