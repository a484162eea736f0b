package imserver

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/storage/disk"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/s3"
	"github.com/imserver/imserver/timeline/problem"
)

func (s *Server) embeddedOptions() pebble.Options {
	c := &s.config
	options := pebble.Options{
		Dir: filepath.Join(c.Data, datadir.Store), FS: s.hooks.FS, Shards: s.hooks.Shards, MinFree: c.MinFreeDiskMiB << 20,
		CacheBytes: c.cacheBytes(storeCache), Log: c.Log,
	}
	if c.Data == datadir.InMemory {
		options.Dir, options.FS = datadir.Store, cmp.Or[vfs.FS](options.FS, vfs.NewMem())
	}
	return options
}

func (s *Server) openEmbedded() error { return s.openEmbeddedWith(s.embeddedOptions()) }

func (s *Server) openEmbeddedWith(options pebble.Options) error {
	c := &s.config
	if err := datadir.Prepare(c.Data); err != nil {
		return err
	}
	store, err := pebble.Open(options)
	if err != nil {
		return err
	}
	s.store, s.embedded = store, store
	s.onClose(store.Close)
	s.watchEmbedded()
	return c.loadSecrets() // under the store's lock, so that two servers cannot both make one
}

func (c *Config) loadSecrets() (err error) {
	for name, secret := range map[string]*string{datadir.AdminKey: &c.AdminKey, datadir.JWTSecret: &c.JWTSecret} {
		if *secret != "" {
			continue
		}
		if *secret, err = datadir.Secret(c.Data, name); err != nil {
			return fmt.Errorf("keep the %s: %w", name, err)
		}
	}
	return nil
}

func (s *Server) serveBackup(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if s.embedded == nil {
		return problem.Invalid.Errorf("only an embedded server takes backups; a cluster is backed up with Cassandra's snapshots")
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx spools the whole store to its disk
	if err := datadir.Backup(r.Context(), w, s.config.Data, s.archive, s.uploadDir); err != nil {
		return err
	}
	s.lastBackup.SetToCurrentTime()
	return nil
}

func (s *Server) watchEmbedded() {
	metrics := promauto.With(s.registry)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "imserver_disk_free_bytes", Help: "Free space on the embedded store's disk."},
		func() float64 { free, _ := s.embedded.Disk(); return float64(free) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "imserver_disk_floor_bytes", Help: "Free space below which writes are refused."},
		func() float64 { _, floor := s.embedded.Disk(); return float64(floor) })
	s.lastBackup = metrics.NewGauge(prometheus.GaugeOpts{
		Name: "imserver_last_backup_timestamp_seconds", Help: "When this process last sent a whole backup, or 0.",
	})
}

// isBaseURL reports whether a path can be added to an address.
func isBaseURL(address string) bool {
	link, err := url.Parse(address)
	return err == nil && link.Host != "" && (link.Scheme == "http" || link.Scheme == "https") && !strings.ContainsAny(address, "?#")
}

// openFiles leaves blobs nil where the other nodes could not read what this one keeps.
func (s *Server) openFiles(ctx context.Context) (err error) {
	c := &s.config
	if c.PublicURL != "" && !isBaseURL(c.PublicURL) {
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
	case c.Data == datadir.InMemory:
		dir := filepath.Join(os.TempDir(), "imserver-files-"+rand.Text())
		s.blobs = disk.Dir(dir)
		s.onClose(func() error { return os.RemoveAll(dir) })
	default:
		dir := disk.Dir(filepath.Join(c.Data, datadir.Files))
		s.blobs, err = dir, dir.Prepare()
		if s.embedded != nil { // whose lock shows that no other server is uploading here
			dir.RemoveUnfinished(0)
		}
	}
	if err != nil {
		return fmt.Errorf("--files: %w", err)
	}
	dir, local := s.blobs.(disk.Dir)
	if local {
		s.onStart(dir.StartTidying)
	}
	if local && s.embedded != nil {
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

func (s *Server) wireFiles(context.Context) error {
	c := &s.config
	o := files.Options{
		Accounts: s.accounts, Blobs: s.blobs, PublicURL: c.PublicURL, CDNURL: c.CDNURL, CDNMaxAge: cmp.Or(c.CDNMaxAge, time.Hour), Quota: c.FileQuota, UnusedLife: s.hooks.UnusedFileLife,
	}
	if c.FileRedirect {
		o.Redirect, _ = s.blobs.(files.Signer)
	}
	switch {
	case c.CDNURL != "" && !isBaseURL(c.CDNURL):
		return errors.New("--cdn-url must be an http or https URL, such as https://cdn.example.com")
	case o.CDNMaxAge < time.Second:
		return errors.New("--cdn-max-age must be a second or more")
	case c.FileRedirect && o.Redirect == nil:
		return errors.New("--file-redirect needs --files on s3://")
	case c.FileRedirect && c.CDNURL != "":
		return errors.New("give --cdn-url or --file-redirect, not both: a CDN can keep nothing of a redirect")
	case c.FileQuota < 0:
		return errors.New("--file-quota must be 0 or more")
	}
	s.files = files.New(s.db, o)
	s.addChecked(s.files)
	s.addPersonal(s.files)
	return nil
}
