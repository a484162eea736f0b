package pebble

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
)

// To Pebble, a log that is missing or cut short looks like one whose writes a crash cut off. The mark tells
// them apart: it is a file that says how many bytes of each log were synced. It is written after those
// syncs, and no commit waits for it, so it may say too little but never too much.

const (
	markFile  = "LOGMARK"
	markEvery = 500 * time.Millisecond
	// logPadding is the most that may follow a log's last record: zeros to the end of a block, and a trailer.
	// Any record is longer.
	logPadding = 32
)

// keepMark writes the mark whenever a log has grown, until ctx ends.
func (s *Store) keepMark(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-s.logs.grown:
		case <-ctx.Done():
			return
		}
		err := s.writeMark()
		if err != nil && !failing {
			s.log.Warn("the log's mark cannot be written, so a log that is lost after a crash may go unnoticed", zap.Error(err))
		}
		failing = err != nil
		clock.Sleep(ctx, markEvery)
	}
}

// writeMark stores a checksum and a line of JSON.
func (s *Store) writeMark() error {
	sizes, err := json.Marshal(s.logs.sizes())
	if err != nil {
		return err
	}
	return writeLine(s.mark, fmt.Appendf(nil, "%08x %s", crc32.ChecksumIEEE(sizes), sizes))
}

// readMark returns nothing for a mark that is missing, or that a power cut tore.
func (s *Store) readMark() (sizes map[uint64]int64, _ error) {
	line, err := s.readLine(markFile)
	sum, encoded, _ := bytes.Cut(line, []byte(" "))
	if err != nil || string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded)) {
		return nil, err
	}
	err = json.Unmarshal(encoded, &sizes)
	return sizes, err
}

// openMark keeps the file open, so that writing the mark takes one sync and no new room on the disk.
func (s *Store) openMark() (err error) {
	if s.mark, err = s.fs.OpenReadWrite(s.path(markFile), vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	if err := errors.Join(s.writeMark(), syncDir(s.fs, s.dir)); err != nil {
		return errors.Join(err, s.mark.Close())
	}
	return nil
}

// writeLine replaces the first line of a file in place.
func writeLine(file vfs.File, line []byte) error {
	_, err := file.WriteAt(append(line, '\n'), 0)
	return errors.Join(err, file.SyncData())
}

// readLine returns what writeLine wrote, or nothing if there is no such file.
func (s *Store) readLine(name string) ([]byte, error) {
	file, err := s.fs.Open(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	line, _, _ := bytes.Cut(content, []byte("\n"))
	return line, err
}

// inspectLogs fails if a log that is not yet in tables falls short of the mark.
func (s *Store) inspectLogs(manifest string) error {
	marked, err := s.readMark()
	if err != nil {
		return err
	}
	var firstNeeded uint64
	s.readManifest(manifest, func(edit []byte) { firstNeeded = max(firstNeeded, firstUnflushedLog(edit)) })
	files, err := wal.Scan(wal.Dir{FS: s.fs, Dirname: s.dir})
	if err != nil {
		return err
	}
	for _, number := range slices.Sorted(maps.Keys(marked)) {
		if number < firstNeeded || marked[number] <= logPadding {
			continue
		}
		file, exists := files.Get(wal.NumWAL(number))
		if !exists {
			return fmt.Errorf("%06d%s is missing, and held acknowledged writes", number, logSuffix)
		}
		if sound := soundBytes(file); sound+logPadding < marked[number] {
			return fmt.Errorf("%06d%s is cut short or corrupt: %d of its %d acknowledged bytes can be read", number, logSuffix, sound, marked[number])
		}
	}
	return nil
}

// soundBytes returns where a log's last whole record ends.
func soundBytes(file wal.LogicalLog) int64 {
	records := file.OpenForRead()
	defer records.Close()
	for {
		if _, at, err := records.NextRecord(); err != nil {
			return max(at.Physical, 0)
		}
	}
}

// firstUnflushedLog returns the number of the oldest log that is still needed after one of a manifest's edits,
// or 0 if the edit does not say. Pebble does not export it. It is an edit's first field, but for the comparer's name.
func firstUnflushedLog(edit []byte) uint64 {
	const comparerTag, logTag = 1, 2
	fields := bytes.NewBuffer(edit)
	next := func() uint64 {
		n, _ := binary.ReadUvarint(fields) // past the end it is 0, which is no tag
		return n
	}
	tag := next()
	if tag == comparerTag {
		fields.Next(int(min(next(), uint64(len(edit)))))
		tag = next()
	}
	if tag != logTag {
		return 0
	}
	return next()
}
