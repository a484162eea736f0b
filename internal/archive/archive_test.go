package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/lock"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// memory is blobs that call a test's function in the middle of each Put and Open.
type memory struct {
	mu     sync.Mutex
	blobs  map[string][]byte
	during func(verb, name string) error
}

func (m *memory) on(during func(verb, name string) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.during = during
}

func (m *memory) interrupt(verb, name string) error {
	m.mu.Lock()
	during := m.during
	m.mu.Unlock()
	if during == nil || name == lock.Name {
		return nil
	}
	return during(verb, name)
}

// all leaves out the lock.
func (m *memory) all() map[string][]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	objects := maps.Clone(m.blobs)
	delete(objects, lock.Name)
	return objects
}

func (m *memory) get(name string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.blobs[name]
}

func (m *memory) set(name string, content []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blobs[name] = content
}

func (m *memory) Put(_ context.Context, name string, content io.Reader) (int64, error) {
	whole, err := io.ReadAll(content)
	m.set(name, whole)
	return int64(len(whole)), errors.Join(err, m.interrupt("put", name))
}

type blob struct{ *bytes.Reader }

func (blob) Close() error { return nil }

func (m *memory) Open(_ context.Context, name string) (io.ReadSeekCloser, error) {
	content := m.get(name)
	if content == nil {
		return nil, fs.ErrNotExist
	}
	return blob{bytes.NewReader(content)}, m.interrupt("open", name)
}

func (m *memory) Remove(_ context.Context, name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.blobs, name)
	return nil
}

func (m *memory) List(_ context.Context, visit func(string)) error {
	for name := range m.all() {
		visit(name)
	}
	return nil
}

var line = timeline.RawTimeline{Owner: timeline.NewOwner("chat"), Name: "msg"}

const length = 2*timeline.BucketSize + 5

type fixture struct {
	*Archive
	t       *testing.T
	blobs   *memory
	engine  *timeline.DB
	command *timeline.Command[func(*timeline.Tx), struct{}]
	stop    func()
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{t: t, blobs: &memory{blobs: map[string][]byte{}}}
	f.open(storetest.Remote{Store: storetest.InMemory(t, 1)})
	f.do(func(tx *timeline.Tx) {
		for seq := range length {
			line.Append(tx, fmt.Append(nil, "first ", seq+1))
		}
	})
	return f
}

// open starts with no cache, as after a crash.
func (f *fixture) open(store timeline.Store) {
	f.Archive = New(store, line.Name, f.blobs)
	f.engine = timeline.New(f.Archive, timeline.Options{})
	f.engine.SetTier(f.Archive)
	f.engine.AddPass(timeline.Pass{Name: timeline.RebuildPass, Skip: true})
	f.Keep(f.engine, time.Hour, nil)
	f.command = timeline.Define(f.engine, "test", func(*func(*timeline.Tx)) timeline.Plan { return timeline.Plan{} },
		func(tx *timeline.Tx, run *func(*timeline.Tx)) (struct{}, error) { (*run)(tx); return struct{}{}, nil })
	f.stop = storetest.Lead(f.t, f.engine)
	testenv.Eventually(f.t, "the lock", func() bool { return f.blobs.get(lock.Name) != nil })
}

func TestNothingIsCopiedUntilTheStoreIsRebuilt(t *testing.T) {
	f := newFixture(t)
	testenv.Eventually(t, "the rebuild", func() bool { rebuilt, _ := f.engine.AwaitRebuilt(t.Context(), 0); return rebuilt })
	f.do(func(tx *timeline.Tx) { tx.Delete(timeline.Slot(0).Owner("passes").Key(timeline.RebuildPass)) })
	if err := f.workers[0].Load().copy(t.Context(), bucketOf(line, 1)); !errors.Is(err, errWalking) {
		t.Errorf("copying a bucket gave %v", err)
	}
}

func (f *fixture) restart() {
	f.stop()
	f.open(f.Store)
}

func (f *fixture) do(run func(*timeline.Tx)) {
	if _, err := f.command.Do(f.t.Context(), &run); err != nil {
		f.t.Error(err)
	}
}

func (f *fixture) want(numbers ...uint64) {
	f.do(func(tx *timeline.Tx) {
		for _, n := range numbers {
			f.changeTask(tx, bucket{line, n}, func(c *task) { c.wanted = true })
		}
	})
}

func (f *fixture) awaitTasks() {
	testenv.Eventually(f.t, "the tasks", func() bool {
		tasks, err := f.Store.Scan(f.t.Context(), tasksOf(line.Owner.Slot()).Prefix("", 1))
		return err == nil && len(tasks) == 0
	})
}

func appendTo(seq uint64, text string) func(*timeline.Tx) {
	return func(tx *timeline.Tx) {
		e := line.Event(tx, seq)
		e.Body = append(slices.Clone(e.Body), text...)
		line.Put(tx, e)
	}
}

func (f *fixture) bodies() map[uint64]string {
	all, err := timeline.Read(f.t.Context(), f.engine, func(v *timeline.View) (map[uint64]string, error) {
		all := map[uint64]string{}
		head := line.Head(v)
		for _, e := range line.Events(v, head.Floor+1, head.Seq) {
			all[e.Seq] = string(e.Body)
		}
		return all, nil
	})
	testenv.Must(f.t, err)
	return all
}

// expect holds the reads against a model, and the objects against the events that are not rows.
func (f *fixture) expect(want map[uint64]string) {
	f.t.Helper()
	f.awaitTasks()
	walked, stored, last := map[uint64]string{}, map[uint64]string{}, timeline.Key{}
	gather := func(into map[uint64]string) func(timeline.Key, []byte) error {
		return func(key timeline.Key, value []byte) error {
			if key.Partition == last.Partition && key.Row <= last.Row {
				f.t.Errorf("%q was walked after %q", key, last)
			}
			last = key
			if t, e, isEvent := timeline.EventOf(key, value); isEvent && t == line {
				into[e.Seq] = string(e.Body)
			}
			return nil
		}
	}
	testenv.Must(f.t, f.Walk(f.t.Context(), "", gather(walked)))
	last = timeline.Key{}
	testenv.Must(f.t, f.Store.Walk(f.t.Context(), "", gather(stored)))
	for _, packed := range f.blobs.all() {
		held, err := unpack(packed)
		testenv.Must(f.t, err)
		for seq, row := range held {
			if _, twice := stored[seq]; twice {
				f.t.Fatalf("event %d is stored twice", seq)
			}
			stored[seq] = string(row[8:])
		}
	}
	for what, got := range map[string]map[uint64]string{"read": f.bodies(), "walked": walked, "stored": stored} {
		if !maps.Equal(got, want) {
			f.t.Fatalf("the %d events %s are not the %d expected", len(got), what, len(want))
		}
	}
}

func TestRandomChangesWhileBucketsMove(t *testing.T) {
	testenv.Slow(t)
	const seed = 1
	f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
	var mu sync.Mutex
	model := f.bodies()
	change := func() {
		mu.Lock()
		defer mu.Unlock()
		seqs := slices.Sorted(maps.Keys(model))
		switch seq := seqs[random.IntN(len(seqs)-1)]; random.IntN(4) {
		case 0:
			f.do(func(tx *timeline.Tx) { line.Drop(tx, timeline.Span{First: seq, Last: seq}) })
			delete(model, seq)
		case 1:
			floor := seqs[random.IntN(60)]
			f.do(func(tx *timeline.Tx) { line.Trim(tx, floor) })
			maps.DeleteFunc(model, func(seq uint64, _ string) bool { return seq <= floor })
		default:
			f.do(appendTo(seq, " again"))
			model[seq] += " again"
		}
	}
	for round := range 4 {
		interruptions := 0 // only the worker puts
		f.blobs.on(func(verb, _ string) error {
			if verb == "put" && interruptions < 3 {
				interruptions++
				change()
			}
			return nil
		})
		f.want(0, 1)
		for range 3 * round {
			change()
		}
		f.expect(model)
		f.restart()
	}
	if len(f.blobs.all()) == 0 {
		t.Fatal("nothing was archived")
	}
}

func TestRowsStayUntilTheirObjectHasBeenReadBack(t *testing.T) {
	f, failed := newFixture(t), make(chan struct{}, 1)
	model := f.bodies()
	f.blobs.on(func(verb, name string) error {
		if verb == "put" {
			f.blobs.set(name, []byte("garbled"))
		} else if len(failed) == 0 {
			failed <- struct{}{}
		}
		return nil
	})
	f.want(1)
	<-failed
	f.stop()
	if rows, err := f.readStored(t.Context(), bucket{line, 1}, bucket{line, 1}.span()); err != nil || len(rows) != timeline.BucketSize {
		t.Fatalf("%d rows are left: %v", len(rows), err)
	}
	f.blobs.on(nil)
	f.open(f.Store)
	f.expect(model)
}

func TestAWriterDoesNotWaitForTheArchive(t *testing.T) {
	f := newFixture(t)
	model := f.bodies()
	f.want(0, 1)
	f.awaitTasks()
	f.restart()
	answer, outcomes := make(chan error), make(chan error, 2)
	f.blobs.on(func(string, string) error { return <-answer })
	for _, outcome := range []error{errors.New("away"), nil} {
		for _, text := range []string{" a", " b"} {
			f.command.Start(new(appendTo(7, text)), func(_ struct{}, err error) { outcomes <- err })
		}
		f.do(appendTo(length, " recent"))
		model[length] += " recent"
		if len(outcomes) > 0 {
			t.Fatalf("a change to an archived event ended before its object was read: %v", <-outcomes)
		}
		answer <- outcome
		for range 2 {
			if err := <-outcomes; problem.Unavailable.Is(err) != (outcome != nil) {
				t.Fatalf("after %v, the change gave %v", outcome, err)
			}
		}
	}
	close(answer)
	model[7] += " a b"
	f.expect(model)
}

func TestASweepRemovesOnlyThisStoresUnknownObjects(t *testing.T) {
	f := newFixture(t)
	model := f.bodies()
	f.want(0)
	f.awaitTasks()
	sweep := func(left int) {
		if err := f.sweep(t.Context(), zap.NewNop()); err != nil || len(f.blobs.all()) != left {
			t.Errorf("%d objects are left, want %d: %v", len(f.blobs.all()), left, err)
		}
	}
	own := slices.Collect(maps.Values(f.blobs.all()))[0]
	foreign, err := events{1: []byte("\x01\x02\x03\x04\x05\x06\x07\x08another's")}.pack()
	testenv.Must(t, err)
	const unknown = "aaaaaaaaaaaaaaaaaaaaaaaaaa.zst"
	f.blobs.set(unknown, foreign)
	sweep(2)
	f.blobs.set(unknown, own)
	f.blobs.set("upload", own)
	sweep(2)
	testenv.Must(t, f.blobs.Remove(t.Context(), "upload"))

	f.blobs.on(func(verb, _ string) error {
		if verb == "put" { // only a task names the new object
			sweep(2)
		}
		return nil
	})
	f.want(1)
	f.expect(model)
}

// beforeWalk is a store that calls a test's function as each walk begins.
type beforeWalk struct {
	timeline.Store
	call func()
}

func (s beforeWalk) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	s.call()
	return s.Store.Walk(ctx, from, visit)
}

func TestASweepKnowsAnObjectThatLeavesItsStubMeanwhile(t *testing.T) {
	f := newFixture(t)
	f.want(0)
	f.awaitTasks()
	f.walks.Add(1) // a backup is running, so the worker keeps the object
	b := bucketOf(line, 1)
	stored, err := f.Store.Get(t.Context(), b.stubKey())
	testenv.Must(t, err)
	dropStub := func() { f.do(f.lossOf(b, decodeStub(stored[0])).Mend) }
	unknown, err := New(beforeWalk{f.Store, dropStub}, line.Name, f.blobs).unknownObjects(t.Context())
	if err != nil || len(unknown) > 0 || len(f.blobs.all()) != 1 {
		t.Errorf("of %d objects, %q are unknown: %v", len(f.blobs.all()), unknown, err)
	}
}

func (f *fixture) expectOnlyReading(object string) {
	f.t.Helper()
	ctx := f.t.Context()
	_, putErr := f.objects.put(ctx, "new", events{})
	for _, err := range []error{f.objects.lock.Take(ctx, f.workers[0].Load().term, true), f.objects.remove(ctx, object), putErr} {
		if !errors.Is(err, lock.ErrForeign) || len(f.blobs.all()) != 1 {
			f.t.Errorf("there are %d objects after %v", len(f.blobs.all()), err)
		}
	}
}

func TestASnapshotFromBeforeTheLocksRenewalOnlyReads(t *testing.T) {
	f := newFixture(t)
	model := f.bodies()
	f.want(0)
	f.awaitTasks()
	snapshot, err := f.Store.Scan(t.Context(), lock.Rows().Prefix("", 2))
	testenv.Must(t, err)
	testenv.Must(t, f.objects.lock.Take(t.Context(), f.workers[0].Load().term, true))
	f.do(func(tx *timeline.Tx) { tx.Put(lock.Rows().Key(snapshot[0].Row), snapshot[0].Value) })
	f.restart()
	f.expectOnlyReading(slices.Collect(maps.Keys(f.blobs.all()))[0])
	f.expect(model)
}

func TestAnArchiveWithUnknownObjectsAndNoLockIsNotTaken(t *testing.T) {
	f := newFixture(t)
	f.stop()
	const unknown = "aaaaaaaaaaaaaaaaaaaaaaaaaa.zst"
	f.blobs = &memory{blobs: map[string][]byte{unknown: []byte("of a server that has yet to be upgraded")}}
	f.open(f.Store)
	f.expectOnlyReading(unknown)
}
