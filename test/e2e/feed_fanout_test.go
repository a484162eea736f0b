package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/feed/inbox"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// faultyInboxes stands between every node and its inboxes.
type faultyInboxes struct {
	losses atomic.Int64
	down   atomic.Bool
	// onBegin and onPush are set before the server starts. A push reports as resting what onPush returns.
	onBegin func()
	onPush  func(users []string, resting inbox.Treatment) int
}

func (f *faultyInboxes) install(c *Config) {
	c.Test.WrapInboxes = func(store inbox.Store) inbox.Store { return inboxesBehind{f, store} }
}

// lose makes every inbox vanish, by going on under new names.
func (f *faultyInboxes) lose() { f.losses.Add(1) }

type inboxesBehind struct {
	*faultyInboxes
	store inbox.Store
}

var errInboxesDown = errors.New("the inboxes are down")

func (f inboxesBehind) feed(name string) string { return fmt.Sprint(name, f.losses.Load()) }

func (f inboxesBehind) name(n inbox.Name) inbox.Name {
	return inbox.Name{Feed: f.feed(n.Feed), User: n.User}
}

func (f inboxesBehind) Read(ctx context.Context, n inbox.Name, version uint64, before timeline.ID, limit int) (inbox.Window, bool, error) {
	if f.down.Load() {
		return inbox.Window{}, false, errInboxesDown
	}
	return f.store.Read(ctx, f.name(n), version, before, limit)
}

func (f inboxesBehind) Begin(ctx context.Context, n inbox.Name) (uint64, error) {
	if f.onBegin != nil {
		f.onBegin()
	}
	return f.store.Begin(ctx, f.name(n))
}

func (f inboxesBehind) Complete(ctx context.Context, n inbox.Name, mark, version uint64, built inbox.Window) error {
	return f.store.Complete(ctx, f.name(n), mark, version, built)
}

func (f inboxesBehind) Push(ctx context.Context, feed string, users []string, id timeline.ID, resting inbox.Treatment) (inbox.Outcome, error) {
	if f.down.Load() {
		return inbox.Outcome{}, errInboxesDown
	}
	extra := 0
	if f.onPush != nil {
		extra = f.onPush(users, resting)
	}
	outcome, err := f.store.Push(ctx, f.feed(feed), users, id, resting)
	outcome.Resting += extra
	return outcome, err
}

func (f inboxesBehind) Remove(ctx context.Context, n inbox.Name, ids []timeline.ID) error {
	return f.store.Remove(ctx, f.name(n), ids)
}

func quietLog(c *Config) { c.Log = zap.NewNop() }

// feedCounter sums a counter over the nodes.
func feedCounter(t testing.TB, s *Server, name string) (sum int) {
	t.Helper()
	for ; s != nil; s = s.Peer {
		_, metrics := s.Admin().Raw("GET", "/metrics", nil)
		n, err := strconv.Atoi(string(regexp.MustCompile(`(?m)^imserver_feed_inbox_` + name + `_total (.*)`).FindSubmatch(metrics)[1]))
		if err != nil {
			t.Fatal(err)
		}
		sum += n
	}
	return sum
}

func actingAs(s *Server, user string) *Client {
	c := s.Admin()
	c.ID = user
	c.Header.Set("X-Act-As", url.PathEscape(user))
	return c
}

func importFans(s *Server, author string, n int) {
	importLines(s, n, func(i int) string { return fmt.Sprintf(`{"user":"fan%d","follows":%q}`, i, author) })
	s.Settle()
}

// publishMany posts side by side, and returns the posts newest first.
func publishMany(author *Client, n int) (posts []Value) {
	socket := author.Connect("now")
	defer func() { _ = socket.CloseNow() }()
	for len(posts) < n {
		var requests []int
		for i := range min(100, n-len(posts)) {
			requests = append(requests, socket.Send("post.create", M{"feed": "home", "text": fmt.Sprint(author.ID, len(posts)+i)}))
		}
		for _, request := range requests {
			posts = append(posts, socket.Reply(request).At("data"))
		}
	}
	return newestFirst(posts)
}

func newestFirst(posts []Value) []Value {
	slices.SortFunc(posts, func(a, b Value) int { return strings.Compare(b.At("id").Str(), a.At("id").Str()) })
	return posts
}

func TestInboxWritesFollowTheCostModel(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		fans := testenv.Size(150, 1000)
		importFans(s, "hot", fans)
		importFans(s, "ordinary", 10)
		importLines(s, 1, func(int) string { return `{"user":"never reads","follows":"ordinary"}` })
		for i := range fans {
			actingAs(s, fmt.Sprint("fan", i)).Get("/v1/feeds/home")
		}
		var all, hots []string
		for _, mode := range []struct {
			name   string
			writes int
		}{{"pull", 0}, {"push", 2 * (fans + 10)}, {"auto", 20}} {
			before := feedCounter(t, s, "writes")
			for i, author := range []string{"hot", "ordinary", "hot", "ordinary"} {
				s.Admin().Do("PUT", "/v1/admin/users/"+author, M{"feed_mode": mode.name})
				text := fmt.Sprint(mode.name, i)
				publish(actingAs(s, author), "home", text)
				if all = slices.Insert(all, 0, text); author == "hot" {
					hots = slices.Insert(hots, 0, text)
				}
			}
			s.Settle()
			if writes := feedCounter(t, s, "writes") - before; writes != mode.writes {
				t.Errorf("%s took %d inbox writes, want %d", mode.name, writes, mode.writes)
			}
			awaitTexts(t, actingAs(s, "fan0"), "/v1/feeds/home", all...)
		}
		for i := range fans {
			want := hots
			if i < 10 {
				want = all
			}
			expectTexts(t, actingAs(s, fmt.Sprint("fan", i)), "/v1/feeds/home", want...)
		}
		if rebuilds := feedCounter(t, s, "rebuilds"); rebuilds != fans {
			t.Errorf("%d readers took %d rebuilds", fans, rebuilds)
		}
		expectTexts(t, actingAs(s, "never reads"), "/v1/feeds/home", slices.DeleteFunc(all, func(text string) bool { return slices.Contains(hots, text) })...)
	}, hotFollowers(100))
}

func TestPagingReachesTheFirstPostWhilePostsArrive(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		reader, pushed, pulled := s.User("reader"), s.User("pushed"), s.User("pulled")
		follow(reader, pushed)
		follow(reader, pulled)
		follow(pushed, pulled)
		s.Settle()
		reader.Get("/v1/feeds/home")
		posts := slices.Concat(publishMany(pulled, 40), publishMany(pushed, 200), publishMany(reader, 40), publishMany(pulled, 200), publishMany(pushed, 350))
		s.Settle()
		want := textsOf(newestFirst(posts))
		awaitTexts(t, reader, "/v1/feeds/home?limit=500", want...)

		var got []string
		for cursor, more := "", true; more; {
			page := reader.Get("/v1/feeds/home?limit=61&cursor=" + cursor)
			got, cursor, more = append(got, textsOf(page.At("items").List())...), page.At("next_cursor").Str(), page.At("has_more").Bool()
			publish(pushed, "home", "newer")
			publish(pulled, "home", "newer")
			if len(got) == 4*61 {
				follow(reader, s.User("silent")) // which has the inbox built again
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("\n got %q\nwant %q", got, want)
		}
	}, hotFollowers(1))
}

func TestMassDeletionGivesShortPages(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	reader, author := s.User("reader"), s.User("author")
	follow(reader, author)
	publish(author, "home", "kept")
	head := reader.Get("/v1/feeds/home").At("head").Str()
	posts := publishMany(author, 1300)
	s.Settle()
	Expect(t, reader.Get("/v1/feeds/home/new?since="+head), M{"count": 100})
	socket := author.Connect("now")
	for _, p := range posts {
		socket.Do("post.delete", M{"post": p.At("id")})
	}
	for _, path := range []string{"/v1/feeds/home", "/v1/users/author/posts"} {
		Expect(t, reader.Get(path), M{"items": []M{}, "has_more": true})
		expectTexts(t, reader, path, "kept")
	}
}

func TestAPageOfLargePostsStopsAtAMebibyte(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	author := Start(t).User("author")
	for range 40 {
		publish(author, "home", strings.Repeat("x", 32<<10))
	}
	page := author.Get("/v1/feeds/home")
	if n, all := len(page.At("items").List()), len(author.All("/v1/feeds/home")); n != 32 || all != 40 {
		t.Fatalf("the first page has %d of %d", n, all)
	}
}

// unreadable is a store that cannot read one row while told so.
type unreadable struct {
	timeline.Store
	key     timeline.Key
	failing *atomic.Bool
}

func (u unreadable) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if u.failing.Load() && slices.Contains(keys, u.key) {
		return nil, errors.New("injected failure")
	}
	return u.Store.Get(ctx, keys...)
}

func TestAFailedPullFailsThePage(t *testing.T) {
	t.Parallel()
	var failing atomic.Bool
	s := Start(t, hotFollowers(0), quietLog, func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store {
			return unreadable{store, account.Owner("star").Key("outbox/home"), &failing}
		}
	})
	early, late, star := s.User("early"), s.User("late"), s.User("star")
	follow(early, star)
	follow(late, star)
	early.Get("/v1/feeds/home")
	publish(star, "home", "news")
	failing.Store(true)
	early.Fails("unavailable", "GET", "/v1/feeds/home", nil)
	late.Fails("unavailable", "GET", "/v1/feeds/home", nil)
	failing.Store(false)
	expectTexts(t, early, "/v1/feeds/home", "news")
	expectTexts(t, late, "/v1/feeds/home", "news")
}

func TestFeedsAreWholeWhileTheInboxesAreDown(t *testing.T) {
	t.Parallel()
	inboxes := &faultyInboxes{}
	s := Start(t, inboxes.install, quietLog)
	reader, author := s.User("reader"), s.User("author")
	follow(reader, author)
	expectTexts(t, reader, "/v1/feeds/home")
	inboxes.down.Store(true)
	publish(author, "home", "news")
	expectTexts(t, reader, "/v1/feeds/home", "news")
	inboxes.down.Store(false)
	s.Settle()
	expectTexts(t, reader, "/v1/feeds/home", "news")
}

func TestRebuildsTakeTurns(t *testing.T) {
	t.Parallel()
	var building, most atomic.Int64
	release := make(chan struct{})
	s := Start(t, (&faultyInboxes{onBegin: func() {
		if n := building.Add(1); n > 16 {
			most.Store(n)
		}
		<-release
		building.Add(-1)
	}}).install)
	resume := sync.OnceFunc(func() { close(release) })
	defer resume()
	requests := map[*Socket]int{}
	for i := range 24 {
		socket := s.User(fmt.Sprint("reader", i)).Connect("")
		requests[socket] = socket.Send("feed.list", M{"feed": "home"})
		socket.Do("ping", nil) // the request before it has begun
	}
	testenv.Eventually(t, "rebuilds to begin", func() bool { return building.Load() >= 16 })
	resume()
	for socket, request := range requests {
		if reply := socket.Reply(request); reply.Code() != "" && reply.Code() != "unavailable" {
			t.Fatal(reply)
		}
		Expect(t, socket.Do("feed.list", M{"feed": "home"}), M{"has_more": false})
	}
	if most.Load() > 0 {
		t.Fatalf("%d inboxes were built at once", most.Load())
	}
}

func TestALargeFanOutServesActiveReadersFirstAndHoldsUpNobody(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var mu sync.Mutex
	var treatments []inbox.Treatment
	stalled := make(chan struct{})
	s := Start(t, hotFollowers(1<<20), (&faultyInboxes{onPush: func(users []string, resting inbox.Treatment) int {
		if len(users) == 1 {
			return 0
		}
		<-stalled
		mu.Lock()
		defer mu.Unlock()
		treatments = append(treatments, resting)
		return 1
	}}).install)
	resume := sync.OnceFunc(func() { close(stalled) })
	defer resume()
	expectTreatments := func(want ...inbox.Treatment) {
		t.Helper()
		s.Settle()
		mu.Lock()
		defer mu.Unlock()
		if !slices.Equal(treatments, want) {
			t.Fatalf("resting inboxes were treated %v, want %v", treatments, want)
		}
		treatments = nil
	}
	importFans(s, "large", 10_001)
	last, small := s.User("fan10000"), s.User("small")
	follow(last, small)
	last.Get("/v1/feeds/home")

	publish(s.User("large"), "home", "large")
	publish(small, "home", "small")
	awaitTexts(t, last, "/v1/feeds/home", "small")
	resume()
	expectTreatments(inbox.Skip, inbox.Skip, inbox.Skip, inbox.Feed, inbox.Feed, inbox.Feed)
	Expect(t, last.Get("/v1/feeds/home"), M{"items": []M{{}, {}}})
}

func TestALateFanOutDropsRestingInboxes(t *testing.T) {
	t.Parallel()
	treated := make(chan inbox.Treatment, 1)
	s := Start(t, func(c *Config) { c.Test.ClockBehind = time.Minute }, // so that a post is born late
		(&faultyInboxes{onPush: func(_ []string, resting inbox.Treatment) int { treated <- resting; return 1 }}).install)
	author := s.User("author")
	follow(s.User("reader"), author)
	publish(author, "home", "late")
	if treatment := <-treated; treatment != inbox.Drop {
		t.Fatalf("resting inboxes were treated %v", treatment)
	}
}

func TestAPoisonPostIsParkedAndTheRestGoOn(t *testing.T) {
	t.Parallel()
	var pushes atomic.Int64
	s := Start(t, quietLog, (&faultyInboxes{onPush: func([]string, inbox.Treatment) int {
		if pushes.Add(1) == 1 {
			panic("poison")
		}
		return 0
	}}).install)
	reader, author := s.User("reader"), s.User("author")
	follow(reader, author)
	reader.Get("/v1/feeds/home")
	publish(author, "home", "poison")
	s.Settle()
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"lanes": M{"feed": M{"parked": 1}}})
	publish(author, "home", "sound")
	awaitTexts(t, reader, "/v1/feeds/home", "sound")
}

func TestPostsCommentsAndFriendsHaveWebhooks(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		receiver := receiveWebhooks(t, s)
		alice, bob := s.User("alice"), s.User("bob")
		befriend(alice, bob)
		Expect(t, receiver.await(t, &receiver.accepted, `"user":"bob"`), M{"type": "friend.updated", "data": M{"friend": "alice", "state": "friends"}})
		made := alice.Post("/v1/posts", M{"feed": "moments", "text": "lunch", "visibility": M{"only": []string{"bob"}}})
		Expect(t, receiver.await(t, &receiver.accepted, "post.created"), M{"data": made})
		comment := bob.Post("/v1/posts/"+made.At("id").Str()+"/comments", M{"text": "yum"})
		Expect(t, receiver.await(t, &receiver.accepted, "comment.created"), M{"data": comment})
	})
}

func TestDeletingAPostErasesItsLikesAndComments(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var store timeline.Store
	s := Start(t, func(c *Config) {
		c.Test.WrapStore = func(opened timeline.Store) timeline.Store { store = opened; return opened }
	})
	author := s.User("author")
	id := author.Post("/v1/posts", M{"feed": "home", "client_id": "secret", "text": "secret"}).At("id").Str()
	socket := author.Connect("")
	socket.Do("like.add", M{"post": id})
	for i := range 300 {
		socket.Do("comment.add", M{"post": id, "client_id": fmt.Sprint("secret", i), "text": "secret"})
	}
	socket.Do("post.delete", M{"post": id})
	s.Settle()
	err := store.Walk(t.Context(), "", func(key timeline.Key, value []byte) error {
		if row := fmt.Sprintf("%s %s", key, value); strings.Contains(row, "secret") || strings.Contains(row, id) && (key.IsLookup() || key.IsEvent()) && !key.Partition.Owner().IsShard() {
			return fmt.Errorf("%q is left", row)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
