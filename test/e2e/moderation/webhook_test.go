package moderation

import (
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

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/webhook"
)

const secretA, secretB, secretC = "whsec_QUFBQQ==", "whsec_QkJCQg==", "whsec_Q0NDQw=="

// A receiver checks that each request is signed with every one of its secrets, and keeps it.
type receiver struct {
	t      *testing.T
	url    string
	secret string
	answer atomic.Pointer[http.HandlerFunc]

	mu    sync.Mutex
	heard []heard
}

type heard struct {
	Value
	at time.Time
}

func newReceiver(t *testing.T, s *Server, secrets ...string) *receiver {
	r := &receiver{t: t, secret: secrets[0]}
	r.answerWith(http.StatusOK, "")
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the server is restarting
		}
		for _, secret := range secrets {
			verifier, _ := standardwebhooks.NewWebhook(secret)
			if err := verifier.Verify(body, request.Header); err != nil {
				t.Errorf("%s is not signed with %s: %v", body, secret, err)
			}
		}
		answer := *r.answer.Load()
		r.mu.Lock()
		r.heard = append(r.heard, heard{Parse(t, body), time.Now()})
		r.mu.Unlock()
		answer(w, request)
	}))
	t.Cleanup(func() { s.Stop(); backend.Close() })
	r.url = backend.URL
	return r
}

func (r *receiver) endpoint(name string, events ...string) webhook.Endpoint {
	return webhook.Endpoint{Name: name, URL: r.url, Secret: r.secret, Events: events}
}

func (r *receiver) answerWith(status int, retryAfter string) {
	r.answer.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
	})))
}

func (r *receiver) hang() {
	r.answer.Store(new(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })))
}

func (r *receiver) with(text string) []heard {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.heard), func(h heard) bool { return !strings.Contains(h.String(), text) })
}

// await returns the requests that hold some text, once there are at least n.
func (r *receiver) await(n int, text string) []heard {
	r.t.Helper()
	testenv.Eventually(r.t, "webhooks with "+text, func() bool { return len(r.with(text)) >= n })
	return r.with(text)
}

func awaitEndpoint(t *testing.T, s *Server, name, field, want string) (found Value) {
	t.Helper()
	testenv.Eventually(t, name+" to have "+field+" "+want, func() bool {
		all := s.Admin().All("/v1/admin/webhooks?limit=2")
		found = all[slices.IndexFunc(all, func(e Value) bool { return e.At("name").Str() == name })]
		return strings.Trim(found.At(field).String(), `"`) == want
	})
	return found
}

func TestEachEndpointHasItsOwnSecretsTypesAndAnswers(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		main, lean, crm := newReceiver(t, s, secretA, secretB), newReceiver(t, s, secretB), newReceiver(t, s, secretC, secretA)
		s.Restart(func(c *Config) {
			c.WebhookURL, c.WebhookSecret, c.OldWebhookSecret = main.url, secretA, secretB
			c.Webhooks = []webhook.Endpoint{lean.endpoint("lean", "message.*", "message.created"), crm.endpoint("crm", "follow.updated")}
			c.Webhooks[0].OmitRecipients, c.Webhooks[1].OldSecret = true, secretA
		})
		ann, bob := s.User("ann"), s.User("bob")
		say := func(text string) Value { return ann.Post("/v1/messages", M{"to": "bob", "text": text}) }

		sent := say("first")
		whole := main.await(1, "first")[0].Value
		Expect(t, whole, M{"data": M{"message": sent, "recipients": []M{{"user": "bob"}}}})
		Expect(t, lean.await(1, "first")[0].Value, M{"id": whole.At("id"), "data": M{"message": sent, "recipients": nil}})
		ann.Do("PUT", "/v1/users/bob/follow", nil)
		Expect(t, crm.await(1, "")[0].Value, M{"type": "follow.updated", "data": M{"follower": "ann", "user": "bob", "following": true}})

		lean.answerWith(http.StatusTooManyRequests, "2")
		say("busy")
		refused := lean.await(1, "busy")[0]
		lean.answerWith(http.StatusOK, "")
		awaitEndpoint(t, s, "lean", "last_error", "the receiver answered 429")
		say("behind")
		for _, later := range []heard{lean.await(2, "busy")[1], lean.await(1, "behind")[0]} {
			if waited := later.at.Sub(refused.at); waited < 1990*time.Millisecond {
				t.Errorf("%s came %v after a Retry-After of 2 s", later, waited)
			}
		}

		lean.answerWith(http.StatusGone, "")
		main.answerWith(http.StatusGone, "3600")
		say("gone")
		awaitEndpoint(t, s, "lean", "state", "disabled")
		main.await(2, "gone") // the main URL is retried as ever
		main.answerWith(http.StatusOK, "")
		lean.answerWith(http.StatusOK, "")
		s.Restart()
		say("kept")
		main.await(1, "kept")
		Expect(t, awaitEndpoint(t, s, "lean", "backlog", "2"), M{"state": "disabled", "url": lean.url})
		if _, metrics := s.Admin().Raw("GET", "/metrics", nil); !strings.Contains(string(metrics), `imserver_webhook_backlog{endpoint="lean"} 2`) {
			t.Error("the metrics lack the backlog")
		}
		if n := len(lean.with("gone")) + len(lean.with("kept")); n != 1 {
			t.Fatalf("a disabled endpoint was called: %d requests", n)
		}
		s.Admin().Fails("not_found", "POST", "/v1/admin/webhooks/nobody/enable", nil)
		Expect(t, s.Admin().Post("/v1/admin/webhooks/lean/enable", nil), M{"state": "enabled"})
		lean.await(2, "gone")
		lean.await(1, "kept")
		Expect(t, awaitEndpoint(t, s, "lean", "backlog", "0"), M{"last_error": nil, "dropped": 0})

		bob.Do("PUT", "/v1/blocks/ann", nil)
		Expect(t, crm.await(2, "")[1].Value, M{"data": M{"follower": "ann", "user": "bob", "following": false}})
		if len(main.with("follow."))+len(lean.with("follow."))+len(crm.with("message.")) > 0 || len(lean.with("first")) != 1 {
			t.Error("an endpoint got what it did not ask for")
		}
	})
}

func TestEndpointsThatHangDelayNoOther(t *testing.T) {
	t.Parallel()
	s := Start(t, Sharded)
	main, stuck, well := newReceiver(t, s, secretA), newReceiver(t, s, secretA), newReceiver(t, s, secretA)
	main.hang()
	stuck.hang()
	ann := s.User("ann")
	say := func(text string) {
		for range 300 {
			ann.Post("/v1/messages", M{"to": "ann", "text": text})
		}
	}
	s.Restart(func(c *Config) { c.WebhookURL, c.WebhookSecret = main.url, secretA })
	say("alone")
	s.Restart(func(c *Config) {
		c.Webhooks = []webhook.Endpoint{stuck.endpoint("stuck", "*"), well.endpoint("well", "*")}
	})
	say("queued")
	well.await(300, "queued")
	awaitEndpoint(t, s, "well", "backlog", "0")
	awaitEndpoint(t, s, "stuck", "backlog", "300")
	awaitEndpoint(t, s, "webhook-url", "backlog", "600")

	main.answerWith(http.StatusOK, "")
	s.Restart(func(c *Config) { c.Webhooks = nil })
	testenv.Eventually(t, "the main URL's queue to be sent without the others", func() bool {
		ids := map[string]bool{}
		for _, h := range main.with("") {
			ids[h.At("id").Str()] = true
		}
		return len(ids) == 600
	})
}

func TestABadEndpointStopsTheStart(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Stop()
	good := webhook.Endpoint{Name: "crm", URL: "https://receiver.invalid", Secret: secretA, Events: []string{"*"}}
	for want, spoil := range map[string]func(*webhook.Endpoint){
		"name must be":               func(e *webhook.Endpoint) { e.Name = "a/b" },
		"name is taken":              func(e *webhook.Endpoint) { e.Name = "crm" },
		"url must be":                func(e *webhook.Endpoint) { e.URL = "receiver.invalid" },
		"must be whsec_":             func(e *webhook.Endpoint) { e.OldSecret = "QUFBQQ==" },
		"events must list":           func(e *webhook.Endpoint) { e.Events = nil },
		`"message.sent" matches non`: func(e *webhook.Endpoint) { e.Events = []string{"message.sent"} },
	} {
		bad, config := good, s.Config
		bad.Name = "other"
		spoil(&bad)
		config.Webhooks = []webhook.Endpoint{good, bad}
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
