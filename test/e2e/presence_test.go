package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// showPresence lets the viewer see the user's presence.
func showPresence(user *Client, viewer string) {
	user.Post("/v1/messages", M{"to": viewer, "text": "hi"})
}

func TestAUserIsOnlineUntilTheirLastDeviceLeaves(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, marker := s.User("alice"), s.User("bob"), s.User("marker")
		showPresence(bob, "alice")
		showPresence(marker, "alice")
		watcher := alice.Connect("")
		Expect(t, watcher.Do("presence.watch", M{"users": []string{"bob", "marker", "bob"}}),
			M{"items": []M{{"user": "bob", "online": false, "last_seen": nil}, {"user": "marker"}}})
		laptop := otherNode(s).User("bob").Connect("")
		Expect(t, alice.Get("/v1/users/bob"), M{"online": true})
		Expect(t, watcher.Push("presence"), M{"user": "bob", "online": true})

		_ = bob.Connect("").CloseNow()
		testenv.Eventually(t, "the phone to leave", func() bool { return s.Admin().Get("/v1/admin/status").At("connections").Int() == 2 })
		marking := marker.Connect("")
		Expect(t, watcher.Push("presence"), M{"user": "marker", "online": true})
		Expect(t, alice.Get("/v1/users/bob"), M{"online": true})

		before := time.Now().Truncate(time.Millisecond)
		_ = laptop.CloseNow()
		gone := watcher.Push("presence")
		Expect(t, gone, M{"user": "bob", "online": false})
		if seen, err := time.Parse(time.RFC3339, gone.At("last_seen").Str()); err != nil || seen.Before(before) {
			t.Fatalf("%s is from before %s", gone, before)
		}
		_, _ = watcher.CloseNow(), marking.CloseNow() // or stopping waits for their close frames
		s.Restart()
		Expect(t, alice.Get("/v1/users/bob"), M{"online": false, "last_seen": gone.At("last_seen")})
	})
}

func TestPresenceIsShownOnlyToFriendsAndThoseWrittenTo(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, users, names := s.User("alice"), map[string]*Client{}, []string{"stranger", "blocker", "dropped", "friend"}
		for _, name := range names {
			users[name] = otherNode(s).User(name)
		}
		showPresence(alice, "stranger") // which shows hers, and must not reveal theirs
		showPresence(users["blocker"], "alice")
		showPresence(users["dropped"], "alice")
		watcher := alice.Connect("")
		watcher.Do("presence.watch", M{"users": names})
		watcher.Do("presence.watch", M{"users": []string{"stranger", "blocker", "friend"}})
		users["blocker"].Do("PUT", "/v1/blocks/alice", nil)
		alice.Do("PUT", "/v1/friends/friend", nil)
		for _, name := range names {
			users[name].Connect("")
		}
		hidden := M{"online": false, "last_seen": nil}
		Expect(t, alice.Get("/v1/users?id="+strings.Join(names, "&id=")), M{"items": []M{hidden, hidden, {"online": true}, hidden}})
		Expect(t, users["stranger"].Get("/v1/users/alice"), M{"online": true})

		users["friend"].Do("PUT", "/v1/friends/alice", nil)
		Expect(t, watcher.Push("presence"), M{"user": "friend", "online": true})
		users["blocker"].Do("DELETE", "/v1/blocks/alice", nil)
		Expect(t, watcher.Push("presence"), M{"user": "blocker", "online": true})
	})
}

func TestAtMost500UsersAreWatched(t *testing.T) {
	t.Parallel()
	socket, users := Start(t).User("alice").Connect(""), []string{}
	for i := range 501 {
		users = append(users, fmt.Sprint("u", i))
	}
	Expect(t, socket.Try("presence.watch", M{"users": users}), M{"error": M{"code": "invalid"}})
	if items := socket.Do("presence.watch", M{"users": users[:500]}).At("items").List(); len(items) != 500 {
		t.Fatalf("got %d items", len(items))
	}
	Expect(t, socket.Do("presence.watch", nil), M{"items": []M{}})
}

func TestTheConnectionLimitCoversAllNodes(t *testing.T) {
	t.Parallel()
	s := Start(t, Clustered(t))
	here, there := s.User("alice"), s.Peer.User("alice")
	for range 16 {
		here.Connect("")
		there.Connect("")
	}
	Expect(t, s.Dial().Try("connect", M{"token": here.Token}), M{"error": M{"message": "a user may have at most 32 connections"}})
}

func TestPresenceOutlivesRedis(t *testing.T) {
	t.Parallel()
	clustered, redis := Clustered(t), testenv.StartRedis(t)
	s := Start(t, clustered, func(c *Config) { c.Cluster.Redis = "redis://" + redis.Address })
	alice, watcher := s.User("alice"), s.User("alice").Connect("")
	names, users := []string{"stays", "leaves", "comes"}, map[string]*Client{}
	for _, name := range names {
		users[name] = s.Peer.User(name)
		showPresence(users[name], "alice")
	}
	users["stays"].Connect("")
	leaving := users["leaves"].Connect("")
	online := map[string]bool{"stays": true, "leaves": true}
	Expect(t, watcher.Do("presence.watch", M{"users": names}), M{"items": []M{{"online": true}, {"online": true}, {"online": false}}})

	redis.Kill()
	_ = leaving.CloseNow()
	users["comes"].Connect("")
	redis.Start()
	for !online["stays"] || online["leaves"] || !online["comes"] {
		push := watcher.Push("presence")
		online[push.At("user").Str()] = push.At("online").Bool()
	}
	testenv.Eventually(t, "the counts to be back", func() bool { return alice.Get("/v1/users/stays").At("online").Bool() })
}
