package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func hotFollowers(n uint64) Option {
	return func(c *Config) { c.FeedHotFollowers = cmp.Or(int64(n), -1) }
}

// publish makes a post and returns its path.
func publish(author *Client, feed, text string) string {
	return "/v1/posts/" + author.Post("/v1/posts", M{"feed": feed, "text": text}).At("id").Str()
}

func follow(reader, author *Client) { reader.Do("PUT", Path("/v1/users/%s/follow", author.ID), nil) }

func befriend(a, b *Client) {
	a.Do("PUT", Path("/v1/friends/%s", b.ID), nil)
	b.Do("PUT", Path("/v1/friends/%s", a.ID), nil)
}

func textsOf(items []Value) (texts []string) {
	for _, item := range items {
		texts = append(texts, item.At("text").Str())
	}
	return texts
}

func expectTexts(t *testing.T, c *Client, path string, want ...string) {
	t.Helper()
	if got := textsOf(c.All(path)); !slices.Equal(got, want) {
		t.Fatalf("%s shows %s\n got %.50q\nwant %.50q", path, c.ID, got, want)
	}
}

// awaitTexts is expectTexts for what reaches a feed within moments.
func awaitTexts(t *testing.T, c *Client, path string, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s to show %s %.20q", path, c.ID, want), func() bool { return slices.Equal(textsOf(c.All(path)), want) })
}

func TestAPostIsMadeOnceEditedAndDeleted(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User(`a"l\ice`), s.User("bob")
		draft := `{"feed":"home","client_id":"c1","text":"<b>早</b>","custom":{"n":12345678901234567890},"attachments":[{"url":"https://example.com/a.png"}]}`
		made := alice.Post("/v1/posts", draft)
		Expect(t, made, Parse(t, []byte(`{"feed":"home","author":"a\"l\\ice","text":"<b>早</b>","custom":{"n":12345678901234567890},
			"attachments":[{"url":"https://example.com/a.png"}],"edited_at":null,"duplicate":null,
			"like_count":0,"liked":false,"comment_count":0,"recent_likes":[],"recent_comments":[]}`)))
		path := "/v1/posts/" + made.At("id").Str()
		Expect(t, alice.Get("/v1/feeds/home"), M{"items": []Value{made}, "has_more": false, "users": M{alice.ID: M{"name": ""}}})
		Expect(t, bob.Get(path), made)
		expectTexts(t, bob, Path("/v1/users/%s/posts", alice.ID), "<b>早</b>")
		expectTexts(t, alice, "/v1/feeds/moments")

		bob.Fails("forbidden", "PATCH", path, M{"text": "mine"})
		bob.Fails("forbidden", "DELETE", path, nil)
		edited := alice.Do("PATCH", path, M{"text": "late", "custom": nil})
		if Expect(t, edited, M{"text": "late", "custom": nil, "attachments": made.At("attachments")}); !edited.At("edited_at").Exists() {
			t.Fatal(edited)
		}
		Expect(t, alice.Post("/v1/posts", draft), M{"id": made.At("id"), "text": "late", "duplicate": true})
		alice.Fails("conflict", "POST", "/v1/posts", M{"feed": "home", "client_id": "c1", "text": "other"})

		alice.Do("DELETE", path, nil)
		bob.Fails("not_found", "GET", path, nil)
		bob.Fails("not_found", "PUT", path+"/like", nil)
		expectTexts(t, alice, "/v1/feeds/home")
	})
}

func TestPostsMadeOneAfterAnotherKeepThatOrder(t *testing.T) {
	t.Parallel()
	s := Start(t)
	reader, authors := s.User("reader"), []*Client{s.User("ann"), s.User("bob")}
	var sockets []*Socket
	for _, author := range authors {
		follow(reader, author)
		sockets = append(sockets, author.Connect(""))
	}
	var want []string
	for i := range 60 {
		want = slices.Insert(want, 0, sockets[i%2].Do("post.create", M{"feed": "home", "text": fmt.Sprint(i)}).At("text").Str())
	}
	expectTexts(t, reader, "/v1/feeds/home", want...)
}

func TestBadPostsAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice := s.User("alice")
	for body, cause := range map[string]string{
		`{"text":"x"}`:               "feed",
		`{"feed":"wall","text":"x"}`: "feed",
		`{"feed":"home"}`:            "text",
		`{"feed":"home","text":"x","visibility":{"only":[]}}`:                "visibility",
		`{"feed":"moments","text":"x","visiblity":{"only":[]}}`:              "visiblity",
		`{"feed":"moments","text":"x","visibility":{"onyl":[]}}`:             "onyl",
		`{"feed":"moments","text":"x","visibility":{}}`:                      "visibility",
		`{"feed":"moments","text":"x","visibility":{"only":null}}`:           "visibility",
		`{"feed":"moments","text":"x","visibility":{"only":[],"except":[]}}`: "visibility",
		`{"feed":"moments","text":"x","visibility":{"only":[""]}}`:           "visibility.only",
	} {
		if message := alice.Fails("invalid", "POST", "/v1/posts", body); !strings.Contains(message, cause) {
			t.Errorf("%s gave %q", body, message)
		}
	}
	alice.Fails("too_large", "POST", "/v1/posts", M{"feed": "home", "text": strings.Repeat("x", 32<<10+1)})
	path := publish(alice, "moments", "x")
	alice.Fails("invalid", "PATCH", path, M{"text": nil})
	alice.Fails("invalid", "PATCH", path, `{"visibility":{"onyl":[]}}`)
	alice.Fails("invalid", "POST", path+"/comments", nil)
	alice.Fails("invalid", "POST", path+"/comments", M{"text": "x", "reply_to": "5"})
	alice.Fails("invalid", "GET", "/v1/posts/abc", nil)
	alice.Fails("invalid", "GET", "/v1/feeds/wall", nil)
	page := alice.Get("/v1/feeds/moments")
	alice.Fails("invalid", "GET", "/v1/feeds/home?cursor="+page.At("next_cursor").Str(), nil)
	alice.Fails("invalid", "GET", "/v1/feeds/home/new?since="+page.At("head").Str(), nil)
	alice.Fails("invalid", "GET", "/v1/feeds/home/new", nil)
	expectTexts(t, alice, "/v1/feeds/home")
	expectTexts(t, alice, "/v1/feeds/moments", "x")
}

func TestAMomentReachesOnlyItsAudience(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, cy, stranger := s.User("alice"), s.User("bob"), s.User("cy"), s.User("stranger")
		befriend(alice, bob)
		befriend(alice, cy)
		follow(stranger, alice)
		expectTexts(t, cy, "/v1/feeds/moments")
		only := M{"only": []string{"bob", "stranger", "nobody"}}
		made := alice.Post("/v1/posts", M{"feed": "moments", "text": "secret", "visibility": only})
		Expect(t, made, M{"visibility": only})
		path := "/v1/posts/" + made.At("id").Str()
		s.Settle()
		Expect(t, bob.Get("/v1/feeds/moments"), M{"items": []M{{"text": "secret", "visibility": nil}}})
		expectHidden := func(c *Client) {
			t.Helper()
			for _, list := range []string{"/v1/feeds/moments", "/v1/feeds/home", "/v1/users/alice/posts?feed=moments"} {
				expectTexts(t, c, list)
			}
			for _, part := range []string{"", "/likes", "/comments"} {
				c.Fails("not_found", "GET", path+part, nil)
			}
			c.Fails("not_found", "DELETE", path, nil)
			c.Fails("not_found", "POST", path+"/comments", M{"text": "x"})
		}
		expectHidden(cy)
		expectHidden(stranger)

		Expect(t, alice.Do("PATCH", path, M{"visibility": M{"except": []string{"bob"}}}), M{"edited_at": nil})
		expectHidden(bob)
		awaitTexts(t, cy, "/v1/feeds/moments", "secret")
		alice.Do("PATCH", path, M{"visibility": M{"only": []string{}}})
		expectHidden(cy)
		alice.Do("PATCH", path, M{"visibility": nil})
		awaitTexts(t, bob, "/v1/feeds/moments", "secret")
		alice.Do("DELETE", "/v1/friends/bob", nil)
		expectHidden(bob)
	})
}

func TestLikesAndCommentsOnAMomentStayAmongFriends(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, cy := s.User("alice"), s.User("bob"), s.User("cy")
		befriend(alice, bob)
		befriend(alice, cy)
		path := publish(alice, "moments", "lunch")
		bob.Do("PUT", path+"/like", nil)
		bobs := bob.Post(path+"/comments", M{"text": "from bob"}).At("id").Str()
		alice.Post(path+"/comments", M{"text": "from alice"})
		Expect(t, cy.Do("PUT", path+"/like", nil), M{"liked": true, "like_count": 1, "recent_likes": []string{"cy"}, "comment_count": 1})
		s.Settle()
		if page := cy.Get("/v1/feeds/moments"); strings.Contains(page.String(), `bob"`) {
			t.Fatal(page)
		}
		expectListed(t, cy, path+"/likes", "cy")
		expectTexts(t, cy, path+"/comments", "from alice")
		cy.Fails("invalid", "POST", path+"/comments", M{"text": "x", "reply_to": bobs})
		cy.Fails("not_found", "DELETE", path+"/comments/"+bobs, nil)
		Expect(t, alice.Get(path), M{"liked": false, "like_count": 2, "comment_count": 2})

		befriend(bob, cy)
		Expect(t, cy.Get("/v1/feeds/moments"), M{"users": M{"bob": M{}}, "items": []M{{
			"like_count": 2, "recent_likes": []string{"cy", "bob"}, "recent_comments": []M{{"text": "from bob"}, {"text": "from alice"}},
		}}})
		cy.Fails("forbidden", "DELETE", path+"/comments/"+bobs, nil)
		alice.Do("DELETE", "/v1/friends/bob", nil)
		bob.Do("DELETE", path+"/comments/"+bobs, nil)
		expectTexts(t, cy, path+"/comments", "from alice")
	})
}

func TestAPublicPostCountsEveryLikeAndComment(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice := s.User("alice")
		path := publish(alice, "home", "hello")
		var fans []*Client
		var comments []string
		for i := range 12 {
			fan := s.User(fmt.Sprint("fan", i))
			fan.Do("PUT", path+"/like", nil)
			fans, comments = append(fans, fan), append(comments, fan.Post(path+"/comments", M{"client_id": "c", "text": fmt.Sprint(i)}).At("id").Str())
		}
		Expect(t, fans[0].Do("PUT", path+"/like", nil), M{"liked": true, "like_count": 12, "comment_count": 12})
		Expect(t, fans[0].Post(path+"/comments", M{"client_id": "c", "text": "0"}), M{"id": comments[0], "duplicate": true})
		fans[0].Fails("conflict", "POST", path+"/comments", M{"client_id": "c", "text": "other"})

		Expect(t, fans[11].Do("DELETE", path+"/like", nil), M{"liked": false, "like_count": 11})
		fans[11].Do("DELETE", path+"/comments/"+comments[11], nil)
		alice.Do("DELETE", path+"/comments/"+comments[2], nil)
		alice.Fails("not_found", "DELETE", path+"/comments/"+comments[2], nil)
		likers := "fan10 fan9 fan8 fan7 fan6 fan5 fan4 fan3 fan2 fan1"
		Expect(t, alice.Get(path), M{
			"liked": false, "comment_count": 10, "recent_likes": strings.Fields(likers), "recent_comments": []M{{"text": "8"}, {"text": "9"}, {"text": "10"}},
		})
		expectListed(t, alice, path+"/likes?limit=5", likers+" fan0")
		expectTexts(t, alice, path+"/comments?limit=3", strings.Fields("0 1 3 4 5 6 7 8 9 10")...)
	})
}

func TestAuthorsHearOfActivityUntilItIsHidden(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob, cy := s.User("alice"), s.User("bob"), s.User("cy")
		alices, bobs := alice.Connect(""), bob.Connect("")
		path := publish(alice, "home", "hello")
		id := strings.TrimPrefix(path, "/v1/posts/")
		alice.Do("PUT", path+"/like", nil)
		bob.Do("PUT", path+"/like", nil)
		first := bob.Post(path+"/comments", M{"text": "first"})
		reply := cy.Post(path+"/comments", M{"text": "second", "reply_to": first.At("id")})
		Expect(t, reply, M{"post": id, "author": "cy", "reply_to": first.At("id")})
		Expect(t, alices.Event(), M{"type": "post.activity", "data": M{"post": id, "user": "bob", "kind": "like", "comment": nil}})
		Expect(t, alices.Event(), M{"data": M{"user": "bob", "kind": "comment", "comment": first}})
		Expect(t, alices.Event(), M{"data": M{"user": "cy", "kind": "comment", "comment": reply}})
		Expect(t, bobs.Event(), M{"data": M{"user": "cy", "kind": "reply", "comment": reply}})

		alice.Do("PUT", "/v1/blocks/bob", nil)
		redacted := M{"type": "redacted"}
		Expect(t, alice.Get("/v1/sync"), M{"items": []M{redacted, redacted, {"type": "post.activity"}}})
		Expect(t, bob.Get("/v1/sync"), M{"items": []M{redacted}})
		bob.Fails("not_found", "GET", path, nil)
		expectTexts(t, bob, "/v1/users/alice/posts")
		alice.Do("DELETE", path, nil)
		Expect(t, alice.Get("/v1/sync"), M{"items": []M{redacted, redacted, redacted}})
	})
}

func TestNewPostsArePushedAndCountedWhetherPushedOrPulled(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		reader, star, ordinary := s.User("reader"), s.User("star"), s.User("ordinary")
		follow(reader, star)
		follow(ordinary, star)
		follow(reader, ordinary)
		befriend(reader, ordinary)
		socket := reader.Connect("")
		for _, author := range []*Client{star, ordinary} {
			head := reader.Get("/v1/feeds/home").At("head").Str()
			publish(reader, "home", "my own")
			Expect(t, reader.Get("/v1/feeds/home/new?since="+head), M{"count": 0})
			waiting := socket.Send("feed.count", M{"feed": "home", "since": head, "wait": 50})
			path := publish(author, "home", "news")
			Expect(t, socket.Push("feed"), M{"feed": "home"})
			Expect(t, socket.Reply(waiting), M{"data": M{"count": 1}})
			author.Do("DELETE", path, nil)
			Expect(t, reader.Get("/v1/feeds/home/new?since="+head), M{"count": 0})
		}

		// A moment that is not for the reader sends nothing, so the next push is for the post after it.
		ordinary.Post("/v1/posts", M{"feed": "moments", "text": "private", "visibility": M{"only": []string{}}})
		s.Settle()
		publish(star, "home", "more")
		Expect(t, socket.Push("feed"), M{"feed": "home"})
		publish(ordinary, "moments", "shared")
		Expect(t, socket.Push("feed"), M{"feed": "moments"})
	}, hotFollowers(1))
}
