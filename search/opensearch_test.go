package search_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/storage/opensearch"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// inFront returns the URL of a proxy that shows each request to see before it passes it on.
func inFront(t testing.TB, address string, see func(*http.Request)) string {
	target, err := url.Parse(address)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		see(r)
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	return front.URL
}

// node is OpenSearch as an operator reaches it, and the name of one test's indexes there.
type node struct {
	t             testing.TB
	address, name string
}

func newNode(t testing.TB) node {
	address, name := testenv.OpenSearch(t)
	return node{t, address, name}
}

// do takes a path with NAME in it.
func (n node) do(method, path string) servertest.Value {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.t.Context(), method, n.address+strings.ReplaceAll(path, "NAME", n.name), nil)
	testenv.Must(n.t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(n.t, err)
	body, err := io.ReadAll(response.Body)
	if testenv.Must(n.t, errors.Join(err, response.Body.Close())); response.StatusCode != http.StatusOK {
		n.t.Fatalf("%s %s: %s", method, path, body)
	}
	return servertest.Parse(n.t, body)
}

func (n node) expectIndexes(want ...string) {
	n.t.Helper()
	var got []string
	for _, row := range n.do(http.MethodGet, "/_cat/indices/NAME*?format=json&s=index").List() {
		got = append(got, strings.TrimPrefix(row.At("index").Str(), n.name+"-"))
	}
	if !slices.Equal(got, want) {
		n.t.Fatalf("the indexes are %q, want %q", got, want)
	}
}

// expectStored counts the documents that have a term, whether or not a search could find them.
func (n node) expectStored(term string, want int) {
	n.t.Helper()
	n.do(http.MethodPost, "/NAME*/_refresh")
	if got := n.do(http.MethodGet, "/NAME*/_count?q=terms:"+term).At("count").Int(); got != want {
		n.t.Fatalf("%d documents have %q, want %d", got, term, want)
	}
}

// open returns an index that may use only the rights which the manual names. before runs ahead of each request.
func (n node) open(shards int, before func(*http.Request)) words.Index {
	own := n.name + `-[a-z]+-\d+`
	allowed := regexp.MustCompile(`^/` + own + `(,` + own + `)*(/_bulk|/_search|/_doc/[^/]+|/_alias/` + own + `)?$`)
	x, err := opensearch.New(inFront(n.t, n.address, func(r *http.Request) {
		if !allowed.MatchString(r.URL.Path) || r.URL.Query().Has("scroll") {
			n.t.Errorf("%s %s needs further rights", r.Method, r.URL)
		}
		before(r)
	}), n.name, func() int { return shards })
	testenv.Must(n.t, err)
	return x
}

func batchOf(version uint64, checkpoint, key, term string) words.Batch {
	return words.Batch{Version: version, Checkpoint: []byte(checkpoint), Put: []words.Document{document(key, len(key), "s", term)}}
}

func TestOpenSearchIsAnIndex(t *testing.T) {
	t.Parallel()
	x := newNode(t).open(2, func(*http.Request) {})
	testIndex(t, x)
	testLateBatch(t, x)

	testenv.Must(t, x.Drop(t.Context(), 0))
	if err := x.Apply(t.Context(), 0, words.Batch{Version: 10, Delete: []string{"a"}}); !errors.Is(err, words.ErrMissing) {
		t.Fatalf("deletions alone, in a part that was removed: %v", err)
	}
}

func TestPartsShareAnIndexInOpenSearch(t *testing.T) {
	t.Parallel()
	n, ctx := newNode(t), t.Context()
	// race runs once, between a batch's reading its part's record and its writing.
	var race atomic.Pointer[func()]
	x := n.open(1, func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/_bulk") {
			if f := race.Swap(nil); f != nil {
				(*f)()
			}
		}
	})
	const last = timeline.Slots - 16
	word := words.Query{Terms: []string{"word"}}

	t.Log("what an earlier release made goes, as does an index with the alias's name")
	for _, path := range []string{"/NAME-shard-0", "/NAME-shard-0/_alias/NAME-write-0", "/NAME-shard-32", "/NAME-alias-0"} {
		n.do(http.MethodPut, path)
	}
	expectCheckpoint(t, x, "")
	testenv.Must(t, x.Drop(ctx, 32))
	for shard, key := range map[int]string{0: "a", 16: "bb", last: "ccc"} {
		testenv.Must(t, x.Reset(ctx, shard))
		testenv.Must(t, x.Apply(ctx, shard, batchOf(100, key, key, "word")))
	}
	n.expectIndexes("index-0")
	n.expectStored("word", 3)
	expectHits(t, x, word, "a") // since there is one shard

	t.Log("a part goes, or starts again from a lower version, and takes no other with it")
	testenv.Must(t, x.Drop(ctx, last))
	testenv.Must(t, x.Reset(ctx, 0))
	n.expectStored("word", 1)
	testenv.Must(t, x.Apply(ctx, 0, batchOf(1, "restored", "a", "word")))
	expectHits(t, x, word, "a")

	t.Log("a deposed node's batch lands after its successor's build")
	race.Store(new(func() {
		if err := errors.Join(x.Reset(ctx, 0), x.Apply(ctx, 0, batchOf(2, "successor", "a", "word"))); err != nil {
			t.Error(err)
		}
	}))
	if x.Apply(ctx, 0, batchOf(3, "deposed", "a", "late")) == nil {
		t.Error("it was told that all went well")
	}
	expectCheckpoint(t, x, "successor")
	expectHits(t, x, word, "a")
	n.expectStored("late", 0)

	t.Log("the index is removed just before some deletions")
	race.Store(new(func() { n.do(http.MethodDelete, "/NAME-index-0") }))
	if err := x.Apply(ctx, 0, words.Batch{Version: 4, Delete: []string{"a"}}); !errors.Is(err, words.ErrMissing) {
		t.Fatal(err)
	}
	n.expectIndexes()
	testenv.Must(t, x.Reset(ctx, 16))
	if _, err := patiently(t, func() ([]words.Hit, error) { return x.Find(ctx, word) }); !errors.Is(err, words.ErrMissing) {
		t.Fatalf("another part made the index again, and it answered without this one: %v", err)
	}
}

// BenchmarkMostShards builds the index of a server with as many shards as there can be.
func BenchmarkMostShards(b *testing.B) {
	n := newNode(b)
	s := servertest.Start(b, func(c *servertest.Config) { c.Test.Shards = timeline.Slots })
	importLines(b, s, 0, 500, directLine)
	for b.Loop() {
		s.Restart(engine(n.address + "?index=" + n.name))
		for status(s).At("state").Str() != "ready" {
			time.Sleep(time.Second)
		}
	}
	b.ReportMetric(float64(len(found(b, s.User("ann"), path("hello", "limit", "500")))), "results")
	b.ReportMetric(float64(len(n.do(http.MethodGet, "/_cat/indices/NAME*?format=json").List())), "indexes")
}
