package rowcache

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
)

// watched is a store that lets a test act in the middle of a read or a commit.
type watched struct {
	timeline.Store
	reads     int
	afterRead func()
}

func (w *watched) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	values, err := w.Store.Get(ctx, keys...)
	w.reads++
	if act := w.afterRead; act != nil {
		w.afterRead = nil
		act()
	}
	return values, err
}

func TestARowIsKeptUntilItsPartitionIsWritten(t *testing.T) {
	beforeCommit := func() {}
	inner := &watched{Store: storetest.Faulty{Store: storetest.InMemory(t, 1), Next: func(int, []timeline.Write) storetest.Fault {
		beforeCommit()
		return storetest.NoFault
	}}}
	store, key := New(inner, 2*blockBytes), timeline.NewOwner("alice").Key("row")
	journal, err := store.Claim(t.Context(), 0)
	if err != nil {
		t.Fatal(err)
	}
	commit := func(w timeline.Write) {
		if err := journal.Commit(t.Context(), []timeline.Write{w}); err != nil {
			t.Fatal(err)
		}
	}
	put := func(value string) { commit(timeline.Write{Key: key, Value: []byte(value)}) }
	expect := func(key timeline.Key, want string) {
		t.Helper()
		if got, err := store.Reader().Get(t.Context(), key); err != nil || string(got[0]) != want {
			t.Fatalf("read %q, %v; want %q", got, err, want)
		}
	}
	expect(key, "")
	put("1")
	expect(key, "1")
	if expect(key, "1"); inner.reads != 2 {
		t.Fatalf("the store was read %d times", inner.reads)
	}

	beforeCommit = func() { expect(key, "1") }
	put("2")
	beforeCommit = func() {}
	inner.afterRead = func() { put("3") }
	expect(key, "2")
	expect(key, "3")
	commit(timeline.Write{Key: key.Partition.Key("a"), Until: "z"})
	expect(key, "")

	for i := range 4 * blockBytes / rowOverhead {
		expect(key.Partition.Key(fmt.Sprint(i)), "")
	}
	if kept := len(store.cache.rows.index); kept > 2*blockBytes/rowOverhead {
		t.Fatalf("%d rows are kept", kept)
	}
}

func TestRowsAreThoseLastKeptAndStayWithinTheLimit(t *testing.T) {
	const limit = 4 * blockBytes
	kept, model := rows{index: map[uint64]location{}, limit: limit}, map[timeline.Key][]byte{}
	random, hits := rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		n := random.IntN(400)
		key, hash := timeline.NewOwner("alice").Key(fmt.Sprint(n)), uint64(n/2) // every key shares its hash with another
		if value, found := kept.at(kept.index[hash], key); found {
			if hits++; !bytes.Equal(value, model[key]) || (value == nil) != (model[key] == nil) {
				t.Fatalf("%v is %q, want %q", key, value, model[key])
			}
		}
		value := [][]byte{nil, {}, bytes.Repeat([]byte{byte(random.Int())}, random.IntN(4000))}[random.IntN(3)]
		kept.keep(hash, key, value, 0)
		model[key] = value
		if held := len(kept.blocks)*blockBytes + len(kept.index)*rowOverhead; held > limit {
			t.Fatalf("%d bytes are held", held)
		}
	}
	if hits == 0 || kept.forgotten == 0 {
		t.Fatalf("%d rows were found, and %d blocks forgotten", hits, kept.forgotten)
	}
}
