package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/s3"
)

// openFiles leaves blobs nil where the other nodes could not read what this one keeps.
func (s *Server) openFiles(ctx context.Context) (err error) {
	c := &s.Config
	if link, err := url.Parse(c.PublicURL); c.PublicURL != "" &&
		(err != nil || link.Host == "" || link.Scheme != "http" && link.Scheme != "https" || strings.ContainsAny(c.PublicURL, "?#")) {
		return errors.New("--public-url must be an http or https URL, such as https://im.example.com")
	}
	switch {
	case strings.HasPrefix(c.Files, "s3://"):
		s.blobs, err = s3.Open(ctx, c.Files, c.Log)
	case strings.Contains(c.Files, "://"):
		err = errors.New("it must be a directory, or start with s3://")
	case c.Files != "":
		s.blobs, err = disk.Dir(c.Files), disk.Dir(c.Files).Prepare()
	case c.Cluster.Listen != "":
	case c.Data == InMemory:
		dir := filepath.Join(os.TempDir(), "imserver-files-"+rand.Text())
		s.blobs = disk.Dir(dir)
		s.onClose(func() error { return os.RemoveAll(dir) })
	default:
		dir := disk.Dir(filepath.Join(c.Data, filesDir))
		s.blobs, err = dir, dir.Prepare()
	}
	if err != nil {
		return fmt.Errorf("--files: %w", err)
	}
	if dir, local := s.blobs.(disk.Dir); local && s.embedded != nil {
		s.uploadDir, s.blobs = dir, flooredDir{dir, s.embedded}
	}
	return nil
}

// flooredDir stops an upload before it takes the room that the embedded store keeps free.
type flooredDir struct {
	disk.Dir
	store *pebble.Store
}

func (d flooredDir) Put(ctx context.Context, name string, content io.Reader) (int64, error) {
	return d.Dir.Put(ctx, name, flooredReader{content, d.store})
}

type flooredReader struct {
	io.Reader
	store *pebble.Store
}

func (r flooredReader) Read(p []byte) (int, error) {
	if err := r.store.CheckRoom(); err != nil {
		return 0, problem.Unavailable.Errorf("%v", err)
	}
	return r.Reader.Read(p)
}
