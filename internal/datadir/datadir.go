// Package datadir is the layout of an embedded server's data directory: what it holds, and how all of
// that is saved in a backup and made again from one.
package datadir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/internal/backup"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/timeline"
)

// InMemory in place of a directory keeps nothing once the server stops.
const InMemory = ":memory:"

// What a data directory holds.
const (
	Store     = "store"
	Files     = "files"
	Search    = "search"
	AdminKey  = "admin-key"
	JWTSecret = "jwt-secret"
	// backedUp is an empty file, last written when the latest backup ended.
	backedUp = "last-backup"
	// restoring is there from the start of a restore until all of it is checked and synced.
	restoring = "restore-unfinished"
)

// Prepare makes the directory if there is none, and refuses one that is half restored.
func Prepare(dir string) error {
	if dir == InMemory {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("--data: %w", err)
	}
	if _, err := os.Stat(filepath.Join(dir, restoring)); err == nil {
		return fmt.Errorf("%s holds a restore that has not finished; if none is running, delete the directory and restore again", dir)
	}
	return nil
}

// NewSecret returns a secret that cannot be guessed.
func NewSecret() string { return strings.ToLower(rand.Text() + rand.Text()) }

// Secret returns the secret that is kept under a name, and makes it the first time.
func Secret(dir, name string) (string, error) {
	if dir == InMemory {
		return NewSecret(), nil
	}
	path := filepath.Join(dir, name)
	stored, err := os.ReadFile(path)
	if kept := strings.TrimSpace(string(stored)); kept != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	secret := NewSecret()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(secret + "\n")
	return secret, errors.Join(err, file.Sync(), file.Close())
}

// Backup writes a snapshot of a running server's store, its secrets, and its uploads unless that is empty.
func Backup(ctx context.Context, to io.Writer, dir string, store timeline.Store, uploads disk.Dir) error {
	archive := backup.NewWriter(to)
	var ids []string
	err := archive.Rows(ctx, store, func(key timeline.Key) {
		if id, isFile := files.IDIn(key); isFile && uploads != "" {
			ids = append(ids, id)
		}
	})
	for _, name := range []string{AdminKey, JWTSecret} {
		if err == nil && dir != InMemory {
			err = archive.File(filepath.Join(dir, name), name)
		}
	}
	for i := 0; i < len(ids) && err == nil; i++ {
		err = archive.File(uploads.Path(ids[i]), disk.Dir(Files).Path(ids[i]))
	}
	if err != nil {
		return err
	}
	return archive.Finish()
}

// NoteBackup records that a whole backup has just been sent.
func NoteBackup(dir string) error {
	if dir == InMemory {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, backedUp), nil, 0o600)
}

// LastBackup returns when NoteBackup was last called, if it ever was.
func LastBackup(dir string) (_ time.Time, ever bool) {
	info, err := os.Stat(filepath.Join(dir, backedUp))
	if err != nil {
		return time.Time{}, false
	}
	return info.ModTime(), true
}
