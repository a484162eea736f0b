// Package disk keeps the bytes of uploaded files in a directory.
package disk

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// abandonedAfter is how long an unfinished upload may go unwritten. Another node may share the directory.
const abandonedAfter = time.Hour

// Dir is a directory of blobs, made on first use. A blob is at <its first two letters>/<name>, and in
// partial/ until it is whole.
type Dir string

func (d Dir) partial() string { return filepath.Join(string(d), "partial") }

// Path returns where a blob is kept.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name[:2], name) }

// Prepare makes the directory, and removes the unfinished uploads that a crash left.
func (d Dir) Prepare() error {
	if err := os.MkdirAll(d.partial(), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(d.partial())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(filepath.Join(d.partial(), entry.Name())) // another node may have been first
		}
	}
	return errors.Join(err, SyncDir(filepath.Dir(string(d))))
}

// Put implements files.Blobs.
func (d Dir) Put(_ context.Context, name string, content io.Reader) (int64, error) {
	if err := os.MkdirAll(d.partial(), 0o700); err != nil {
		return 0, err
	}
	file, err := os.CreateTemp(d.partial(), "")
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

// Remove implements files.Blobs.
func (d Dir) Remove(_ context.Context, name string) error {
	if err := os.Remove(d.Path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
