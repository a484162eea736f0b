package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestRankedPagesNeitherRepeatNorSkipWhileScoresChange(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		inboxes := &faultyInboxes{}
		s.Restart(inboxes.install)
		reader, author := s.User("reader"), s.User("author")
		follow(reader, author)
		s.Admin().Do("PUT", "/v1/admin/rankings/liked", M{"score": "likes"})
		posts := publishMany(author, 530)
		like := func(i int) { author.Do("PUT", "/v1/posts/"+posts[i].At("id").Str()+"/like", nil) }
		like(499)
		like(500)
		s.Settle()
		want := textsOf(slices.Concat(posts[499:500], posts[:499], posts[500:]))
		nodes := []*Client{reader, reader}
		if s.Peer != nil {
			nodes[1] = s.Peer.Bearer(reader.Token)
		}
		var got []string
		for cursor, more := "", true; more; {
			page := nodes[len(got)/45%2].Get("/v1/feeds/home?ranking=liked&limit=45&cursor=" + cursor)
			got, cursor, more = append(got, textsOf(page.At("items").List())...), page.At("next_cursor").Str(), page.At("has_more").Bool()
			if len(cursor) > 6000 || !page.At("items", 0, "score").Exists() {
				t.Fatal(page)
			}
			like(min(len(got)+60, 529))
			publish(author, "home", "newer")
			inboxes.lose()
		}
		if !slices.Equal(got, want) {
			t.Fatalf("\n got %q\nwant %q", got, want)
		}
	})
}

func TestTheAdminKeepsRankingsAndSeesTheirInputs(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, alice, bob, cy := s.Admin(), s.User("alice"), s.User("bob"), s.User("cy")
		if message := admin.Fails("invalid", "PUT", "/v1/admin/rankings/mine", M{"score": "1 + lykes"}); !strings.Contains(message, "(1:5)") {
			t.Error(message)
		}
		admin.Fails("invalid", "PUT", "/v1/admin/rankings/top", M{"score": "1"})
		admin.Fails("invalid", "PUT", "/v1/admin/rankings/a%20b", M{"score": "1"})
		admin.Do("PUT", "/v1/admin/rankings/mine", M{"score": "likes + 10*author_followers + 100*has_media + custom.boost"})
		Expect(t, admin.Get("/v1/admin/rankings"), M{"items": []M{{"name": "mine"}, {"name": "top"}}})

		follow(bob, alice)
		befriend(alice, bob)
		befriend(alice, cy)
		made := alice.Post("/v1/posts", M{"feed": "moments", "custom": M{"boost": 1000}, "attachments": []M{{"url": "https://example.com/a.png"}}})
		post := "/v1/posts/" + made.At("id").Str()
		bob.Do("PUT", post+"/like", nil)
		cy.Do("PUT", post+"/like", nil) // which bob is not shown
		bob.Post(post+"/comments", M{"text": "nice"})
		s.Settle()
		explain := "/v1/admin/rankings/mine/explain?post=" + path.Base(post) + "&user="
		why := admin.Get(explain + "bob")
		Expect(t, why, M{"score": 1111, "inputs": M{"likes": 1, "comments": 1, "reposts": 0, "author_followers": 1, "has_media": true, "custom": M{"boost": 1000}}})
		if affinity := why.At("inputs", "affinity").String(); !strings.HasPrefix(affinity, "0.37") { // 3 of 8
			t.Errorf("the affinity is %s", affinity)
		}
		Expect(t, bob.Get("/v1/feeds/moments?ranking=mine"), M{"items": []M{{"score": 1111}}})
		Expect(t, alice.Get("/v1/feeds/moments?ranking=mine"), M{"items": []M{{"score": 1112}}})
		admin.Fails("not_found", "GET", explain+s.User("stranger").ID, nil)

		admin.Do("DELETE", "/v1/admin/rankings/mine", nil)
		admin.Fails("not_found", "DELETE", "/v1/admin/rankings/mine", nil)
		bob.Fails("not_found", "GET", "/v1/feeds/home?ranking=mine", nil)
	})
}

func TestABotThatNobodyReadsComesToBePulled(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		importFans(s, "bot", 40)
		const side = "/v1/admin/users/bot/feed"
		Expect(t, s.Admin().Get(side), M{"side": "push", "reason": "first_post", "followers": 40})
		fan := actingAs(s, "fan0")
		fan.Get("/v1/feeds/home")
		var want []string
		for i := range 5 {
			want = slices.Insert(want, 0, fmt.Sprint(i))
			publish(actingAs(s, "bot"), "home", want[0])
		}
		s.Settle()
		Expect(t, s.Admin().Get(side), M{"side": "pull", "reason": "cost"})
		if writes := feedCounter(t, s, "writes"); writes != 1 {
			t.Errorf("its posts took %d inbox writes", writes)
		}
		awaitTexts(t, fan, "/v1/feeds/home", want...)
		s.Admin().Do("PUT", "/v1/admin/users/bot", M{"feed_mode": "push"})
		Expect(t, s.Admin().Get(side), M{"side": "push", "reason": "feed_mode"})
		Expect(t, s.Admin().Get("/v1/admin/users/bot"), M{"feed": M{"side": "push", "reason": "feed_mode"}})
	})
}
