package search_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/imserver/imserver/test/servertest"
)

func TestPostsAreFoundByTheirTeamAndTheirAuthorsFollowers(t *testing.T) {
	eachEngine(t, func(t *testing.T, s *Server) {
		for user, teams := range map[string][]string{"ann": {"a"}, "amy": {"a"}, "bob": {"b"}, "both": {"a", "b"}, "bot": {"*"}, "pooled": nil} {
			edit := servertest.M{"name": "Mx " + user, "teams": nil}
			if teams != nil {
				edit["teams"] = teams
			}
			s.Admin().Do("PUT", "/v1/admin/users/"+user, edit)
		}
		for _, author := range []string{"ann", "bob", "pooled"} {
			s.User(author).Post("/v1/posts", servertest.M{"feed": "home", "text": "news", "mentions": []string{"bob"}})
		}
		for i := range 200 { // enough that an engine narrows by scope before it reads any
			s.User("bob").Post("/v1/posts", servertest.M{"feed": "home", "text": fmt.Sprint("bulk ", i)})
		}
		awaitIndex(t, s)
		const news = "/v1/search?in=posts&q=news"
		expectAuthors := func(reader string, want ...string) {
			t.Helper()
			var got []string
			for _, post := range found(t, s.User(reader), news) {
				got = append(got, post.At("author").Str())
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%s finds the posts of %q, want %q", reader, got, want)
			}
		}
		expectAuthors("amy", "ann")
		expectAuthors("pooled", "pooled")
		expectAuthors("both", "bob", "ann")
		expectAuthors("bot", "pooled", "bob", "ann")
		if count := len(found(t, s.User("bot"), "/v1/search?in=posts&q=bulk")); count != 200 {
			t.Fatal(count)
		}
		servertest.Expect(t, s.User("amy").Get(news).At("users"), servertest.M{"ann": servertest.M{"name": "Mx ann"}, "bob": servertest.M{"name": ""}})
		s.User("amy").Do("PUT", "/v1/users/ann/follow", nil)
		s.User("ann").Do("PATCH", "/v1/me", servertest.M{"privacy": servertest.M{"follows": "request"}})
		expectAuthors("amy", "ann")
		expectAuthors("both", "bob")
	})
}
