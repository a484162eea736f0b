package stores

import (
	"cmp"
	"net/http"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline/problem"
)

// EmbeddedOptions are those that the embedded store is opened with.
func (s *Stores) EmbeddedOptions() pebble.Options {
	options := pebble.Options{
		Dir: filepath.Join(s.Data, datadir.Store), FS: s.Hooks.FS, Shards: s.Hooks.Shards, MinFree: s.MinFreeDiskMiB << 20,
		CacheBytes: s.CacheBytes(blockCache), Log: s.Log,
	}
	if s.Data == datadir.InMemory {
		options.Dir, options.FS = datadir.Store, cmp.Or[vfs.FS](options.FS, vfs.NewMem())
	}
	return options
}

func (s *Stores) openEmbedded(options pebble.Options) error {
	if err := datadir.Prepare(s.Data); err != nil {
		return err
	}
	store, err := pebble.Open(options)
	if err != nil {
		return err
	}
	s.Rows, s.Embedded = store, store
	s.Steps.OnClose(store.Close)
	if _, floor := store.Disk(); floor > 0 { // whatever --files is, since uploads pass through a temporary directory that may be on this disk
		s.keepRoom(options.Dir, floor)
	}
	metrics := promauto.With(s.Metrics)
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "imserver_disk_free_bytes", Help: "Free space on the embedded store's disk."},
		func() float64 { free, _ := store.Disk(); return float64(free) })
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "imserver_disk_floor_bytes", Help: "Free space below which writes are refused."},
		func() float64 { _, floor := store.Disk(); return float64(floor) })
	s.lastBackup = metrics.NewGauge(prometheus.GaugeOpts{
		Name: "imserver_last_backup_timestamp_seconds", Help: "When a whole backup was last sent, or 0.",
	})
	if at, ever := datadir.LastBackup(s.Data); ever {
		s.lastBackup.Set(float64(at.Unix()))
	}
	return nil
}

// Operations returns the route that downloads a backup.
func (s *Stores) Operations() []api.Operation {
	return []api.Operation{api.Raw("GET /v1/admin/backup", api.ForAdmin, s.serveBackup).ID("admin.backup").
		Downloads("application/octet-stream").Doc("Download a snapshot of an embedded server.")}
}

func (s *Stores) serveBackup(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if s.Embedded == nil {
		return problem.Invalid.Errorf("only an embedded server takes backups; back PostgreSQL up with its own tools, and Cassandra with snapshots")
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx spools the whole store to its disk
	if err := datadir.Backup(r.Context(), w, s.Data, s.Archive, s.uploadDir); err != nil {
		return err
	}
	s.lastBackup.SetToCurrentTime()
	if err := datadir.NoteBackup(s.Data); err != nil { // as on a full disk, which must not spoil the backup
		s.Log.Warn("the time of a backup was not recorded", zap.Error(err))
	}
	return nil
}
