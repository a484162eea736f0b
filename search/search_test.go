package search_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

type (
	M      = servertest.M
	Client = servertest.Client
	Server = servertest.Server
)

func engine(name string) servertest.Option { return func(c *servertest.Config) { c.Search = name } }

func openSearch(t testing.TB) servertest.Option {
	address, index := testenv.OpenSearch(t)
	return engine(address + "?index=" + index)
}

func onDisk(t testing.TB) servertest.Option {
	dir := t.TempDir()
	return func(c *servertest.Config) { c.Data, c.Test.FS = dir, nil }
}

func eachEngine(t *testing.T, test func(*testing.T, *Server)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, servertest.Start(t, engine("embedded"))) })
	t.Run("sharded", func(t *testing.T) { t.Parallel(); test(t, servertest.Start(t, servertest.Sharded, engine("embedded"))) })
	t.Run("cluster", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		test(t, servertest.Start(t, servertest.Clustered(t), openSearch(t)))
	})
	t.Run("postgres", func(t *testing.T) {
		testenv.LongVariant(t)
		t.Parallel()
		test(t, servertest.Start(t, servertest.ClusteredOnPostgres(t), func(c *servertest.Config) { c.Search = "postgres" }))
	})
}

func status(s *Server) servertest.Value { return s.Admin().Get("/v1/admin/status").At("search") }

func awaitIndex(t testing.TB, s *Server) {
	t.Helper()
	s.Settle()
	testenv.Eventually(t, "the index", func() bool {
		now := status(s)
		return now.At("state").Str() == "ready" && now.At("backlog").Int() == 0
	})
}

// path takes further parameters as names and values in turn.
func path(q string, more ...string) string {
	query := url.Values{"q": {q}}
	for pair := range slices.Chunk(more, 2) {
		query.Set(pair[0], pair[1])
	}
	return "/v1/search?" + query.Encode()
}

// found returns the items of all pages. It asks again for one that the engine, on a busy machine, was too slow for.
func found(t testing.TB, c *Client, path string) (items []servertest.Value) {
	t.Helper()
	for next, more := path, true; more; {
		var page servertest.Value
		testenv.Eventually(t, "the engine to answer", func() bool {
			page = c.Try(http.MethodGet, next, nil)
			return !strings.Contains(page.At("error", "message").Str(), "not answering")
		})
		if page.Code() != "" {
			t.Fatalf("%s as %s: %s", next, c.ID, page)
		}
		items = append(items, page.At("items").List()...)
		next, more = path+"&cursor="+url.QueryEscape(page.At("next_cursor").Str()), page.At("has_more").Bool()
	}
	return items
}

func expectFound(t *testing.T, c *Client, path string, want ...string) {
	t.Helper()
	var got []string
	for _, item := range found(t, c, path) {
		got = append(got, item.At("text").Str())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s as %s:\n got %q\nwant %q", path, c.ID, got, want)
	}
}

func send(c *Client, to, text string) servertest.Value {
	return c.Post("/v1/messages", M{"to": to, "text": text})
}

func messagePath(m servertest.Value) string {
	return servertest.Path("/v1/conversations/%s/messages/%d", m.At("conv").Str(), m.At("seq").Int())
}

func TestFindingMessagesAndPosts(t *testing.T) {
	testenv.OnEveryStore(t)
	eachEngine(t, func(t *testing.T, s *Server) {
		ann, bob, cat := s.User("ann"), s.User("bob"), s.User("cat")
		first := send(ann, "bob", "Crème brûlée tonight")
		send(bob, "ann", "brulee, creme: 我的猫很可爱")
		ann.Post("/v1/messages", M{"to": "bob", "text": "see this", "attachments": []M{{"url": "https://example.com/f", "name": "Q3_report.pdf"}}})
		send(cat, "bob", "creme for cat")
		ann.Do(http.MethodPut, "/v1/friends/bob", nil)
		bob.Do(http.MethodPut, "/v1/friends/ann", nil)
		ann.Post("/v1/posts", M{"feed": "home", "text": "creme for all"})
		ann.Post("/v1/posts", M{"feed": "moments", "text": "creme for friends"})
		ann.Post("/v1/posts", M{"feed": "moments", "text": "creme for me", "visibility": M{"only": []string{}}})
		edited := "/v1/posts/" + cat.Post("/v1/posts", M{"feed": "home", "text": "creme at first"}).At("id").Str()
		deleted := "/v1/posts/" + cat.Post("/v1/posts", M{"feed": "home", "text": "creme by mistake"}).At("id").Str()
		awaitIndex(t, s)

		expectFound(t, ann, path("CREME brul*", "limit", "1"), "brulee, creme: 我的猫很可爱", "Crème brûlée tonight")
		expectFound(t, ann, path(`"creme brulee"`), "Crème brûlée tonight")
		expectFound(t, ann, path("猫"), "brulee, creme: 我的猫很可爱")
		expectFound(t, ann, path("report this"), "see this")
		expectFound(t, ann, path("cat"))
		expectFound(t, ann, path(`*"\(:-`))
		expectFound(t, bob, path("creme", "from", "cat"), "creme for cat")
		expectFound(t, bob, path("creme", "conv", "conv:bob:cat"), "creme for cat")
		expectFound(t, bob, path("tonight", "created_before", first.At("created_at").Str()))
		expectFound(t, bob, path("tonight", "created_after", first.At("created_at").Str()))
		expectFound(t, bob, path("tonight", "created_after", "1960-01-01T00:00:00Z", "created_before", "9000-01-01T00:00:00Z"), "Crème brûlée tonight")
		servertest.Expect(t, bob.Connect("now").Do("search", M{"q": "tonight"}), M{"items": []any{first}, "has_more": false, "users": M{"ann": M{}}})

		cat.Do(http.MethodPatch, edited, M{"text": "milk at last"})
		cat.Do(http.MethodDelete, deleted, nil)
		expectFound(t, ann, path("creme", "in", "posts"), "creme for me", "creme for friends", "creme for all")
		expectFound(t, bob, path("creme", "in", "posts", "limit", "1"), "creme for friends", "creme for all")
		expectFound(t, cat, path("creme", "in", "posts", "from", "ann"), "creme for all")
		awaitIndex(t, s)
		expectFound(t, bob, path("milk", "in", "posts"), "milk at last")

		for _, bad := range []string{
			path(" "), path("a", "in", "users"), path("a", "conv", "x"), path("a", "in", "posts", "conv", "conv:ann:bob"),
			path("a", "created_after", "noon"), path("a", "cursor", ann.Get(path("b")).At("next_cursor").Str()),
		} {
			ann.Fails("invalid", http.MethodGet, bad, nil)
		}
		ann.Fails("too_large", http.MethodGet, path(strings.Repeat("a", 1025)), nil)
		ann.Fails("forbidden", http.MethodGet, path("creme", "conv", "conv:bob:cat"), nil)
	})
}

// A page checks only so many hits, so each of these would crowd out the one result if the index offered it.
func TestWhatIsNotAResultLeavesNoTraceInAPage(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := servertest.Start(t, engine("embedded"))
	ann, bob, cat := s.User("ann"), s.User("bob"), s.User("cat")
	send(bob, "cat", "needle")
	group := ann.Post("/v1/groups", M{"name": "g"}).At("conv").Str()
	heavy := "needle " + strings.Repeat(".", 32000)
	var own []string
	for range 200 {
		ann.Post("/v1/messages", M{"conv": group, "text": heavy})
		send(ann, "bob", heavy)
		own = append(own, messagePath(send(ann, "cat", heavy)))
	}
	ann.Do(http.MethodPut, servertest.Path("/v1/conversations/%s/members/cat", group), nil)
	awaitIndex(t, s)
	servertest.Expect(t, cat.Get(path(`"needle needle"`)), M{"items": []any{}, "has_more": true})
	expectFound(t, cat, path(`"needle needle"`))

	for i, message := range own {
		ann.Do(http.MethodPatch, message, M{"text": fmt.Sprint(i, heavy[6:])})
	}
	awaitIndex(t, s)
	servertest.Expect(t, cat.Get(path("needle")), M{"items": []M{{"text": "needle"}}, "has_more": false})
}

func TestTurningItOn(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	if why := s.User("ann").Fails("invalid", http.MethodGet, path("a"), nil); !strings.Contains(why, "--search") || status(s).Exists() {
		t.Errorf("while it is off: %s, and %s", why, status(s))
	}
	for _, bad := range []string{"bleve", "ftp://host", "http://127.0.0.1:1?index=A*", "http://127.0.0.1:1?other=1"} {
		config := s.Config
		config.Search, config.Test.FS = bad, nil
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), "--search") {
			t.Errorf("--search %s: %v", bad, err)
		}
	}
}
