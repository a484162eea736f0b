package intake

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func importLines(s *Server, lines ...M) Value { return importWith(s, "", lines...) }

func importWith(s *Server, query string, lines ...M) Value {
	var body strings.Builder
	for _, line := range lines {
		_ = json.NewEncoder(&body).Encode(line) // an M of plain values
	}
	result := s.Admin().Post("/v1/admin/import"+query, body.String())
	s.Settle()
	return result
}

func said(id, from, to, at string) M {
	return M{"message": id, "from": from, "to": to, "text": "text of " + id, "created_at": at}
}

func posted(id, author, feed, at string) M {
	return M{"post": id, "author": author, "feed": feed, "text": "text of " + id, "created_at": at}
}

func TestImportedHistoryTakesItsPlaceByTime(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		ann := s.User("ann")
		s.User("dan").Post("/v1/messages", M{"to": "ann", "text": "today"})
		s.User("dan").Post("/v1/posts", M{"feed": "home", "text": "today"})
		s.Settle()
		cursor := ann.Get("/v1/sync?cursor=now").At("next_cursor").Str()
		lines := []M{
			said("m3", "ann", "bob", "2019-01-01T08:00:00+08:00"),
			{"message": "g1", "from": "cat", "group": "order-17", "custom": M{"a": 1}, "created_at": "2012-05-01T00:00:00.123Z"},
			said("m1", "ann", "bob", "2004-04-15T14:56:01Z"), said("m2", "bob", "ann", "2004-04-15T14:56:01Z"),
			said("m4", "cat", "ann", "1999-12-31T23:59:59.999Z"),
			posted("p2", "bob", "home", "2020-01-01T00:00:00Z"), posted("p1", "bob", "home", "2005-01-01T00:00:00Z"),
			posted("p3", "cat", "home", "2011-01-01T00:00:00Z"), posted("p4", "cat", "moments", "2013-01-01T00:00:00Z"),
			{"group": "order-17", "name": "Order 17", "members": []string{"ann", "cat"}},
			{"user": "ann", "follows": "bob"}, {"user": "ann", "follows": "cat"}, {"user": "ann", "follows": "dan"},
			{"user": "cat", "friend": "ann", "custom": M{"plan": "pro"}},
		}
		for _, created := range []int{2, 0} { // the repeat changes nothing
			Expect(t, importLines(s, lines...), M{"imported": len(lines), "failed": 0, "created": created})
			Expect(t, ann.Get("/v1/conversations/conv:ann:bob/messages?after=0").At("items"), []M{
				{"seq": 1, "text": "text of m1", "created_at": "2004-04-15T14:56:01.000Z"},
				{"seq": 2, "from": "bob", "created_at": "2004-04-15T14:56:01.000Z"},
				{"seq": 3, "created_at": "2019-01-01T00:00:00.000Z"},
			})
			Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 1, "items": []M{
				{"peer": "dan"}, {"peer": "bob", "unread": 0},
				{"name": "Order 17", "last_message": M{"seq": 1, "custom": M{"a": 1}, "created_at": "2012-05-01T00:00:00.123Z"}},
				{"peer": "cat", "last_message": M{"created_at": "1999-12-31T23:59:59.999Z"}},
			}})
			Expect(t, ann.Get("/v1/feeds/home").At("items"), []M{
				{"text": "today"}, {"text": "text of p2"}, {"text": "text of p3"}, {"text": "text of p1", "created_at": "2005-01-01T00:00:00.000Z"},
			})
			Expect(t, ann.Get("/v1/feeds/moments").At("items"), []M{{"text": "text of p4", "created_at": "2013-01-01T00:00:00.000Z"}})
			Expect(t, ann.Get("/v1/users/cat"), M{"custom": M{"plan": "pro"}})
			Expect(t, ann.Get("/v1/sync?cursor="+cursor).At("items"), []M{})
		}
		Expect(t, s.Admin().Do("PUT", "/v1/admin/groups/order-17", M{}), M{"name": "Order 17", "member_count": 2})
		Expect(t, s.User("bob").Post("/v1/messages", M{"to": "ann", "text": "now"}), M{"seq": 4})
		s.Settle()
		Expect(t, ann.Get("/v1/conversations").At("items", 0), M{"peer": "bob", "unread": 1})
		expectSound(t, s)
	})
}

func TestABadLineOfAnImportLosesNothingElse(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		const then = "2010-06-01T00:00:00Z"
		importLines(s, said("first", "ann", "bob", then), posted("first", "ann", "home", then))
		changed := said("first", "ann", "bob", then)
		changed["text"] = "other"
		refused := []struct {
			line  M
			cause string
		}{
			{said("late", "bob", "ann", "2009-01-01T00:00:00Z"), "older than the last"},
			{posted("late", "ann", "home", "2009-01-01T00:00:00Z"), "older than its author's last"},
			{changed, "already imported"},
			{said("soon", "ann", "bob", time.Now().Add(time.Hour).Format(time.RFC3339)), "in the future"},
			{said("vague", "ann", "bob", "15/04/2004"), "created_at"},
			{M{"message": "lost", "from": "ann", "group": "none", "text": "hi", "created_at": then}, "no group has this key"},
			{M{"message": "nowhere", "from": "ann", "text": "hi", "created_at": then}, "exactly one of to, group and channel"},
			{M{"message": "timeless", "from": "ann", "to": "bob", "text": "hi"}, "created_at is required"},
			{M{"message": "typo", "from": "ann", "to": "bob", "txet": "hi", "created_at": then}, "txet"},
			{posted("elsewhere", "ann", "timeline", then), "feed"},
		}
		lines := []M{said("second", "bob", "ann", "2011-01-01T00:00:00Z")}
		for _, r := range refused {
			lines = append(lines, r.line)
		}
		result := importWith(s, "?skip_failed=true", lines...)
		Expect(t, result, M{"imported": 1, "failed": len(refused)})
		for i, r := range refused {
			if got := result.At("errors", i); got.At("line").Int() != i+2 || !strings.Contains(got.At("message").Str(), r.cause) {
				t.Errorf("got %s, want line %d and %q", got, i+2, r.cause)
			}
		}
		Expect(t, s.User("ann").Get("/v1/conversations/conv:ann:bob/messages").At("items"), []M{{"text": "text of second"}, {"text": "text of first"}})
		expectSound(t, s)
	})
}

func TestManyImportedInOneSecondKeepTheirOrderAndTheirOwnIDs(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		const seed, count = 1, 700
		random := rand.New(rand.NewPCG(seed, 0))
		var lines []M
		for i := range count {
			lines = append(lines, said(fmt.Sprint(i), "ann", "bob", "2004-04-15T14:56:01Z"))
			lines = append(lines, said(fmt.Sprint(i), "ann", "cat", time.Unix(random.Int64N(1_700_000_000)+1, 0).Format(time.RFC3339)))
		}
		Expect(t, importLines(s, lines...), M{"imported": 2 * count})
		ann, ids, previous := s.User("ann"), map[string]bool{}, ""
		for i, m := range ann.All("/v1/conversations/conv:ann:bob/messages?after=0&limit=500") {
			Expect(t, m, M{"seq": i + 1, "text": fmt.Sprint("text of ", i), "created_at": "2004-04-15T14:56:01.000Z"})
			ids[m.At("id").Str()] = true
		}
		for _, m := range ann.All("/v1/conversations/conv:ann:cat/messages?after=0&limit=500") {
			if at := m.At("created_at").Str(); at < previous {
				t.Fatalf("with the seed %d, %s follows %s", seed, at, previous)
			}
			previous, ids[m.At("id").Str()] = m.At("created_at").Str(), true
		}
		if len(ids) != 2*count {
			t.Errorf("%d messages have %d IDs", 2*count, len(ids))
		}
	})
}

func TestImportedMessagesAreFoundAndExpireByTheirOwnTime(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.Search, c.MessageRetention = "embedded", 48*time.Hour })
	importLines(s, said("ancient", "ann", "bob", "2004-04-15T14:56:01Z"), said("recent", "ann", "bob", time.Now().Add(-time.Hour).Format(time.RFC3339)))
	bob := s.User("bob")
	testenv.Eventually(t, "the index", func() bool { return len(bob.Get("/v1/search?q=recent").At("items").List()) == 1 })
	Expect(t, bob.Get("/v1/conversations/conv:ann:bob/messages").At("items"), []M{{"seq": 2, "text": "text of recent"}})
	Expect(t, bob.Get("/v1/search?q=ancient").At("items"), []M{})
}
