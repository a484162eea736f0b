package e2e

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// otherNode returns the second node of a cluster, or the only one.
func otherNode(s *Server) *Server {
	if s.Peer != nil {
		return s.Peer
	}
	return s
}

func TestProfilesAreUpdatedFieldByField(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, bob, path := s.Admin(), s.User("bob"), Path("/v1/admin/users/%s", "a/张")
		const custom = `{"n":12345678901234567890}`
		Expect(t, admin.Do("PUT", path, `{"name": "Ann", "avatar": "https://a.example/a.png", "feed_mode": "pull", "custom": `+custom+`}`),
			M{"id": "a/张", "name": "Ann", "banned": false, "feed_mode": "pull", "online": false})
		ann := s.User("a/张")
		Expect(t, ann.Do("PATCH", "/v1/me", M{"avatar": nil}), M{"name": "Ann", "avatar": ""})
		Expect(t, ann.Connect("").Do("user.update", M{"name": "Anna"}), M{"name": "Anna"})
		ann.Fails("forbidden", "PATCH", "/v1/me", M{"custom": M{"vip": true}})
		ann.Fails("invalid", "PATCH", "/v1/me", M{"banned": false})
		ann.Fails("too_large", "PATCH", "/v1/me", M{"name": strings.Repeat("n", 1025)})
		admin.Fails("invalid", "PUT", path, M{"feed_mode": "fast"})
		admin.Fails("invalid", "PUT", path, M{"custom": []int{1}})
		if got := bob.Get(Path("/v1/users/%s", "a/张")); got.At("custom").String() != custom || got.At("banned").Exists() {
			t.Fatal(got)
		}
		Expect(t, admin.Do("PUT", path, M{"custom": nil, "feed_mode": nil}), M{"name": "Anna", "custom": nil, "feed_mode": "auto"})

		bob.Fails("not_found", "GET", "/v1/users/ghost", nil)
		Expect(t, bob.Get("/v1/users?id=bob&id=ghost&id=bob&id="+url.QueryEscape("a/张")),
			M{"items": []M{{"id": "bob"}, {"name": "Anna"}}, "has_more": false})
	})
}

func TestALongListOfUsersComesInPages(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s, path := Start(t), "/v1/users?limit=500"
	for i := range 100 {
		s.Admin().Do("PUT", fmt.Sprint("/v1/admin/users/u", i), M{"custom": M{"pad": strings.Repeat("x", 16000)}})
		path += fmt.Sprint("&id=u", i)
	}
	Expect(t, s.User("u0").Get(path), M{"has_more": true})
	if all := s.User("u0").All(path); len(all) != 100 || all[99].At("id").Str() != "u99" {
		t.Fatalf("got %d users", len(all))
	}
}

func TestABanClosesConnectionsOnEveryNode(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice := s.User("alice")
		here, there := alice.Connect(""), otherNode(s).User("alice").Connect("")
		s.Admin().Do("PUT", "/v1/admin/users/alice", M{"banned": true})
		alice.Fails("forbidden", "GET", "/v1/sync", nil)
		expectClose(t, here, 4403)
		expectClose(t, there, 4403)
		Expect(t, s.Admin().Do("PUT", "/v1/admin/users/alice", M{"name": "A"}), M{"banned": true})
		s.Admin().Do("PUT", "/v1/admin/users/alice", M{"banned": false})
		alice.Connect("").Do("ping", nil)
	})
}

func TestRevokingRefusesEveryEarlierTokenAndNoLaterOne(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		undated := s.Bearer(Token(M{"sub": "alice", "exp": time.Now().Add(time.Hour).Unix()}))
		socket, alice := otherNode(s).User("alice").Connect(""), s.User("alice")
		s.Admin().Post("/v1/admin/users/alice/revoke", nil)
		s.User("alice").Get("/v1/sync")
		alice.Fails("unauthorized", "GET", "/v1/sync", nil)
		undated.Fails("unauthorized", "GET", "/v1/sync", nil)
		expectClose(t, socket, 4401)
		s.Admin().Fails("not_found", "POST", "/v1/admin/users/ghost/revoke", nil)
	})
}

func TestActingAsAUserKeepsBlocksButNotBansOrTheRateLimit(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.RateLimit = 0.01 })
	as := func(c *Client, user string) *Client {
		c.Header.Set("X-Act-As", user)
		return c
	}
	s.Admin().Do("PUT", Path("/v1/admin/users/%s", "机器人 a+b"), M{"banned": true})
	bot, bob := as(s.Admin(), url.PathEscape("机器人 a+b")), s.User("bob")
	for range 205 {
		Expect(t, bot.Post("/v1/messages", M{"to": "bob", "text": "hi"}), M{"from": "机器人 a+b"})
	}
	Expect(t, bot.Do("PATCH", "/v1/me", M{"custom": M{"bot": true}}), M{"custom": M{"bot": true}})
	group := bob.Post("/v1/groups", M{"name": "private"}).At("conv").Str()
	bot.Fails("forbidden", "POST", "/v1/messages", M{"conv": group, "text": "hi"})
	bob.Do("PUT", Path("/v1/blocks/%s", "机器人 a+b"), nil)
	bot.Fails("forbidden", "POST", "/v1/messages", M{"to": "bob", "text": "hi"})

	as(s.Admin(), "ghost").Fails("not_found", "GET", "/v1/sync", nil)
	as(s.Admin(), "%zz").Fails("invalid", "GET", "/v1/sync", nil)
	as(s.User("carol"), "bob").Fails("forbidden", "GET", "/v1/sync", nil)
	s.Admin().Fails("unauthorized", "GET", "/v1/sync", nil)
}
