package user

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

type directoryFixture struct {
	t      *testing.T
	index  *indexer
	commit func(func(*timeline.Tx))
}

func newDirectoryFixture(t *testing.T) directoryFixture {
	t.Parallel()
	store, err := pebble.InMemory()
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, store.Close()) })
	db := timeline.New(store, timeline.Options{})
	account.NewRegistry(db, db)
	return directoryFixture{t, newIndexer(db, reach.Rules{}), storetest.Start(t, db)}
}

// add makes users whose IDs are a prefix and a number.
func (f directoryFixture) add(prefix string, n int, team func(i int) string) {
	f.commit(func(tx *timeline.Tx) {
		for i := range n {
			account.Put(tx, fmt.Sprint(prefix, i), account.Account{Name: "Ann", Teams: account.Teams{team(i)}})
		}
	})
	testenv.Must(f.t, f.index.catchUp(f.t.Context()))
}

// search returns all of the users who match, and the keys, scans and rows that were read for them.
func (f directoryFixture) search(q string, limit int, scopes ...string) (users []string, cost int64) {
	reader := &countingReader{Reader: f.index.db}
	for after, more := "", true; more; {
		matches, err := timeline.Read(f.t.Context(), reader, func(v *timeline.View) (matches []string, _ error) {
			matches, after, more = searchScopes(v, scopes, q, after, limit)
			return matches, nil
		})
		testenv.Must(f.t, err)
		for _, match := range matches {
			users = append(users, userOfMatch(match))
		}
	}
	return users, reader.cost.Load()
}

type countingReader struct {
	timeline.Reader
	cost atomic.Int64
}

func (r *countingReader) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	r.cost.Add(int64(len(keys)))
	return r.Reader.Get(ctx, keys...)
}

func (r *countingReader) Scan(ctx context.Context, within timeline.Range) ([]timeline.Row, error) {
	rows, err := r.Reader.Scan(ctx, within)
	r.cost.Add(int64(1 + len(rows)))
	return rows, err
}

func TestADirectoryCostsTheSameAmongTenThousandTeams(t *testing.T) {
	testenv.Slow(t)
	f := newDirectoryFixture(t)
	f.add("mine", 20, func(int) string { return "team-5" })
	_, alone := f.search("ann", 50, "team-5")
	f.add("other", 10_000, func(i int) string { return fmt.Sprint("team-5", i) })
	if users, cost := f.search("ann", 50, "team-5"); len(users) != 20 || cost != alone {
		t.Errorf("%d users cost %d reads, and alone %d", len(users), cost, alone)
	}
	// The union of all teams is several nodes deep, and merging it with one of them repeats nobody.
	for _, q := range []string{"", "ann"} {
		users, _ := f.search(q, 499, everyScope, "team-5")
		if !slices.IsSorted(users) || len(users) != 10_020 || len(slices.Compact(users)) != 10_020 {
			t.Errorf("%q found %d users", q, len(users))
		}
	}
}

func TestTheDirectoriesAreRebuiltWhenFoldingChanges(t *testing.T) {
	f := newDirectoryFixture(t)
	const users = stepUsers + 100
	f.add("u", users, func(int) string { return "red" })
	f.commit(func(tx *timeline.Tx) {
		folded := map[string]listing{}
		for i := range users {
			folded[fmt.Sprint("u", i)] = listing{Scopes: []string{"red", everyScope}, Terms: []string{"", "old"}}
		}
		putListings(tx, folded)
		at := f.index.progress(tx)
		at.Rules = "words 0, discoverable false"
		timeline.PutJSON(tx, progressKey(), at)
	})
	if found, _ := f.search("old", 500, "red"); len(found) != users {
		t.Fatalf("the earlier folding finds %d users", len(found))
	}
	testenv.Must(t, f.index.catchUp(t.Context()))
	for q, want := range map[string]int{"old": 0, "ann": users, "": users} {
		if found, _ := f.search(q, 500, "red"); len(found) != want {
			t.Errorf("%q finds %d users, want %d", q, len(found), want)
		}
	}
}

func TestPrivacyIsReadFromAFlag(t *testing.T) {
	var p account.Privacy
	err := p.Set("messages=request, follows=request,discoverable=true")
	if err != nil || p.Messages != account.OnRequest || p.Follows != account.OnRequest || p.Invites != "" || !*p.Discoverable {
		t.Errorf("%+v, %v", p, err)
	}
	for _, bad := range []string{"messages", "messages=", "invites=request", "discoverable=maybe", "calls=anyone"} {
		if new(account.Privacy).Set(bad) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
