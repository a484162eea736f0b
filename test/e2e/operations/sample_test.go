package operations

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/timeline"
)

const (
	alice, bob, carol, dave = "alice", "bob@mail.com", "张三", "a/b#"

	direct = "conv:alice:bob@mail.com"

	uploadContent = "an upload"
)

// as acts as a user without storing anything. The admin is the user with no name.
func as(s *Server, user string) *Client {
	if user == "" {
		return s.Admin()
	}
	return s.Bearer(Token(M{"sub": user, "exp": 1 << 40}))
}

func numbered(i int) M {
	return M{"to": bob, "client_id": fmt.Sprint("c", i), "text": fmt.Sprint("message ", i)}
}

// sample is some of everything that a server stores, and how the API showed it.
type sample struct {
	// Shown is each answer, by user and then by path. Some of the paths hold cursors.
	Shown map[string]map[string]Value
	// Upload is the path of a file that holds uploadContent.
	Upload string
	// Whole says that it is from addWholeSample.
	Whole bool
}

func addSample(t *testing.T, s *Server) sample {
	t.Helper()
	paths := map[string][]string{"": {"/v1/admin/tags", "/v1/admin/tags/beta/users", "/v1/admin/notices"}}
	for _, user := range []string{alice, bob, carol, dave} {
		s.User(user)
		paths[user] = []string{
			"/v1/sync?limit=500", "/v1/conversations", "/v1/notices", "/v1/friends", "/v1/blocks", "/v1/feeds/home", "/v1/feeds/moments",
			Path("/v1/users/%s/followers", user), Path("/v1/users/%s/following", user),
		}
	}
	group := addChats(s)
	addRelations(s)
	post := addPosts(s)
	addNotices(s)
	s.Settle()
	paths[carol] = append(paths[carol], group+"/messages", group+"/members", post, post+"/likes", post+"/comments")
	history := Path("/v1/conversations/%s/messages?limit=3", direct)
	for _, path := range []string{history, history + "&after=0", "/v1/sync?limit=3", "/v1/conversations?limit=1", "/v1/feeds/home?limit=1"} {
		paths[bob] = append(paths[bob], path, path+"&cursor="+as(s, bob).Get(path).At("next_cursor").Str())
	}
	shown := map[string]map[string]Value{}
	for user := range paths {
		shown[user] = map[string]Value{}
		for _, path := range paths[user] {
			shown[user][path] = as(s, user).Get(path)
		}
	}
	return sample{Shown: shown, Upload: as(s, alice).Post("/v1/files?name=a.txt", uploadContent).At("url").Str()}
}

func addChats(s *Server) (groupPath string) {
	a, b, c := as(s, alice), as(s, bob), as(s, carol)
	for i := 1; i <= 8; i++ {
		a.Post("/v1/messages", numbered(i))
	}
	chat := Path("/v1/conversations/%s", direct)
	a.Do("DELETE", chat+"/messages/5", nil)
	a.Do("PATCH", chat+"/messages/6", M{"text": "edited", "custom": M{"system": 1, "recalled": true}})
	b.Do("PUT", chat+"/messages/7/reactions/👍", nil)
	b.Post(chat+"/read", M{"seq": 2})
	c.Do("PATCH", Path("/v1/conversations/%s", "conv:alice:"+carol), M{"pinned": true})
	c.Post("/v1/messages", M{"to": carol, "text": "a note"})

	conv := a.Post("/v1/groups", M{"client_id": "g", "name": "team", "members": []string{bob, dave}}).At("conv").Str()
	groupPath = Path("/v1/conversations/%s", conv)
	b.Post("/v1/messages", M{"conv": conv, "text": "before"})
	a.Do("PUT", groupPath+Path("/members/%s", carol), nil)
	a.Do("DELETE", groupPath+Path("/members/%s", dave), nil)
	a.Post("/v1/messages", M{"conv": conv, "text": "after", "mentions": []string{carol}})
	b.Do("PATCH", groupPath, M{"muted": true})
	return groupPath
}

func addRelations(s *Server) {
	for _, pair := range [][2]string{{bob, alice}, {carol, alice}, {dave, alice}, {alice, bob}} {
		as(s, pair[0]).Do("PUT", Path("/v1/users/%s/follow", pair[1]), nil)
	}
	as(s, dave).Do("DELETE", "/v1/users/alice/follow", nil)
	for _, pair := range [][2]string{{alice, bob}, {bob, alice}, {carol, alice}} {
		as(s, pair[0]).Do("PUT", Path("/v1/friends/%s", pair[1]), nil)
	}
	as(s, carol).Do("PUT", Path("/v1/blocks/%s", dave), nil)
}

func addPosts(s *Server) (path string) {
	a, b, c := as(s, alice), as(s, bob), as(s, carol)
	publish := func(author *Client, post M) string {
		return "/v1/posts/" + author.Post("/v1/posts", post).At("id").Str()
	}
	a.Do("DELETE", publish(a, M{"feed": "home", "text": "deleted"}), nil)
	publish(b, M{"feed": "home", "text": "another"})
	publish(a, M{"feed": "moments", "text": "private", "visibility": M{"only": []string{}}})
	for _, feed := range []string{"moments", "home"} {
		path = publish(a, M{"feed": feed, "client_id": feed, "text": "liked"})
		b.Do("PUT", path+"/like", nil)
		a.Post(path+"/comments", M{"text": "a reply", "reply_to": b.Post(path+"/comments", M{"text": "a comment"}).At("id")})
	}
	c.Do("PUT", path+"/like", nil)
	b.Do("DELETE", path+"/like", nil)
	return path
}

func addNotices(s *Server) {
	admin := s.Admin()
	admin.Post("/v1/admin/tags/beta/users", M{"add": []string{alice, bob, carol}})
	admin.Post("/v1/admin/tags/beta/users", M{"remove": []string{carol}})
	sent := admin.Post("/v1/admin/notices", M{"title": "now", "audience": M{"tags": []string{"beta"}}})
	admin.Post("/v1/admin/notices", M{"title": "later", "send_at": "2200-01-01T00:00:00Z", "audience": M{"all": true}})
	s.Settle()
	as(s, bob).Post("/v1/notices/read", M{"id": sent.At("id")})
}

// expectIn allows an answer to have gained fields.
func (want sample) expectIn(t *testing.T, s *Server) {
	t.Helper()
	for _, user := range slices.Sorted(maps.Keys(want.Shown)) {
		for path, answer := range want.Shown[user] {
			Expect(t, Parse(t, fmt.Appendf(nil, "{%q: %s}", path, as(s, user).Try("GET", path, nil))), M{path: answer})
		}
	}
}

// expectUploadIn is apart from expectIn, because a server in memory drops its uploads when it restarts.
func (want sample) expectUploadIn(t *testing.T, s *Server) {
	t.Helper()
	if _, content := s.Bearer("").Raw("GET", want.Upload, nil); string(content) != uploadContent {
		t.Fatalf("the upload is %q", content)
	}
}

// expectWritable checks that the sample's client IDs are remembered, and that its numbers go on.
func expectWritable(t *testing.T, s *Server) {
	t.Helper()
	last := as(s, alice).Post("/v1/messages", numbered(8))
	Expect(t, last, M{"seq": 8, "duplicate": true})
	Expect(t, as(s, alice).Post("/v1/posts", M{"feed": "home", "client_id": "home", "text": "liked"}), M{"duplicate": true})
	cursor := as(s, bob).Get("/v1/sync?cursor=now").At("next_cursor").Str()
	next := as(s, alice).Post("/v1/messages", numbered(9))
	if Expect(t, next, M{"seq": 9}); next.At("id").Str() <= last.At("id").Str() {
		t.Errorf("the ID %s follows %s", next.At("id"), last.At("id"))
	}
	Expect(t, as(s, bob).Get("/v1/sync?wait=50&cursor="+cursor).At("items"), []M{{"data": next}})
}

// strand stops the server with a delivery still in its queue, for users outside the sample.
func strand(s *Server) {
	var stalled atomic.Bool
	s.Restart(func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store {
			return storetest.Faulty{Store: store, Next: func(_ int, writes []timeline.Write) storetest.Fault {
				if stalled.Load() && slices.ContainsFunc(writes, func(w timeline.Write) bool { return strings.HasPrefix(w.Key.Row, "mark/") }) {
					return storetest.Refused
				}
				return storetest.NoFault
			}}
		}
	})
	s.User("frank")
	conv := s.User("erin").Post("/v1/groups", M{"members": []string{"frank"}}).At("conv")
	s.Settle()
	stalled.Store(true)
	as(s, "erin").Post("/v1/messages", M{"conv": conv, "text": "stranded"})
	s.Stop()
	stalled.Store(false)
}

func expectStrandedDelivered(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	Expect(t, as(s, "frank").Get("/v1/sync").At("items"), []M{{"seq": 1}, {"seq": 2, "data": M{"text": "stranded"}}})
	Expect(t, as(s, "frank").Get("/v1/conversations"), M{"total_unread": 1})
}
