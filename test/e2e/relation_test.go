package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// listedUsers returns the users of a whole list, each with its state if it has one.
func listedUsers(c *Client, path string) string {
	var users []string
	for _, item := range c.All(path) {
		users = append(users, strings.TrimSuffix(item.At("user").Str()+"="+item.At("state").Str(), "="))
	}
	return strings.Join(users, " ")
}

func expectListed(t *testing.T, c *Client, path, want string) {
	t.Helper()
	if got := listedUsers(c, path); got != want {
		t.Fatalf("%s lists %.300q, want %.300q", path, got, want)
	}
}

func importLines(s *Server, n int, line func(i int) string) Value {
	var body strings.Builder
	for i := range n {
		body.WriteString(line(i) + "\n")
	}
	return s.Admin().Post("/v1/admin/import", body.String())
}

func TestFollowsShowInBothListsAtOnce(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		star := s.User("a/b:张三")
		following := Path("/v1/users/%s/follow", star.ID)
		fans := []*Client{s.User("ann"), s.User("bob"), s.User("cy")}
		for _, fan := range append(fans, fans[0]) {
			fan.Do("PUT", following, nil)
		}
		expectListed(t, star, following+"ers?limit=1", "cy bob ann")
		expectListed(t, star, "/v1/users/bob/following", star.ID)

		fans[1].Do("DELETE", following, nil)
		fans[1].Do("DELETE", following, nil)
		page := star.Get(following + "ers?limit=2")
		Expect(t, page, M{"total": 2, "has_more": false, "items": []M{{"user": "cy"}, {"user": "ann"}}, "users": M{"cy": M{"name": ""}}})
		Expect(t, star.Get("/v1/users/bob/following"), M{"total": 0, "items": []M{}})
		fans[1].Do("PUT", following, nil)
		expectListed(t, star, following+"ers", "cy bob ann")

		fans[0].Fails("invalid", "GET", following+"ers?cursor="+page.At("next_cursor").Str(), nil)
		star.Fails("invalid", "PUT", following, nil)
		star.Fails("not_found", "PUT", "/v1/users/nobody/follow", nil)
		star.Fails("not_found", "GET", "/v1/users/nobody/followers", nil)
	})
}

func TestAFriendshipTakesBothSides(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		alices, bobs := alice.Connect(""), bob.Connect("")
		expectTold := func(toAlice, toBob string) {
			t.Helper()
			Expect(t, alices.Event(), M{"type": "friend.updated", "data": M{"user": "bob", "state": toAlice}})
			Expect(t, bobs.Event(), M{"type": "friend.updated", "data": M{"user": "alice", "state": toBob}})
		}
		for range 2 {
			Expect(t, alice.Do("PUT", "/v1/friends/bob", nil), M{"user": "bob", "state": "outgoing"})
		}
		expectTold("outgoing", "incoming")
		expectListed(t, bob, "/v1/friends", "alice=incoming")

		Expect(t, bobs.Do("friend.add", M{"user": "alice"}), M{"state": "friends"})
		expectTold("friends", "friends")
		expectListed(t, alice, "/v1/friends", "bob=friends")

		Expect(t, bob.Do("DELETE", "/v1/friends/alice", nil), M{"state": "none"})
		expectTold("none", "none")
		expectListed(t, alice, "/v1/friends", "")
		s.Settle()
		if events := alice.All("/v1/sync"); len(events) != 3 {
			t.Fatalf("three changes gave %s", events)
		}
	})
}

func TestABlockEndsFollowsAndFriendshipBothWays(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		s.Admin().Post("/v1/admin/import", `{"user":"alice","friend":"bob"}
			{"user":"alice","follows":"bob"}
			{"user":"bob","follows":"alice"}`)
		expectListed(t, bob, "/v1/friends", "alice=friends")

		alice.Do("PUT", "/v1/blocks/bob", nil)
		expectListed(t, alice, "/v1/blocks", "bob")
		expectListed(t, bob, "/v1/blocks", "")
		bob.Do("DELETE", "/v1/blocks/alice", nil) // not his to lift
		for me, them := range map[*Client]string{alice: "bob", bob: "alice"} {
			for _, path := range []string{"/v1/friends", "/v1/users/" + them + "/followers", "/v1/users/" + them + "/following"} {
				expectListed(t, me, path, "")
			}
			me.Fails("forbidden", "PUT", "/v1/friends/"+them, nil)
			me.Fails("forbidden", "PUT", "/v1/users/"+them+"/follow", nil)
		}
		Expect(t, s.Admin().Post("/v1/admin/import", `{"user":"bob","follows":"alice"}`), M{"imported": 0, "errors": []M{{"line": 1}}})

		alice.Do("DELETE", "/v1/blocks/bob", nil)
		expectListed(t, alice, "/v1/blocks", "")
		Expect(t, bob.Do("PUT", "/v1/friends/alice", nil), M{"state": "outgoing"})
	})
}

func TestAnImportNamesItsBadLinesAndIsSafeToRepeat(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		lines := []string{
			`People to import`,
			`{"user": "007", "name": "张三", "avatar": "https://example.com/a.png"}`,
			``,
			`{"user": "7", "follows": "007"}`,
			`{"user": "7", "friend": "007"}`,
			`{"user": true}`,
			`{"user": "7", "folows": "9"}`,
			`{"user": "7", "follows": ["9"]}`,
			`{"user": "7", "follows": "7"}`,
			`{"user": "7", "name": "` + strings.Repeat("x", 600<<10) + `"}`,
			`{"user": "007"}`,
		}
		Expect(t, s.Admin().Post("/v1/admin/import", lines[3]+"\r"+lines[4]), M{"errors": []M{{"message": "lines must end in LF or CRLF, not in CR alone"}}})
		clean := strings.Join(lines, "\n")
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		for _, body := range []string{utf16, clean, "\uFEFF" + strings.Join(lines, "\r\n") + "\r\n"} {
			Expect(t, s.Admin().Post("/v1/admin/import", body), M{"imported": 4, "failed": 6, "errors": []M{
				{"line": 1}, {"line": 6, "message": `"user" must be a string`}, {"line": 7, "message": `unknown field "folows"`},
				{"line": 8}, {"line": 9}, {"line": 10},
			}})
			seven := s.User("7")
			Expect(t, seven.Get("/v1/users/7/following"), M{"total": 1, "users": M{"007": M{"name": "张三"}}})
			Expect(t, seven.Get("/v1/users/007/followers"), M{"total": 1})
			expectListed(t, seven, "/v1/friends", "007=friends")
			s.Settle()
			Expect(t, seven.Get("/v1/sync"), M{"items": []M{}})
		}
	})
}

func TestFollowsAndFriendsAreLimitedAndFollowersAreNot(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	for field, path := range map[string]string{"follows": "/v1/users/%s/follow", "friend": "/v1/friends/%s"} {
		result := importLines(s, 5001, func(i int) string { return fmt.Sprintf(`{"user":"eager","%s":"u%d"}`, field, i) })
		Expect(t, result, M{"imported": 5000, "errors": []M{{"line": 5001}}})
		eager := s.User("eager")
		if message := eager.Fails("invalid", "PUT", Path(path, "u5000"), nil); !strings.Contains(message, "5000") {
			t.Fatal(message)
		}
		eager.Do("PUT", Path(path, "u1"), nil)
		eager.Do("DELETE", Path(path, "u1"), nil)
		eager.Do("PUT", Path(path, "u5000"), nil)
	}
	var fans []string
	Expect(t, importLines(s, 5001, func(i int) string {
		fans = append(fans, fmt.Sprint("u", i))
		return fmt.Sprintf(`{"user":"u%d","follows":"star"}`, i)
	}), M{"imported": 5001})
	slices.Reverse(fans)
	expectListed(t, s.User("star"), "/v1/users/star/followers?limit=500", strings.Join(fans, " "))
}

func TestListsAreWholeAfterMuchComingAndGoing(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann := s.User("ann")
		for _, other := range []string{"bob", "cy", "dee"} {
			s.User(other)
		}
		ann.Do("PUT", "/v1/users/bob/follow", nil)
		ann.Do("PUT", "/v1/blocks/cy", nil)
		for range 70 { // which has them renewed
			ann.Do("DELETE", "/v1/users/dee/follow", nil)
			ann.Do("PUT", "/v1/users/dee/follow", nil)
		}
		expectListed(t, ann, "/v1/users/ann/following", "bob dee")
		expectListed(t, ann, "/v1/blocks", "cy")
	})
}
