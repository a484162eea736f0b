// Package storetest holds the tests that every timeline.Store must pass, and a store that misbehaves.
package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/imserver/imserver/timeline"
)

// Run tests an empty store.
func Run(t *testing.T, store timeline.Store) {
	t.Run("AgreesWithAMap", func(t *testing.T) { agreesWithAMap(t, store) })
	t.Run("FencesTheFormerWriter", func(t *testing.T) { fencesTheFormerWriter(t, store) })
	t.Run("ReadsManyRowsOfOneSlot", func(t *testing.T) { readsManyRowsOfOneSlot(t, store) })
	t.Run("TakesALargeCommit", func(t *testing.T) { takesALargeCommit(t, store) })
}

func claim(t *testing.T, store timeline.Store) timeline.Journal {
	t.Helper()
	journal, err := store.Claim(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	return journal
}

func commit(t *testing.T, journal timeline.Journal, writes ...timeline.Write) {
	t.Helper()
	if err := journal.Commit(t.Context(), writes); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, store timeline.Store, want map[timeline.Key][]byte, keys ...timeline.Key) {
	t.Helper()
	values, err := store.Get(t.Context(), keys...)
	if err != nil || len(values) != len(keys) {
		t.Fatalf("got %d values for %d keys: %v", len(values), len(keys), err)
	}
	for i, key := range keys {
		if !bytes.Equal(values[i], want[key]) || (values[i] == nil) != (want[key] == nil) {
			t.Fatalf("%q holds %.40q (nil: %t), want %.40q (nil: %t)", key, values[i], values[i] == nil, want[key], want[key] == nil)
		}
	}
}

func agreesWithAMap(t *testing.T, store timeline.Store) {
	const seed = 1
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	owner := timeline.Slot(0).Owner("a")
	// Names that are prefixes of each other, and bytes at both ends of the order.
	partitions := []timeline.Partition{owner.Home(), owner.Part("b"), owner.Part("b\xff"), timeline.Slot(0).Owner("ab").Home()}
	rows := []string{"", "\x00", "a", "a\x00", "ab", "b", "张", "\xff", "\xff\xff"}
	var keys []timeline.Key
	for _, p := range partitions {
		for _, row := range rows {
			keys = append(keys, p.Key(row))
		}
	}
	randomRange := func() timeline.Range {
		return timeline.Range{
			Partition: partitions[random.IntN(len(partitions))], From: rows[random.IntN(len(rows))], Until: rows[random.IntN(len(rows))],
			Reverse: random.IntN(2) == 0, Limit: 1 + random.IntN(len(rows)),
		}
	}

	model, journal := map[timeline.Key][]byte{}, claim(t, store)
	for step := range 150 {
		var writes []timeline.Write
		if r := randomRange(); step%10 == 9 && r.From < r.Until {
			writes = append(writes, timeline.Write{Key: r.Partition.Key(r.From), Until: r.Until})
			maps.DeleteFunc(model, func(k timeline.Key, _ []byte) bool { return within(r, k) })
		} else {
			for _, i := range random.Perm(len(keys))[:random.IntN(8)] {
				value := [][]byte{nil, {}, fmt.Append(nil, step), fmt.Append(nil, -step)}[random.IntN(4)]
				writes, model[keys[i]] = append(writes, timeline.Write{Key: keys[i], Value: value}), value
			}
			maps.DeleteFunc(model, func(_ timeline.Key, value []byte) bool { return value == nil })
		}
		commit(t, journal, writes...)
		if step%40 == 39 {
			journal = claim(t, store)
		}
		expect(t, store, model, keys...)
		expectScan(t, store, model, keys, randomRange())
	}

	walked := map[timeline.Key][]byte{}
	err := store.Walk(t.Context(), "", func(k timeline.Key, value []byte) error { walked[k] = value; return nil })
	if err != nil || !maps.EqualFunc(walked, model, bytes.Equal) {
		t.Fatalf("walked %q, want %q: %v", walked, model, err)
	}
	expectResumable(t, store)
}

// expectResumable checks that a walk from each partition visits just what a whole walk does from there on.
func expectResumable(t *testing.T, store timeline.Store) {
	walkFrom := func(from timeline.Partition) (keys []timeline.Key) {
		if err := store.Walk(t.Context(), from, func(k timeline.Key, _ []byte) error { keys = append(keys, k); return nil }); err != nil {
			t.Fatal(err)
		}
		return keys
	}
	all := walkFrom("")
	for i, key := range all {
		if i > 0 && key.Partition == all[i-1].Partition {
			continue
		}
		if rest := walkFrom(key.Partition); !slices.Equal(rest, all[i:]) {
			t.Fatalf("from %q it walked %q, want %q", key.Partition, rest, all[i:])
		}
	}
}

func within(r timeline.Range, k timeline.Key) bool {
	return k.Partition == r.Partition && k.Row >= r.From && (r.Until == "" || k.Row < r.Until)
}

func expectScan(t *testing.T, store timeline.Store, model map[timeline.Key][]byte, ordered []timeline.Key, r timeline.Range) {
	t.Helper()
	var want []timeline.Row
	for _, k := range ordered {
		if within(r, k) && model[k] != nil {
			want = append(want, timeline.Row{Row: k.Row, Value: model[k]})
		}
	}
	if r.Reverse {
		slices.Reverse(want)
	}
	want = want[:min(len(want), r.Limit)]
	got, err := store.Scan(t.Context(), r)
	same := func(a, b timeline.Row) bool { return a.Row == b.Row && a.Value != nil && bytes.Equal(a.Value, b.Value) }
	if err != nil || !slices.EqualFunc(got, want, same) {
		t.Fatalf("scan %#v gave %q, want %q: %v", r, got, want, err)
	}
}

// readsManyRowsOfOneSlot reads as bulk work does, in order and not, with absent, empty and deleted rows
// in partitions whose names are short and long.
func readsManyRowsOfOneSlot(t *testing.T, store timeline.Store) {
	var keys []timeline.Key
	var writes, deletions []timeline.Write
	want := map[timeline.Key][]byte{}
	for i := range 600 {
		key := timeline.Slot(0).Owner(fmt.Sprintf("many%*d", i/2%3*100, i/2)).Key([]string{"a", "a\x00"}[i%2])
		keys = append(keys, key)
		switch i % 5 {
		case 0:
			writes, deletions = append(writes, timeline.Write{Key: key, Value: []byte("gone")}), append(deletions, timeline.Write{Key: key})
		case 1, 2, 3:
			want[key] = bytes.Repeat([]byte{byte(i)}, i%5-1)
			writes = append(writes, timeline.Write{Key: key, Value: want[key]})
		}
	}
	journal := claim(t, store)
	commit(t, journal, writes...)
	store.Spill()
	commit(t, journal, deletions...)
	expect(t, store, want, keys...)
	slices.Reverse(keys)
	expect(t, store, want, append(keys, keys...)...)
}

func fencesTheFormerWriter(t *testing.T, store timeline.Store) {
	key := timeline.Slot(0).Owner("fence").Key("row")
	for _, late := range [][]timeline.Write{{{Key: key, Value: []byte("late")}}, nil} {
		former := claim(t, store)
		commit(t, former, timeline.Write{Key: key, Value: []byte("former")})
		current := claim(t, store)
		if err := former.Commit(t.Context(), late); !errors.Is(err, timeline.ErrFenced) {
			t.Fatalf("a deposed writer's commit of %d writes gave %v", len(late), err)
		}
		expect(t, store, map[timeline.Key][]byte{key: []byte("former")}, key)
		commit(t, current, timeline.Write{Key: key, Value: []byte("current")})
		expect(t, store, map[timeline.Key][]byte{key: []byte("current")}, key)
	}
}

func takesALargeCommit(t *testing.T, store timeline.Store) {
	model := map[timeline.Key][]byte{}
	var writes []timeline.Write
	for i := range 2000 {
		size := 20
		if i%100 == 0 {
			size = 128 << 10
		}
		key := timeline.Slot(0).Owner(fmt.Sprint("large", i%700)).Key(fmt.Sprint(i))
		model[key] = bytes.Repeat([]byte{byte(i)}, size)
		writes = append(writes, timeline.Write{Key: key, Value: model[key]})
	}
	commit(t, claim(t, store), writes...)
	expect(t, store, model, slices.Collect(maps.Keys(model))...)
}
