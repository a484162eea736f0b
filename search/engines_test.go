package search_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/bleve"
	"github.com/imserver/imserver/storage/pgsearch"
	"github.com/imserver/imserver/storage/postgres"
	"github.com/imserver/imserver/test/testenv"
)

func TestBleveIsAnIndex(t *testing.T) {
	t.Parallel()
	testIndex(t, bleve.New(bleve.Options{Dir: t.TempDir(), Shards: 2, CheckRoom: func() error { return nil }, Log: zap.NewNop()}))
}

func TestPostgresIsAnIndex(t *testing.T) {
	t.Parallel()
	for name, url := range map[string]func(testing.TB) string{"direct": testenv.Postgres, "PgBouncer": testenv.PgBouncer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, err := postgres.Open(t.Context(), postgres.Options{URL: url(t), Schema: testenv.Keyspace(t)})
			testenv.Must(t, err)
			defer func() { testenv.Must(t, store.Close()) }()
			testenv.Must(t, pgsearch.Empty(t.Context(), store.Pool(), store.Schema()))
			var starting errgroup.Group
			nodes := make([]*pgsearch.Index, 4)
			for i := range nodes {
				starting.Go(func() (err error) {
					nodes[i], err = pgsearch.Open(t.Context(), store.Pool(), store.Schema(), func() int { return 2 })
					return err
				})
			}
			testenv.Must(t, starting.Wait())
			testIndex(t, nodes[0])
			testLateBatch(t, nodes[1])

			testenv.Must(t, pgsearch.Empty(t.Context(), store.Pool(), store.Schema()))
			expectCheckpoint(t, nodes[0], "")
			var left int
			testenv.Must(t, store.Pool().QueryRow(t.Context(), "SELECT count(*) FROM "+store.Schema()+".search_documents").Scan(&left))
			if left != 0 {
				t.Errorf("%d documents are left in an index that was emptied", left)
			}
		})
	}
}

// testLateBatch is for an engine that a node which has been deposed may still be writing to.
func testLateBatch(t *testing.T, x words.Index) {
	testenv.Must(t, x.Apply(t.Context(), 0, words.Batch{Version: 9, Delete: []string{"gone"}, Checkpoint: []byte("new")}))
	testenv.Must(t, x.Apply(t.Context(), 0, words.Batch{Version: 8, Put: []words.Document{document("gone", 9, "s", "late")}, Checkpoint: []byte("old")}))
	expectCheckpoint(t, x, "new")
	expectHits(t, x, words.Query{Terms: []string{"late"}}, "")
}

func document(key string, n int, scope string, terms ...string) words.Document {
	return words.Document{
		Hit: words.Hit{Key: key, SortKey: words.SortKey{Time: int64(n / 2), Tie: 1<<62 + int64(n)}}, Scope: scope, Seq: uint64(n), Terms: terms,
	}
}

// patiently reads again when an engine on a busy machine has passed its deadline.
func patiently[T any](t *testing.T, read func() (T, error)) (result T, err error) {
	t.Helper()
	testenv.Eventually(t, "an answer in time", func() bool {
		result, err = read()
		return !errors.Is(err, context.DeadlineExceeded)
	})
	return result, err
}

func expectCheckpoint(t *testing.T, x words.Index, want string) {
	t.Helper()
	if got, err := patiently(t, func() ([]byte, error) { return x.Checkpoint(t.Context(), 0) }); err != nil || string(got) != want {
		t.Fatalf("the checkpoint is %q, %v; want %q", got, err, want)
	}
}

func expectHits(t *testing.T, x words.Index, q words.Query, want string) {
	t.Helper()
	if q.Scopes == nil {
		q.Scopes = map[string]uint64{"s": 0, "t": 0}
	}
	if q.Before.Time == 0 {
		q.Before.Time = math.MaxInt64 - 1
	}
	q.Limit = 4
	hits, err := patiently(t, func() ([]words.Hit, error) { return x.Find(t.Context(), q) })
	testenv.Must(t, err)
	var keys []string
	for _, hit := range hits {
		keys = append(keys, strings.TrimLeft(hit.Key, "_"))
	}
	if got := strings.Join(keys, " "); got != want {
		t.Errorf("%.200s found %q, want %q", fmt.Sprint(q), got, want)
	}
}

func testIndex(t *testing.T, x words.Index) {
	ctx, all := t.Context(), []string{"all"}
	defer func() { testenv.Must(t, x.Close()) }()
	expectCheckpoint(t, x, "")
	long := document(strings.Repeat("_", 800)+"c", 3, "s", "all", "猫")
	if err := x.Apply(ctx, 0, words.Batch{Put: []words.Document{long}}); !errors.Is(err, words.ErrMissing) {
		t.Fatalf("a part that was never made took a document: %v", err)
	}
	testenv.Must(t, x.Reset(ctx, 0))
	testenv.Must(t, x.Apply(ctx, 0, words.Batch{Version: 1, Checkpoint: []byte("one"), Put: []words.Document{
		document("a", 1, "s", words.Terms("all apple")...), long, document("ab", 5, "t", words.Terms("all apricot 猫")...),
	}}))
	expectCheckpoint(t, x, "one")
	if _, err := patiently(t, func() ([]words.Hit, error) { return x.Find(ctx, words.Query{Terms: all, Limit: 1}) }); !errors.Is(err, words.ErrMissing) {
		t.Fatalf("half an index answered: %v", err)
	}
	second := words.Batch{Checkpoint: []byte("two"), Put: []words.Document{document("b", 2, "t", "all"), document("d", 4, "s", "all", "Apple")}}
	for n := 100; n < 400; n++ {
		second.Put = append(second.Put, document(fmt.Sprint(n), n, fmt.Sprint("crowd", n%2), "all"))
	}
	testenv.Must(t, x.Reset(ctx, 1))
	testenv.Must(t, x.Apply(ctx, 1, second))

	many := map[string]uint64{"s": 4}
	for n := range uint64(3000) {
		many[fmt.Sprint("other", n)] = n
	}
	expectHits(t, x, words.Query{Terms: all}, "ab d c b")
	expectHits(t, x, words.Query{Terms: all, Before: long.SortKey}, "b a")
	expectHits(t, x, words.Query{Terms: all, Since: 2}, "ab d")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{"s": 3, "t": 6}}, "d c")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{"crowd0": 0}}, "398 396 394 392")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{}}, "")
	expectHits(t, x, words.Query{Terms: all, Scopes: many}, "d")
	expectHits(t, x, words.Query{Terms: []string{"all", "猫"}}, "ab c")
	expectHits(t, x, words.Query{Terms: words.Parse("ap*").Terms()}, "ab a")
	expectHits(t, x, words.Query{Terms: words.Parse("猫 apricot*").Terms()}, "ab")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{"s": 4}, OrTerm: "apricot"}, "ab d")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{}, OrTerm: "猫"}, "ab c")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{"t": math.MaxInt64}, OrTerm: "猫"}, "c")

	// A term is only bytes, whatever an engine's own language would make of them.
	odd := []string{`a' | !b:*\`, "@" + strings.Repeat("long", 600)}
	testenv.Must(t, x.Apply(ctx, 1, words.Batch{Checkpoint: []byte("odd"), Put: []words.Document{document("odd", 6, "t", odd...)}}))
	expectHits(t, x, words.Query{Terms: odd}, "odd")
	expectHits(t, x, words.Query{Terms: []string{"a'*"}}, "")
	expectHits(t, x, words.Query{Terms: []string{odd[1] + "er"}}, "")

	long.Terms = all
	testenv.Must(t, x.Apply(ctx, 0, words.Batch{Version: 2, Checkpoint: []byte("three"), Put: []words.Document{long}, Delete: []string{"a", "never"}}))
	expectHits(t, x, words.Query{Terms: []string{"猫"}}, "ab")
	expectHits(t, x, words.Query{Terms: all, Scopes: map[string]uint64{"s": 0}}, "d c")

	testenv.Must(t, x.Reset(ctx, 0))
	expectCheckpoint(t, x, "")
	testenv.Must(t, x.Apply(ctx, 0, words.Batch{Checkpoint: []byte("four")}))
	expectHits(t, x, words.Query{Terms: all}, "d b")
}
