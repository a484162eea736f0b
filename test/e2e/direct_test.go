package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func say(from *Client, conv, text string) Value {
	return from.Post("/v1/messages", M{"conv": conv, "text": text})
}

func messagesPath(conv string) string { return Path("/v1/conversations/%s/messages", conv) }

func seqsOf(items []Value) (seqs []int) {
	for _, item := range items {
		seqs = append(seqs, item.At("seq").Int())
	}
	return seqs
}

func expectSeqs(t *testing.T, items []Value, from, to int) {
	t.Helper()
	want := []int{from}
	for step := max(min(to-from, 1), -1); from != to; want = append(want, from) {
		from += step
	}
	if got := seqsOf(items); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("got seqs %v, want %v", got, want)
	}
}

// sendMany pipelines n messages with client IDs and texts of "<prefix>0", "<prefix>1"…, and waits for the acks.
func sendMany(t *testing.T, socket *Socket, conv, prefix string, n int) {
	t.Helper()
	var ids []int
	for i := range n {
		ids = append(ids, socket.Send("message.send", M{"conv": conv, "client_id": fmt.Sprint(prefix, i), "text": fmt.Sprint(prefix, i)}))
	}
	for _, id := range ids {
		if reply := socket.Reply(id); reply.Code() != "" {
			t.Error(reply)
		}
	}
}

func TestAMessageReachesEveryDevice(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		phone, laptop, bobs := alice.Connect(""), alice.Connect(""), bob.Connect("")
		sent := phone.Do("message.send", M{"to": "bob", "client_id": "c1", "text": "在吗？🙂 <b>\"x\"\\\n"})
		Expect(t, sent, M{"conv": "conv:alice:bob", "seq": 1, "version": 1, "from": "alice", "client_id": "c1", "text": "在吗？🙂 <b>\"x\"\\\n", "recalled": nil, "duplicate": nil})
		if !regexp.MustCompile(`^\d{19} \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`).MatchString(sent.At("id").Str() + " " + sent.At("created_at").Str()) {
			t.Fatal(sent)
		}
		event := M{"seq": 1, "type": "message.created", "data": sent}
		for _, device := range []*Socket{phone, laptop, bobs, bob.Connect("")} {
			Expect(t, device.Event(), event)
		}
		Expect(t, bob.Get("/v1/sync"), M{"items": []M{event}, "has_more": false})
		Expect(t, bob.Get(messagesPath("conv:alice:bob")), M{"items": []Value{sent}, "users": M{"alice": M{"name": ""}}})
	})
}

func TestCustomComesBackAsSent(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, custom := s.User("alice"), `{"z":12345678901234567890123.10,"a":[1e400,null,{}]}`
		alice.Post("/v1/messages", `{"to":"alice","custom":`+custom+`}`)
		alice.Do("PATCH", messagesPath("conv:alice:alice")+"/1", M{"text": "now with text"})
		if _, body := alice.Raw("GET", messagesPath("conv:alice:alice"), nil); !strings.Contains(string(body), `"custom":`+custom) {
			t.Fatalf("%s", body)
		}
	})
}

func TestConcurrentPipelinedSendersShareOneOrder(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		const conv, senders, each = "conv:alice:bob", 4, 150 // past the first bucket
		users := []*Client{s.User("alice"), s.User("bob")}
		live := users[1].Connect("")
		var sending sync.WaitGroup
		for i := range senders {
			socket := users[i%2].Connect("now")
			sending.Go(func() { sendMany(t, socket, conv, fmt.Sprint(i, "-"), each) })
		}
		live.Events(100)
		late := users[0].Connect("") // whose catch-up races the live traffic
		sending.Wait()

		history := users[0].All(messagesPath(conv) + "?after=0&limit=500")
		expectSeqs(t, history, 1, senders*each)
		next, lastID := map[string]int{}, ""
		for _, m := range history {
			sender, _, _ := strings.Cut(m.At("text").Str(), "-")
			Expect(t, m, M{"text": fmt.Sprint(sender, "-", next[sender])})
			if next[sender]++; m.At("id").Str() <= lastID {
				t.Fatalf("id did not rise at %s", m)
			}
			lastID = m.At("id").Str()
		}
		for skipped, events := range map[int][]Value{0: late.Events(len(history)), 100: live.Events(len(history) - 100)} {
			for i, event := range events {
				Expect(t, event, M{"seq": skipped + i + 1, "data": history[skipped+i]})
			}
		}
	})
}

func TestAResendMakesNothingNewEvenAfterARestart(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, request := s.User("alice"), s.User("bob"), M{"to": "bob", "client_id": "c1", "text": "once"}
		first := alice.Post("/v1/messages", request)
		s.Restart()
		again := alice.Post("/v1/messages", request)
		Expect(t, again, first)
		Expect(t, again, M{"duplicate": true})
		alice.Fails("conflict", "POST", "/v1/messages", M{"to": "bob", "client_id": "c1", "text": "other"})

		// A client_id is scoped to its sender and its conversation.
		Expect(t, bob.Post("/v1/messages", M{"to": "alice", "client_id": "c1", "text": "once"}), M{"seq": 2, "duplicate": nil})
		Expect(t, alice.Post("/v1/messages", M{"to": "alice", "client_id": "c1", "text": "once"}), M{"conv": "conv:alice:alice", "duplicate": nil})
		s.Settle()
		expectSeqs(t, bob.All("/v1/sync"), 1, 2)
		expectSeqs(t, alice.All("/v1/sync"), 1, 3)
	})
}

func TestHistoryPagesBothWays(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		const conv = "conv:alice:bob"
		alice, bob, path := s.User("alice"), s.User("bob"), messagesPath(conv)
		Expect(t, alice.Get(path), M{"items": []M{}, "has_more": false})
		sendMany(t, alice.Connect("now"), conv, "m", 600)

		expectSeqs(t, bob.Get(path).At("items").List(), 600, 551)
		expectSeqs(t, bob.Get(path+"?limit=9999").At("items").List(), 600, 101)
		expectSeqs(t, bob.All(path+"?limit=97"), 600, 1)
		expectSeqs(t, bob.All(path+"?limit=97&after=0"), 1, 600)
		expectSeqs(t, bob.All(path+"?before=514&limit=200"), 513, 1)
		expectSeqs(t, bob.All(path+"?after=505&before=520&limit=4"), 506, 519)
		Expect(t, bob.Get(path+"?before=1"), M{"items": []M{}, "has_more": false})
		Expect(t, bob.Get(path+"?before=3&limit=2"), M{"has_more": false})

		tail := bob.Get(path + "?after=600").At("next_cursor").Str()
		say(alice, conv, "new")
		Expect(t, bob.Get(path+"?cursor="+tail), M{"items": []M{{"seq": 601}}, "has_more": false})
		alice.Fails("invalid", "GET", path+"?cursor="+tail, nil)
		bob.Fails("invalid", "GET", "/v1/sync?cursor="+tail, nil)
		alice.Fails("invalid", "GET", "/v1/sync?cursor="+bob.Get("/v1/sync").At("next_cursor").Str(), nil)
	})
}

func TestAPageIsCappedInBytes(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice := s.User("alice")
		for range 40 {
			say(alice, "conv:alice:alice", strings.Repeat("x", 32<<10))
		}
		s.Settle()
		for _, path := range []string{messagesPath("conv:alice:alice") + "?after=0", "/v1/sync"} {
			if _, body := alice.Raw("GET", path, nil); len(body) > 1100<<10 {
				t.Fatalf("%s gave %d bytes", path, len(body))
			}
			expectSeqs(t, alice.All(path), 1, 40)
		}
	})
}

func TestAwkwardUserIDs(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		me := s.User("m")
		for id, conv := range map[string]string{
			"auth0|5f7c": "conv:auth0|5f7c:m", "a@b.co": "conv:a@b.co:m", "eu-west-1:9f2e": "conv:eu-west-1%3A9f2e:m", "张三": "conv:m:张三",
			"a/b": "conv:a/b:m", "/": "conv:/:m", "%3A": "conv:%253A:m", ":": "conv:%3A:m", "M": "conv:M:m", "a b+?#": "conv:a b+?#:m",
			`"\`: `conv:"\:m`, "../x": "conv:../x:m", strings.Repeat("z", 128): "conv:m:" + strings.Repeat("z", 128),
		} {
			other := s.User(id)
			Expect(t, me.Post("/v1/messages", M{"to": id, "text": "hi"}), M{"conv": conv, "seq": 1})
			Expect(t, say(other, conv, "hello"), M{"from": id, "seq": 2})
			Expect(t, other.Get(Path("/v1/conversations/%s", conv)), M{"peer": "m", "last_seq": 2})
			expectSeqs(t, other.Connect("").Events(2), 1, 2)
		}
		for _, id := range []string{".", "..", "a\x00b", "a\u0085", strings.Repeat("z", 129)} {
			me.Fails("invalid", "POST", "/v1/messages", M{"to": id, "text": "hi"})
			s.Admin().Fails("invalid", "POST", "/v1/admin/tokens", M{"user": id})
		}
		for _, conv := range []string{"conv:m:a@b.co", "conv:m", "conv:eu-west-1:9f2e:m", "conv:%3a:m", "conv::m", "group:01", "sync:m"} {
			me.Fails("invalid", "GET", messagesPath(conv), nil)
		}
	})
}

func TestAnOutsiderIsRefused(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, eve := s.User("alice"), s.User("eve")
		s.User("bob")
		say(alice, "conv:alice:bob", "secret")
		group := alice.Post("/v1/groups", M{"members": []string{"bob"}}).At("conv").Str()
		for _, conv := range []string{"conv:alice:bob", group} {
			eve.Fails("forbidden", "POST", "/v1/messages", M{"conv": conv, "text": "hi"})
			for route, body := range map[string]any{
				"GET ": nil, "PATCH ": M{"muted": true}, "GET /messages": nil, "PATCH /messages/1": M{"text": "x"}, "DELETE /messages/1": nil,
				"PUT /messages/1/reactions/x": nil, "POST /read": M{"seq": 1}, "POST /delivered": M{"seq": 1}, "POST /typing": nil,
				"GET /members": nil, "PUT /members/eve": nil, "DELETE /members/bob": nil,
			} {
				method, path, _ := strings.Cut(route, " ")
				eve.Fails("forbidden", method, Path("/v1/conversations/%s", conv)+path, body)
			}
		}
		eve.Fails("not_found", "POST", "/v1/messages", M{"to": "nobody", "text": "hi"})
		eve.Fails("not_found", "GET", messagesPath("group:1"), nil)
		s.Settle()
		Expect(t, eve.Get("/v1/sync"), M{"items": []M{}})
	})
}

func TestALongPollEndsWithAnEventOrItsWait(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		empty := bob.Get("/v1/sync?cursor=now&wait=0.05")
		Expect(t, empty, M{"items": []M{}, "has_more": false})

		socket, began := bob.Connect("now"), time.Now()
		poll := socket.Send("sync", M{"cursor": empty.At("next_cursor"), "wait": 55})
		socket.Do("ping", nil)
		say(alice, "conv:alice:bob", "wake up")
		Expect(t, socket.Reply(poll), M{"data": M{"items": []M{{"data": M{"text": "wake up"}}}}})

		poll = socket.Send("sync", M{"cursor": "now", "wait": 55})
		socket.Do("ping", nil)
		s.Restart()
		Expect(t, socket.Reply(poll), M{"data": M{"items": []M{}}})
		if time.Since(began) > 50*time.Second {
			t.Fatal("a poll ran to the end of its wait")
		}
	})
}
