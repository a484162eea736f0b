package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/imserver/imserver/storage/disk"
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
	return nil
}
