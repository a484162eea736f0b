package server

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/storage/pebble"
)

// What a data directory holds.
const (
	storeDir      = "store"
	filesDir      = "files"
	adminKeyFile  = "admin-key"
	jwtSecretFile = "jwt-secret"
)

func (s *Server) openEmbedded() error {
	c := &s.Config
	options := pebble.Options{Dir: filepath.Join(c.Data, storeDir), FS: c.Test.FS, Shards: c.Test.Shards, MinFree: c.MinFreeDiskMiB << 20, Log: c.Log}
	if c.Data == InMemory {
		if options.Dir = storeDir; options.FS == nil {
			options.FS = vfs.NewMem()
		}
	} else if err := os.MkdirAll(c.Data, 0o700); err != nil {
		return fmt.Errorf("--data: %w", err)
	} else if _, err := os.Stat(filepath.Join(c.Data, restoringMark)); err == nil {
		return fmt.Errorf("%s holds a restore that has not finished; if none is running, delete the directory and restore again", c.Data)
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
