package server

import (
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/storage/pebble"
)

func (s *Server) openEmbedded() error {
	c := &s.Config
	options := pebble.Options{Dir: filepath.Join(c.Data, "store"), FS: c.Test.FS, Shards: c.Test.Shards, Log: c.Log}
	if c.Data == InMemory {
		if options.Dir = "store"; options.FS == nil {
			options.FS = vfs.NewMem()
		}
	} else if err := os.MkdirAll(c.Data, 0o700); err != nil {
		return err
	}
	store, err := pebble.Open(options)
	if err != nil {
		return err
	}
	s.store = store
	s.onClose(store.Close)
	return c.loadSecrets() // under the store's lock, so that two servers cannot both make one
}
