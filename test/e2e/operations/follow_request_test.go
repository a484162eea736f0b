package operations

import (
	"testing"

	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/timeline"
)

func TestFollowRequestsAndTeamPostsAreCheckedExportedAndErased(t *testing.T) {
	t.Parallel()
	s := Start(t, Sharded, func(c *Config) { c.Control.Privacy.Follows = "request" })
	for _, user := range []string{"ann", "ben", "eve"} {
		s.Admin().Do("PUT", "/v1/admin/users/"+user, M{"teams": []string{"a"}})
	}
	s.User("ann").Do("PUT", "/v1/users/eve/follow", nil)
	s.User("eve").Do("PUT", "/v1/users/ben/follow", nil)
	s.User("eve").Post("/v1/posts", M{"feed": "home", "text": "#news"})
	s.Settle()
	for _, rows := range []string{"\x00requested", "\x00requesters", "teamposts:"} {
		deleteByHand(t, s, named(rows))
		if len(runCheck(t, s, repair.Options{}).Left) == 0 {
			t.Fatalf("nothing was found without %q", rows)
		}
		expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
		s.Restart()
	}
	lines := export(t, s, "eve")
	expectLines(t, lines, map[string]int{"profile": 1, "post": 1, "follow_request": 1, "follower_request": 1})
	Expect(t, lines["post"][0], M{"team": "a"})
	Expect(t, lines["follow_request"][0], M{"user": "ben"})
	Expect(t, lines["follower_request"][0], M{"user": "ann"})

	erase(t, s, "eve")
	s.Settle()
	expectSound(t, runCheck(t, s, repair.Options{}))
	withStore(t, s.Config, func(store timeline.Store) {
		if left := rowsOf(t, store, named("\x00requested", "\x00requesters", "teamposts:", "hashtag:")); len(left) > 0 {
			t.Fatalf("the erasure left %q", left[0].Key)
		}
	})
}
