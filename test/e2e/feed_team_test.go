package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// moveTo replaces a user's teams, and with none takes their last.
func moveTo(s *Server, user string, teams ...string) *Client {
	s.Admin().Do("PUT", Path("/v1/admin/users/%s", user), M{"teams": append([]string{}, teams...)})
	return s.User(user)
}

func publishIn(author *Client, team any, text string) string {
	return "/v1/posts/" + author.Post("/v1/posts", M{"feed": "home", "team": team, "text": text}).At("id").Str()
}

// expectAbsent fails if any page of some lists has a word.
func expectAbsent(t *testing.T, c *Client, word string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if page := c.Get(path).String(); strings.Contains(page, word) {
			t.Fatalf("%s shows %q to %s: %s", path, word, c.ID, page)
		}
	}
}

// expectNoSuchPost checks that each operation on a post answers as it does for an ID that no post has.
func expectNoSuchPost(t *testing.T, c *Client, post string) {
	t.Helper()
	answers := func(id string) string {
		at := "/v1/posts/" + id
		return strings.ReplaceAll(fmt.Sprint(
			c.Try("GET", at, nil), c.Try("PATCH", at, M{"text": "x"}), c.Try("DELETE", at, nil), c.Try("PUT", at+"/like", nil),
			c.Try("GET", at+"/likes", nil), c.Try("GET", at+"/comments", nil), c.Try("POST", at+"/comments", M{"text": "x"}),
			c.Try("POST", "/v1/posts", M{"feed": "home", "repost": id}), c.All("/v1/posts?id="+id),
		), id, "ID")
	}
	if got, want := answers(path.Base(post)), answers("123456789"); got != want {
		t.Fatalf("%s is answered\n%s\nbut for no post\n%s", c.ID, got, want)
	}
}

func TestAPostTakesItsAuthorsTeam(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		pooled, one, both, bot := s.User("pooled"), moveTo(s, "one", "a"), moveTo(s, "both", "a", "b"), moveTo(s, "bot", "*")
		draft := M{"feed": "home", "text": "hi", "client_id": "c"}
		Expect(t, pooled.Post("/v1/posts", draft), M{"team": nil})
		Expect(t, one.Post("/v1/posts", draft), M{"team": "a"})
		both.Fails("invalid", "POST", "/v1/posts", draft)
		bot.Fails("invalid", "POST", "/v1/posts", draft)
		moveTo(s, "nowhere").Fails("forbidden", "POST", "/v1/posts", draft)
		for team, code := range map[any]string{"b": "forbidden", nil: "forbidden", "*": "invalid", "": "invalid"} {
			one.Fails(code, "POST", "/v1/posts", M{"feed": "home", "text": "hi", "team": team})
		}
		Expect(t, pooled.Get(publishIn(bot, nil, "to the pool")), M{"team": nil})
		ofA := publishIn(bot, "a", "to a")
		Expect(t, one.Get(ofA), M{"team": "a"})
		both.Fails("invalid", "POST", "/v1/posts", M{"feed": "home", "team": "b", "repost": path.Base(ofA)})
		moveTo(s, "one", "a", "b")
		Expect(t, one.Post("/v1/posts", draft), M{"team": "a", "duplicate": true})

		const line = `{"post":%q,"author":%q,"feed":"home","text":"old","created_at":"2020-01-01T00:00:00Z"%s}` + "\n"
		moveTo(s, "single", "a")
		lines := fmt.Sprintf(line+line+line, "1", "single", "", "2", "both", "", "3", "both", `,"team":"b"`)
		Expect(t, s.Admin().Post("/v1/admin/import?skip_failed=true", lines), M{"imported": 2, "failed": 1})
		Expect(t, one.Get("/v1/users/single/posts"), M{"items": []M{{"team": "a"}}})
	})
}

func TestOnlyATeamSeesItsPosts(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		bot, ann, bob, pooled := moveTo(s, "bot", "*"), moveTo(s, "ann", "a"), moveTo(s, "bob", "b"), s.User("pooled")
		for _, reader := range []*Client{ann, bob, pooled} {
			follow(reader, bot)
			befriend(reader, bot)
		}
		s.Settle()
		head, socket := bob.Get("/v1/feeds/home").At("head").Str(), bob.Connect("now")
		ofA := "/v1/posts/" + bot.Post("/v1/posts", M{"feed": "home", "team": "a", "text": "#news a", "mentions": []string{"ann", "bob"}}).At("id").Str()
		ofPool := publishIn(bot, nil, "#news pool")
		bot.Post("/v1/posts", M{"feed": "moments", "team": "a", "text": "moment a"})
		bot.Post(ofA+"/comments", M{"text": "see", "mentions": []string{"bob"}})
		s.Settle()
		Expect(t, bob.Get("/v1/feeds/home/new?since="+head), M{"count": 0})
		Expect(t, bob.Get("/v1/activity"), M{"items": []M{}})
		expectAbsent(t, bob, "redacted", "/v1/sync")
		bot.Post("/v1/posts", M{"feed": "moments", "team": "b", "text": "moment b"})
		Expect(t, socket.Push("feed"), M{"feed": "moments"}) // and none for home came before it
		publishIn(bot, "b", "#news b")
		Expect(t, socket.Push("feed"), M{"feed": "home"})
		s.Settle()

		lists := []string{"/v1/feeds/home", "/v1/feeds/home?ranking=top", "/v1/users/bot/posts", "/v1/hashtags/news/posts"}
		for _, list := range lists {
			awaitTexts(t, ann, list, "#news a")
			awaitTexts(t, bob, list, "#news b")
			awaitTexts(t, pooled, list, "#news pool")
		}
		expectTexts(t, bob, "/v1/feeds/moments", "moment b")
		expectTexts(t, bot, "/v1/hashtags/news/posts?limit=1", "#news b", "#news pool", "#news a")
		expectTexts(t, moveTo(s, "both", "a", "b"), "/v1/hashtags/news/posts?limit=1", "#news b", "#news a")
		expectNoSuchPost(t, bob, ofA)
		expectNoSuchPost(t, pooled, ofA)
		expectNoSuchPost(t, ann, ofPool)

		s.Admin().Do("PUT", "/v1/admin/users/bob", M{"name": "Robert"})
		expectAbsent(t, ann, "Robert", lists...)
		Expect(t, ann.Get("/v1/activity"), M{"items": []M{{"kind": "mention"}}})
		own := publish(ann, "home", "#news own")
		remark := bot.Post(own+"/comments", M{"text": "kept"})
		moveTo(s, "ann", "c")
		ann.Fails("not_found", "DELETE", own+"/comments/"+remark.At("id").Str(), nil)
		expectAbsent(t, ann, "news", append(lists, "/v1/users/ann/posts")...)
		expectAbsent(t, ann, "mention", "/v1/activity", "/v1/sync")
		expectNoSuchPost(t, ann, own)
	})
}

func TestAHashtagsPageDoesNotPassOverOtherTeams(t *testing.T) {
	s := Start(t)
	ann := moveTo(s, "ann", "a")
	var lines strings.Builder
	for i := range 3000 { // more than a request would pass over
		fmt.Fprintf(&lines, `{"post":"%d","author":"u%d","team":"t%d","feed":"home","text":"#news","created_at":"2021-01-01T00:00:00Z"}`+"\n", i, i%30, i%30)
	}
	lines.WriteString(`{"post":"p","author":"ann","feed":"home","text":"#news a","created_at":"2020-01-01T00:00:00Z"}`)
	Expect(t, s.Admin().Post("/v1/admin/import", lines.String()), M{"failed": 0})
	s.Settle()
	Expect(t, ann.Get("/v1/hashtags/news/posts"), M{"items": []M{{"text": "#news a"}}, "has_more": false})
}

func TestWhoeverLeavesATeamLeavesItsListsAndCounts(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, leaver, zed, bot := moveTo(s, "ann", "a"), moveTo(s, "leaver", "a"), moveTo(s, "zed", "a"), moveTo(s, "bot", "*")
		post := publish(ann, "home", "hello")
		for _, other := range []*Client{leaver, zed} {
			follow(ann, other)
			follow(other, ann)
			follow(other, bot)
			befriend(ann, other)
			other.Do("PUT", post+"/like", nil)
			other.Post(post+"/comments", M{"text": "hi"})
			repost(other, post)
		}
		s.Settle()
		lists := []string{
			post, post + "/likes", post + "/comments", "/v1/feeds/home", "/v1/activity", "/v1/sync", "/v1/friends",
			"/v1/users/ann/followers", "/v1/users/ann/following", "/v1/users/bot/followers",
		}
		expectCounts := func(n int) {
			t.Helper()
			Expect(t, ann.Get(post), M{"like_count": n, "comment_count": n, "repost_count": n})
			for _, list := range lists[len(lists)-3:] {
				Expect(t, ann.Get(list), M{"total": n})
			}
			for _, group := range ann.All("/v1/activity") {
				Expect(t, group, M{"count": n})
			}
		}
		expectCounts(2)
		moveTo(s, "leaver", "b")
		expectAbsent(t, ann, "leaver", lists...)
		expectCounts(1)
		Expect(t, ann.Get("/v1/users/ann/following?limit=1"), M{"items": []M{{"user": "zed"}}, "has_more": false})
		Expect(t, bot.Get("/v1/users/bot/followers"), M{"total": 2})
		moveTo(s, "leaver", "a")
		expectCounts(2)

		s.Admin().Do("PUT", "/v1/admin/users/leaver", M{"name": "Lee"})
		ann.Do("PUT", "/v1/blocks/leaver", nil)
		moveTo(s, "leaver", "b")
		Expect(t, ann.Get("/v1/blocks"), M{"items": []M{{"user": "leaver"}}, "users": M{"leaver": M{"name": ""}}})
		moveTo(s, "leaver", "a")
		leaver.Fails("not_found", "GET", post, nil)
	})
}

func TestADeletedTeamTakesItsPosts(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		both, leaver, bot := moveTo(s, "both", "a", "b"), moveTo(s, "leaver", "a"), moveTo(s, "bot", "*")
		publishIn(both, "b", "#news b")
		for range 40 { // more than a step's worth
			publishIn(both, "a", "#news a")
		}
		moment := leaver.Post("/v1/posts", M{"feed": "moments", "text": "lunch"})
		moveTo(s, "leaver", "b")
		job := "/v1/admin/jobs/" + s.Admin().Do("DELETE", "/v1/admin/teams/a", nil).At("id").Str()
		testenv.Eventually(t, "the team to go", func() bool { return s.Admin().Get(job).At("state").Str() == "done" })
		expectTexts(t, bot, "/v1/users/both/posts", "#news b")
		expectTexts(t, bot, "/v1/hashtags/news/posts", "#news b")
		s.Admin().Fails("not_found", "DELETE", "/v1/admin/posts/"+moment.At("id").Str(), nil)
	})
}
