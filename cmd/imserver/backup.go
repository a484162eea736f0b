package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver/internal/backup"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/storage/disk"
)

func takeBackup(ctx context.Context, args []string, c console) error {
	var from remote
	flags := newFlags("backup")
	from.flags(flags)
	out := flags.String("out", "", "`file` to write, or - for standard output; a file that exists is replaced only by a whole, checked backup")
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return err
	}
	if *out == "" {
		return errors.New("--out is required")
	}
	target, report := *out, c.printf
	keep := func(stream io.Reader) (backup.Contents, error) { return save(stream, *out) }
	if *out == standardStream {
		if isTerminal(c.out) {
			return errors.New("--out - would print the backup, with its secrets, on the terminal; redirect it or pipe it")
		}
		target, report = "standard output", c.notef
		keep = func(stream io.Reader) (backup.Contents, error) {
			return backup.Read(io.TeeReader(stream, c.out), backup.Sink{})
		}
	} else if existing, err := os.Stat(*out); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("--out must name a file, or be - for standard output, and %s is not a file", *out)
	}
	admin, err := from.admin()
	if err != nil {
		return err
	}
	stream, err := admin.Backup(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	contents, err := keep(&metered{Reader: stream, progress: newProgress(c)})
	if err != nil {
		return err
	}
	report("Saved %d rows and %d files to %s, and checked them.\n", contents.Rows, contents.Files, target)
	if contents.UploadsLeftOut > 0 {
		report("%d uploads are not in it: they are in S3, were deleted meanwhile, or are missing from the server's --files.\n", contents.UploadsLeftOut)
	}
	return nil
}

// save checks a backup as it arrives, and gives it its name only once it is whole and on the disk.
func save(stream io.Reader, name string) (backup.Contents, error) {
	dir, prefix := filepath.Dir(name), filepath.Base(name)+".partial-"
	// A backup that was killed leaves its part. One for another name may still be running.
	disk.RemoveIdle(dir, 0, func(other string) bool { return strings.HasPrefix(other, prefix) })
	disk.RemoveIdle(dir, time.Hour, func(other string) bool { return strings.Contains(other, ".partial-imserver-") })
	partial, err := os.CreateTemp(dir, prefix+"imserver-*")
	if err != nil {
		return backup.Contents{}, fmt.Errorf("--out: %w", err)
	}
	contents, err := backup.Read(io.TeeReader(stream, partial), backup.Sink{})
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return contents, errors.Join(err, os.Remove(partial.Name()))
	}
	if err := os.Rename(partial.Name(), name); err != nil {
		return contents, errors.Join(err, os.Remove(partial.Name()))
	}
	return contents, disk.SyncDir(dir)
}

func restore(ctx context.Context, args []string, c console) error {
	flags := newFlags("restore")
	dir := flags.String("data", "", "`directory` to make, which must be new or empty")
	rest, err := parseFlags(flags, args, c)
	if err != nil {
		return err
	} else if *dir == "" || len(rest) != 1 {
		return errors.New("restore takes a new directory and one backup: imserver restore --data NEWDIR FILE")
	}
	source, err := c.open(rest[0])
	if err != nil {
		return err
	}
	defer source.Close()
	contents, err := datadir.Restore(ctx, *dir, &metered{Reader: source, progress: newProgress(c)}, newLog(c, zapcore.WarnLevel))
	if err != nil {
		return fmt.Errorf("restore %s: %w", rest[0], err)
	}
	c.printf("Restored %d rows and %d files to %s, as they were at %s.\n", contents.Rows, contents.Files, *dir, contents.Taken.UTC().Format(time.RFC3339))
	return nil
}
