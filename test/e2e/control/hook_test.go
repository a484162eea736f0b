package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.uber.org/zap"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const (
	hookSecret, oldHookSecret = "whsec_bmV3IHNlY3JldA==", "whsec_b2xkIHNlY3JldA=="
	history                   = "/v1/conversations/conv:alice:bob/messages"
)

// receiver gives whatever answer it was last told to.
type receiver struct {
	t      *testing.T
	mu     sync.Mutex
	status int
	answer string
	asked  []Value
}

func startReceiver(t *testing.T, ops ...string) (*receiver, Option) {
	r := &receiver{t: t, status: http.StatusOK, answer: "{}"}
	web := httptest.NewServer(r)
	t.Cleanup(web.Close)
	return r, func(c *Config) {
		c.WebhookSecret, c.OldWebhookSecret, c.Log = hookSecret, oldHookSecret, zap.NewNop()
		c.Control = imserver.ControlConfig{HookURL: web.URL, HookOps: ops, HookTimeout: testenv.Patience}
	}
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	for _, secret := range []string{hookSecret, oldHookSecret} {
		verifier, _ := standardwebhooks.NewWebhook(secret)
		if err := verifier.Verify(body, request.Header); err != nil {
			r.t.Errorf("with %s: %v", secret, err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asked = append(r.asked, Parse(r.t, body))
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(r.status)
	_, _ = io.WriteString(w, r.answer)
}

func (r *receiver) answers(status int, answer string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status, r.answer = status, answer
}

func (r *receiver) take() (asked []Value) {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked, r.asked = r.asked, nil
	return asked
}

func TestTheHookAllowsReplacesAndRefuses(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) Option{
		"embedded": func(*testing.T) Option { return func(*Config) {} },
		"cluster":  func(t *testing.T) Option { return Clustered(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hook, option := startReceiver(t, "message.send", "post.create", "file.upload")
			testAnswers(t, hook, Start(t, store(t), option))
		})
	}
}

func testAnswers(t *testing.T, hook *receiver, s *Server) {
	alice := s.User("alice")
	s.User("bob")
	socket := alice.Connect("")
	message := M{"to": "bob", "text": "call 555", "custom": M{"n": 12345678901234567}}
	alice.Post("/v1/messages", message)
	socket.Do("message.edit", M{"conv": "conv:alice:bob", "seq": 1, "custom": nil})
	alice.Do("PATCH", history+"/1", M{"custom": nil})
	alice.Do("PUT", history+"/1/reactions/x", nil)
	const edit = `{"data":{"conv":"conv:alice:bob","custom":null,"seq":1},"op":"message.edit","user":"alice"}`
	want := `[{"data":{"custom":{"n":12345678901234567},"text":"call 555","to":"bob"},"op":"message.send","user":"alice"} ` + edit + " " + edit +
		` {"data":{"conv":"conv:alice:bob","emoji":"x","seq":1,"text":"x"},"op":"reaction.add","user":"alice"}]`
	if asked := fmt.Sprint(hook.take()); asked != want {
		t.Errorf("the hook was asked\n%s, not\n%s", asked, want)
	}

	hook.answers(200, `{"data": {"text": "call ***", "to": "alice"}}`)
	Expect(t, socket.Do("message.send", message), M{"conv": "conv:alice:bob", "seq": 2, "text": "call ***", "custom": message["custom"]})
	Expect(t, alice.Do("PATCH", history+"/1", M{"text": "call 556"}), M{"text": "call ***"})
	hook.answers(200, `{"data": {"custom": {"flagged": true}}}`)
	post := socket.Do("post.create", M{"feed": "home", "text": "hi"})
	Expect(t, post, M{"text": "hi", "custom": M{"flagged": true}})

	for _, c := range []struct {
		status       int
		answer, code string
	}{
		{200, `{"refuse": "no phone numbers", "data": {"text": "x"}}`, "forbidden"}, {200, `{"refuse": ""}`, "forbidden"},
		{200, `{"data": {"text": "` + strings.Repeat("x", 33<<10) + `"}}`, "too_large"}, {200, `{"data": {"custom": 1}}`, "invalid"},
		{500, `{}`, "unavailable"}, {307, `{}`, "unavailable"}, {204, ``, "unavailable"},
		{200, ``, "unavailable"}, {200, `null`, "unavailable"}, {200, `{"refuse": true}`, "unavailable"},
	} {
		hook.answers(c.status, c.answer)
		alice.Fails(c.code, "POST", "/v1/messages", message)
		alice.Fails(c.code, "PATCH", "/v1/posts/"+post.At("id").Str(), M{"text": "edited"})
		Expect(t, socket.Try("message.send", message), M{"error": M{"code": c.code}})
		Expect(t, socket.Try("post.create", M{"feed": "home", "text": "hi"}), M{"error": M{"code": c.code}})
	}
	hook.answers(200, `{"refuse": "no phone numbers"}`)
	hook.take()
	if reason := alice.Fails("forbidden", "POST", "/v1/files?name=555.txt", "555"); reason != "no phone numbers" {
		t.Errorf("the reason is %q", reason)
	}
	Expect(t, actingAs(s, "alice").Post("/v1/messages", message), M{"seq": 3, "text": "call 555"})
	if asked := fmt.Sprint(hook.take()); asked != `[{"data":{"name":"555.txt"},"op":"file.upload","user":"alice"}]` {
		t.Errorf("the hook was asked %s", asked)
	}
	Expect(t, alice.Get("/v1/users/alice/posts"), M{"items": []M{{"text": "hi"}}})
}

func TestAResendIsADuplicateWhateverTheHookSays(t *testing.T) {
	t.Parallel()
	hook, option := startReceiver(t, "message.send", "group.create", "post.create", "comment.add")
	s := Start(t, option)
	alice := s.User("alice")
	socket := alice.Connect("")
	requests := map[string]M{
		"message.send": {"to": "alice", "text": "hi"}, "group.create": {"name": "Order 17"}, "post.create": {"feed": "home", "text": "hi"},
		"comment.add": {"post": alice.Post("/v1/posts", M{"feed": "home", "text": "hi"}).At("id"), "text": "hi"},
	}
	const allow, replace = `{}`, `{"data": {"text": "**", "custom": {"n": 1}}}`
	checked := 0
	for _, op := range s.Operations() {
		request := requests[op.Name]
		if !op.Resendable || request == nil {
			continue
		}
		checked++
		for _, first := range []string{allow, replace} {
			hook.answers(200, first)
			request["client_id"] = first
			stored := socket.Do(op.Name, request)
			for _, now := range []string{allow, replace, `{"data": {"text": "other"}}`, `{"refuse": "no"}`, "no answer"} {
				hook.answers(200, now)
				Expect(t, socket.Do(op.Name, request), M{"id": stored.At("id"), "conv": stored.At("conv"), "text": stored.At("text"), "duplicate": true})
			}
		}
		request["client_id"] = "new"
		Expect(t, socket.Try(op.Name, request), M{"error": M{"code": "unavailable"}})
	}
	if checked == 0 {
		t.Error("no operation is resendable")
	}
}

func TestAnyWriteCanBeHooked(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	var writes []string
	for _, op := range usersOperations(s) {
		if op.Writes() {
			writes = append(writes, session.NameOf(&op))
		}
	}
	hook, option := startReceiver(t, writes...)
	hook.answers(200, `{"refuse": "no"}`)
	s.Restart(option)
	s.User("1")
	// Only a valid request reaches the hook. These need more than their path.
	bodies := map[string]any{
		"message.send": M{"to": "1", "text": "hi"}, "message.append": M{"part": 1}, "conversation.read": M{"seq": 1}, "conversation.delivered": M{"seq": 1},
		"post.create": M{"feed": "home", "text": "hi"}, "comment.add": M{"text": "hi"}, "notice.read": M{"id": "1"},
		"report.create": M{"user": "1", "reason": "spam"}, "device.put": M{"provider": "fcm", "token": "t"},
		"conversation.signal": M{"custom": M{}}, "call.start": M{"to": "1", "device": "d"}, "call.accept": M{"device": "d"}, "call.signal": M{"device": "d", "data": M{}},
	}
	for _, op := range usersOperations(s) {
		if method, path, _ := strings.Cut(parameter.ReplaceAllString(op.Route, "1"), " "); op.Writes() {
			code, asked := alice.Try(method, path, bodies[op.Name]).Code(), hook.take()
			looksUp := op.Context != nil || op.Declaration.SoFar != nil
			// One that looks something up for the hook, or that runs to find a duplicate, may fail on what the request names first.
			if code == "" || code != "forbidden" && !op.Resendable && !looksUp || len(asked) != 1 && !looksUp {
				t.Errorf("%s gave %q, and the hook was asked %s", op.Route, code, asked)
			}
		}
	}
}

func inProcess(timeout time.Duration, hook func(context.Context, imserver.HookRequest) (imserver.HookAnswer, error)) Option {
	return func(c *Config) {
		c.Control, c.Log = imserver.ControlConfig{Hook: hook, HookOps: []string{"message.send"}, HookTimeout: timeout}, zap.NewNop()
	}
}

func TestWritesKeepTheirOrderAndASlowAnswerDelaysNoOthers(t *testing.T) {
	t.Parallel()
	const pipelined = 50
	release := make(chan struct{})
	var answered atomic.Int32
	s := Start(t, Sharded, inProcess(testenv.Patience, func(_ context.Context, r imserver.HookRequest) (answer imserver.HookAnswer, _ error) {
		defer answered.Add(1)
		switch Parse(t, r.Data).At("text").Str() {
		case "slow":
			<-release
		case "refused":
			answer.Refuse = "no"
		}
		return answer, nil
	}))
	alice, bob := s.User("alice"), s.User("bob")
	socket := alice.Connect("")
	socket.Send("message.send", M{"to": "bob", "text": "slow"})
	socket.Send("message.edit", M{"conv": "conv:alice:bob", "seq": 1, "text": "refused"})
	want := []string{"meanwhile", "slow"}
	for i := range pipelined {
		want = append(want, fmt.Sprint(i))
		socket.Send("message.send", M{[]string{"to", "conv"}[i%2]: []string{"bob", "conv:alice:bob"}[i%2], "text": fmt.Sprint(i)})
	}
	unhooked := socket.Send("pin.add", M{"conv": "conv:alice:bob", "seq": pipelined + 2})
	testenv.Eventually(t, "the later answers", func() bool { return answered.Load() == pipelined+1 })

	socket.Do("message.send", M{"to": "alice", "text": "another conversation"})
	socket.Do("conversation.list", nil)
	Expect(t, bob.Post("/v1/messages", M{"to": "alice", "text": "meanwhile"}), M{"seq": 1})
	close(release)
	Expect(t, socket.Reply(unhooked), M{"data": M{"text": want[len(want)-1]}})
	var got []string
	for _, message := range alice.All(history + "?after=0&limit=500") {
		got = append(got, message.At("text").Str())
	}
	if !slices.Equal(got, want) {
		t.Errorf("stored %v", got)
	}
}

func TestAHookThatFails(t *testing.T) {
	t.Parallel()
	end := make(chan struct{})
	defer close(end)
	s := Start(t, inProcess(20*time.Millisecond, func(_ context.Context, r imserver.HookRequest) (imserver.HookAnswer, error) {
		switch Parse(t, r.Data).At("text").Str() {
		case "hangs":
			<-end
		case "panics":
			panic("on purpose")
		}
		return imserver.HookAnswer{Refuse: "an error outweighs this"}, errors.New("on purpose")
	}))
	alice := s.User("alice")
	for _, code := range []string{"unavailable", ""} {
		for _, text := range []string{"hangs", "panics", "errs"} {
			if got := alice.Try("POST", "/v1/messages", M{"to": "alice", "text": text}); got.Code() != code {
				t.Errorf("a hook that %s gave %s, want %q", text, got, code)
			}
		}
		s.Restart(func(c *Config) { c.Control.HookOnFailure = "allow" })
	}
}

func TestHangingUpIsNoWayRoundTheHook(t *testing.T) {
	t.Parallel()
	gone := make(chan struct{})
	s := Start(t, inProcess(testenv.Patience, func(ctx context.Context, r imserver.HookRequest) (answer imserver.HookAnswer, _ error) {
		<-gone
		if strings.Contains(string(r.Data), "555") {
			answer.Refuse = "no phone numbers"
		}
		return answer, ctx.Err()
	}), func(c *Config) { c.Control.HookOnFailure = "allow" })
	alice := s.User("alice")
	s.User("bob")
	socket := alice.Connect("")
	socket.Send("message.send", M{"to": "bob", "text": "555"})
	socket.Send("message.send", M{"to": "bob", "text": "bye"})
	socket.Do("ping", nil)
	_ = socket.CloseNow()
	testenv.Eventually(t, "the connection to end", func() bool { return s.Admin().Get("/v1/admin/status").At("connections").Int() == 0 })
	close(gone)
	testenv.Eventually(t, "a message", func() bool { return alice.Try("GET", history, nil).At("items", 0).Exists() })
	Expect(t, alice.Get(history), M{"items": []M{{"seq": 1, "text": "bye"}}})
}

// BenchmarkSendWithTheHook reports the median time of a send over a socket, without a hook and with one on
// loopback that answers at once. The two take turns, so that both meet the same machine.
func BenchmarkSendWithTheHook(b *testing.B) {
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") }))
	defer web.Close()
	sockets, times := map[string]*Socket{}, map[string][]time.Duration{}
	for name, flags := range map[string][]string{"plain": nil, "hooked": {"--hook-url", web.URL, "--hook-ops", "message.send", "--webhook-secret", hookSecret}} {
		s := startProcess(b, flags...)
		s.User("bob")
		sockets[name] = withRights(s.Server, "alice", []string{"message.send"}).Connect("now")
	}
	for b.Loop() {
		for name, socket := range sockets {
			began := time.Now()
			socket.Do("message.send", M{"to": "bob", "text": "hello"})
			times[name] = append(times[name], time.Since(began))
		}
	}
	for name, all := range times {
		slices.Sort(all)
		b.ReportMetric(float64(all[len(all)/2].Microseconds()), name+"-median-µs")
	}
}
