package timeline_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// eachStore runs a test in memory, on shards whose reads are rehearsed, and on Cassandra.
func eachStore(t *testing.T, test func(*testing.T, timeline.Store)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) timeline.Store{
		"memory":  func(t *testing.T) timeline.Store { return storetest.InMemory(t, 1) },
		"sharded": func(t *testing.T) timeline.Store { return storetest.Remote{Store: storetest.InMemory(t, 4)} },
		"cassandra": func(t *testing.T) timeline.Store {
			store, err := cassandra.Open(t.Context(), cassandra.Options{Hosts: []string{testenv.Cassandra(t)}, Keyspace: testenv.Keyspace(t), Shards: 2})
			testenv.Must(t, err)
			t.Cleanup(func() { testenv.Must(t, store.Close()) })
			return store
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

func numbers(name string) timeline.Kind[int] {
	return timeline.Kind[int]{Name: name, Author: timeline.Nobody[int]}
}

func start(t *testing.T, db *timeline.DB) {
	t.Helper()
	testenv.Must(t, db.Start(t.Context()))
	t.Cleanup(db.Close)
}

func valuesOf(events []timeline.Event[int]) (values []int) {
	for _, e := range events {
		values = append(values, e.Value)
	}
	return values
}

// readAll follows a list's cursors to its end.
func readAll(t *testing.T, q timeline.Query, read func(timeline.Query) (timeline.Page[int], error)) (values []int) {
	t.Helper()
	for more := true; more; {
		page, err := read(q)
		testenv.Must(t, err)
		if q.Limit > 0 && len(page.Events) > q.Limit {
			t.Fatalf("a page of %d has %d events", q.Limit, len(page.Events))
		}
		values, q.Cursor, more = append(values, valuesOf(page.Events)...), page.Next, page.More
	}
	return values
}

func all(t *testing.T, ts *timeline.Timelines[int], key string, q timeline.Query) []int {
	t.Helper()
	return readAll(t, q, func(q timeline.Query) (timeline.Page[int], error) { return ts.Page(t.Context(), key, q) })
}

func expect(t *testing.T, what string, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestAppendIsIdempotentAndRefusesBadInput(t *testing.T) {
	eachStore(t, func(t *testing.T, store timeline.Store) {
		db, ctx := timeline.New(store, timeline.Options{}), t.Context()
		counts, texts := timeline.Declare(db, numbers("counts")), timeline.Declare(db, timeline.Kind[string]{Name: "texts", Author: timeline.Nobody[string]})
		start(t, db)
		first, again := must(counts.Append(ctx, "a", "c1", 7)), must(counts.Append(ctx, "a", "c1", 7))
		if first.Duplicate || !again.Duplicate || again.ID != first.ID || again.Seq != 1 {
			t.Fatalf("%+v and then %+v", first, again)
		}
		if e := must(texts.Append(ctx, "a", "c1", "another kind")); e.Duplicate {
			t.Error("two kinds share their client IDs")
		}
		failure := func(_ any, err error) error { return err }
		for want, errs := range map[error][]error{
			timeline.ErrConflict: {failure(counts.Append(ctx, "a", "c1", 8))},
			timeline.ErrInvalid: {
				failure(counts.Append(ctx, "a\x00b", "", 1)), failure(counts.Append(ctx, "a", "\xff", 1)),
				failure(texts.Append(ctx, "a", "", strings.Repeat("x", 96<<10))),
				failure(counts.Page(ctx, "b", timeline.Query{Cursor: first.Cursor})), failure(counts.Page(ctx, "a", timeline.Query{Cursor: "?"})),
			},
		} {
			for i, err := range errs {
				if !errors.Is(err, want) {
					t.Errorf("case %d gave %v, want %v", i, err, want)
				}
			}
		}
		expect(t, "what was stored", all(t, counts, "a", timeline.Query{}), []int{7})
	})
}

func TestPagesAndMergesAgreeWithAModel(t *testing.T) {
	eachStore(t, func(t *testing.T, store timeline.Store) {
		db, ctx, random := timeline.New(store, timeline.Options{}), t.Context(), rand.New(rand.NewPCG(1, 2))
		kind := numbers("counts")
		kind.MayRead = func(_ timeline.Source, reader string, e timeline.Event[int]) bool {
			return reader == "all" || e.Value%3 == 0
		}
		counts := timeline.Declare(db, kind)
		type added struct {
			key     string
			from, n int
		}
		add := timeline.Define(db, "add", func(in *added) timeline.Plan { return timeline.Plan{Slot: counts.Owner(in.key).Slot()} },
			func(tx *timeline.Tx, in *added) (events []timeline.Event[int], _ error) {
				for i := range in.n {
					events = append(events, counts.Add(tx, in.key, in.from+i))
				}
				return events, nil
			})
		start(t, db)

		keys := []string{"a", "b", "c"}
		var model []timeline.Event[int]
		for len(model) < 1500 {
			model = append(model, must(add.Do(ctx, &added{keys[random.IntN(3)], len(model), 1 + random.IntN(120)}))...)
		}
		for range 10 {
			i := random.IntN(len(model))
			testenv.Must(t, counts.Remove(ctx, model[i].Key, model[i].Seq))
			model = slices.Delete(model, i, i+1)
		}
		for _, reader := range []string{"all", "some"} {
			q := timeline.Query{Reader: reader, Limit: 20 + random.IntN(200)}
			shown := slices.DeleteFunc(slices.Clone(model), func(e timeline.Event[int]) bool { return !kind.MayRead(nil, reader, e) })
			ofA := valuesOf(slices.DeleteFunc(slices.Clone(shown), func(e timeline.Event[int]) bool { return e.Key != "a" }))
			expect(t, "forwards", all(t, counts, "a", q), ofA)

			middle := must(counts.Page(ctx, "a", q)).Events[10]
			earlier := all(t, counts, "a", timeline.Query{Reader: reader, Cursor: middle.Cursor, NewestFirst: true})
			slices.Reverse(earlier)
			expect(t, "backwards from a forward cursor", earlier, ofA[:10])

			slices.Reverse(ofA)
			q.NewestFirst = true
			expect(t, "backwards", all(t, counts, "a", q), ofA)

			slices.SortFunc(shown, func(a, b timeline.Event[int]) int { return b.ID.Compare(a.ID) })
			expect(t, "merged", readAll(t, q, func(q timeline.Query) (timeline.Page[int], error) {
				return timeline.Merge(ctx, db, q, counts.Of("a"), counts.Of("b"), counts.Of("c"), counts.Of("empty"))
			}), valuesOf(shown))
		}
	})
}

func TestWatchGoesOnFromACursor(t *testing.T) {
	eachStore(t, func(t *testing.T, store timeline.Store) {
		db := timeline.New(store, timeline.Options{})
		counts := timeline.Declare(db, numbers("counts"))
		start(t, db)
		must(counts.Append(t.Context(), "a", "", -1))
		cursor := must(counts.Page(t.Context(), "a", timeline.Query{Cursor: timeline.Now})).Next
		for want := range 5 {
			appended := make(chan struct{})
			go func() { must(counts.Append(t.Context(), "a", "", want)); close(appended) }()
			for e, err := range counts.Watch(t.Context(), "a", timeline.Query{Cursor: cursor}) {
				if err != nil || e.Value != want {
					t.Fatalf("got %+v, %v; want %d", e, err, want)
				}
				cursor = e.Cursor
				break
			}
			<-appended
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		for _, err := range counts.Watch(ctx, "a", timeline.Query{Cursor: cursor}) {
			if !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
		}
	})
}

func TestAnIncompleteKindIsRefusedByName(t *testing.T) {
	db := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	timeline.Declare(db, numbers("taken"))
	for why, kind := range map[string]timeline.Kind[int]{"lower-case": numbers("My Kind"), "no Author": {Name: "anon"}, "twice": numbers("taken")} {
		func() {
			defer func() {
				if cause := fmt.Sprint(recover()); !strings.Contains(cause, why) {
					t.Errorf("got %q, want %q", cause, why)
				}
			}()
			timeline.Declare(db, kind)
		}()
	}
}

func TestMapSharesItsRoundTrips(t *testing.T) {
	store, owner, names := storetest.InMemory(t, 1), timeline.Slot(0).Owner("test"), strings.Split("abcdef", "")
	storetest.Start(t, timeline.New(store, timeline.Options{}))(func(tx *timeline.Tx) {
		for _, name := range names {
			tx.Put(owner.Key(name), []byte("row "+name))
			tx.Put(owner.Key("row "+name), []byte(name))
		}
	})
	counted := &storetest.Counting{Store: store} // apart from the DB, whose lanes read too
	got := must(timeline.Read(t.Context(), storetest.Remote{Store: counted}, func(v *timeline.View) ([]string, error) {
		return timeline.Map(v, names, func(name string) string { return string(v.Get(owner.Key(string(v.Get(owner.Key(name)))))[:1]) }), nil
	}))
	if !slices.Equal(got, names) || counted.Gets.Load() != 2 {
		t.Fatalf("got %q in %d reads", got, counted.Gets.Load())
	}
}

func TestAJSONRecordKeepsALaterVersionsFields(t *testing.T) {
	type early struct {
		Count   int                    `json:"count"`
		Unknown timeline.UnknownFields `json:",embed"`
	}
	key := timeline.Slot(0).Owner("test").Key("record")
	storetest.Start(t, timeline.New(storetest.InMemory(t, 1), timeline.Options{}))(func(tx *timeline.Tx) {
		tx.Put(key, []byte(`{"count":1,"colour":"red"}`))
		record, _ := timeline.GetJSON[early](tx, key)
		record.Count++
		timeline.PutJSON(tx, key, record)
		if got := string(tx.Get(key)); got != `{"count":2,"colour":"red"}` {
			t.Errorf("got %s", got)
		}
	})
}
