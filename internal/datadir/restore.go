package datadir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/backup"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline"
)

// Restore makes a data directory from a backup. dir must be new or empty, and a failure leaves it so.
func Restore(ctx context.Context, dir string, from io.Reader, log *zap.Logger) (backup.Contents, error) {
	made, err := claimEmpty(dir)
	if err != nil {
		return backup.Contents{}, err
	}
	contents, err := unpack(ctx, dir, from, log)
	if err != nil {
		return contents, errors.Join(err, discard(dir, made))
	}
	return contents, errors.Join(os.Remove(filepath.Join(dir, restoring)), disk.SyncDir(dir))
}

// ownEntries leaves out what the root of an empty file system holds.
func ownEntries(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != "lost+found" {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func claimEmpty(dir string) (made bool, err error) {
	held, err := ownEntries(dir)
	made = errors.Is(err, fs.ErrNotExist)
	switch {
	case dir == InMemory:
		return false, errors.New("--data must be a directory")
	case len(held) > 0:
		return false, fmt.Errorf("%s is not empty, and restore overwrites nothing: give --data a new directory", dir)
	case made:
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return false, err
	}
	sign, err := os.OpenFile(filepath.Join(dir, restoring), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return false, err
	}
	return made, errors.Join(sign.Close(), disk.SyncDir(dir))
}

// discard removes the sign of a restore last, so that no server starts on what a crash here would leave.
func discard(dir string, made bool) error {
	held, err := ownEntries(dir)
	for _, name := range held {
		if name != restoring {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	if err == nil {
		err = os.Remove(filepath.Join(dir, restoring))
	}
	if err == nil && made {
		err = os.Remove(dir)
	}
	return err
}

func unpack(ctx context.Context, dir string, from io.Reader, log *zap.Logger) (_ backup.Contents, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return backup.Contents{}, err
	}
	defer root.Close()
	store, err := pebble.Open(pebble.Options{Dir: filepath.Join(dir, Store), Log: log})
	if err != nil {
		return backup.Contents{}, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	journal, err := store.Claim(ctx, 0)
	if err != nil {
		return backup.Contents{}, err
	}
	contents, err := backup.Read(from, backup.Sink{
		Rows: func(writes []timeline.Write) error {
			for i := range writes {
				if writes[i].Key.Partition == lock.Rows() { // emptied, since a repair would put a missing row back from the audit log
					writes[i].Value = []byte{}
				}
			}
			return errors.Join(ctx.Err(), journal.Commit(ctx, writes))
		},
		File: func(name string, content io.Reader) error {
			return errors.Join(ctx.Err(), writeFile(root, name, content))
		},
	})
	if err != nil {
		return contents, err
	}
	return contents, filepath.WalkDir(dir, func(found string, entry fs.DirEntry, err error) error {
		if entry != nil && entry.Name() == "lost+found" {
			return fs.SkipDir
		} else if err != nil || !entry.IsDir() {
			return err
		}
		return disk.SyncDir(found)
	})
}

func writeFile(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Sync(), file.Close())
}
