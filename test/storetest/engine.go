package storetest

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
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

// Engine returns an engine on a store, with no commands yet.
func Engine(store timeline.Store) *timeline.Engine {
	return timeline.NewEngine(timeline.EngineOptions{Store: store, Hub: bus.NewHub(), Log: zap.NewNop()})
}

// Lead leads every shard until stop is called or the test ends.
func Lead(t testing.TB, engine *timeline.Engine) (stop func()) {
	t.Helper()
	stop, err := engine.LeadAll(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return stop
}
