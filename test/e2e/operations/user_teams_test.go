package operations

import (
	"strings"
	"testing"

	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func awaitDirectories(t *testing.T, s *Server) {
	t.Helper()
	testenv.Eventually(t, "the index", func() bool { return !s.Admin().Get("/v1/admin/users?team=red").At("indexing").Bool() })
}

func TestCheckMendsTeamsAndDirectories(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Admin().Do("PUT", "/v1/admin/users/ann", M{"name": "Ann Lee", "teams": []string{"red", "blue"}})
	s.Admin().Do("PUT", "/v1/admin/users/bob", M{"teams": []string{"red"}})
	ann := s.User("ann")
	awaitDirectories(t, s)
	expectSound(t, runCheck(t, s, repair.Options{}))
	for _, derived := range []string{"directory\x00team/", "index\x00team/red", "\x00listing/ann", "\xf1red", "\x00ann\x00", "node/\xf0"} {
		t.Logf("deleting %q", derived)
		deleteByHand(t, s, named(derived))
		if found := runCheck(t, s, repair.Options{}).Left; len(found) == 0 {
			t.Fatal("nothing was found")
		}
		expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
		s.Restart()
		Expect(t, s.Admin().Get("/v1/admin/teams"), M{"items": []M{{"team": "blue", "size": 1}, {"team": "red", "size": 2}}})
		Expect(t, ann.Get("/v1/directory/users?q=lee"), M{"items": []M{{"id": "ann"}}})
		Expect(t, s.Admin().Post("/v1/admin/notices", M{"audience": M{"teams": []string{"red"}}, "dry_run": true}), M{"total": 2})
	}

	deleteByHand(t, s, named("user:bob account", "directory bob"))
	if mended := said(runCheck(t, s, repair.Options{Repair: true}).Mended); !strings.Contains(mended, `lists "bob", who is not in it`) {
		t.Fatalf("mended:\n%s", mended)
	}
	s.Restart()
	Expect(t, s.Admin().Get("/v1/admin/teams"), M{"items": []M{{"size": 1}, {"size": 1}}})
}

func TestExportAndErasureKnowTeamsAndDirectories(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		settings := M{"name": "Ann Quagga", "teams": []string{"blue", "red"}, "privacy": M{"messages": "request"}}
		s.Admin().Do("PUT", "/v1/admin/users/ann", settings)
		s.Admin().Do("PUT", "/v1/admin/users/bob", M{"teams": []string{"red"}})
		awaitDirectories(t, s)
		Expect(t, export(t, s, "ann")["profile"][0], settings)
		erase(t, s, "ann")
		Expect(t, s.Admin().Get("/v1/admin/teams"), M{"items": []M{{"team": "red", "size": 1}}})
		expectSound(t, runCheck(t, s, repair.Options{}))
		rows := storedRows(t, s.Config)
		for _, trace := range []string{"uagga", "team/blue", "team/red ann", "listing/ann", "\x00ann\x00"} {
			if strings.Contains(rows, trace) {
				t.Errorf("the store still has %q", trace)
			}
		}
	})
}

// writeTeams has a team's message end with the team.
func (w *world) writeTeams() {
	w.do(theAdmin, "admin.user.put", M{"user": "tia", "teams": []string{"red"}})
	conv := w.do("tia", "group.create", M{"name": "Red"}).At("conv").Str()
	message, _ := w.say("a team's message", "tia", conv, M{"conv": conv})
	w.later(func() {
		job := "/v1/admin/jobs/" + w.do(theAdmin, "admin.team.delete", M{"team": "red"}).At("id").Str()
		testenv.Eventually(w.t, "the team's deletion", func() bool { return w.s.Admin().Get(job).At("state").Str() == "done" })
		message.gone = true
	})
}
