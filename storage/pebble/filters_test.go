package pebble

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestFiltersAreReadOnlyWhileTheyFitInTheCache(t *testing.T) {
	testenv.Slow(t)
	const cacheBytes, rowBytes = 1 << 20, 4 << 10
	options := Options{Dir: "store", FS: vfs.NewMem(), CacheBytes: cacheBytes}
	store, err := Open(options)
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	journal, err := store.Claim(t.Context(), 0)
	testenv.Must(t, err)
	key := func(n int) timeline.Key { return timeline.NewOwner("o").Lookup(fmt.Sprintf("%06d", n)) }
	noise, rows := rand.NewChaCha8([32]byte{}), 0

	growTo := func(bytes int) {
		for ; rows*rowBytes < bytes; rows++ {
			value := make([]byte, rowBytes)
			_, _ = noise.Read(value) // it cannot fail
			testenv.Must(t, journal.Commit(t.Context(), []timeline.Write{{Key: key(2 * rows), Value: value}}))
		}
		testenv.Must(t, store.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false))
		testenv.Must(t, journal.Commit(t.Context(), []timeline.Write{{Key: key(0), Value: []byte("first")}}))
	}
	readsAFilter := func() bool {
		before := store.db.Metrics().Filter
		values, err := store.Get(t.Context(), key(2), key(3))
		if testenv.Must(t, err); len(values[0]) != rowBytes || values[1] != nil {
			t.Fatalf("the rows have %d and %d bytes", len(values[0]), len(values[1]))
		}
		return store.db.Metrics().Filter != before
	}

	if growTo(cacheBytes); !readsAFilter() {
		t.Error("a small store read no filter")
	}
	if growTo(5 * cacheBytes); readsAFilter() {
		t.Error("a store that has outgrown its cache read a filter")
	}
	testenv.Must(t, store.Close())
	store, err = Open(options)
	if testenv.Must(t, err); readsAFilter() {
		t.Error("it read one after a restart")
	}
}
