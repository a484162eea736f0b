package chat

import (
	"fmt"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

const annBob = room("conv:ann:bob")

// withPrivacy returns a user who has set one field of their privacy.
func withPrivacy(s *Server, id, field, value string) *Client {
	user := s.User(id)
	user.Do("PATCH", "/v1/me", M{"privacy": M{field: value}})
	return user
}

// expectLists checks how many chats and requests a user has, and their total of unread messages.
func expectLists(t *testing.T, s *Server, user *Client, chats, requests, unread int) {
	t.Helper()
	s.Settle()
	for path, want := range map[string]int{"/v1/conversations": chats, "/v1/conversations?requests=true": requests} {
		Expect(t, user.Get(path), M{"total_unread": unread, "requests": requests})
		items := user.All(path)
		same(t, path, len(items), want)
		for _, item := range items {
			same(t, "request", item.At("request").Bool(), path != "/v1/conversations")
		}
	}
}

func eventTypes(s *Server, user *Client) (types []string) {
	s.Settle()
	for _, e := range user.All("/v1/sync") {
		types = append(types, e.At("type").Str())
	}
	return types
}

func TestARequestIsKeptApartUntilItIsAccepted(t *testing.T) {
	testenv.Slow(t)
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), withPrivacy(s, "bob", "messages", "request")
		annBob.say(ann, "hello", "bob")
		expectLists(t, s, bob, 0, 1, 0)
		expectLists(t, s, ann, 1, 0, 0)
		same(t, "bob's sync", eventTypes(s, bob), []string{"conversation.updated", "message.created"})
		Expect(t, bob.All("/v1/sync")[0], M{"data": M{"request": true}})
		bob.Fails("invalid", "GET", "/v1/conversations?requests=true&archived=true", nil)

		// Ann learns nothing of what Bob does, and cannot accept for him.
		listening := ann.Connect("now")
		bob.Connect("now")
		bob.Post(annBob.path("/delivered"), M{"seq": 1})
		bob.Post(annBob.path("/read"), M{"seq": 1})
		bob.Post(annBob.path("/typing"), nil)
		Expect(t, ann.Do("PATCH", annBob.path(), M{"accepted": true}), M{"peer_read_seq": 0, "peer_delivered_seq": 0})
		Expect(t, ann.Get("/v1/users/bob"), M{"online": false, "last_seen": nil})
		same(t, "ann's sync", eventTypes(s, ann), []string{"message.created"})
		annBob.say(ann, "again")
		expectLists(t, s, bob, 0, 1, 0)
		listening.Frame(func(frame Value) bool {
			same(t, "typing was pushed", frame.At("push").Str() == "typing", false)
			return frame.At("push").Str() == "sync"
		})

		Expect(t, bob.Do("PATCH", annBob.path(), M{"accepted": true}), M{"request": nil, "unread": 1})
		expectLists(t, s, bob, 1, 0, 1)
		Expect(t, ann.Get(annBob.path()), M{"peer_read_seq": 1})
		for range 3 {
			annBob.say(ann, "more")
		}
		bob.Post(annBob.path("/typing"), nil)
		listening.Push("typing")
		expectLists(t, s, bob, 1, 0, 4)
		expectSound(t, s)
	})
}

func TestAStrangerHasThreeMessagesAndNoWayRound(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), withPrivacy(s, "bob", "messages", "request")
		retention := M{"settings": M{"retention_seconds": 1000}}
		ann.Fails("forbidden", "PATCH", annBob.path(), retention)
		first := M{"to": "bob", "text": "one", "client_id": "1"}
		ann.Post("/v1/messages", first)
		ann.Fails("forbidden", "PATCH", annBob.path(), retention)
		ann.Fails("forbidden", "POST", "/v1/messages", M{"to": "bob", "text": "x", "thread": 1})
		ann.Fails("forbidden", "PATCH", annBob.path("/messages/1"), M{"text": "x"})
		ann.Fails("forbidden", "PATCH", annBob.path("/messages/1"), M{"mentions": []string{"bob"}})
		ann.Fails("forbidden", "PUT", annBob.path("/messages/1/reactions/x"), nil)
		ann.Fails("forbidden", "PUT", annBob.path("/pins/1"), nil)

		// Of many at once, only as many get through as there is room for.
		socket, sent := ann.Connect("now"), 0
		var ids []int
		for range 6 {
			ids = append(ids, socket.Send("message.send", M{"to": "bob", "streaming": true}))
		}
		for _, id := range ids {
			if code := socket.Reply(id).Code(); code == "" {
				sent++
			} else {
				same(t, "refusal", code, "forbidden")
			}
		}
		same(t, "sent", sent, 2)
		ann.Post(annBob.path("/messages/3/parts"), M{"part": 1, "text": "three", "done": true})
		Expect(t, ann.Post("/v1/messages", first), M{"duplicate": true})
		ann.Do("DELETE", annBob.path("/messages/2"), nil)
		ann.Do("PATCH", annBob.path(), M{"cleared_seq": 3})
		annBob.refuses(ann, "forbidden")
		expectLists(t, s, bob, 0, 1, 0)

		// A reply accepts, in a thread too.
		bob.Post("/v1/messages", M{"to": "ann", "text": "hello", "thread": 1})
		annBob.say(ann, "four")
		ann.Do("PUT", annBob.path("/pins/4"), nil)
		expectLists(t, s, bob, 1, 0, 3)
		expectSound(t, s)
	})
}

func TestDecliningTellsTheSenderNothing(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), withPrivacy(s, "bob", "messages", "request")
		annBob.say(ann, "one")
		annBob.say(ann, "two")
		before, heard := ann.Get(annBob.path()).String(), eventTypes(s, ann)
		Expect(t, bob.Do("PATCH", annBob.path(), M{"accepted": false}), M{"request": nil, "last_message": nil, "unread": 0})
		expectLists(t, s, bob, 0, 0, 0)
		same(t, "removals", len(ofType(bob.All("/v1/sync"), "conversation.removed")), 1)
		Expect(t, ann.Get(annBob.path()), Parse(t, []byte(before)))
		same(t, "ann's sync", eventTypes(s, ann), heard)

		annBob.say(ann, "three")
		expectLists(t, s, bob, 0, 1, 0)
		same(t, "bob reads", texts(bob.All(annBob.path("/messages"))), []string{"three"})
		bob.Do("PATCH", annBob.path(), M{"accepted": false})
		annBob.refuses(ann, "forbidden")

		// Bob may change his mind, and then has no request to decline.
		annBob.say(bob, "sorry")
		annBob.say(ann, "four")
		bob.Do("PATCH", annBob.path(), M{"accepted": false})
		expectLists(t, s, bob, 1, 0, 1)
		expectSound(t, s)
	})
}

func TestOnlyAStrangersNewChatIsARequest(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		write := func(from *Client) { from.Post("/v1/messages", M{"to": "bob", "text": "x"}) }
		bob, earlier, followed, later := s.User("bob"), s.User("earlier"), s.User("followed"), s.User("later")
		write(earlier)
		withPrivacy(s, "bob", "messages", "request")
		bob.Do("PUT", "/v1/users/followed/follow", nil)
		write(earlier)
		write(followed)
		write(actingAs(s, "introduced"))
		write(s.User("introduced"))
		write(later)
		s.User("imported")
		s.Admin().Post("/v1/admin/import", `{"message":"1","from":"imported","to":"bob","text":"x","created_at":"2020-01-01T00:00:00Z"}`)
		expectLists(t, s, bob, 4, 1, 5)

		// A sender who has become a contact is let in by their next message.
		bob.Do("PUT", "/v1/users/later/follow", nil)
		write(later)
		expectLists(t, s, bob, 5, 0, 7)
		expectSound(t, s)
	})
}

func TestRequestsInAListWithAnIndex(t *testing.T) {
	testenv.Slow(t)
	s := Start(t)
	bob := withPrivacy(s, "bob", "messages", "request")
	for _, id := range crowd(s, 120) {
		s.User(id).Post("/v1/messages", M{"to": "bob", "text": "x"})
	}
	expectLists(t, s, bob, 0, 120, 0)
	for i := range 70 {
		bob.Do("PATCH", room(fmt.Sprint("conv:bob:u", i)).path(), M{"accepted": i < 50})
	}
	expectLists(t, s, bob, 50, 50, 50)
	expectSound(t, s)
}

func TestARequestGoesWithEitherUserOrItsChat(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), withPrivacy(s, "bob", "messages", "request")
		sendThree := func() {
			t.Helper()
			for range 3 {
				annBob.say(ann, "x")
			}
			annBob.refuses(ann, "forbidden")
			expectLists(t, s, bob, 0, 1, 0)
		}
		remake := func(id string) {
			s.Admin().Do("DELETE", "/v1/admin/users/"+id, nil)
			testenv.Eventually(t, "the erasure to end", func() bool {
				return s.Admin().Try("PUT", "/v1/admin/users/"+id, M{"privacy": M{"messages": "request"}}).Code() == ""
			})
			expectLists(t, s, s.User("bob"), 0, 0, 0)
		}
		sendThree()
		s.Admin().Do("DELETE", annBob.adminPath(), nil)
		expectLists(t, s, bob, 0, 0, 0)
		sendThree()

		ann.Do("PUT", "/v1/users/bob/follow", nil) // a relation, which is erased before the chat
		remake("ann")
		ann = s.User("ann")
		sendThree()

		bob.Do("PATCH", annBob.path(), M{"accepted": false})
		s.Settle()
		remake("bob")
		bob = s.User("bob")
		sendThree()
		expectSound(t, s)
	})
}
