package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// newGroup returns a new group's name and the path of its routes.
func newGroup(owner *Client, members ...string) (conv, path string) {
	conv = owner.Post("/v1/groups", M{"name": "team", "members": members}).At("conv").Str()
	return conv, "/v1/conversations/" + conv
}

func shardOfGroup(t *testing.T, conv string, shards int) int {
	id, err := strconv.ParseUint(strings.TrimPrefix(conv, "group:"), 10, 64)
	testenv.Must(t, err)
	return timeline.ID(id).Slot().Shard(shards)
}

// everythingShownTo returns all that a user can read of a conversation.
func everythingShownTo(user *Client, conv string) string {
	path := Path("/v1/conversations/%s", conv)
	return fmt.Sprint(user.All("/v1/sync"), user.Get("/v1/conversations"), user.Try("GET", path, nil),
		user.Try("GET", path+"/messages", nil), user.Try("GET", path+"/messages?after=0", nil))
}

func TestCreatingAGroupIsSafeToResend(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		request := M{"client_id": "g", "name": "team", "custom": M{"a": 1}, "members": []string{"bob", "alice", "bob"}}
		created := alice.Post("/v1/groups", request)
		Expect(t, created, M{
			"name": "team", "custom": M{"a": 1}, "role": "owner", "member_count": 2, "first_seq": 1, "last_seq": 1, "read_seq": 0, "unread": 0,
			"peer": nil, "duplicate": nil, "last_message": M{"from": "alice", "system": M{"type": "created", "users": []string{"bob"}}},
		})
		Expect(t, alice.Post("/v1/groups", request), M{"conv": created.At("conv"), "duplicate": true})
		alice.Fails("conflict", "POST", "/v1/groups", M{"client_id": "g", "name": "other"})
		alice.Fails("not_found", "POST", "/v1/groups", M{"members": []string{"nobody"}})
		s.Settle()
		Expect(t, bob.Get("/v1/conversations"), M{"items": []M{{"conv": created.At("conv"), "role": "member"}}, "total_unread": 0})
	})
}

func TestABadgeIsSharedByDevicesAndCanBeCleared(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		const conv, path = "conv:alice:bob", "/v1/conversations/conv:alice:bob"
		alice, bob := s.User("alice"), s.User("bob")
		say(alice, conv, "one")
		alice.Post("/v1/messages", M{"conv": conv, "text": "two", "mentions": []string{"bob"}})
		s.Settle()
		Expect(t, alice.Get("/v1/conversations"), M{"total_unread": 0, "items": []M{{"unread": 0, "read_seq": 2, "peer_read_seq": 0}}})
		Expect(t, bob.Get("/v1/conversations"), M{"total_unread": 2, "items": []M{{"unread": 2, "mentioned": true}}, "users": M{"alice": M{}}})

		laptop := bob.Connect("now")
		Expect(t, bob.Post(path+"/read", M{"seq": 99}), M{"read_seq": 2, "unread": 0, "mentioned": false})
		Expect(t, bob.Post(path+"/read", M{"seq": 1}), M{"read_seq": 2})
		Expect(t, laptop.Event(), M{"type": "conversation.read", "data": M{"conv": conv, "user": "bob", "seq": 2}})
		Expect(t, bob.Get("/v1/conversations"), M{"total_unread": 0})
		Expect(t, alice.Get(path), M{"peer_read_seq": 2})
	})
}

func TestANewcomerSeesNothingEarlierAndAFormerMemberNothingAtAll(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		conv, path := newGroup(alice)
		say(alice, conv, "EARLY")
		socket := bob.Connect("")
		alice.Do("PUT", path+"/members/bob", nil)
		alice.Do("PATCH", path+"/messages/2", M{"text": "EARLY, edited"})
		alice.Do("PUT", path+"/messages/2/reactions/x", nil)
		alice.Post("/v1/messages", M{"conv": conv, "text": "DURING", "reply_to": 2})
		Expect(t, bob.Get(path), M{"first_seq": 3, "read_seq": 2, "unread": 1})
		bob.Fails("not_found", "PUT", path+"/messages/2/reactions/x", nil)
		bob.Fails("invalid", "POST", "/v1/messages", M{"conv": conv, "text": "x", "reply_to": 2})
		Expect(t, socket.Event(), M{"data": M{"seq": 3, "system": M{"type": "added", "users": []string{"bob"}}}})
		Expect(t, socket.Event(), M{"data": M{"text": "DURING"}})
		if shown := everythingShownTo(bob, conv); strings.Contains(shown, "EARLY") {
			t.Fatal(shown)
		}

		alice.Do("DELETE", path+"/members/bob", nil)
		say(alice, conv, "AFTER")
		alice.Post(path+"/typing", nil)
		say(alice, "conv:alice:bob", "direct")
		s.Settle()
		if shown := everythingShownTo(bob, conv); strings.Contains(shown, "DURING") || strings.Contains(shown, "AFTER") {
			t.Fatal(shown)
		}
		if events := bob.All("/v1/sync"); len(events) != 4 || !strings.Contains(fmt.Sprint(socket.Events(2)), `"conversation.removed"`) {
			t.Fatal(events)
		}
		Expect(t, bob.Get("/v1/sync?limit=2"), M{"items": []M{{"type": "redacted", "data": M{}}, {"type": "redacted"}}})
	})
}

func TestRecalledTextArrivesByNoRoute(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		request := M{"to": "bob", "client_id": "c", "text": "OOPS", "custom": M{"a": "OOPS"}, "attachments": []M{{"url": "https://example.com/OOPS"}}}
		alice.Post("/v1/messages", request)
		Expect(t, alice.Do("DELETE", messagesPath("conv:alice:bob")+"/1", nil), M{"recalled": true, "version": 2})
		resent := alice.Post("/v1/messages", request)
		Expect(t, resent, M{"recalled": true, "duplicate": true})
		s.Settle()
		if shown := fmt.Sprint(resent, everythingShownTo(bob, "conv:alice:bob"), bob.Connect("").Events(2)); strings.Contains(shown, "OOPS") {
			t.Fatal(shown)
		}
		Expect(t, bob.Get("/v1/conversations"), M{"total_unread": 0})
	})
}

func TestAQueuedPushDoesNotCarryWhatWasHiddenMeanwhile(t *testing.T) {
	t.Parallel()
	for hide, want := range map[string]M{
		"/messages/3":  {"type": "message.created", "data": M{"seq": 3, "recalled": true, "text": nil}},
		"/members/bob": {"type": "redacted"},
	} {
		var stall sync.RWMutex
		stalled := make(chan struct{}, 100)
		s := Start(t, Sharded, func(c *Config) {
			c.Test.WrapStore = func(store timeline.Store) timeline.Store {
				return storetest.Faulty{Store: store, Next: func(shard int, _ []timeline.Write) storetest.Fault {
					if shard == timeline.NewOwner("user:bob").Slot().Shard(4) {
						if !stall.TryRLock() {
							stalled <- struct{}{}
							stall.RLock()
						}
						stall.RUnlock()
					}
					return storetest.NoFault
				}}
			}
		})
		owner := "owner"
		for timeline.NewOwner("user:"+owner).Slot().Shard(4) == timeline.NewOwner("user:bob").Slot().Shard(4) {
			owner += "+"
		}
		alice, bob := s.User(owner), s.User("bob")
		conv, path := newGroup(alice, "bob")
		for shardOfGroup(t, conv, 4) == timeline.NewOwner("user:bob").Slot().Shard(4) {
			conv, path = newGroup(alice, "bob")
		}
		s.Settle()
		socket := bob.Connect("now")

		stall.Lock()
		say(alice, conv, "in flight")
		<-stalled
		say(alice, conv, "queued behind it")
		alice.Do("DELETE", path+hide, nil)
		stall.Unlock()
		Expect(t, socket.Events(2)[1], want)
	}
}

func TestMarkingAGroupReadTellsOnlyTheReader(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		var members []*Client
		var ids []string
		for i := range 12 {
			members, ids = append(members, s.User(fmt.Sprint("u", i))), append(ids, fmt.Sprint("u", i))
		}
		_, path := newGroup(members[0], ids...)
		for _, member := range members {
			member.Post(path+"/read", M{"seq": 1})
		}
		s.Settle()
		for _, member := range members {
			Expect(t, member.Get("/v1/sync"), M{"items": []M{{"type": "message.created"}, {"type": "conversation.read", "data": M{"user": member.ID}}}})
		}
		if listed := members[3].All(path + "/members?limit=5"); len(listed) != len(members) || listed[11].At("read_seq").Int() != 1 {
			t.Fatal(listed)
		}
	})
}

func TestAFirstLoginListsWithoutDownloadingHistory(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		me := s.User("me")
		for i := range 5 {
			sendMany(t, s.User(fmt.Sprint("u", i)).Connect("now"), fmt.Sprint("conv:me:u", i), "m", 20)
		}
		s.Settle()
		socket := me.Connect("now")
		Expect(t, socket.Push("sync"), M{"items": []M{}, "has_more": false})
		Expect(t, socket.Do("conversation.list", M{"limit": 2}), M{"total_unread": 100, "has_more": true, "items": []M{
			{"peer": "u4", "unread": 20, "last_message": M{"text": "m19"}}, {"peer": "u3"},
		}})
	})
}

func TestTypingReachesTheOthersAndIsNotStored(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		socket := bob.Connect("")
		alice.Post("/v1/conversations/conv:alice:bob/typing", nil)
		Expect(t, socket.Push("typing"), M{"conv": "conv:alice:bob", "user": "alice"})
		Expect(t, bob.Get("/v1/sync"), M{"items": []M{}})
	})
}

func TestGroupAndReactionLimits(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	var ids []string
	var rows strings.Builder
	for i := range 2001 {
		ids = append(ids, fmt.Sprint("u", i))
		fmt.Fprintf(&rows, `{"user":"u%d"}`+"\n", i)
	}
	s.Admin().Post("/v1/admin/import", rows.String())
	owner := s.User("u0")
	owner.Fails("invalid", "POST", "/v1/groups", M{"members": ids})
	conv, path := newGroup(owner, ids[:2000]...)
	owner.Fails("invalid", "PUT", path+"/members/u2000", nil)
	say(owner, conv, "hello")
	s.Settle()
	Expect(t, s.User("u1999").Get("/v1/conversations"), M{"total_unread": 1, "items": []M{{"member_count": 2000}}})

	say(owner, "conv:u0:u0", "react to this")
	reactions := messagesPath("conv:u0:u0") + "/1/reactions/"
	for i := range 50 {
		owner.Do("PUT", fmt.Sprint(reactions, i), nil)
	}
	owner.Fails("invalid", "PUT", reactions+"50", nil)
}

func TestABlockStopsChatBothWays(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		const conv, path = "conv:alice:bob", "/v1/conversations/conv:alice:bob"
		alice, bob := s.User("alice"), s.User("bob")
		before := M{"conv": conv, "client_id": "c", "text": "before"}
		bob.Post("/v1/messages", before)
		_, group := newGroup(bob)
		alice.Do("PUT", "/v1/blocks/bob", nil)
		for _, user := range []*Client{alice, bob} {
			user.Fails("forbidden", "POST", "/v1/messages", M{"conv": conv, "text": "x"})
			user.Fails("forbidden", "POST", path+"/typing", nil)
			user.Fails("forbidden", "PUT", path+"/messages/1/reactions/x", nil)
			user.Fails("forbidden", "POST", "/v1/groups", M{"members": []string{"alice", "bob"}})
		}
		bob.Fails("forbidden", "PATCH", path+"/messages/1", M{"text": "new words"})
		bob.Fails("forbidden", "PUT", group+"/members/alice", nil)
		Expect(t, bob.Post("/v1/messages", before), M{"duplicate": true})
		alice.Do("DELETE", "/v1/blocks/bob", nil)
		Expect(t, say(bob, conv, "after"), M{"seq": 2})
	})
}
