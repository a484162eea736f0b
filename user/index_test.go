package user

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// The IDs and names share long prefixes, and are enough to fill nodes several levels deep.
func TestTheIndexAgreesWithAPlainList(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	store, err := pebble.InMemory()
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, store.Close()) })
	db := timeline.New(storetest.Remote{Store: store}, timeline.Options{})
	account.NewRegistry(db, db)
	x := newIndexer(db, reach.Rules{})
	commit := storetest.Start(t, db)

	random, names := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	putSome := func(n int) {
		some := map[string]string{}
		for range n {
			number := random.IntN(4 * nodeEntries)
			choices := []string{"", "Guest", "Guest", "U", fmt.Sprint("U", number+1), fmt.Sprint("Éa\x00", number%90), strings.Repeat("é", 99)}
			some[fmt.Sprint("u", number)] = choices[random.IntN(len(choices))]
		}
		commit(func(tx *timeline.Tx) {
			account.Prefetch(tx, slices.Collect(maps.Keys(some)))
			for user, name := range some {
				account.Put(tx, user, account.Account{Name: name})
			}
		})
		maps.Copy(names, some)
	}
	putSome(2 * nodeEntries)
	for range 3 {
		putSome(nodeEntries)
		putSome(nodeEntries)
		testenv.Must(t, x.catchUp(t.Context()))
		testenv.Must(t, x.dropPassed(t.Context()))
	}

	for _, q := range []string{"", "U", "u1", "u12", "u123", "u9999", "g", "GUEST", "guests", "éA 1", strings.Repeat("É", 70)} {
		var got, want []string
		for user, name := range names {
			if strings.HasPrefix(termOf(user), termOf(q)) || strings.HasPrefix(termOf(name), termOf(q)) {
				want = append(want, user)
			}
		}
		for after, more := "", true; more; {
			found, err := timeline.Read(t.Context(), store, func(v *timeline.View) (found []string, _ error) {
				found, after, more = search(v, q, after, 1+random.IntN(300))
				return found, nil
			})
			testenv.Must(t, err)
			for _, entry := range found {
				got = append(got, userOfEntry(entry))
			}
		}
		if q == "" && !slices.IsSorted(got) {
			t.Error("all users are not in order of ID")
		}
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) {
			t.Errorf("%q found %d users, and matches %d", q, len(got), len(want))
		}
	}
	commit(func(tx *timeline.Tx) {
		if head := account.Namings(0).Head(tx); !tx.Failed() && head.Floor != head.Seq {
			t.Errorf("namings stay after they were indexed: %+v", head)
		}
	})
	root, err := store.Scan(t.Context(), nodeOf(inSection(0, "")).Prefix("", 3*nodeEntries))
	if err != nil || len(root) > nodeEntries+2 || len(names) < 3*nodeEntries {
		t.Errorf("the first node has %d rows for %d users: %v", len(root), len(names), err)
	}
}
