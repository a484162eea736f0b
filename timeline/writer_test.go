package timeline_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type body = func(*timeline.Tx) error

// anyCommand lets a test run any function in slot 0.
func anyCommand(e *timeline.DB) *timeline.Command[body, struct{}] {
	return timeline.Define(e, "test", func(*body) timeline.Plan { return timeline.Plan{} },
		func(tx *timeline.Tx, run *body) (struct{}, error) { return struct{}{}, (*run)(tx) })
}

func do(t *testing.T, c *timeline.Command[body, struct{}], run body) error {
	_, err := c.Do(t.Context(), &run)
	return err
}

func TestCommandsThatShareCommitsAgreeWithAMap(t *testing.T) {
	const seed = 1
	t.Log("seed", seed)
	random, owner := rand.New(rand.NewPCG(seed, 0)), timeline.Slot(0).Owner("test")
	engine := storetest.HeldDB(storetest.InMemory(t, 1))
	command := anyCommand(engine)
	storetest.Lead(t, engine)

	model, failure := make([]string, 12), errors.New("changed its mind")
	expectRows := func(rows []timeline.Row, state []string, reverse bool, limit int) {
		var got, want []string
		for i, value := range state {
			if value != "" {
				want = append(want, fmt.Sprintf("%02d=%s", i, value))
			}
		}
		if reverse {
			slices.Reverse(want)
		}
		for _, row := range rows {
			got = append(got, row.Row+"="+string(row.Value))
		}
		if !slices.Equal(got, want[:min(limit, len(want))]) {
			t.Errorf("scanned %v, want %d of %v", got, limit, want)
		}
	}
	var running sync.WaitGroup
	for step := range 3000 {
		var outcome error
		run := func(tx *timeline.Tx) error {
			next := slices.Clone(model)
			for range 4 {
				i := random.IntN(len(next))
				switch key := owner.Key(fmt.Sprintf("%02d", i)); random.IntN(4) {
				case 0:
					next[i] = fmt.Sprint(step)
					tx.Put(key, []byte(next[i]))
				case 1:
					next[i] = ""
					tx.Delete(key)
				case 2:
					if got := string(tx.Get(key)); got != next[i] {
						t.Errorf("step %d read %q, want %q", step, got, next[i])
					}
				case 3:
					r := timeline.Range{Partition: owner.Home(), Reverse: i%2 == 0, Limit: 1 + i/2}
					expectRows(tx.Scan(r), next, r.Reverse, r.Limit)
				}
			}
			if outcome = []error{nil, nil, failure}[random.IntN(3)]; outcome == nil {
				model = next
			}
			return outcome
		}
		running.Add(1)
		command.Start(&run, func(_ struct{}, err error) {
			if !errors.Is(err, outcome) {
				t.Errorf("step %d gave %v, want %v", step, err, outcome)
			}
			running.Done()
		})
		if step%40 == 0 {
			running.Wait()
		}
	}
	running.Wait()
	rows, err := engine.Scan(t.Context(), owner.Home().Prefix("", 99))
	if err != nil {
		t.Fatal(err)
	}
	expectRows(rows, model, false, 99)
}

func TestAFaultyCommandHarmsNoOther(t *testing.T) {
	engine := storetest.HeldDB(storetest.InMemory(t, 2))
	command, log := anyCommand(engine), timeline.RawTimeline{Owner: timeline.Slot(0).Owner("test"), Name: "log"}
	storetest.Lead(t, engine)
	for want, fault := range map[string]func(*timeline.Tx){
		"panicked":      func(*timeline.Tx) { panic("bug") },
		"does not hold": func(tx *timeline.Tx) { tx.Get(timeline.Slot(1).Owner("other").Key("row")) },
	} {
		err := do(t, command, func(tx *timeline.Tx) error {
			log.Append(tx, nil)
			tx.After(func() { t.Error("a failed command's effect ran") })
			fault(tx)
			return nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	var seq uint64
	if err := do(t, command, func(tx *timeline.Tx) error { seq = log.Append(tx, nil).Seq; return nil }); err != nil || seq != 1 {
		t.Fatalf("the next event is number %d: %v", seq, err)
	}
}

func TestADeposedWriterGivesNoAnswerFromItsCache(t *testing.T) {
	store := storetest.InMemory(t, 1)
	engine := storetest.HeldDB(store)
	command, ready, ended := anyCommand(engine), make(chan struct{}), make(chan error)
	go func() { ended <- engine.Lead(t.Context(), 0, func() { close(ready) }) }()
	<-ready
	if _, err := store.Claim(t.Context(), 0); err != nil {
		t.Fatal(err)
	}
	if err := do(t, command, func(*timeline.Tx) error { return problem.Forbidden.Errorf("stale") }); !problem.Unavailable.Is(err) {
		t.Fatalf("the deposed writer answered %v", err)
	}
	if err := <-ended; !errors.Is(err, timeline.ErrFenced) {
		t.Fatal(err)
	}
}

func TestTrimmingDropsEventsAndTheMarksBeforeThem(t *testing.T) {
	store := storetest.InMemory(t, 1)
	engine := storetest.HeldDB(store)
	command, log := anyCommand(engine), timeline.RawTimeline{Owner: timeline.Slot(0).Owner("test"), Name: "log"}
	storetest.Lead(t, engine)
	marks := []timeline.Position{{}}
	err := errors.Join(do(t, command, func(tx *timeline.Tx) error {
		for range 1200 {
			e := log.Append(tx, []byte("event"))
			marks = append(marks, timeline.Position{Seq: e.Seq, ID: e.ID})
		}
		return nil
	}), do(t, command, func(tx *timeline.Tx) error { log.Trim(tx, 1030); return nil }))
	if err != nil {
		t.Fatal(err)
	}
	_, err = timeline.Read(t.Context(), store, func(v *timeline.View) (any, error) {
		if kept := log.Events(v, 1, 1200); len(kept) != 170 || kept[0].Seq != 1031 {
			t.Errorf("%d events are kept", len(kept))
		}
		for mark, want := range map[timeline.Position]bool{
			marks[0]: false, marks[1029]: false, marks[1030]: true, marks[1100]: true, marks[1200]: true,
			{Seq: 1100, ID: marks[1101].ID}: false, {Seq: 1200, ID: 1}: false, {Seq: 1201, ID: marks[1200].ID}: false,
		} {
			if log.Holds(v, log.Head(v), mark) != want {
				t.Errorf("holds %v: want %t", mark, want)
			}
		}
		return nil, nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

type countedReads struct {
	timeline.Store
	key   timeline.Key
	reads atomic.Int32
}

func (c *countedReads) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if slices.Contains(keys, c.key) {
		c.reads.Add(1)
	}
	return c.Store.Get(ctx, keys...)
}

func TestWhatBulkWorkNeedsIsNotCached(t *testing.T) {
	store := &countedReads{Store: storetest.InMemory(t, 1), key: timeline.Slot(0).Owner("test").Key("count")}
	engine := storetest.HeldDB(store)
	grow := timeline.Define(engine, "grow", func(lane *timeline.Lane) timeline.Plan {
		return timeline.Plan{Lane: *lane, Reads: []timeline.Key{store.key}}
	}, func(tx *timeline.Tx, _ *timeline.Lane) (int, error) {
		tx.Put(store.key, make([]byte, len(tx.Get(store.key))+1))
		return len(tx.Get(store.key)), nil
	})
	storetest.Lead(t, engine)
	for i, lane := range []timeline.Lane{timeline.Bulk, timeline.Bulk, timeline.Request, timeline.Bulk, timeline.Request} {
		if size, err := grow.Do(t.Context(), &lane); err != nil || size != i+1 || int(store.reads.Load()) != min(i+1, 3) {
			t.Fatalf("command %d gave %d, %v, after %d reads", i, size, err, store.reads.Load())
		}
	}
}

func TestARehearsalReadsAWholeCommitsRowsInOneRoundTripForEachStep(t *testing.T) {
	store, owner := &storetest.Counting{Store: storetest.InMemory(t, 1)}, timeline.Slot(0).Owner("test")
	engine := storetest.HeldDB(storetest.Remote{Store: store})
	pointee := func(s timeline.Source, name string) timeline.Key { return owner.Key(string(s.Get(owner.Lookup(name)))) }
	follow := timeline.Define(engine, "follow", func(*string) timeline.Plan { return timeline.Plan{} }, func(tx *timeline.Tx, name *string) (string, error) { return string(tx.Get(pointee(tx, *name))), nil })
	storetest.Lead(t, engine)

	var followed sync.WaitGroup
	err := engine.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error {
		for _, name := range strings.Split("abcdef", "") {
			tx.Put(owner.Lookup(name), []byte("row "+name))
			tx.Put(owner.Key("row "+name), []byte(name))
			followed.Add(1)
			follow.Start(&name, func(got string, err error) { // all wait for the next commit
				defer followed.Done()
				if got != name || err != nil {
					t.Errorf("%s led to %q: %v", name, got, err)
				}
			})
		}
		store.Gets.Store(0)
		return nil
	})
	if followed.Wait(); err != nil || store.Gets.Load() != 2 {
		t.Fatalf("%d reads: %v", store.Gets.Load(), err)
	}
}

func TestACommandThatHasItsRowsRunsOnceAndOvertakesNoneOfItsSlot(t *testing.T) {
	type step struct {
		Slot timeline.Slot
		Name string
		Cold bool
	}
	store := &storetest.Counting{Store: storetest.InMemory(t, 1)}
	engine, runs := storetest.HeldDB(storetest.Remote{Store: store}), map[string]int{}
	plan := func(s *step) timeline.Plan {
		return timeline.Plan{Slot: s.Slot, Reads: []timeline.Key{s.Slot.Owner("test").Key("log")}}
	}
	note := timeline.Define(engine, "note", plan, func(tx *timeline.Tx, s *step) (string, error) {
		runs[s.Name]++
		key := plan(s).Reads[0]
		log := string(tx.Get(key)) + s.Name
		tx.Put(key, []byte(log))
		if s.Cold {
			tx.Get(s.Slot.Owner("test").Lookup(s.Name))
		}
		return log, nil
	})
	storetest.Lead(t, engine)

	var noted sync.WaitGroup
	logs := map[timeline.Slot]string{}
	err := engine.Do(t.Context(), timeline.Plan{}, func(*timeline.Tx) error {
		for i, name := range strings.Split("abcdefgh", "") {
			s := &step{timeline.Slot(i % 2), name, name == "c"}
			noted.Add(1)
			note.Start(s, func(log string, _ error) { logs[s.Slot] = log; noted.Done() }) // all wait for the next commit
		}
		store.Gets.Store(0)
		return nil
	})
	if noted.Wait(); err != nil || logs[0] != "aceg" || logs[1] != "bdfh" || store.Gets.Load() != 2 {
		t.Errorf("the slots hold %v, after %d reads: %v", logs, store.Gets.Load(), err)
	}
	for _, name := range strings.Split("abdfh", "") {
		if runs[name] != 1 {
			t.Errorf("%s ran %d times", name, runs[name])
		}
	}
}

type spillCounter struct {
	timeline.Store
	spills atomic.Int64
}

func (s *spillCounter) Spill() { s.spills.Add(1) }

func TestALongSweepIsSpilledAsItGoes(t *testing.T) {
	store := &spillCounter{Store: storetest.InMemory(t, 1)}
	engine := storetest.HeldDB(store)
	command := anyCommand(engine)
	storetest.Lead(t, engine)
	for range 100 {
		if err := do(t, command, func(tx *timeline.Tx) error { timeline.CountBulkWrites(tx, 1024); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if spills := store.spills.Load(); spills != 4 {
		t.Fatalf("a sweep of 102,400 owners was spilled %d times", spills)
	}
}

func TestACommandFromALaterVersionIsRefusedByName(t *testing.T) {
	engine := storetest.HeldDB(storetest.InMemory(t, 1))
	timeline.Define(engine, "known", func(*struct{ Text string }) timeline.Plan { return timeline.Plan{} },
		func(*timeline.Tx, *struct{ Text string }) (int, error) { return 0, nil })
	for name, input := range map[string]string{"unknown": `{}`, "known": `{"Text":"hi","Thread":7}`} {
		_, err := engine.Decode(name, []byte(input), nil)
		if told := problem.From(err); told.Code != problem.Unavailable || !strings.Contains(told.Message, "command "+name) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

type poisoned struct {
	timeline.Store
	row timeline.Key
}

func (p poisoned) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if slices.Contains(keys, p.row) {
		return nil, errors.New("unreadable")
	}
	return p.Store.Get(ctx, keys...)
}

func TestAFailedReadFailsOnlyItsCommand(t *testing.T) {
	owner := timeline.Slot(0).Owner("test")
	store := poisoned{storetest.InMemory(t, 1), owner.Lookup("bad")}
	for _, store := range []timeline.Store{store, storetest.Remote{Store: store}} {
		engine := storetest.HeldDB(store)
		touch := timeline.Define(engine, "touch", func(name *string) timeline.Plan { return timeline.Plan{Reads: []timeline.Key{owner.Lookup(*name)}} },
			func(tx *timeline.Tx, name *string) (int, error) { return len(tx.Get(owner.Lookup(*name))), nil })
		stop := storetest.Lead(t, engine)
		var answered sync.WaitGroup
		testenv.Must(t, engine.Do(t.Context(), timeline.Plan{}, func(*timeline.Tx) error {
			for _, name := range []string{"before", "bad", "after"} { // which all wait for the next commit
				answered.Add(1)
				touch.Start(&name, func(_ int, err error) {
					defer answered.Done()
					if (err != nil) != (name == "bad") {
						t.Errorf("%s gave %v", name, err)
					}
				})
			}
			return nil
		}))
		answered.Wait()
		stop()
	}
}

func TestRowsDeletedByRangeAreGoneForTheNextCommit(t *testing.T) {
	engine, home := storetest.HeldDB(storetest.InMemory(t, 1)), timeline.Slot(0).Owner("test").Home()
	command := anyCommand(engine)
	storetest.Lead(t, engine)
	var left string
	for _, step := range []body{
		func(tx *timeline.Tx) error {
			for _, row := range []string{"a", "b", "c"} {
				tx.Put(home.Key(row), []byte(row))
			}
			return nil
		},
		func(tx *timeline.Tx) error {
			tx.Get(home.Key("a"))
			tx.DeleteRange(home, "a", "c")
			tx.Get(home.Key("b"))
			return nil
		},
		func(tx *timeline.Tx) error {
			left = string(tx.Get(home.Key("a"))) + string(tx.Get(home.Key("b"))) + string(tx.Get(home.Key("c")))
			return nil
		},
	} {
		if err := do(t, command, step); err != nil {
			t.Fatal(err)
		}
	}
	if left != "c" {
		t.Fatalf("left are %q", left)
	}
}
