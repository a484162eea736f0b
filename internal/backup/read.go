package backup

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// maxChunkBytes leaves room for the largest row, and keeps a damaged size from using up the memory.
const maxChunkBytes = 16 << 20

// Contents sums up a backup.
type Contents struct {
	Taken       time.Time
	Rows, Files int
	// UploadsLeftOut are those whose record it holds without their bytes.
	UploadsLeftOut int
}

// Sink takes what a backup holds. None of it is known to be sound until Read returns nil.
// A nil function drops its part.
type Sink struct {
	Rows func([]timeline.Write) error
	// File is given a path that stays inside the data directory.
	File func(path string, content io.Reader) error
}

var errNotABackup = errors.New("this is not an imserver backup")

func damaged(cause error) error { return fmt.Errorf("the backup is cut off or damaged: %w", cause) }

// Read reads a backup to its end and checks it.
func Read(from io.Reader, into Sink) (Contents, error) {
	expanded, err := gzip.NewReader(from)
	if err != nil {
		return Contents{}, fmt.Errorf("%w: %w", errNotABackup, err)
	}
	archive, digest, r := tar.NewReader(expanded), sha256.New(), reader{Sink: into}
	for first := true; ; first = false {
		header, err := archive.Next()
		switch {
		case err != nil:
			return Contents{}, damaged(err)
		case first && header.Name != formatEntry:
			return Contents{}, errNotABackup
		case header.Name == digestEntry:
			return r.Contents, checkEnd(archive, expanded, fmt.Sprintf("%x", digest.Sum(nil)))
		}
		digestHeader(digest, header)
		if err := r.entry(header, sourceReader{io.TeeReader(archive, digest)}); err != nil {
			return Contents{}, err
		}
	}
}

func checkEnd(archive *tar.Reader, expanded io.Reader, digest string) error {
	stated, err := io.ReadAll(sourceReader{io.LimitReader(archive, 2*sha256.Size+1)})
	if err != nil {
		return err
	} else if string(stated) != digest {
		return damaged(errors.New("its checksum does not match"))
	}
	_, err = io.Copy(io.Discard, sourceReader{expanded}) // gzip checks its own sum at the very end
	return err
}

// sourceReader tells a fault of the backup from one of the disk that it is being copied to.
type sourceReader struct{ io.Reader }

func (b sourceReader) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && err != io.EOF {
		err = damaged(err)
	}
	return n, err
}

type reader struct {
	Sink
	Contents
}

func (r *reader) entry(header *tar.Header, content io.Reader) error {
	if path, isFile := strings.CutPrefix(header.Name, dataPrefix); isFile && fs.ValidPath(path) {
		return r.file(path, content)
	}
	if header.Size > maxChunkBytes || header.Name != formatEntry && !strings.HasPrefix(header.Name, rowsPrefix) {
		return damaged(fmt.Errorf("unexpected entry %.80q", header.Name))
	}
	whole, err := io.ReadAll(content)
	if err != nil {
		return err
	} else if header.Name != formatEntry {
		return r.rows(whole)
	}
	r.Taken = header.ModTime
	_, err = timeline.ParseFormat("the backup", string(whole))
	return err
}

func (r *reader) file(path string, content io.Reader) (err error) {
	if strings.Contains(path, "/") { // the secrets are at the top
		r.UploadsLeftOut--
	}
	r.Files++
	if r.File != nil {
		err = r.File(path, content)
	}
	_, unread := io.Copy(io.Discard, content)
	return cmp.Or(err, unread)
}

func (r *reader) rows(chunk codec.Reader) error {
	var writes []timeline.Write
	for len(chunk) > 0 {
		w := timeline.Write{Key: timeline.Partition(chunk.Text()).Key(chunk.Text()), Value: chunk.Bytes()}
		if !w.Key.Partition.Valid() || w.Value == nil {
			return damaged(errors.New("a row is malformed"))
		}
		if _, isUpload := files.IDIn(w.Key); isUpload {
			r.UploadsLeftOut++
		}
		writes = append(writes, w)
	}
	r.Contents.Rows += len(writes)
	if r.Sink.Rows == nil {
		return nil
	}
	return r.Sink.Rows(writes)
}
