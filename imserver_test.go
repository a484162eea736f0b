package imserver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

func open(t *testing.T, config imserver.Config) *imserver.Server {
	t.Helper()
	server, err := imserver.New(t.Context(), config)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, server.Close()) })
	return server
}

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*imserver.Error](err); ok {
		return string(refusal.Code)
	}
	return ""
}

func TestTwoServersOfTheZeroConfigShareNothingAndLetNobodyIn(t *testing.T) {
	t.Parallel()
	one, other := open(t, imserver.Config{}), open(t, imserver.Config{})
	testenv.Must(t, one.Call(t.Context(), "", "PUT /v1/admin/users/ann", nil, nil))
	if err := other.Call(t.Context(), "", "GET /v1/admin/users/ann", nil, nil); codeOf(err) != "not_found" {
		t.Errorf("the other server gave %v", err)
	}
	for key, want := range map[string]int{one.AdminKey(): http.StatusOK, other.AdminKey(): http.StatusUnauthorized, "": http.StatusUnauthorized} {
		request, response := httptest.NewRequest(http.MethodGet, "/v1/admin/status", nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+key)
		one.ServeHTTP(response, request)
		if response.Code != want {
			t.Errorf("the key %q gave %d, want %d", key, response.Code, want)
		}
	}
	testenv.Must(t, one.Close())
	if err := one.Call(t.Context(), "", "GET /v1/admin/status", nil, nil); codeOf(err) != "unavailable" {
		t.Errorf("a closed server gave %v", err)
	}
}

func TestCallRunsAnyOperation(t *testing.T) {
	t.Parallel()
	server, ctx := open(t, imserver.Config{}), t.Context()
	testenv.Must(t, server.Call(ctx, "", "POST /v1/admin/import", strings.NewReader(`{"user":"ann"}`), nil))
	var file struct{ URL string }
	testenv.Must(t, server.Call(ctx, "ann", "POST /v1/files?name=a.txt", strings.NewReader("content"), &file))
	var content bytes.Buffer
	testenv.Must(t, server.Call(ctx, "", "GET "+file.URL, nil, &content))
	if content.String() != "content" {
		t.Errorf("the file came back as %q", &content)
	}
	for op, want := range map[string]string{"message.send": "invalid", "message.sned": "not_found", "token.refresh": "not_found", "GET /nowhere": "not_found"} {
		if err := server.Call(ctx, "ann", op, nil, nil); codeOf(err) != want {
			t.Errorf("%s gave %v, want %s", op, err, want)
		}
	}
}

func TestAProgramsOwnTokensWorkUnderAPrefixOnBothTransports(t *testing.T) {
	t.Parallel()
	const odd = "a/b 张"
	server := open(t, imserver.Config{Authenticate: func(_ context.Context, token string) (session.Identity, error) {
		switch token {
		case "good":
			return session.Identity{User: odd}, nil
		case "outage":
			return session.Identity{}, timeline.ErrUnavailable
		}
		return session.Identity{}, errors.New("a secret of the program's")
	}})
	site := httptest.NewServer(http.StripPrefix("/im", server))
	defer site.Close()
	through := At(t, site.URL+"/im")

	user := through.Bearer("good")
	socket := user.Connect("")
	user.Post("/v1/messages", M{"to": odd, "text": "hi"})
	Expect(t, socket.Event(), M{"data": M{"from": odd, "text": "hi"}})
	Expect(t, user.Get(Path("/v1/users/%s", odd)), M{"id": odd})
	if said := through.Bearer("bad").Fails("unauthorized", http.MethodGet, "/v1/sync", nil); strings.Contains(said, "secret") {
		t.Errorf("the client was told %q", said)
	}
	through.Bearer("outage").Fails("unavailable", http.MethodGet, "/v1/sync", nil)
	testenv.Must(t, server.Call(t.Context(), "", Path("PUT /v1/admin/users/%s", odd), M{"banned": true}, nil))
	user.Fails("forbidden", http.MethodGet, "/v1/sync", nil)
}

func TestAProgramsKindReachesClientsOnTheSameCursor(t *testing.T) {
	testenv.OnEveryStore(t)
	type order struct {
		Customer string `json:"customer"`
	}
	var declared sync.Map // of each node's server to its timelines
	EachStore(t, func(t *testing.T, s *Server) {
		found, _ := declared.Load(s.Server)
		orders, ann := found.(*timeline.Timelines[order]), s.User("ann")
		socket := ann.Connect("")
		ann.Post("/v1/messages", M{"to": "ann", "text": "first"})
		Expect(t, socket.Event(), M{"seq": 1, "type": "message.created"})
		for i := range 4 { // some of which the other node writes
			_, err := orders.Append(t.Context(), fmt.Sprint("order-", i), "c1", order{"ann"})
			testenv.Must(t, err)
			Expect(t, socket.Event(), M{"seq": i + 2, "type": "order.updated", "data": M{"customer": "ann"}})
		}
		testenv.Must(t, orders.Remove(t.Context(), "order-0", 1))
		Expect(t, ann.Get("/v1/sync").At("items", 1), M{"seq": 2, "type": "redacted"})
	}, func(c *Config) {
		c.Setup = func(s *imserver.Server) {
			customer := timeline.To(func(e timeline.Event[order]) []string { return []string{e.Value.Customer} })
			declared.Store(s, timeline.Declare(s.DB(), timeline.Kind[order]{ // named as one of the server's own is
				Name: "comments", Author: timeline.Nobody[order], Strategy: timeline.Push(imserver.Sync[order](s, "order.updated"), customer),
			}))
		}
	})
}

type note struct {
	Order string `json:"order" is:"required"`
	Text  string `json:"text" is:"max=20"`
}

// noteOp declares an operation that answers with who called it, and with what.
func noteOp(name, route string) api.Operation {
	return api.Op(name, route, func(_ context.Context, caller api.Caller, r *note) (note, error) {
		return note{r.Order, caller.User + ": " + r.Text}, nil
	}).Doc("Add a note to an order.")
}

func adding(operations ...api.Operation) Option {
	return func(c *Config) { c.Setup = func(s *imserver.Server) { s.AddOperations(operations...) } }
}

func TestAProgramsOperationIsServedLikeTheServersOwn(t *testing.T) {
	t.Parallel()
	s := Start(t, adding(noteOp("order.note", "POST /v1/orders/{order}/note"), noteOp("order.refund", "POST /v1/orders/{order}/refund")), func(c *Config) {
		c.Control.BackendOnly, c.Control.HookOps = []string{"order.refund"}, []string{"order.note"}
		c.Control.Hook = func(_ context.Context, r imserver.HookRequest) (imserver.HookAnswer, error) {
			switch {
			case bytes.Contains(r.Data, []byte("spam")):
				return imserver.HookAnswer{Refuse: "no spam"}, nil
			case bytes.Contains(r.Data, []byte("darn")):
				return imserver.HookAnswer{Text: new("****")}, nil
			}
			return imserver.HookAnswer{}, nil
		}
	})
	ann := s.User("ann")
	reader := s.Bearer(s.Admin().Post("/v1/admin/tokens", M{"user": "ann", "ops": []string{"read"}}).At("token").Str())
	for _, c := range []struct {
		client                 *Client
		verb, text, want, code string
	}{
		{ann, "note", "hi", "ann: hi", ""},
		{ann, "note", "darn", "ann: ****", ""},
		{ann, "note", "spam", "", "forbidden"},
		{ann, "refund", "hi", "", "forbidden"},
		{reader, "note", "hi", "", "forbidden"},
	} {
		reply := c.client.Connect("").Try("order."+c.verb, M{"order": "17", "text": c.text})
		if path := "/v1/orders/17/" + c.verb; c.code != "" {
			Expect(t, reply, M{"error": M{"code": c.code}})
			c.client.Fails(c.code, http.MethodPost, path, M{"text": c.text})
		} else {
			Expect(t, reply, M{"data": M{"order": "17", "text": c.want}})
			Expect(t, c.client.Post(path, M{"text": c.text}), M{"order": "17", "text": c.want})
		}
	}
	Expect(t, ann.Connect("").Try("order.note", M{"text": "hi"}), M{"error": M{"code": "invalid"}})
	testenv.Must(t, s.Call(t.Context(), "ann", "order.refund", note{Order: "17"}, nil))
	Expect(t, ann.Get("/v1/openapi.json").At("paths"), M{
		"/v1/orders/{order}/note": M{"post": M{"operationId": "order.note"}}, "/v1/messages": M{"post": M{"operationId": "message.send"}},
	})
}

func TestAProgramsOperationThatCannotBeServedStopsTheStart(t *testing.T) {
	t.Parallel()
	for want, op := range map[string]api.Operation{
		"named message.send":  noteOp("message.send", "POST /v1/orders"),
		"is taken by":         noteOp("order.get", "GET /v1/users/orders"),
		"takes the admin key": noteOp("order.note", "POST /v1/orders").For(api.ForAdmin),
		"needs a Doc":         noteOp("order.note", "POST /v1/orders").Doc(""),
	} {
		_, err := imserver.New(t.Context(), imserver.Config{Setup: func(s *imserver.Server) { s.AddOperations(op) }})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the start gave %v, want %q", err, want)
		}
	}
}

func TestAProgramHearsEventsFromBothTransportsUntilItTakesThem(t *testing.T) {
	t.Parallel()
	var heard sync.Map // of each message's text to the ID of the event that was taken
	var failedID atomic.Pointer[string]
	s := Start(t, func(c *Config) {
		c.Webhooks = []webhook.Endpoint{{Name: "shop", Events: []string{"message.created"}, Func: func(_ context.Context, e webhook.Event) error {
			var data struct{ Message struct{ Text string } }
			if err := json.Unmarshal(e.Data, &data); err != nil || e.Type != "message.created" || e.CreatedAt.IsZero() {
				t.Errorf("the event is %+v: %v", e, err)
			}
			if data.Message.Text == "by socket" && failedID.CompareAndSwap(nil, &e.ID) {
				panic("not ready")
			}
			heard.Store(data.Message.Text, e.ID)
			return nil
		}}}
	})
	ann := s.User("ann")
	ann.Post("/v1/messages", M{"to": "ann", "text": "by HTTP"})
	ann.Connect("").Do("message.send", M{"to": "ann", "text": "by socket"})
	testenv.Eventually(t, "both events, the one that failed under its first ID", func() bool {
		_, first := heard.Load("by HTTP")
		id, second := heard.Load("by socket")
		return first && second && id == *failedID.Load()
	})
	Expect(t, s.Admin().Get("/v1/admin/webhooks").At("items", 0), M{"name": "shop", "state": "enabled"})
}

func TestAProgramChecksTheServersTokens(t *testing.T) {
	t.Parallel()
	s := Start(t)
	good, banned := s.User("ann").Token, s.User("bob").Token
	revoked := Token(M{"sub": s.User("cat").ID, "iat": time.Now().Add(-time.Minute).Unix(), "exp": time.Now().Add(time.Hour).Unix()})
	for token, user := range map[string]string{good: "ann", banned: "bob", revoked: "cat"} {
		if id, err := s.Authenticate(t.Context(), token); err != nil || id.User != user {
			t.Errorf("%s's token gave %+v, %v", user, id, err)
		}
	}
	s.Admin().Do(http.MethodPut, "/v1/admin/users/bob", M{"banned": true})
	s.Admin().Post("/v1/admin/users/cat/revoke", nil)
	expired := Token(M{"sub": "ann", "exp": time.Now().Add(-time.Hour).Unix()})
	for token, want := range map[string]string{banned: "forbidden", revoked: "unauthorized", expired: "token_expired", AdminKey: "unauthorized", "": "unauthorized"} {
		if id, err := s.Authenticate(t.Context(), token); codeOf(err) != want || id.User != "" {
			t.Errorf("a token gave %+v, %v, want %s", id, err, want)
		}
	}
}
