package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func setFollows(c *Client, setting string) {
	c.Do("PATCH", "/v1/me", M{"privacy": M{"follows": setting}})
}

func TestAFollowRequestWaitsForItsAnswer(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), s.User("bob")
		const followAnn, answer = "/v1/users/ann/follow", "/v1/followers/bob"
		ask := func(want string) { t.Helper(); Expect(t, bob.Do("PUT", followAnn, nil), M{"state": want}) }
		expectLists := func(requested, following int) {
			t.Helper()
			for state, n := range map[string]int{"requested": requested, "following": following} {
				Expect(t, ann.Get("/v1/users/ann/followers?state="+state), M{"total": n, "items": []M{{"user": "bob"}}[:n]})
			}
			Expect(t, bob.Get("/v1/users/bob/following"), M{"total": following})
		}
		setFollows(ann, "request")
		socket := ann.Connect("now")
		ann.Fails("not_found", "PUT", answer, nil)
		ask("requested")
		ask("requested")
		Expect(t, socket.Event(), M{"type": "follower.requested", "data": M{"user": "bob"}})
		Expect(t, socket.Do("follower.list", M{"state": "requested"}), M{"items": []M{{"user": "bob"}}, "users": M{"bob": M{}}})
		Expect(t, socket.Try("follower.list", M{}), M{"error": M{"code": "invalid"}})
		bob.Fails("forbidden", "GET", "/v1/users/ann/followers?state=requested", nil)
		bob.Fails("not_found", "PUT", "/v1/followers/ann", nil)
		expectLists(1, 0)
		for range 2 {
			ann.Do("PUT", answer, nil)
			ask("following")
			expectLists(0, 1)
		}
		ann.Do("DELETE", answer, nil)
		expectLists(0, 0)
		Expect(t, ann.Get("/v1/sync"), M{"items": []M{{"type": "redacted"}}})

		for _, end := range []func(){
			func() { ann.Do("DELETE", answer, nil) },
			func() { bob.Do("DELETE", followAnn, nil) },
			func() {
				ann.Do("PUT", "/v1/blocks/bob", nil)
				bob.Fails("forbidden", "PUT", followAnn, nil)
				ann.Do("DELETE", "/v1/blocks/bob", nil)
			},
		} {
			ask("requested")
			end()
			expectLists(0, 0)
			ann.Fails("not_found", "PUT", answer, nil)
		}

		ask("requested")
		setFollows(ann, "anyone")
		expectLists(1, 0)
		ask("following")
		expectLists(0, 1)
	})
}

func TestAPrivateAccountIsForItsFollowers(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, fan, other := s.User("ann"), s.User("fan"), s.User("other")
		follow(fan, ann)
		follow(other, fan)
		befriend(ann, other)
		secret := "/v1/posts/" + ann.Post("/v1/posts", M{"feed": "home", "text": "#tag secret", "mentions": []string{"other"}}).At("id").Str()
		repost(fan, secret)
		public := publish(other, "home", "public")
		repost(ann, public)
		ann.Do("PUT", public+"/like", nil)
		s.Settle()
		awaitTexts(t, other, "/v1/hashtags/tag/posts", "#tag secret")
		Expect(t, other.Get(public), M{"repost_count": 1})

		setFollows(ann, "request")
		follow(other, ann)
		ann.Post("/v1/posts", M{"feed": "home", "text": "secret too", "mentions": []string{"other"}})
		moment := publish(ann, "moments", "for friends")
		s.Settle()
		lists := []string{"/v1/feeds/home", "/v1/feeds/home?ranking=top", "/v1/users/ann/posts", "/v1/users/fan/posts", "/v1/hashtags/tag/posts"}
		expectAbsent(t, other, "secret", lists...)
		expectAbsent(t, other, "post.referral", "/v1/sync")
		expectNoSuchPost(t, other, secret)
		Expect(t, other.Get("/v1/activity"), M{"items": []M{{"kind": "like"}}})
		Expect(t, other.Get(public), M{"repost_count": 0, "like_count": 1})
		other.Get(moment)
		for _, list := range []string{"/v1/users/ann/followers", "/v1/users/ann/following"} {
			other.Fails("forbidden", "GET", list, nil)
			fan.Get(list)
		}
		fan.Fails("forbidden", "POST", "/v1/posts", M{"feed": "home", "repost": path.Base(secret)})

		ann.Do("PUT", "/v1/followers/other", nil)
		for _, list := range lists {
			if page := other.Get(list); !strings.Contains(page.String(), "secret") {
				t.Fatal(list, page)
			}
		}
		ann.Do("DELETE", "/v1/followers/other", nil)
		expectAbsent(t, other, "secret", lists...)
	})
}

func TestFollowRequestsAreBounded(t *testing.T) {
	testenv.Slow(t)
	s := Start(t, func(c *Config) { c.Control.Privacy.Follows = "request" })
	star, eager := s.User("star"), s.User("eager")
	const limit = 5000
	var lines strings.Builder
	for i := range limit - 1 {
		fmt.Fprintf(&lines, `{"user":"eager","follows":"u%d"}`+"\n", i)
	}
	Expect(t, s.Admin().Post("/v1/admin/import", lines.String()), M{"failed": 0})
	Expect(t, eager.Do("PUT", "/v1/users/star/follow", nil), M{"state": "requested"})
	eager.Fails("invalid", "PUT", Path("/v1/users/%s/follow", s.User("late").ID), nil)

	fans := make([]string, limit-1)
	for i := range fans {
		fans[i] = fmt.Sprint("u", i)
	}
	var asking sync.WaitGroup
	for some := range slices.Chunk(fans, 100) {
		asking.Go(func() {
			for _, fan := range some {
				if err := s.Call(t.Context(), fan, "follow.add", M{"user": "star"}, nil); err != nil {
					t.Error(err)
				}
			}
		})
	}
	asking.Wait()
	s.User("late").Fails("invalid", "PUT", "/v1/users/star/follow", nil)
	follow(eager, star)
	star.Do("PUT", "/v1/followers/eager", nil)
	follow(s.User("late"), star)
	Expect(t, star.Get("/v1/users/star/followers?state=requested"), M{"total": limit})
}
