package chat

import (
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/user/account"
)

// tagNeighbours makes users who share a slot, as a large audience's do, and tags all but the last as "tagged".
func tagNeighbours(s *Server) (users []string) {
	for i := 0; len(users) < 20; i++ {
		if user := fmt.Sprint("n", i); account.Slot(user) == 1 {
			users = append(users, user)
		}
	}
	s.Admin().Post("/v1/admin/tags/tagged/users?create=true", M{"add": users[:len(users)-1]})
	return users
}

func broadcast(t *testing.T, s *Server, audience M) (id string) {
	id = s.Admin().Post("/v1/admin/notices", M{"title": "x", "audience": audience}).At("id").Str()
	testenv.Eventually(t, "the broadcast", func() bool { return s.Admin().Get("/v1/admin/notices/"+id).At("state").Str() == "done" })
	return id
}

var tagged = M{"tags": []string{"tagged"}}

func TestABroadcastIsOwedToItsAudienceAsItWas(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		users := tagNeighbours(s)
		connected, leaves, named, erased, joins := s.User(users[0]), s.User(users[1]), s.User(users[2]), users[3], s.User(users[19])
		socket := connected.Connect("now")
		first, withdrawn := broadcast(t, s, tagged), broadcast(t, s, tagged)
		Expect(t, socket.Event(), M{"seq": 1, "type": "notice.created", "data": M{"id": first}})
		s.Admin().Post("/v1/admin/tags/tagged/users", M{"remove": users[1:2], "add": users[19:]})
		s.Admin().Do("DELETE", "/v1/admin/notices/"+withdrawn, nil)
		Expect(t, socket.Events(2)[1], M{"seq": 3, "type": "notice.withdrawn", "data": M{"id": withdrawn}})
		s.Admin().Do("DELETE", "/v1/admin/tags/tagged", nil)

		Expect(t, leaves.Get("/v1/sync").At("items"), []M{{"data": M{"id": first}}, {"type": "redacted"}, {"type": "notice.withdrawn"}})
		Expect(t, joins.Get("/v1/notices"), M{"items": []M{}})
		later := broadcast(t, s, M{"users": users[2:3]})
		Expect(t, named.Get("/v1/notices"), M{"items": []M{{"id": later}, {"id": first}}, "unread": 2})
		s.User(users[4]).Post("/v1/notices/read", M{"id": first})

		job := s.Admin().Do("DELETE", "/v1/admin/users/"+erased, nil).At("id").Str()
		testenv.Eventually(t, "the erasure", func() bool { return s.Admin().Get("/v1/admin/jobs/"+job).At("state").Str() == "done" })
		s.Admin().Do("PUT", "/v1/admin/users/"+erased, M{})
		successor := s.Admin()
		successor.Header.Set("X-Act-As", erased)
		Expect(t, successor.Get("/v1/notices"), M{"items": []M{}})
		expectSound(t, s)
	})
}

func TestBroadcastsWriteNoRowsForTheAbsentWhoThenGetThemInOrder(t *testing.T) {
	t.Parallel()
	var rows atomic.Int64
	s := Start(t, countingUsersRows(&rows))
	users := tagNeighbours(s)
	s.Settle()
	before := rows.Load()
	var want []M
	for range 70 { // more than one run
		want = append([]M{{"id": s.Admin().Post("/v1/admin/notices", M{"title": "x", "audience": tagged}).At("id")}}, want...)
		s.Settle()
	}
	same(t, "rows of users", rows.Load(), before)
	Expect(t, s.User(users[0]).Get("/v1/notices?limit=100"), M{"items": want})
	want = append([]M{{"id": broadcast(t, s, M{"users": users[1:2]})}}, want...)
	Expect(t, s.User(users[1]).Get("/v1/notices?limit=100"), M{"items": want})
}
