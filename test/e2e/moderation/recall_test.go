package moderation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func awaitJob(t *testing.T, s *Server, job Value) (now Value) {
	t.Helper()
	testenv.Eventually(t, "the job", func() bool {
		now = s.Admin().Get("/v1/admin/jobs/" + job.At("id").Str())
		return now.At("state").Str() == "done"
	})
	return now
}

// textsOf counts the texts in a list. A recalled message has "".
func textsOf(c *Client, path string) map[string]int {
	counts := map[string]int{}
	for _, item := range c.All(path) {
		if !item.At("system").Exists() {
			counts[item.At("text").Str()]++
		}
	}
	return counts
}

func expectTexts(t *testing.T, c *Client, path string, want map[string]int) {
	t.Helper()
	if got := textsOf(c, path); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s has %v, want %v", path, got, want)
	}
}

func TestTheAdminRecallsWhatAUserWroteSinceATime(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		admin, ann, sam := s.Admin(), s.User("ann"), s.User("sam")
		group := ann.Post("/v1/groups", M{"members": []string{"sam"}}).At("conv").Str()
		channel := ann.Post("/v1/channels", M{"members": []string{"sam"}}).At("conv").Str()
		parent := ann.Post("/v1/messages", M{"conv": group, "text": "hers"}).At("seq")
		thread := ann.Post("/v1/messages", M{"conv": group, "thread": parent, "text": "hers"}).At("conv").Str()
		comments := "/v1/posts/" + ann.Post("/v1/posts", M{"feed": "home", "text": "hers"}).At("id").Str() + "/comments"
		var latest time.Time
		write := func(text string) {
			for _, written := range []Value{
				sam.Post("/v1/messages", M{"to": "ann", "text": text}), sam.Post("/v1/messages", M{"conv": group, "text": text}),
				sam.Post("/v1/messages", M{"conv": channel, "text": text}), sam.Post("/v1/messages", M{"conv": group, "thread": parent, "text": text}),
				sam.Post("/v1/posts", M{"feed": "home", "text": text}), sam.Post("/v1/posts", M{"feed": "moments", "text": text}),
				sam.Post(comments, M{"text": text}),
			} {
				latest, _ = time.Parse(time.RFC3339, written.At("created_at").Str())
			}
		}
		write("old")
		since := latest.Add(time.Millisecond)
		testenv.Eventually(t, "the clock to move", func() bool { return time.Now().After(since) })
		write("spam")
		ann.Post("/v1/messages", M{"to": "sam", "text": "stop"})
		sam.Post("/v1/messages", M{"to": "ann", "text": "spam", "streaming": true})
		var flood strings.Builder // more than one step takes
		for i := range 140 {
			fmt.Fprintf(&flood, `{"message": "%d", "from": "sam", "to": "cat", "text": "spam", "created_at": %q}`+"\n", i, since.Format(time.RFC3339Nano))
		}
		Expect(t, admin.Post("/v1/admin/import", flood.String()), M{"failed": 0})
		for range 33 {
			sam.Post("/v1/posts", M{"feed": "home", "text": "spam"})
		}
		sam.Do("DELETE", "/v1/conversations/"+channel+"/members/sam", nil)

		const path = "/v1/admin/users/sam/messages"
		admin.Fails("invalid", "DELETE", path, nil)
		admin.Fails("not_found", "DELETE", "/v1/admin/users/nobody/messages", M{"since": since})
		job := admin.Do("DELETE", path, M{"since": since})
		Expect(t, job, M{"kind": "recall", "state": "running", "user": "sam"})
		awaitJob(t, s, job)

		messages := func(conv string) string { return Path("/v1/conversations/%s/messages", conv) }
		expectTexts(t, ann, messages("conv:ann:sam"), map[string]int{"old": 1, "": 2, "stop": 1})
		expectTexts(t, sam, messages("conv:cat:sam"), map[string]int{"": 140})
		expectTexts(t, sam, messages(group), map[string]int{"hers": 1, "old": 1, "": 1})
		expectTexts(t, ann, messages(thread), map[string]int{"hers": 1, "old": 1, "": 1})
		expectTexts(t, ann, messages(channel), map[string]int{"old": 1, "": 1})
		for _, list := range []string{comments, "/v1/users/sam/posts?feed=home", "/v1/users/sam/posts?feed=moments"} {
			expectTexts(t, sam, list, map[string]int{"old": 1})
		}
		Expect(t, ann.Get(messages("conv:ann:sam")+"/2"), M{"from": "sam", "recalled": true})

		again := admin.Do("DELETE", path+"?since=2001-01-01T00:00:00Z", nil)
		s.Restart()
		awaitJob(t, s, again)
		expectTexts(t, ann, messages(group), map[string]int{"hers": 1, "": 2})
		expectTexts(t, ann, comments, map[string]int{})
		sam.Post("/v1/messages", M{"conv": group, "text": "still a member"})
	})
}

func TestUsersEraseThemselvesOnlyIfTheServerAllowsIt(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cat := s.User("ann"), s.User("bob"), s.User("cat")
		ann.Post("/v1/messages", M{"to": "bob", "text": "goodbye"})
		ann.Fails("forbidden", "DELETE", "/v1/me", nil)

		s.Restart(func(c *Config) { c.Control.SelfErasure = true })
		limited := func(ops ...string) *Client {
			return s.Bearer(s.Admin().Post("/v1/admin/tokens", M{"user": "ann", "ops": ops}).At("token").Str())
		}
		limited("user.*").Fails("forbidden", "DELETE", "/v1/me", nil)
		limited("user.erase").Do("DELETE", "/v1/me", nil)
		ann.Fails("unauthorized", "GET", "/v1/users/bob", nil)
		awaitJob(t, s, s.Admin().Do("DELETE", "/v1/admin/users/ann", nil))
		Expect(t, bob.Get("/v1/conversations/conv:ann:bob/messages/1"), M{"recalled": true, "from": nil, "text": nil})

		socket := cat.Connect("now")
		socket.Do("user.erase", nil) // whose answer comes before the close
		if code, _ := socket.Closed(); code != 4401 {
			t.Errorf("the socket closed with %d", code)
		}
		bob.Fails("not_found", "GET", "/v1/users/cat", nil)
	})
}
