package operations

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

func TestCheckMendsATeamsConversations(t *testing.T) {
	t.Parallel()
	s := Start(t)
	for _, user := range []string{"ann", "bob"} {
		s.Admin().Do("PUT", "/v1/admin/users/"+user, M{"teams": []string{"a"}})
	}
	group := s.User("ann").Post("/v1/groups", M{"name": "Garden", "members": []string{"bob"}, "settings": M{"listed": true}}).At("conv").Str()
	s.Settle()
	deleteByHand(t, s, named("conversations:a"))
	withStore(t, s.Config, func(store timeline.Store) {
		stale := timeline.NewOwner("conversations:*").Part("listed").Key("old\x00" + group)
		write(t, store, timeline.Write{Key: stale, Value: []byte("Old")}, timeline.Write{Key: account.Key("bob"), Value: []byte(`{"teams":[]}`)})
	})
	found := said(runCheck(t, s, repair.Options{}).Left)
	for _, want := range []string{"does not list it", "the directory lacks", "the directory is out of date", "not in its team"} {
		if !strings.Contains(found, want) {
			t.Errorf("check does not say %q:\n%s", want, found)
		}
	}
	expectSound(t, runCheck(t, s, repair.Options{Repair: true}))

	s.Restart()
	ann := s.User("ann")
	testenv.Eventually(t, "bob to be out", func() bool { return ann.Get("/v1/conversations/"+group).At("member_count").Int() == 1 })
	Expect(t, ann.Get("/v1/directory/conversations").At("items"), []M{{"conv": group}})
	Expect(t, s.Admin().Get("/v1/admin/conversations?team=a").At("items"), []M{{"conv": group}})
}
