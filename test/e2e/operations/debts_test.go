package operations

import (
	"fmt"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/user/account"
)

// debtors are enough for a group to have a roll, and share a slot, as a large audience's users do.
// Fixtures hold them, so they must stay the same.
func debtors() (users []string) {
	for i := 0; len(users) < 33; i++ {
		if user := fmt.Sprint("d", i); account.Slot(user) == 1 {
			users = append(users, user)
		}
	}
	return users
}

// addDebts leaves users outside the sample owed a group's messages and a broadcast. One of them has settled a part.
func addDebts(s *Server) {
	users := debtors()
	s.Admin().Post("/v1/admin/tags/owed/users", M{"add": users, "create": true})
	sender := as(s, users[0])
	conv := sender.Post("/v1/groups", M{"members": users[1:]}).At("conv")
	sender.Post("/v1/messages", M{"conv": conv, "text": "first"})
	s.Settle()
	as(s, users[1]).Get("/v1/sync")
	sender.Post("/v1/messages", M{"conv": conv, "text": "second"})
	s.Admin().Post("/v1/admin/notices", M{"title": "owed", "audience": M{"tags": []string{"owed"}}})
	s.Settle()
}

// expectDebtsSettled reads as the one who had settled a part, and as the nth of those who have read nothing.
// That one's rows must not hold the events yet, or nothing was owed.
func expectDebtsSettled(t *testing.T, s *Server, n int) {
	t.Helper()
	users := debtors()
	for _, user := range []string{users[2+n], users[1]} {
		stored, err := s.DB().Scan(t.Context(), account.Owner(user).Home().Prefix("sync@", 10))
		if user != users[1] && (err != nil || len(stored) != 1) {
			t.Fatalf("%s has %d events stored, want only the group's creation: %v", user, len(stored), err)
		}
		Expect(t, as(s, user).Get("/v1/conversations"), M{"total_unread": 2})
		byType := map[string][]string{}
		for _, e := range as(s, user).All("/v1/sync") {
			name := e.At("type").Str()
			byType[name] = append(byType[name], e.At("data", "text").Str()+e.At("data", "title").Str())
		}
		if got, want := fmt.Sprint(byType), "map[message.created:[ first second] notice.created:[owed]]"; got != want {
			t.Fatalf("the sync of %s has %s, want %s", user, got, want)
		}
		Expect(t, as(s, user).Get("/v1/notices"), M{"items": []M{{"title": "owed"}}, "unread": 1})
	}
}
