package operations

import (
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// addWholeSample is addSample with debts, and with what format 3 added, all among other users. It shows nothing
// that changes with time, since a fixture is read for years.
func addWholeSample(t *testing.T, s *Server) sample {
	addDebts(s)
	for _, user := range []string{"gina", "hal", "ivy"} {
		s.Admin().Do("PUT", "/v1/admin/users/"+user, M{"name": user, "teams": []string{"red"}})
	}
	paths := addTeamChats(t, s)
	paths[""] = addModeration(s)
	paths["kim"] = addRequests(s)
	s.User("max").Post("/v1/scheduled", M{"to": "max", "text": "waiting", "send_at": time.Now().AddDate(0, 11, 0)})
	want := addSample(t, s)
	want.Whole = true
	for user := range paths {
		if want.Shown[user] == nil {
			want.Shown[user] = map[string]Value{}
		}
		for _, path := range paths[user] {
			want.Shown[user][path] = as(s, user).Get(path)
		}
	}
	return want
}

// expectUnshown checks what addWholeSample could not show: reading ends a debt, and time a scheduled message's wait.
func (want sample) expectUnshown(t *testing.T, s *Server) {
	t.Helper()
	if !want.Whole {
		return
	}
	expectDebtsSettled(t, s, 0)
	found := as(s, "max").All("/v1/scheduled")
	if len(found) == 0 {
		found = as(s, "max").All("/v1/conversations/conv:max:max/messages")
	}
	if len(found) != 1 || found[0].At("text").Str() != "waiting" {
		t.Errorf("of the scheduled message, there is %s", found)
	}
}

func addTeamChats(t *testing.T, s *Server) (paths map[string][]string) {
	gina, hal := as(s, "gina"), as(s, "hal")
	conv := gina.Post("/v1/groups", M{"name": "reds", "members": []string{"hal"}, "settings": M{"listed": true}}).At("conv").Str()
	group := Path("/v1/conversations/%s", conv)
	const poll = "/messages/2"
	gina.Post("/v1/messages", M{"conv": conv, "poll": M{"options": []string{"tea", "coffee"}}})
	hal.Do("PUT", group+poll+"/vote", M{"options": []int{1}})
	gina.Do("PUT", group+"/pins/2", nil)
	file := gina.Post("/v1/files?name=b.txt", "carried").At("url")
	gina.Post("/v1/messages", M{"conv": conv, "text": "look", "mention_all": true, "attachments": []M{{"url": file}}})
	hal.Post("/v1/messages", M{"conv": conv, "thread": 2, "text": "a reply"})
	hal.Do("PATCH", group, M{"draft": "unsent", "notify": "mentions"})

	hal.Post("/v1/scheduled", M{"conv": conv, "text": "unattended", "send_at": time.Now()})
	testenv.Eventually(t, "the scheduled message", func() bool { return len(hal.All("/v1/scheduled")) == 0 })

	channel := gina.Post("/v1/channels", M{"name": "news", "members": []string{"hal"}}).At("conv").Str()
	gina.Post("/v1/messages", M{"conv": channel, "text": "for all"})
	gina.Do("DELETE", "/v1/calls/"+gina.Post("/v1/calls", M{"to": "hal", "device": "phone"}).At("id").Str(), nil)
	gina.Post("/v1/posts", M{"feed": "home", "text": "a team's #post"})
	return map[string][]string{
		"hal": {
			"/v1/conversations", "/v1/threads", "/v1/users/gina/posts?feed=home", "/v1/conversations/conv:gina:hal/messages",
			group + "/messages", group + "/messages?has=file", group + poll + "/votes", Path("/v1/conversations/%s/messages", channel),
		},
		"ivy": {"/v1/directory/conversations?q=red"},
	}
}

func addModeration(s *Server) (adminPaths []string) {
	admin := s.Admin()
	admin.Post("/v1/admin/keys", M{"name": "desk", "role": "support"})
	admin.Do("PUT", "/v1/admin/filters/scams", M{"words": []string{"scam"}, "action": "report"})
	as(s, "ivy").Post("/v1/messages", M{"to": "gina", "text": "a scam"})
	as(s, "gina").Post("/v1/reports", M{"conv": "conv:gina:ivy", "seq": 1, "reason": "spam"})
	admin.Do("PUT", "/v1/admin/users/lee", M{"banned": true})
	return []string{"/v1/admin/keys", "/v1/admin/filters", "/v1/admin/reports", "/v1/admin/teams", "/v1/admin/users/lee", "/v1/admin/conversations?team=red"}
}

func addRequests(s *Server) (paths []string) {
	s.User("kim").Do("PATCH", "/v1/me", M{"privacy": M{"messages": "request", "follows": "request"}})
	stranger := s.User("jo")
	stranger.Post("/v1/messages", M{"to": "kim", "text": "may I?"})
	stranger.Do("PUT", "/v1/users/kim/follow", nil)
	return []string{"/v1/me", "/v1/conversations?requests=true", "/v1/users/kim/followers?state=requested"}
}
