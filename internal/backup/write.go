// Package backup writes and reads snapshots of an embedded server.
//
// A backup is a gzipped tar archive of these entries, in this order:
//
//	imserver-backup   the store's format, in decimal
//	rows/N            rows of the store, each a partition, a row and a value as codec byte strings
//	data/PATH         a file of the data directory: a secret or an upload
//	sha256            the hex digest of every earlier entry's name, size and content
//
// It holds rows and not the store's own files, so that taking one needs no room on the server's disk
// and keeps nothing that has been deleted.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	formatEntry = "imserver-backup"
	rowsPrefix  = "rows/"
	dataPrefix  = "data/"
	digestEntry = "sha256"

	// An entry of rows closes once it is this large.
	chunkBytes = 1 << 20
)

// Writer writes one backup: first the rows, then any files, then Finish.
type Writer struct {
	compressor *gzip.Writer
	archive    *tar.Writer
	digest     hash.Hash
	began      time.Time
}

// NewWriter returns a writer that has written nothing yet.
func NewWriter(to io.Writer) *Writer {
	compressor, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // fails only for an unknown level
	return &Writer{compressor, tar.NewWriter(compressor), sha256.New(), time.Now()}
}

// Rows writes every row, and tells seen of each. They are one moment's if the store's Walk is.
func (w *Writer) Rows(ctx context.Context, store timeline.Store, seen func(timeline.Key)) error {
	if err := w.add(formatEntry, []byte(strconv.Itoa(timeline.Format))); err != nil {
		return err
	}
	chunk, chunks := codec.New(chunkBytes), 0
	flush := func() error {
		full := chunk
		chunk, chunks = chunk[:0], chunks+1
		return w.add(rowsPrefix+strconv.Itoa(chunks), full)
	}
	err := store.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		seen(key)
		chunk = chunk.Text(string(key.Partition)).Text(key.Row).Bytes(value)
		if len(chunk) < chunkBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// File writes a file, to be restored at a path in the data directory. One that is not there is passed
// over, since users go on deleting uploads.
func (w *Writer) File(name, as string) error {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.copy(dataPrefix+filepath.ToSlash(as), info.Size(), file)
}

// Finish seals the backup. Without it, what was written is refused as cut off.
func (w *Writer) Finish() error {
	if err := w.add(digestEntry, fmt.Appendf(nil, "%x", w.digest.Sum(nil))); err != nil {
		return err
	}
	return errors.Join(w.archive.Close(), w.compressor.Close())
}

func (w *Writer) add(name string, content []byte) error {
	return w.copy(name, int64(len(content)), bytes.NewReader(content))
}

func (w *Writer) copy(name string, size int64, content io.Reader) error {
	header := &tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.began}
	if err := w.archive.WriteHeader(header); err != nil {
		return err
	}
	digestHeader(w.digest, header)
	_, err := io.CopyN(io.MultiWriter(w.archive, w.digest), content, size)
	return err
}

func digestHeader(digest hash.Hash, header *tar.Header) {
	digest.Write(codec.New(64).Text(header.Name).Uint(uint64(header.Size)))
}
