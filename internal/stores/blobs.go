package stores

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/imserver/imserver/conversation"
	"github.com/imserver/imserver/internal/archive"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/s3"
)

// OpenUploads opens the place that --files names. Without one, a node that has peers leaves Uploads nil,
// since they could not read what it keeps.
func (s *Stores) OpenUploads(ctx context.Context, where string, hasPeers bool) (err error) {
	switch {
	case strings.HasPrefix(where, "s3://"):
		s.Uploads, err = s3.Open(ctx, where, s.Log)
	case strings.Contains(where, "://"):
		err = errors.New("it must be a directory, or start with s3://")
	case where != "":
		s.Uploads, err = disk.Dir(where), disk.Dir(where).Prepare()
	case hasPeers:
	case s.Data == datadir.InMemory:
		dir := disk.Dir(s.tempDir("files"))
		s.Uploads, err = dir, os.Mkdir(string(dir), 0o700)
	default:
		dir := disk.Dir(filepath.Join(s.Data, datadir.Files))
		s.Uploads, err = dir, dir.Prepare()
		if s.Embedded != nil { // whose lock shows that no other server is uploading here
			dir.RemoveUnfinished(0)
		}
	}
	if err != nil {
		return fmt.Errorf("--files: %w", err)
	}
	if dir, local := s.Uploads.(disk.Dir); local {
		s.Steps.OnStart(dir.StartTidying)
		s.uploadDiskBytes = s.keepRoom(string(dir), 0)
		if s.Embedded != nil {
			s.uploadDir = dir
		}
	}
	return nil
}

// OpenArchive wraps Rows even without --archive, so that archived history never reads as missing.
func (s *Stores) OpenArchive(ctx context.Context, where string) error {
	blobs, err := s.archiveBlobs(ctx, where)
	if err != nil {
		return fmt.Errorf("--archive: %w", err)
	}
	s.Archive = archive.New(s.Hooks.Store(s.Rows), conversation.MessageKind, blobs)
	s.Rows = s.Archive
	return nil
}

func (s *Stores) archiveBlobs(ctx context.Context, where string) (archive.Blobs, error) {
	switch link, err := url.Parse(where); {
	case where == "":
		return nil, nil
	case strings.HasPrefix(where, "s3://"):
		return s3.Open(ctx, where, s.Log)
	case err == nil && link.Scheme == "file" && link.Host == "" && link.Path != "":
		where = filepath.FromSlash(link.Path)
	case strings.Contains(where, "://"):
		return nil, errors.New("it must be a directory, or start with file:/// or s3://")
	}
	dir := disk.Dir(where)
	if s.Offline {
		_, err := os.Stat(where) // or a mistyped name would pass for the loss of everything
		return dir, err
	}
	s.Steps.OnStart(dir.StartTidying)
	return dir, dir.Prepare()
}
