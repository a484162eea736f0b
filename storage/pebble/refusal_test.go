package pebble

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap/zaptest"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

type sizedDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *sizedDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: d.free.Load()}, nil
}

func TestANearlyFullDiskRefusesCommitsUntilThereIsRoom(t *testing.T) {
	disk := &sizedDisk{FS: vfs.NewMem()}
	store, err := Open(Options{Dir: "store", FS: disk, Log: zaptest.NewLogger(t)})
	testenv.Must(t, err)
	defer store.Close()
	journal, err := store.Claim(t.Context(), 0)
	testenv.Must(t, err)
	key := timeline.NewOwner("o").Key("row")
	put := func(value string) error {
		return journal.Commit(t.Context(), []timeline.Write{{Key: key, Value: []byte(value)}})
	}

	disk.free.Store(256 << 20)
	testenv.Must(t, put("kept"))
	disk.free.Store(256<<20 - 1)
	if err := put("refused"); !errors.Is(err, timeline.ErrRefused) || !strings.Contains(err.Error(), "nearly full") {
		t.Fatalf("got %v", err)
	}
	testenv.Must(t, journal.Commit(t.Context(), nil))
	if values, err := store.Get(t.Context(), key); err != nil || string(values[0]) != "kept" {
		t.Fatalf("read %q, %v", values, err)
	}
	disk.free.Store(1 << 30)
	testenv.Must(t, put("again"))
}

func TestASecondStoreAndAnUnknownFormatAreRefusedByName(t *testing.T) {
	options := Options{Dir: t.TempDir(), Log: zaptest.NewLogger(t)}
	refused := func(why string) {
		t.Helper()
		if _, err := Open(options); err == nil || !strings.Contains(err.Error(), why) || !strings.Contains(err.Error(), options.Dir) {
			t.Fatalf("got %v, want the directory and %q", err, why)
		}
	}
	store, err := Open(options)
	testenv.Must(t, err)
	refused("in use by another imserver")
	testenv.Must(t, store.db.Set([]byte(formatKey), []byte("99"), pebble.Sync))
	testenv.Must(t, store.Close())
	refused(`format "99"`)
	refused(`format "99"`) // the first refusal let go of the lock
}

func TestACompactionLeavesTheLastOfTheDisk(t *testing.T) {
	testenv.Slow(t)
	disk := &sizedDisk{FS: vfs.NewMem()}
	store, err := Open(Options{Dir: "store", FS: disk, Log: zaptest.NewLogger(t)})
	testenv.Must(t, err)
	defer store.Close()
	for range 2 {
		testenv.Must(t, errors.Join(store.db.Set([]byte("row"), nil, nil), store.db.Flush()))
	}
	compact := func() error { return store.db.Compact(t.Context(), []byte{0}, []byte{0xff}, false) }
	if err := compact(); err == nil || !strings.Contains(err.Error(), "waits for room") {
		t.Fatalf("a compaction on a full disk gave %v", err)
	}
	disk.free.Store(200 << 20) // below the floor, where it may be what frees the space
	testenv.Must(t, compact())
}

// reservingDisk has more room once the reserve is removed.
type reservingDisk struct{ sizedDisk }

func (d *reservingDisk) Remove(path string) error {
	err := d.FS.Remove(path)
	if err == nil && strings.HasSuffix(path, reserveFile) {
		d.free.Add(64 << 20)
	}
	return err
}

func TestTheLastRoomGoesToWhatFreesSomeAndToAStart(t *testing.T) {
	disk := &reservingDisk{sizedDisk{FS: vfs.NewMem()}}
	disk.free.Store(1 << 30)
	var store *Store
	restart := func() {
		t.Helper()
		if store != nil {
			testenv.Must(t, store.Close())
		}
		var err error
		store, err = Open(Options{Dir: "store", FS: disk})
		testenv.Must(t, err)
	}
	key := timeline.NewOwner("o").Key("row")
	expect := func(free uint64, lowest timeline.Priority) {
		t.Helper()
		disk.free.Store(free)
		for priority := range timeline.FreeingPriority + 1 {
			journal, _ := store.Claim(t.Context(), 0)
			err := journal.Commit(timeline.WithPriority(t.Context(), priority), []timeline.Write{{Key: key, Value: []byte("kept")}})
			if priority >= lowest && err != nil || priority < lowest && !errors.Is(err, timeline.ErrFull) {
				t.Fatalf("with %d bytes free, priority %d got %v", free, priority, err)
			}
		}
	}
	const none = timeline.FreeingPriority + 1
	restart()
	expect(200<<20, timeline.AcceptedPriority)
	expect(100<<20, timeline.FreeingPriority)
	expect(0, timeline.FreeingPriority) // which spends the reserve
	expect(0, none)

	restart()
	if values, err := store.Get(t.Context(), key); err != nil || string(values[0]) != "kept" || store.db != store.readOnly {
		t.Fatalf("a start with no room and no reserve read %q, %v", values, err)
	}
	expect(0, none)
	expect(1<<30, timeline.OrdinaryPriority) // which sets it aside again

	disk.free.Store(0)
	restart()
	expect(disk.free.Load(), timeline.FreeingPriority)
	testenv.Must(t, store.Close())
}
