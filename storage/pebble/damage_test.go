package pebble

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// patient is a store to be damaged, and the rows that it should hold.
type patient struct {
	*testing.T
	fs     *vfs.MemFS
	rows   map[string]string
	random *rand.Rand
}

// newPatient stops cleanly after each of three runs, which set, replace and delete rows.
func newPatient(t *testing.T) *patient {
	p := &patient{t, vfs.NewCrashableMem(), map[string]string{}, rand.New(rand.NewPCG(1, 0))}
	for range 3 {
		store := p.open()
		p.write(store, 1500)
		testenv.Must(t, store.Close())
	}
	return p
}

func (p *patient) options() Options {
	return Options{Dir: "/data/store", FS: p.fs, CacheBytes: 16 << 20}
}

func (p *patient) open() *Store {
	p.Helper()
	store, err := Open(p.options())
	testenv.Must(p, err)
	return store
}

func (p *patient) write(store *Store, count int) {
	journal, err := store.Claim(p.Context(), 0)
	testenv.Must(p, err)
	for range count {
		w := timeline.Write{Key: timeline.NewOwner("o").Key(fmt.Sprint(p.random.IntN(4000)))}
		delete(p.rows, w.Key.Row)
		if p.random.IntN(5) > 0 {
			w.Value = fmt.Append(nil, p.random.Perm(20))
			p.rows[w.Key.Row] = string(w.Value)
		}
		testenv.Must(p, journal.Commit(p.Context(), []timeline.Write{w}))
	}
}

// crash writes some more, and leaves the files as a kill would.
func (p *patient) crash(count int) {
	store := p.open()
	p.write(store, count)
	p.fs = p.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: p.random})
	testenv.Must(p, store.Close())
}

// crashMarked is a power cut once the mark has caught up. Each run of writes is in a log of its own, and it
// returns the numbers of those.
func (p *patient) crashMarked(runs ...int) []uint64 {
	store := p.open()
	for i, count := range runs {
		for len(store.logs.sizes()) <= i { // the first memtables are small, and wait for more before a flush
			p.put(store, make([]byte, 64<<10))
		}
		p.write(store, count)
	}
	sizes := store.logs.sizes()
	testenv.Must(p, errors.Join(syncDir(p.fs, "/"), syncDir(p.fs, "/data")))
	var crashed *vfs.MemFS
	testenv.Eventually(p, "the mark", func() bool {
		crashed = p.fs.CrashClone(vfs.CrashCloneCfg{})
		marked, err := (&Store{fs: crashed, dir: store.dir}).readMark()
		return err == nil && maps.Equal(marked, sizes)
	})
	p.fs = crashed
	testenv.Must(p, store.Close())
	return slices.Collect(maps.Keys(sizes))
}

func (p *patient) files(dir string) map[string]string {
	names, err := p.fs.List(dir)
	testenv.Must(p, err)
	files := map[string]string{}
	for _, name := range names {
		file, err := p.fs.Open(dir + "/" + name)
		testenv.Must(p, err)
		content, err := io.ReadAll(file)
		testenv.Must(p, errors.Join(err, file.Close()))
		files[name] = string(content)
	}
	return files
}

// change rewrites the newest file with a part in its name, or with no edit removes all such.
func (p *patient) change(part string, edit func([]byte) []byte) {
	files := p.files("/data/store")
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) {
		if !strings.Contains(name, part) || part == "MANIFEST" && strings.HasPrefix(name, "marker") {
			continue
		}
		testenv.Must(p, p.fs.Remove("/data/store/"+name))
		if edit != nil {
			file, err := p.fs.Create("/data/store/"+name, vfs.WriteCategoryUnspecified)
			testenv.Must(p, err)
			_, err = file.Write(edit([]byte(files[name])))
			testenv.Must(p, errors.Join(err, file.Close()))
			return
		}
	}
}

func cutBy(n int) func([]byte) []byte {
	return func(b []byte) []byte { return b[:max(0, len(b)-n)] }
}

func flipAt(shares ...float64) func([]byte) []byte {
	return func(b []byte) []byte {
		for _, share := range shares {
			b[int(share*float64(len(b)))] ^= 4
		}
		return b
	}
}

// wrongRows counts those that are missing, different or should be gone.
func (p *patient) wrongRows() (wrong int) {
	p.Helper()
	store, left := p.open(), maps.Clone(p.rows)
	testenv.Must(p, store.Walk(p.Context(), "", func(key timeline.Key, value []byte) error {
		if left[key.Row] != string(value) {
			wrong++
		}
		delete(left, key.Row)
		return nil
	}))
	testenv.Must(p, store.Close())
	return wrong + len(left)
}

func TestADamagedStoreIsRefusedUntouchedAndSalvaged(t *testing.T) {
	for name, c := range map[string]struct {
		harm    func(*patient)
		says    string
		mayLose int
	}{
		"no marker":         {func(p *patient) { p.change("marker.manifest", nil) }, "marker.manifest.* is missing", 0},
		"no format marker":  {func(p *patient) { p.change("marker.format", nil) }, "not pristine", 0},
		"no manifest":       {func(p *patient) { p.change("MANIFEST", nil) }, "MANIFEST", 0},
		"a cut manifest":    {func(p *patient) { p.change("MANIFEST", cutBy(10)) }, "cut short", 0},
		"an empty manifest": {func(p *patient) { p.change("MANIFEST", cutBy(1<<20)) }, "cut short", 0},
		"a bit in it":       {func(p *patient) { p.change("MANIFEST", flipAt(0.5)) }, "corrupt", 0},
		"a cut manifest, with later writes in the log": {func(p *patient) {
			p.fs, p.rows = vfs.NewCrashableMem(), map[string]string{} // too few tables for a compaction
			p.crash(50)
			p.crash(50)
			logs := slices.DeleteFunc(slices.Sorted(maps.Keys(p.files("/data/store"))), func(name string) bool { return !strings.HasSuffix(name, ".log") })
			for _, flushed := range logs[:len(logs)-1] { // which Pebble deletes in its own time
				p.change(flushed, nil)
			}
			p.change("MANIFEST", cutBy(10))
		}, "lost track", 0},
		"no marker after compactions": {func(p *patient) {
			for range 3 {
				store := p.open()
				p.write(store, 200)
				testenv.Must(p, errors.Join(store.db.Compact(p.Context(), []byte{0}, []byte{0xff}, false), store.Close()))
			}
			p.change("marker.manifest", nil)
		}, "is missing", 0},
		"a bit in the log":       {func(p *patient) { p.crash(1500); p.change(".log", flipAt(0.5)) }, "WAL", 800},
		"no log":                 {func(p *patient) { p.crashMarked(50); p.change(".log", nil) }, ".log is missing", 50},
		"a cut log":              {func(p *patient) { p.crashMarked(50); p.change(".log", cutBy(1)) }, ".log is cut short", 1},
		"an empty log":           {func(p *patient) { p.crashMarked(50); p.change(".log", cutBy(1<<20)) }, ".log is cut short", 50},
		"a bit at the log's end": {func(p *patient) { p.crashMarked(50); p.change(".log", flipAt(0.999)) }, ".log is cut short or corrupt", 1},
		"no older log": {func(p *patient) {
			logs := p.crashMarked(50, 50)
			if len(logs) < 2 {
				p.Fatal("there is only one log")
			}
			p.change(fmt.Sprintf("%06d.log", slices.Min(logs)), nil)
		}, ".log is missing", 51},
		"a bit in a table": {func(p *patient) { p.change(".log", nil); p.change(".sst", flipAt(0.5)) }, ".sst cannot be read", 80},
		"two bits":         {func(p *patient) { p.change(".log", nil); p.change(".sst", flipAt(0.1, 0.7)) }, ".sst cannot be read", 160},
		"a cut table":      {func(p *patient) { p.change(".log", nil); p.change(".sst", cutBy(10)) }, "size mismatch", 1500},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPatient(t)
			c.harm(p)
			before, options := p.files("/data/store"), p.options()
			options.Verify = strings.Contains(c.says, ".sst")
			_, err := Open(options)
			if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), "--accept-loss") {
				t.Fatalf("got %v, want %q and the way out", err, c.says)
			}
			keptAt, err := Salvage(t.Context(), options)
			testenv.Must(t, err)
			if !maps.Equal(before, p.files(keptAt)) {
				t.Error("the damaged files were changed")
			}
			if wrong := p.wrongRows(); wrong > c.mayLose {
				t.Errorf("%d of %d rows are wrong, want at most %d", wrong, len(p.rows), c.mayLose)
			}
		})
	}
}

func TestWhatACrashLeavesIsNoDamage(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	for range 10 { // each is cut off somewhere in a flush, or in the compaction that follows
		store := p.open()
		p.write(store, 300)
		store.Spill()
		p.write(store, 1+p.random.IntN(30))
		testenv.Must(t, store.writeMark())
		testenv.Must(t, errors.Join(syncDir(p.fs, "/"), syncDir(p.fs, "/data")))
		p.fs = p.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: p.random.IntN(101), RNG: p.random})
		testenv.Must(t, store.Close())
		if wrong := p.wrongRows(); wrong > 0 {
			t.Fatalf("%d rows are wrong", wrong)
		}
	}
}

func TestLogsThatReachTheMarkAreNoDamage(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	for _, harm := range []func(){func() {}, func() { p.change(markFile, flipAt(0.3)) }, func() { p.change(markFile, nil) }} {
		p.crashMarked(50, 50)
		harm()
		if wrong := p.wrongRows(); wrong > 0 {
			t.Fatalf("%d rows are wrong", wrong)
		}
	}
}

func TestAClosedLogReachesItsMarkWhereverInABlockItEnds(t *testing.T) {
	t.Parallel()
	const block = 32 << 10
	store, err := Open(Options{Dir: "store", FS: vfs.NewMem(), CacheBytes: 1 << 20})
	testenv.Must(t, err)
	defer store.Close()
	testenv.Must(t, store.flush(t.Context()))
	for size := block - 70; size < block-20; size++ {
		number := slices.Max(slices.Collect(maps.Keys(store.logs.sizes())))
		testenv.Must(t, errors.Join(store.db.Set([]byte("k"), make([]byte, size), nil), store.flush(t.Context())))
		files, err := wal.Scan(wal.Dir{FS: store.fs, Dirname: store.dir})
		testenv.Must(t, err)
		file, _ := files.Get(wal.NumWAL(number)) // it waits for reuse
		if sound, marked := soundBytes(file), store.logs.sizes()[number]; sound > marked || sound+logPadding < marked {
			t.Fatalf("with a value of %d bytes, the records end at %d and the mark is %d", size, sound, marked)
		}
	}
}

func TestAManifestThatAPowerCutToreOpensFromTheLog(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.change(stoppedFile, nil)
	p.change("MANIFEST", cutBy(10))
	if wrong := p.wrongRows(); wrong > 0 {
		t.Fatalf("%d rows are wrong", wrong)
	}
}

func TestACleanStopLeavesNothingInTheLogAlone(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.change(".log", nil)
	if wrong := p.wrongRows(); wrong > 0 {
		t.Fatalf("%d rows are wrong", wrong)
	}
}

func TestAStoreWhoseDirectoryIsGoneCloses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store, err := Open(Options{Dir: dir})
	testenv.Must(t, err)
	testenv.Must(t, errors.Join(vfs.Default.RemoveAll(dir), store.Close()))
}

func TestAReadOfADamagedBlockFailsAlone(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.change(".sst", flipAt(0.5))
	store := p.open()
	defer store.Close()
	if err := store.Walk(t.Context(), "", func(timeline.Key, []byte) error { return nil }); !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %v", err)
	}
	first := slices.Min(slices.Collect(maps.Keys(p.rows)))
	if values, err := store.Get(t.Context(), timeline.NewOwner("o").Key(first)); err != nil || string(values[0]) != p.rows[first] {
		t.Fatalf("got %q, %v", values, err)
	}
}

func TestAnUntouchedStoreTakesCommitsAndChangesNoFile(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	p.crash(50)
	before, rows, options := p.files("/data/store"), maps.Clone(p.rows), p.options()
	options.Untouched = true
	store, err := Open(options)
	testenv.Must(t, err)
	p.write(store, 50)
	testenv.Must(t, store.Close())
	p.rows = rows
	if !maps.Equal(before, p.files("/data/store")) || p.wrongRows() > 0 {
		t.Fatal("the store was changed")
	}
}

func TestASalvageThatWasCutOffBetweenItsMovesIsFinished(t *testing.T) {
	t.Parallel()
	p := newPatient(t)
	testenv.Must(t, p.fs.Rename("/data/store", "/data/store"+salvagedSuffix))
	if wrong := p.wrongRows(); wrong > 0 {
		t.Fatalf("%d rows are wrong", wrong)
	}
}
