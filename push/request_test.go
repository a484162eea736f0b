package push_test

import (
	"testing"

	. "github.com/imserver/imserver/test/servertest"
)

func messageRequests(t *testing.T, s *Server, f *fakes) {
	stranger, shy := s.User("stranger"), s.User("shy")
	shy.Do("PATCH", "/v1/me", M{"privacy": M{"messages": "request"}})
	f.register(shy, "apns", "shys")
	stranger.Post("/v1/messages", M{"to": "shy", "text": "unasked", "mentions": []string{"shy"}})
	group := stranger.Post("/v1/groups", M{"members": []string{"shy"}}).At("conv")
	s.Settle()
	stranger.Post("/v1/messages", M{"conv": group, "text": "in a group"})
	Expect(t, f.alert("shys").body, M{"conv": group, "aps": M{"badge": 1}})

	shy.Do("PATCH", "/v1/conversations/conv:shy:stranger", M{"accepted": true})
	tell(stranger, "shy", "accepted")
	expectAlerts(t, f, "shys", "accepted")
}
