package search_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// watchedStore shows each row that a request reads to the function in its context.
type watchedStore struct{ timeline.Store }

type watcherKey struct{}

func watching(ctx context.Context, see func(value []byte)) context.Context {
	return context.WithValue(ctx, watcherKey{}, see)
}

func show(ctx context.Context, value []byte) {
	if see, isWatched := ctx.Value(watcherKey{}).(func([]byte)); isWatched {
		see(value)
	}
}

func (s watchedStore) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	values, err := s.Store.Get(ctx, keys...)
	for _, value := range values {
		show(ctx, value)
	}
	return values, err
}

func (s watchedStore) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	rows, err := s.Store.Scan(ctx, r)
	for _, row := range rows {
		show(ctx, row.Value)
	}
	return rows, err
}

func watched(c *servertest.Config) {
	c.Test.WrapStore = func(store timeline.Store) timeline.Store { return watchedStore{store} }
}

// engines has the lightest server that each engine runs on.
var engines = []struct {
	name   string
	option func(testing.TB) servertest.Option
}{
	{"embedded", func(testing.TB) servertest.Option { return engine("embedded") }},
	{"opensearch", openSearch},
	{"postgres", func(t testing.TB) servertest.Option {
		onPostgres := servertest.OnPostgres(t)
		return func(c *servertest.Config) { onPostgres(c); c.Search = "postgres" }
	}},
}

// importLines imports a line for each number in [from, until), which stands in it as #.
func importLines(t testing.TB, s *Server, from, until int, lines ...string) {
	t.Helper()
	var file bytes.Buffer
	for _, line := range lines {
		for n := from; n < until; n++ {
			fmt.Fprintln(&file, strings.ReplaceAll(line, "#", fmt.Sprint(n)))
		}
	}
	servertest.Expect(t, s.Admin().Post("/v1/admin/import", file.Bytes()), M{"failed": 0})
}

const (
	directLine  = `{"message": "m", "from": "peer#", "to": "ann", "text": "hello #", "created_at": "2020-01-01T00:00:00Z"}`
	groupLine   = `{"group": "g#", "name": "g", "members": ["ann"]}`
	inGroupLine = `{"message": "m", "from": "ann", "group": "g#", "text": "hello #", "created_at": "2020-01-01T00:00:00Z"}`
	// crowdLine is newer than those, in a chat that is not Ann's.
	crowdLine = `{"message": "m#", "from": "bob", "to": "cat", "text": "hello crowd", "created_at": "2021-01-01T00:00:00Z"}`
)

func TestASearchDoesNotReadEachOfAUsersChats(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, e := range engines {
		t.Run(e.name, func(t *testing.T) {
			t.Parallel()
			s := servertest.Start(t, e.option(t), watched)
			expectRows := func(q string, least, most int64) {
				t.Helper()
				awaitIndex(t, s)
				var rows atomic.Int64
				testenv.Eventually(t, "an answer", func() bool {
					rows.Store(0)
					return s.Call(watching(t.Context(), func([]byte) { rows.Add(1) }), "ann", "search", M{"q": q}, nil) == nil
				})
				if got := rows.Load(); got < least || got > most {
					t.Errorf("a search for %s read %d rows, want %d to %d", q, got, least, most)
				}
			}
			const few = 30
			importLines(t, s, 0, 100, directLine)
			importLines(t, s, 0, 600, crowdLine)
			expectRows("nothing", 0, few)
			expectRows("crowd", 0, few)

			importLines(t, s, 0, 1100, groupLine)
			importLines(t, s, 7, 8, inGroupLine)
			expectRows("nothing", 1000, 1000+few)
			expectRows("crowd", 1100, 1000+1100+few) // the names, but nothing of each group
			ann := s.User("ann")
			expectFound(t, ann, path("crowd"))
			expectFound(t, ann, path("7"), "hello 7", "hello 7")
			if count := len(found(t, ann, path("hello"))); count != 101 {
				t.Errorf("%d of 101 were found behind the crowd's", count)
			}
		})
	}
}

func TestHistoryThatIsNotTheUsersCrowdsOutNothing(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, servertest.Sharded, engine("embedded"))
	ann, bob := s.User("ann"), s.User("bob")
	send(bob, "ann", "word kept")
	for range 4 { // each of which fills the engine's answer to a page of one
		group := bob.Post("/v1/groups", M{"name": "g"}).At("conv").Str()
		for range 4 {
			bob.Post("/v1/messages", M{"conv": group, "text": "word hidden"})
		}
		bob.Do("PUT", servertest.Path("/v1/conversations/%s/members/ann", group), nil)
	}
	awaitIndex(t, s)
	servertest.Expect(t, ann.Get(path("word", "limit", "1")), M{"items": []M{{"text": "word kept"}}, "has_more": false})
	servertest.Expect(t, ann.Get(path("hidden", "limit", "1")), M{"items": []M{}, "has_more": false, "next_cursor": ann.Get(path("hidden")).At("next_cursor")})
}

func TestASearchStopsWithItsClient(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, engine("embedded"), watched)
	const messages = 130
	importLines(t, s, 0, messages, `{"message": "m#", "from": "bob", "to": "ann", "text": "marker a", "created_at": "2020-01-01T00:00:00Z"}`)
	awaitIndex(t, s)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	var read atomic.Int64
	err := s.Call(watching(ctx, func(value []byte) {
		if bytes.Contains(value, []byte("marker")) {
			read.Add(1)
			hangUp()
		}
	}), "ann", "search", M{"q": `"a marker"`, "limit": 2 * messages}, nil)
	if err == nil || !errors.Is(ctx.Err(), context.Canceled) || read.Load() > messages/2 {
		t.Errorf("it read %d messages, though the client left at the first: %v", read.Load(), err)
	}
}

func TestAPageChecksOnlySoMuchText(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, engine("embedded"))
	ann, bob := s.User("ann"), s.User("bob")
	send(ann, "bob", "a b")
	for range 2<<20/32_000 + 1 {
		send(ann, "bob", "b a"+strings.Repeat(".", 32_000))
	}
	awaitIndex(t, s)
	servertest.Expect(t, bob.Get(path(`"a b"`)), M{"items": []any{}, "has_more": true})
	expectFound(t, bob, path(`"a b"`), "a b")
}

// benchSearch reports what one search by Ann costs, and how many items it finds. The CPU is the server's alone.
func benchSearch(b *testing.B, s *Server, q string) {
	var page struct{ Items []M }
	search := func() { testenv.Must(b, s.Call(b.Context(), "ann", "search", M{"q": q}, &page)) }
	search()
	b.ReportAllocs()
	cpu := cpuMillis(b, func() {
		for b.Loop() {
			search()
		}
	})
	b.ReportMetric(cpu/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(len(page.Items)), "results")
}

func BenchmarkLongPhrase(b *testing.B) {
	for _, e := range engines {
		b.Run(e.name, func(b *testing.B) {
			s := servertest.Start(b, e.option(b))
			s.User("bob")
			for range 130 {
				send(s.User("ann"), "bob", "b "+strings.Repeat("a ", 16_000))
			}
			awaitIndex(b, s)
			benchSearch(b, s, `"`+strings.Repeat("a ", 509)+`b"`)
		})
	}
}

// BenchmarkManyChats searches for a word that nobody has written, one that only others have, and one in each chat.
func BenchmarkManyChats(b *testing.B) {
	for _, e := range engines {
		for _, lines := range [][]string{{"direct", directLine}, {"groups", groupLine, inGroupLine}} {
			b.Run(e.name+"/"+lines[0], func(b *testing.B) {
				s := servertest.Start(b, onDisk(b), e.option(b))
				for from := 0; from < 49_000; from += 1000 {
					importLines(b, s, from, from+1000, lines[1:]...)
				}
				importLines(b, s, 0, 1000, crowdLine)
				awaitIndex(b, s)
				for _, q := range []string{"nothing", "crowd", "hello"} {
					b.Run(q, func(b *testing.B) { benchSearch(b, s, q) })
				}
			})
		}
	}
}
