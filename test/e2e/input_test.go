package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestBadInputGetsItsErrorAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	socket := alice.Connect("")
	attachments := func(n int) string {
		return strings.TrimSuffix(strings.Repeat(`{"url":"https://example.com/a"},`, n), ",")
	}
	for _, bad := range []struct{ fields, code, names string }{
		{`"text":"x","txet":1`, "invalid", "txet"},
		{`"Text":"x"`, "invalid", "Text"},
		{`"text":5`, "invalid", "text"},
		{`"text":"a","text":"b"`, "invalid", "text"},
		{`"text":"x",`, "invalid", "malformed"},
		{"\"text\":\"\xff\"", "invalid", "UTF-8"},
		{`"text":"\ud800"`, "invalid", "surrogate"},
		{`"custom":{"a":"\udc00"}`, "invalid", "custom"},
		{`"text":""`, "invalid", "text"},
		{`"text":"x","conv":"conv:alice:alice"`, "invalid", "conv"},
		{`"text":"x","client_id":""`, "invalid", "client_id"},
		{`"text":"x","client_id":"` + strings.Repeat("c", 129) + `"`, "invalid", "client_id"},
		{`"text":"x","reply_to":7`, "invalid", "reply_to"},
		{`"text":"x","reply_to":-1`, "invalid", "reply_to"},
		{`"text":"x","mentions":["bob"]`, "invalid", "bob"},
		{`"custom":[]`, "invalid", "custom"},
		{`"custom":` + strings.Repeat(`{"a":`, 32) + "1" + strings.Repeat("}", 32), "invalid", "32 deep"},
		{`"custom":` + strings.Repeat("[", 100_000), "invalid", "32 deep"},
		{`"attachments":[{"url":"javascript:alert(1)"}]`, "invalid", "url"},
		{`"attachments":[{"url":"//example.com/a"}]`, "invalid", "url"},
		{`"attachments":[` + attachments(21) + `]`, "invalid", "20"},
		{`"text":"` + strings.Repeat("x", 32<<10+1) + `"`, "too_large", "32 KiB"},
		{`"custom":{"a":"` + strings.Repeat("x", 16<<10-7) + `"}`, "too_large", "16 KiB"},
	} {
		data := `{"to":"alice",` + bad.fields + `}`
		overHTTP := alice.Fails(bad.code, "POST", "/v1/messages", data)
		socket.SendRaw(`{"id":77,"op":"message.send","data":` + data + `}`)
		reply := socket.Reply(77)
		if reply.Code() != bad.code || !strings.Contains(overHTTP, bad.names) || !strings.Contains(reply.String(), bad.names) {
			t.Errorf("%.60s gave %q and %s, want %s naming %s", bad.fields, overHTTP, reply, bad.code, bad.names)
		}
	}
	for _, frame := range []string{"", "nonsense", "[]", `{"id":{},"op":"ping"}`, `{"op":"no.such"}`} {
		socket.SendRaw(frame)
		Expect(t, socket.Reply(0), M{"id": nil, "error": M{"code": "invalid"}})
	}
	if err := socket.Write(t.Context(), websocket.MessageBinary, []byte("{}")); err != nil {
		t.Fatal(err)
	}
	Expect(t, socket.Reply(0), M{"error": M{"code": "invalid"}})
	for _, query := range []string{"limit=x", "limit=-1", "wait=-1", "wait=NaN", "limt=5", "cursor=%ff", "limit=1&limit=2"} {
		alice.Fails("invalid", "GET", "/v1/sync?"+query, nil)
	}
	alice.Fails("not_found", "GET", "/v1/nothing", nil)

	// The limits themselves are allowed, and these are the first messages.
	socket.Do("message.send", M{"to": "alice", "text": strings.Repeat("x", 32<<10)})
	alice.Post("/v1/messages", `{"to":"alice","custom":{"a":"`+strings.Repeat("x", 16<<10-8)+`"},"attachments":[`+attachments(20)+`]}`)
	Expect(t, alice.Post("/v1/messages", `{"to":"alice","custom":`+strings.Repeat(`{"a":`, 31)+"1"+strings.Repeat("}", 32)), M{"seq": 3})
}

func TestAFrameOrBodyMayBe256KiB(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	padded := func(json string, size int) string { return json + strings.Repeat(" ", size-len(json)) }
	alice.Post("/v1/messages", padded(`{"to":"alice","text":"x"}`, 256<<10))
	alice.Fails("too_large", "POST", "/v1/messages", padded(`{"to":"alice","text":"x"}`, 256<<10+1))

	socket, bystander := alice.Connect("now"), alice.Connect("now")
	socket.SendRaw(padded(`{"id":9,"op":"ping"}`, 256<<10))
	Expect(t, socket.Reply(9), M{"data": M{}})
	socket.SendRaw(padded(`{"id":9,"op":"ping"}`, 256<<10+1))
	Expect(t, socket.Reply(0), M{"error": M{"code": "too_large"}})
	expectClose(t, socket, 1009)
	bystander.Do("ping", nil)
}

func TestWritesAreRateLimitedPerUser(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.RateLimit = 0.001 })
	alice, request := s.User("alice"), M{"to": "alice", "text": "x"}
	socket := alice.Connect("now")
	sendMany(t, socket, "conv:alice:alice", "m", 200)
	if refusal := socket.Try("message.send", request); refusal.Code() != "rate_limited" || refusal.At("error", "retry_after_ms").Int() < 900_000 {
		t.Fatal(refusal)
	}
	if response, _ := alice.Raw("POST", "/v1/messages", request); response.StatusCode != 429 || response.Header.Get("Retry-After") == "" {
		t.Fatal(response)
	}
	alice.Get("/v1/sync")
	s.User("bob").Post("/v1/messages", request)
}

func TestAllowedOriginsGovernCORSAndWebSocket(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) {
		c.AllowedOrigins = []string{"https://app.example.com", "https://*.example.org"}
	})
	for origin, allowed := range map[string]bool{
		"https://app.example.com": true, "https://a.example.org": true, s.URL: true,
		"http://app.example.com": false, "https://app.example.com.example.net": false, "https://example.org": false, "null": false,
	} {
		page := s.Bearer("")
		page.Header = http.Header{"Origin": {origin}, "Access-Control-Request-Method": {"POST"}}
		preflight, _ := page.Raw("OPTIONS", "/v1/messages", nil)
		conn, _, err := websocket.Dial(t.Context(), s.URL+"/v1/ws", &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}})
		if err == nil {
			_ = conn.CloseNow()
		}
		if (preflight.Header.Get("Access-Control-Allow-Origin") == origin) != allowed || (err == nil) != allowed {
			t.Errorf("%s: preflight %v, WebSocket %v", origin, preflight.Header, err)
		}
	}
}

func TestAClientThatStopsReadingHarmsNobodyAndResumesWhole(t *testing.T) {
	testenv.Slow(t)
	for name, slowWrite := range map[string]time.Duration{"patient": time.Hour, "closed": 200 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const total = 500 // 16 MB, more than the kernel's buffers hold
			s := Start(t, func(c *Config) { c.Test.Timing.SlowWrite = slowWrite })
			alice, bob := s.User("alice"), s.User("bob")
			frozen, frozenAt := bob.Connect(""), time.Now()
			for i := range total {
				if say(alice, "conv:alice:bob", fmt.Sprint(i, strings.Repeat("x", 32000))); i == total*3/4 {
					frozenAt = time.Now()
				}
			}
			if name == "patient" {
				expectSeqs(t, frozen.Events(total), 1, total)
				return
			}
			testenv.Eventually(t, "the write to have been slow", func() bool { return time.Since(frozenAt) > slowWrite })
			code, events := frozen.Closed()
			if code != 4408 || len(events) == total {
				t.Fatalf("closed with %d after %d events", code, len(events))
			}
			s.Restart(func(c *Config) { c.Test.Timing.SlowWrite = time.Hour })
			expectSeqs(t, slices.Concat(events, bob.Connect(frozen.Cursor).Events(total-len(events))), 1, total)
		})
	}
}
