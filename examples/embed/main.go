// Command embed is a shop that mounts imserver under /im. The shop adds an operation and order updates in
// its customers' sync, hears of their messages, and takes the server's tokens on a page of its own.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/webhook"
)

type shop struct {
	server *imserver.Server
	orders *timeline.Timelines[update]
	heard  chan string
}

type update struct {
	Customer string `json:"customer"`
	Status   string `json:"status"`
}

type orderRequest struct {
	Order string `json:"order" is:"required,id"`
}

// setup declares the shop's kind of timeline and its operation, before the server starts.
func (s *shop) setup(server *imserver.Server) {
	customer := timeline.To(func(e timeline.Event[update]) []string { return []string{e.Value.Customer} })
	s.orders = timeline.Declare(server.DB(), timeline.Kind[update]{
		Name: "orders", Author: timeline.Nobody[update], Strategy: timeline.Push(imserver.Sync[update](server, "order.updated"), customer),
	})
	server.AddOperations(api.Op("order.place", "PUT /v1/orders/{order}", s.place).Doc("Place an order."))
}

// place keeps a timeline for each customer, in which the order's ID makes a repeat harmless.
func (s *shop) place(ctx context.Context, caller api.Caller, r *orderRequest) (update, error) {
	placed := update{Customer: caller.User, Status: "placed"}
	_, err := s.orders.Append(ctx, caller.User, r.Order, placed)
	return placed, err
}

// hear is given each event until it returns nil.
func (s *shop) hear(ctx context.Context, e webhook.Event) error {
	select {
	case s.heard <- string(e.Data):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// account is a page of the shop's own, which takes the server's tokens.
func (s *shop) account(w http.ResponseWriter, r *http.Request) {
	id, err := s.server.Authenticate(r.Context(), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if err != nil {
		http.Error(w, err.Error(), http.StatusUnauthorized)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = fmt.Fprint(w, "Hello, ", id.User) // the client may have gone
}

func main() {
	ctx := context.Background()
	s := &shop{heard: make(chan string, 1)}
	s.server = must(imserver.New(ctx, imserver.Config{
		Setup:    s.setup,
		Webhooks: []webhook.Endpoint{{Name: "shop", Events: []string{"message.created"}, Func: s.hear}},
	}))
	defer s.server.Close()
	mux := http.NewServeMux()
	mux.Handle("/im/", http.StripPrefix("/im", s.server))
	mux.HandleFunc("GET /account", s.account)
	site := httptest.NewServer(mux)
	defer site.Close()

	var login struct{ Token string }
	must(0, s.server.Call(ctx, "", "POST /v1/admin/tokens", map[string]string{"user": "ann"}, &login))
	asAnn := func(method, path string) string {
		request := must(http.NewRequest(method, site.URL+path, nil))
		request.Header.Set("Authorization", "Bearer "+login.Token)
		response := must(http.DefaultClient.Do(request))
		defer response.Body.Close()
		return string(must(io.ReadAll(response.Body)))
	}

	expect("Ann's order", asAnn("PUT", "/im/v1/orders/17"), `"status":"placed"`)
	expect("Her sync", asAnn("GET", "/im/v1/sync?wait=10"), `"type":"order.updated","data":{"customer":"ann","status":"placed"}`)

	must(0, s.server.Call(ctx, "ann", "message.send", map[string]string{"to": "ann", "text": "buy milk"}, nil))
	select {
	case data := <-s.heard:
		expect("The shop heard", data, `"text":"buy milk"`)
	case <-time.After(time.Minute):
		log.Fatal("The shop heard nothing")
	}

	expect("Her account", asAnn("GET", "/account"), "Hello, ann")
	must(0, s.server.Call(ctx, "", "PUT /v1/admin/users/ann", map[string]bool{"banned": true}, nil))
	expect("After a ban", asAnn("GET", "/account"), "forbidden")
}

func expect(what, got, want string) {
	if !strings.Contains(got, want) {
		log.Fatalf("%s: %s lacks %s", what, got, want)
	}
	log.Print(what, ": ", got)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
