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

func repost(c *Client, of string) Value {
	return c.Post("/v1/posts", M{"feed": "home", "repost": path.Base(of)})
}

func TestARepostShowsOnlyWhatItsReaderMaySee(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, cy, reader := s.User("alice"), s.User("bob"), s.User("cy"), s.User("reader")
		follow(reader, bob)
		follow(reader, cy)
		befriend(alice, bob)
		original := publish(alice, "home", "secret")
		id := path.Base(original)
		bob.Fails("invalid", "POST", "/v1/posts", M{"feed": "home", "repost": path.Base(publish(alice, "moments", "lunch"))})
		bob.Fails("not_found", "POST", "/v1/posts", M{"feed": "home", "repost": "12345"})
		draft := M{"feed": "home", "repost": id, "client_id": "c"}
		bobs := bob.Post("/v1/posts", draft)
		Expect(t, bobs, M{"text": "", "repost_of": id, "repost": M{"text": "secret", "repost_count": 1}})
		bob.Post("/v1/posts", M{"feed": "moments", "repost": id})
		cy.Post("/v1/posts", M{"feed": "home", "repost": id, "text": "look"})
		cys := repost(cy, original).At("id").Str()
		s.Settle()
		awaitTexts(t, reader, "/v1/feeds/home", "", "look")
		expectTexts(t, reader, "/v1/feeds/home?ranking=top", "", "look")
		Expect(t, reader.Get("/v1/feeds/home"), M{"users": M{"alice": M{}}, "items": []M{{"id": cys, "repost": M{"repost_count": 2}}, {}}})
		cy.Do("DELETE", "/v1/posts/"+cys, nil)
		Expect(t, alice.Get(original), M{"repost_count": 2})
		Expect(t, alice.Get("/v1/activity"), M{"items": []M{{"kind": "repost", "post": id, "count": 2, "users": []string{"cy", "bob"}}}})

		expectHidden := func() {
			t.Helper()
			page := reader.Get("/v1/feeds/home")
			if text := page.String(); strings.Contains(text, "secret") || strings.Contains(text, "alice") || strings.Count(text, `"repost":null`) != 1 { // the one with a text
				t.Fatal(page)
			}
		}
		alice.Do("PUT", "/v1/blocks/reader", nil)
		expectHidden()
		reader.Fails("not_found", "POST", "/v1/posts", M{"feed": "home", "repost": id})
		alice.Do("DELETE", "/v1/blocks/reader", nil)
		alice.Do("DELETE", original, nil)
		expectHidden()
		Expect(t, bob.Post("/v1/posts", draft), M{"id": bobs.At("id"), "duplicate": true, "repost": nil})
	})
}

func TestHashtagsAndBatchesListWhatMayBeSeen(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, reader := s.User("alice"), s.User("bob"), s.User("reader")
		befriend(alice, reader)
		edited, deleted := publish(alice, "home", "none yet"), publish(alice, "home", "#café gone")
		blocked, moment := publish(bob, "home", "#CAFÉ!"), publish(alice, "moments", "#café privately")
		dropped := publish(alice, "home", "#café")
		publish(alice, "home", "https://example.com/#café #cafés")
		alice.Do("PATCH", edited, M{"text": "now #Café"})
		s.Settle()
		list := Path("/v1/hashtags/%s/posts?limit=2", "cafÉ")
		expectTexts(t, reader, list, "#café", "#CAFÉ!", "#café gone", "now #Café")
		alice.Do("PATCH", dropped, M{"text": "plain"})
		alice.Do("DELETE", deleted, nil)
		bob.Do("PUT", "/v1/blocks/reader", nil)
		expectTexts(t, reader, list, "now #Café")
		reader.Fails("invalid", "GET", "/v1/hashtags/a-b/posts", nil)

		batch := "/v1/posts?id=7"
		for _, one := range []string{edited, deleted, dropped, blocked, edited, moment} {
			batch += "&id=" + path.Base(one)
		}
		expectTexts(t, reader, batch, "now #Café", "plain", "#café privately")
		expectTexts(t, reader, batch+"&limit=1", "now #Café", "plain", "#café privately")
		expectTexts(t, bob, batch, "now #Café", "plain", "#CAFÉ!")
		reader.Fails("invalid", "GET", batch+strings.Repeat("&id=7", 100), nil)
	})
}

func TestMentionsReachOnlyThoseWhoMaySee(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, cy, stranger, blocker := s.User("alice"), s.User("bob"), s.User("cy"), s.User("stranger"), s.User("blocker")
		befriend(alice, bob)
		befriend(alice, cy)
		blocker.Do("PUT", "/v1/blocks/bob", nil)
		everyone := []string{"bob", "cy", "stranger", "blocker", "nobody"}
		moment := alice.Post("/v1/posts", M{"feed": "moments", "text": "lunch", "mentions": everyone})
		Expect(t, moment, M{"mentions": everyone})
		comments := "/v1/posts/" + moment.At("id").Str() + "/comments"
		bob.Post(comments, M{"text": "not for cy, who is no friend of mine", "mentions": everyone})
		fromAlice := alice.Post(comments, M{"text": "cy?", "mentions": []string{"cy"}})
		bob.Post(publish(alice, "home", "hello")+"/comments", M{"text": "boo", "mentions": []string{"blocker"}})
		bob.Post("/v1/posts", M{"feed": "home", "text": "boo", "mentions": []string{"blocker"}})
		s.Settle()
		blocker.Do("DELETE", "/v1/blocks/bob", nil)
		for _, unreached := range []*Client{stranger, blocker} {
			Expect(t, unreached.Get("/v1/activity"), M{"items": []M{}, "unread": 0})
			Expect(t, unreached.Get("/v1/sync"), M{"items": []M{}})
		}
		Expect(t, cy.Get("/v1/activity"), M{"items": []M{{"kind": "mention", "post": moment.At("id"), "count": 2, "users": []string{"alice"}}}})
		events := slices.DeleteFunc(cy.All("/v1/sync"), func(e Value) bool { return e.At("type").Str() == "friend.updated" })
		if len(events) != 2 {
			t.Fatal(events)
		}
		Expect(t, events[1], M{"type": "post.referral", "data": M{"kind": "mention", "user": "alice", "comment": fromAlice}})
		alice.Do("PATCH", path.Dir(comments), M{"visibility": M{"except": []string{"cy"}}})
		Expect(t, cy.Get("/v1/activity"), M{"items": []M{}, "unread": 0})
	})
}

func TestActivityIsGroupedAndFollowsWhatIsTakenBack(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice := s.User("alice")
		post := publish(alice, "home", "hello")
		alice.Do("PUT", post+"/like", nil)
		own := alice.Post(post+"/comments", M{"text": "mine"}).At("id")
		var fans []*Client
		var comments []string
		for i := range 12 {
			fans = append(fans, s.User(fmt.Sprint("f", i)))
			fans[i].Do("PUT", post+"/like", nil)
			comments = append(comments, post+"/comments/"+fans[i].Post(post+"/comments", M{"text": "hi"}).At("id").Str())
		}
		fans[0].Post(post+"/comments", M{"text": "yours", "reply_to": own})
		s.Settle()
		follow(fans[1], alice)
		group := func(kind string, count int, users string, read bool) M {
			return M{"kind": kind, "count": count, "users": strings.Fields(users), "read": read}
		}
		Expect(t, alice.Get("/v1/activity"), M{"unread": 4, "users": M{"f11": M{}}, "items": []M{
			{"kind": "follow", "post": nil, "users": []string{"f1"}}, group("reply", 1, "f0", false),
			group("comment", 12, "f11 f10 f9", false), group("like", 12, "f11 f10 f9", false),
		}})
		if all := alice.All("/v1/activity?limit=1"); len(all) != 4 {
			t.Fatal(all)
		}

		alice.Post("/v1/activity/read", nil)
		passerby := s.User("passerby")
		passerby.Do("PUT", post+"/like", nil)
		s.Settle()
		Expect(t, alice.Get("/v1/activity?limit=1"), M{"unread": 1, "items": []M{group("like", 13, "passerby f11 f10", false)}})
		passerby.Do("DELETE", post+"/like", nil)
		fans[1].Do("DELETE", "/v1/users/alice/follow", nil)
		for _, comment := range comments[1:11] {
			alice.Do("DELETE", comment, nil)
		}
		alice.Do("PUT", "/v1/blocks/f11", nil)
		Expect(t, alice.Get("/v1/activity"), M{"unread": 0, "items": []M{
			group("like", 11, "f10 f9 f8", true), group("reply", 1, "f0", true), group("comment", 1, "f0", true),
		}})
		alice.Do("DELETE", post, nil)
		Expect(t, alice.Get("/v1/activity"), M{"items": []M{}, "has_more": false})
	})
}
