package storetest

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline"
)

// InMemory returns an empty store that lasts until the test ends.
func InMemory(t testing.TB, shards int) timeline.Store {
	t.Helper()
	store, err := pebble.Open(pebble.Options{Dir: "store", FS: vfs.NewMem(), Shards: shards, Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	return store
}

// HeldDB returns a DB whose lanes do not run, so that the only commits are those of a test's own commands.
func HeldDB(store timeline.Store) *timeline.DB {
	db := timeline.New(store, timeline.Options{})
	db.Hold()
	return db
}

// Lead leads every shard until stop is called or the test ends.
func Lead(t testing.TB, db *timeline.DB) (stop func()) {
	t.Helper()
	stop, err := db.LeadAll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return stop
}
