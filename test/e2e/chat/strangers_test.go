package chat

import (
	"cmp"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// actingAs returns the admin key, acting as a user who exists.
func actingAs(s *Server, id string) *Client {
	s.User(id)
	backend := s.Admin()
	backend.Header.Set("X-Act-As", id)
	return backend
}

func TestOnlyContactsMayWrite(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), s.User("bob")
		first := M{"to": "bob", "text": "one", "client_id": "1"}
		ann.Post("/v1/messages", first)
		thread := room(ann.Post("/v1/messages", M{"to": "bob", "text": "x", "thread": 1}).At("conv").Str())
		thread.say(ann, "x")
		withPrivacy(s, "bob", "messages", "contacts")
		annBob.refuses(ann, "forbidden")
		thread.refuses(ann, "forbidden")
		ann.Fails("forbidden", "PUT", annBob.path("/messages/1/reactions/x"), nil)
		ann.Fails("forbidden", "POST", annBob.path("/typing"), nil)
		s.User("cat").Fails("forbidden", "PATCH", "/v1/conversations/conv:bob:cat", M{"settings": M{"retention_seconds": 1}})
		Expect(t, ann.Post("/v1/messages", first), M{"duplicate": true})
		annBob.say(actingAs(s, "ann"), "by the backend")

		// Following someone makes them a contact for as long as it lasts, and writing to them for good.
		ann.Do("PUT", "/v1/users/bob/follow", nil)
		annBob.refuses(ann, "forbidden")
		bob.Do("PUT", "/v1/users/ann/follow", nil)
		annBob.say(ann, "x")
		bob.Do("DELETE", "/v1/users/ann/follow", nil)
		annBob.refuses(ann, "forbidden")
		annBob.say(bob, "x")
		annBob.say(ann, "x")
		thread.say(ann, "x")
	})
}

func TestOnlyContactsMayInvite(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), withPrivacy(s, "bob", "invites", "contacts")
		for _, kind := range []string{"group", "channel"} {
			ann.Fails("forbidden", "POST", "/v1/"+kind+"s", M{"members": []string{"bob"}})
			create(actingAs(s, "ann"), kind, nil, "bob")
			r := create(ann, kind, M{"join": "request"})
			ann.Fails("forbidden", "PUT", r.path("/members/bob"), nil)

			// Bob may ask, and once he is in, his role may change.
			bob.Do("PUT", r.path("/members/bob"), nil)
			ann.Do("PUT", r.path("/members/bob"), nil)
			Expect(t, ann.Do("PUT", r.path("/members/bob"), M{"role": "admin"}), M{"role": "admin"})
		}
		annBob.say(bob, "x")
		create(ann, "group", nil, "bob")
	})
}

func strangerLimit(n int) Option { return func(c *Config) { c.Control.StrangerLimit = n } }

func TestTheLimitCountsEachStrangerOnce(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann := s.User("ann")
		crowd(s, 8)
		to := func(id string) M { return M{"to": id, "text": "x"} }

		// None of these reaches a stranger by ann's own hand.
		s.User("u7").Post("/v1/messages", to("ann"))
		ann.Post("/v1/messages", to("u7"))
		ann.Post("/v1/messages", to("ann"))
		ann.Fails("not_found", "POST", "/v1/messages", to("nobody"))
		s.User("u6").Do("PUT", "/v1/blocks/ann", nil)
		ann.Fails("forbidden", "POST", "/v1/messages", to("u6"))
		group := create(actingAs(s, "ann"), "group", nil, "u5")
		ann.Do("PUT", group.path("/members/u5"), M{"role": "admin"})

		first, made := M{"to": "u0", "text": "x", "client_id": "1"}, M{"members": []string{"u0", "u1", "u7"}, "client_id": "2"}
		ann.Post("/v1/messages", first)
		ann.Post("/v1/groups", made)
		ann.Fails("rate_limited", "POST", "/v1/groups", M{"members": []string{"u3", "u4"}})
		ann.Do("PUT", group.path("/members/u2"), nil)

		s.Restart()
		ann = s.User("ann")
		refusal := ann.Try("POST", "/v1/messages", to("u3"))
		if wait := refusal.At("error", "retry_after_ms").Int(); refusal.Code() != "rate_limited" || wait <= 0 || wait > 86_400_001 {
			t.Fatal(refusal)
		}
		ann.Fails("rate_limited", "PUT", group.path("/members/u3"), nil)
		ann.Fails("rate_limited", "POST", "/v1/channels", M{"members": []string{"u3"}})
		ann.Fails("rate_limited", "PATCH", "/v1/conversations/conv:ann:u3", M{"settings": M{"retention_seconds": 1}})
		Expect(t, ann.Post("/v1/messages", first), M{"duplicate": true})
		Expect(t, ann.Post("/v1/groups", made), M{"duplicate": true})
		for _, id := range []string{"u0", "u1", "u2", "u7"} {
			ann.Post("/v1/messages", to(id))
		}
		actingAs(s, "ann").Post("/v1/messages", to("u3"))
		expectSound(t, s)
	}, strangerLimit(3))
}

func TestTheLimitHoldsForSendsAtOnceOnEveryNode(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		nodes := []*Client{s.User("ann"), cmp.Or(s.Peer, s).User("ann")}
		var sent, limited atomic.Int32
		var all sync.WaitGroup
		for i, id := range crowd(s, 20) {
			all.Go(func() {
				switch nodes[i%2].Try("POST", "/v1/messages", M{"to": id, "text": "x"}).Code() {
				case "":
					sent.Add(1)
				case "rate_limited":
					limited.Add(1)
				}
			})
		}
		all.Wait()
		same(t, "sent and limited", []int32{sent.Load(), limited.Load()}, []int32{5, 15})
	}, strangerLimit(5))
}
