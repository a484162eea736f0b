package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
)

// A world is a server, and a proxy through which users reach it.
type world struct {
	t      *testing.T
	ctx    context.Context
	server *servertest.Server
	proxy  *testproxy.Proxy
	admin  *client.Admin
}

func newWorld(t *testing.T, options ...servertest.Option) *world {
	t.Parallel()
	s := servertest.Start(t, options...)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &world{t, ctx, s, testproxy.Start(t, strings.TrimPrefix(s.URL, "http://")), client.NewAdmin(s.URL, servertest.AdminKey)}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) connectWith(tokens client.TokenFunc, cursor string, options ...client.Option) *client.Conn {
	w.t.Helper()
	conn, err := client.New("http://"+w.proxy.Address(), tokens, options...).Connect(w.ctx, cursor)
	w.check(err)
	w.t.Cleanup(conn.Close)
	return conn
}

func (w *world) connect(user string, options ...client.Option) *client.Conn {
	w.t.Helper()
	return w.connectWith(w.admin.Tokens(user), "now", options...)
}

// send writes the texts of the numbers from first up to end, past the proxy.
func (w *world) send(from, to string, first, end int) {
	w.t.Helper()
	sender := client.New(w.server.URL, w.admin.Tokens(from))
	for i := first; i < end; i++ {
		_, err := sender.Send(w.ctx, client.Draft{To: to, Text: strconv.Itoa(i)})
		w.check(err)
	}
}

// until returns the first update that matches.
func (w *world) until(conn *client.Conn, matches func(client.Update) bool) client.Update {
	w.t.Helper()
	for {
		update, err := conn.Next(w.ctx)
		if w.check(err); matches(update) {
			return update
		}
	}
}

// expect reads until the texts from first up to end have come, each once and in order, and returns the cursor.
func (w *world) expect(conn *client.Conn, first, end int) string {
	w.t.Helper()
	return w.until(conn, func(update client.Update) bool {
		for _, event := range update.Events {
			if event.Message == nil || event.Message.Text != strconv.Itoa(first) {
				w.t.Fatalf("%s got %s %s, want the text %d", conn.User(), event.Type, event.Data, first)
			}
			first++
		}
		return first >= end
	}).Cursor
}

func caughtUp(u client.Update) bool { return u.CaughtUp }
func offline(u client.Update) bool  { return u.Offline != nil }

func TestRandomCutsLoseAndRepeatNothing(t *testing.T) {
	testenv.Slow(t)
	w := newWorld(t, servertest.Sharded)
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	alice, bob := w.connect("alice", client.WithHeartbeat(100*time.Millisecond)), w.connect("bob", client.WithHeartbeat(100*time.Millisecond))

	const messages, wantCuts = 200, 10
	var cuts atomic.Int32
	untilCut := random.IntN(20)
	w.proxy.SetFilter(func(_ bool, piece []byte) testproxy.Verdict {
		// A silent handshake only costs the test the dial's timeout.
		greeting := strings.Contains(string(piece), "HTTP/1.1") || strings.Contains(string(piece), `"cursor"`)
		if untilCut--; untilCut > 0 || cuts.Load() == wantCuts {
			return testproxy.Pass
		}
		untilCut = random.IntN(30)
		if cuts.Add(1); greeting || random.IntN(2) == 0 {
			return testproxy.Reset
		}
		return testproxy.LoseAnswer
	})
	var queued []*client.Pending
	for i := range messages {
		queued = append(queued, alice.Enqueue(client.Draft{To: "bob", Text: strconv.Itoa(i)}))
	}
	w.expect(bob, 0, messages)
	w.expect(alice, 0, messages)
	for i, pending := range queued {
		message, err := pending.Wait(w.ctx)
		if w.check(err); message.Seq != int64(i+1) {
			t.Fatalf("message %d has seq %d", i, message.Seq)
		}
	}
	w.send("alice", "bob", messages, messages+1) // a repeat would come before this
	w.expect(bob, messages, messages+1)
	if cuts.Load() != wantCuts {
		t.Errorf("only %d cuts were made", cuts.Load())
	}
}

func TestQueuedMessagesKeepTheirOrderUnderARateLimit(t *testing.T) {
	testenv.Slow(t)
	w := newWorld(t, func(c *servertest.Config) { c.RateLimit = 20 })
	alice, bob := w.connect("alice"), w.connect("bob")
	var burst sync.WaitGroup
	for range 200 {
		burst.Go(func() {
			if err := alice.SendTyping(w.ctx, client.DirectConv("alice", "bob")); err != nil {
				t.Error(err)
			}
		})
	}
	burst.Wait()
	for i := range 20 {
		draft := client.Draft{To: "bob", Text: strconv.Itoa(i)}
		if i%2 == 0 {
			draft.To, draft.Conv = "", "conv:alice:bob"
		}
		alice.Enqueue(draft)
		if i == 10 {
			defer func(refused *client.Pending) {
				if _, err := refused.Wait(w.ctx); !errors.Is(err, client.ErrInvalid) {
					t.Errorf("an empty message: %v", err)
				}
			}(alice.Enqueue(client.Draft{To: "bob"}))
		}
	}
	w.expect(bob, 0, 20)
}

func TestAReaderThatFallsBehindMissesNothing(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob")
	for i := range 150 {
		_, err := bob.Send(w.ctx, client.Draft{To: "bob", Text: strconv.Itoa(i)}) // answered although nobody reads
		w.check(err)
	}
	for i := 150; i < 300; i++ {
		bob.Enqueue(client.Draft{To: "bob", Text: strconv.Itoa(i)})
	}
	w.expect(bob, 0, 300)
}

func TestAStoredCursorResumes(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob")
	w.send("alice", "bob", 0, 3)
	cursor := w.expect(bob, 0, 3)
	bob.Close()
	if _, err := bob.Enqueue(client.Draft{To: "alice", Text: "late"}).Wait(w.ctx); !errors.Is(err, client.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	w.send("alice", "bob", 3, 6)
	w.expect(w.connectWith(w.admin.Tokens("bob"), cursor), 3, 6)

	if _, err := client.New(w.server.URL, w.admin.Tokens("alice")).Connect(w.ctx, cursor); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("another user's cursor: %v", err)
	}
}

func TestAnExpiredCursorResets(t *testing.T) {
	w := newWorld(t, func(c *servertest.Config) { c.SyncRetention = 300 * time.Millisecond })
	bob := w.connect("bob")
	cursor := w.until(bob, caughtUp).Cursor
	w.send("alice", "bob", 0, 3)
	testenv.Eventually(t, "the cursor to expire", func() bool {
		_, err := bob.Sync(w.ctx, client.Paging{Cursor: cursor}, 0)
		return errors.Is(err, client.ErrCursorExpired)
	})
	w.server.Settle()
	again := w.connectWith(w.admin.Tokens("bob"), cursor)
	if update, err := again.Next(w.ctx); !update.Reset || update.Cursor == cursor {
		t.Fatalf("got %+v, %v", update, err)
	}
	w.send("alice", "bob", 3, 4)
	w.expect(again, 3, 4)
}

func TestASilentLinkIsReplaced(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob", client.WithHeartbeat(50*time.Millisecond))
	w.until(bob, caughtUp)
	w.proxy.Cut(testproxy.Swallow)
	w.send("alice", "bob", 0, 1)
	w.until(bob, offline)
	w.proxy.Mend()
	w.expect(bob, 0, 1)
}

func TestTokensAreRenewedInPlace(t *testing.T) {
	testenv.Slow(t)
	w := newWorld(t)
	expired := make(chan struct{})
	var once sync.Once
	bob := w.connectWith(func(ctx context.Context) (string, error) {
		ttl := time.Hour
		once.Do(func() { ttl = 6 * time.Second; time.AfterFunc(ttl+time.Second/2, func() { close(expired) }) })
		token, err := w.admin.IssueToken(ctx, "bob", ttl)
		return token.Token, err
	}, "now")
	<-expired
	w.send("alice", "bob", 0, 1)
	if update := w.until(bob, func(u client.Update) bool { return offline(u) || len(u.Events) > 0 }); offline(update) {
		t.Error(update.Offline)
	}
}

func TestARevokedTokenIsReplacedIfItCanBe(t *testing.T) {
	testenv.Slow(t)
	w := newWorld(t)
	token, err := w.admin.IssueToken(w.ctx, "bob", 0)
	w.check(err)
	renewing, static := w.connect("bob"), w.connectWith(client.StaticToken(token.Token), "now")
	overHTTP := client.New(w.server.URL, w.admin.Tokens("bob"))
	_, err = overHTTP.GetUser(w.ctx, "bob")
	w.check(err)

	w.check(w.admin.Revoke(w.ctx, "bob"))
	w.until(renewing, offline)
	w.send("alice", "bob", 0, 1)
	w.expect(renewing, 0, 1)
	_, err = overHTTP.GetUser(w.ctx, "bob")
	w.check(err)
	if err := end(w.ctx, static); !errors.Is(err, client.ErrUnauthorized) {
		t.Errorf("with only the revoked token: %v", err)
	}
}

func end(ctx context.Context, conn *client.Conn) (err error) {
	for err == nil {
		_, err = conn.Next(ctx)
	}
	return err
}

func TestABanEndsTheConnection(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob")
	_, err := w.admin.PutUser(w.ctx, "bob", client.UserEdit{Banned: new(true)})
	w.check(err)
	if err := end(w.ctx, bob); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("Next: %v", err)
	}
	if _, err := bob.Send(w.ctx, client.Draft{To: "bob", Text: "hello"}); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("Send: %v", err)
	}
}

func TestPresenceIsWatchedAcrossLinks(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob")
	w.send("alice", "bob", 0, 1)
	if presence, err := bob.WatchPresence(w.ctx, "alice"); err != nil || len(presence) != 1 || presence[0].Online {
		t.Fatalf("got %+v, %v", presence, err)
	}
	w.proxy.Cut(testproxy.Reset)
	w.send("alice", "bob", 1, 2)
	w.until(bob, offline)
	w.proxy.Mend()
	alice := w.connect("alice")
	w.until(bob, func(u client.Update) bool {
		return len(u.Presence) == 1 && u.Presence[0].User == "alice" && u.Presence[0].Online
	})
	w.check(alice.SendTyping(w.ctx, "conv:alice:bob"))
	if typing := w.until(bob, func(u client.Update) bool { return u.Typing != nil }).Typing; typing.User != "alice" {
		t.Errorf("got %+v", typing)
	}
}

func TestBadRequestsFailWithoutCostingTheLink(t *testing.T) {
	w := newWorld(t)
	bob := w.connect("bob")
	deep := strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40)
	for name, c := range map[string]struct {
		draft client.Draft
		want  client.Code
	}{
		"over a frame":   {client.Draft{To: "bob", Text: strings.Repeat("x", 300<<10)}, client.ErrTooLarge},
		"too deep":       {client.Draft{To: "bob", Custom: json.RawMessage(deep)}, client.ErrInvalid},
		"lone surrogate": {client.Draft{To: "bob", Custom: json.RawMessage(`{"a":"\ud800"}`)}, client.ErrInvalid},
		"nobody":         {client.Draft{To: "nobody", Text: "hello"}, client.ErrNotFound},
	} {
		if _, err := bob.Send(w.ctx, c.draft); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want)
		}
	}
	w.send("alice", "bob", 0, 1)
	if update := w.until(bob, func(u client.Update) bool { return offline(u) || len(u.Events) > 0 }); offline(update) {
		t.Error(update.Offline)
	}
}

func TestAwkwardIDsSurviveThePath(t *testing.T) {
	w := newWorld(t)
	me := client.New(w.server.URL, w.admin.Tokens("m:e%"))
	for _, id := range []string{"auth0|5f7c", "a@b.co", "eu-west-1:9f2e", "张三", "a/b", "/", "{user}", "50% ?#+", "null"} {
		_, err := w.admin.PutUser(w.ctx, id, client.UserEdit{})
		w.check(err)
		sent, err := me.Send(w.ctx, client.Draft{To: id, Text: "<&>"})
		w.check(err)
		page, err := w.admin.ActAs(id).Messages(w.ctx, client.DirectConv(id, "m:e%"), client.MessageQuery{After: new(int64)})
		w.check(err)
		users, err := me.GetUsers(w.ctx, id)
		w.check(err)
		if got, want := fmt.Sprint(page.Items[0].Conv, page.Items[0].Text, users[0].ID), fmt.Sprint(sent.Conv, "<&>", id); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if err := me.Block(w.ctx, ".."); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("a user of ..: %v", err)
	}
}
