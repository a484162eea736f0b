package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// chatReceiver accepts only what the Standard Webhooks project's own library verifies.
type chatReceiver struct {
	down     atomic.Bool
	mu       sync.Mutex
	refused  []Value
	accepted []Value
}

func receiveWebhooks(t *testing.T, s *Server) *chatReceiver {
	const secret = "whsec_aW1zZXJ2ZXIgdGVzdCB3ZWJob29rIHNlY3JldA=="
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	r := &chatReceiver{}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return // the server is restarting
		}
		event := Parse(t, body)
		if err := verifier.Verify(body, request.Header); err != nil || request.Header.Get("webhook-id") != event.At("id").Str() {
			t.Errorf("%s with %v: %v", body, request.Header, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.down.Load() {
			r.refused = append(r.refused, event)
			w.WriteHeader(http.StatusInternalServerError)
		} else {
			r.accepted = append(r.accepted, event)
		}
	}))
	t.Cleanup(func() { s.Stop(); backend.Close() })
	s.Restart(func(c *Config) { c.WebhookURL, c.WebhookSecret = backend.URL, secret })
	return r
}

// await returns the first event in a list that holds this text.
func (r *chatReceiver) await(t *testing.T, list *[]Value, text string) (found Value) {
	t.Helper()
	testenv.Eventually(t, "a webhook with "+text, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, found = range *list {
			if strings.Contains(found.String(), text) {
				return true
			}
		}
		return false
	})
	return found
}

func TestAWebhookSaysWhomToNotify(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		receiver := receiveWebhooks(t, s)
		alice, bob, carol := s.User("alice"), s.User("bob"), s.User("carol")
		conv, path := newGroup(alice, "bob", "carol")
		bob.Connect("now")
		carol.Do("PATCH", path, M{"muted": true})
		testenv.Eventually(t, "bob to be online", func() bool { return bob.Get("/v1/users/bob").At("online").Bool() })
		sent := alice.Post("/v1/messages", M{"conv": conv, "text": "lunch?", "mentions": []string{"carol"}})
		Expect(t, receiver.await(t, &receiver.accepted, "lunch?"), M{"type": "message.created", "data": M{"message": sent, "recipients": []M{
			{"user": "bob", "online": true, "muted": false, "mentioned": false},
			{"user": "carol", "online": false, "muted": true, "mentioned": true},
		}}})
		edited := alice.Do("PATCH", path+"/messages/2", M{"text": "dinner?"})
		Expect(t, receiver.await(t, &receiver.accepted, "message.updated"), M{"data": edited})
	})
}

func TestAWebhookIsRetriedAcrossARestartWithoutRecalledText(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		receiver := receiveWebhooks(t, s)
		receiver.down.Store(true)
		alice := s.User("alice")
		say(alice, "conv:alice:alice", "OOPS")
		first := receiver.await(t, &receiver.refused, "OOPS")
		alice.Do("DELETE", messagesPath("conv:alice:alice")+"/1", nil)
		s.Restart()
		receiver.down.Store(false)
		Expect(t, receiver.await(t, &receiver.accepted, "message.created"), M{
			"id": first.At("id"), "created_at": first.At("created_at"), "data": M{"message": M{"recalled": true, "text": nil}},
		})
	})
}

func TestAReceiverThatNeverAnswersDoesNotHoldUpChat(t *testing.T) {
	t.Parallel()
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	s := Start(t, func(c *Config) { c.WebhookURL, c.WebhookSecret = hanging.URL, "whsec_c2VjcmV0" })
	alice, bob := s.User("alice"), s.User("bob").Connect("")
	sendMany(t, alice.Connect("now"), "conv:alice:bob", "m", 200)
	expectSeqs(t, bob.Events(200), 1, 200)
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"lanes": M{"webhook": M{"backlog": 200}}})
}
