package control

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
)

// secret is in all that a token with no right to read must not learn.
const secret = "the secret"

// ownContent are the writes that answer with a Message or a Comment, but only with one that the caller supplied.
var ownContent = []string{"message.send", "comment.add"}

// requestsThatShow stores the secret, and returns a request for each write whose answer can show what is stored.
func requestsThatShow(s *Server) map[string]M {
	ann, ben := s.User("ann"), s.User("ben")
	s.Admin().Do("PUT", "/v1/admin/users/ann", M{"custom": M{"plan": secret}})
	creating := M{"client_id": "again", "members": []string{"ben"}}
	group := ann.Post("/v1/groups", creating).At("conv").Str()
	channel := ann.Post("/v1/channels", creating).At("conv").Str()
	own := ann.Post("/v1/messages", M{"conv": group, "text": "mine", "custom": M{"a": secret}}).At("seq")
	ben.Post("/v1/messages", M{"conv": channel, "text": secret})
	recalled := ben.Post("/v1/messages", M{"conv": group, "text": "to be recalled", "client_id": secret}).At("seq")
	poll := func() M {
		return M{"conv": group, "seq": ben.Post("/v1/messages", M{"conv": group, "poll": M{"options": []string{"a", secret}}}).At("seq")}
	}
	voted, closed := poll(), poll()
	theirs := M{"conv": group, "seq": ben.Post("/v1/messages", M{"conv": group, "text": secret}).At("seq")}
	reaction := M{"conv": group, "seq": theirs["seq"], "emoji": "x"}
	thread := M{"conv": ben.Post("/v1/messages", M{"conv": group, "thread": theirs["seq"], "text": secret}).At("conv")}
	invited := ben.Post("/v1/groups", M{"name": secret}).At("conv").Str()
	post := ben.Post("/v1/posts", M{"feed": "home", "text": secret}).At("id")
	ownPost := ann.Post("/v1/posts", M{"feed": "home", "text": "mine"}).At("id").Str()
	ben.Post("/v1/posts/"+ownPost+"/comments", M{"text": secret})
	return map[string]M{
		"reaction.add": reaction, "reaction.remove": reaction, "pin.add": theirs, "pin.remove": theirs, "vote.put": voted, "poll.close": closed,
		"message.edit": {"conv": group, "seq": own, "text": "edited"}, "message.recall": {"conv": group, "seq": recalled},
		"conversation.update": {"conv": group, "muted": true}, "conversation.read": theirs, "conversation.delivered": theirs,
		"thread.follow": thread, "thread.unfollow": thread, "group.create": creating, "channel.create": creating,
		"invite.accept": {"code": ben.Post(Path("/v1/conversations/%s/invites", invited), M{}).At("code")},
		"like.add":      {"post": post}, "like.remove": {"post": post},
		"post.create": {"feed": "home", "repost": post}, "post.edit": {"post": ownPost, "text": "edited"},
		"user.update": {"name": "Ann"},
	}
}

// overHTTP moves the fields that a route names from the body to the path.
func overHTTP(user *Client, op api.Operation, request M) Value {
	body := M{}
	for name, value := range request {
		if !strings.Contains(op.Route, "{"+name+"}") {
			body[name] = value
			continue
		}
		text := strings.Trim(fmt.Sprint(value), `"`) // a Value prints as JSON
		op.Route = strings.Replace(op.Route, "{"+name+"}", Path("%s", text), 1)
	}
	method, path, _ := strings.Cut(op.Route, " ")
	return user.Do(method, path, body)
}

func TestAWriteShowsNothingThatItsTokenMayNotRead(t *testing.T) {
	t.Parallel()
	s := Start(t)
	requests, document := requestsThatShow(s), s.Admin().Get("/v1/openapi.json")
	socket := withRights(s, "ann", []string{}).Connect("now")
	for _, op := range usersOperations(s) {
		if !op.Writes() {
			continue
		}
		name := session.NameOf(&op)
		method, path, _ := strings.Cut(op.Route, " ")
		answer := document.At("paths", path, strings.ToLower(method), "responses", "200").String()
		hasContent := slices.ContainsFunc([]string{"Message", "Conversation", "Post", "Comment", "User", "Notice"}, func(schema string) bool {
			return strings.Contains(answer, `schemas/`+schema+`"`)
		})
		if op.Showing.Readers == nil {
			if hasContent && !slices.Contains(ownContent, name) {
				t.Errorf("%s answers with content: declare who may read that, with Shows", name)
			}
			continue
		}
		if requests[name] == nil {
			t.Errorf("requestsThatShow has none for %s", name)
			continue
		}
		whole := op.Showing.Fields == nil
		if whole && !strings.Contains(answer, `schemas/Empty"`) {
			t.Errorf("the document does not say that %s may answer {}", name)
		}
		answers := func(rights ...string) []string {
			user := withRights(s, "ann", rights)
			socket.Do("token.refresh", M{"token": user.Token})
			return []string{overHTTP(user, op, requests[name]).String(), socket.Do(name, requests[name]).String()}
		}
		for _, got := range answers(name) {
			if strings.Contains(got, secret) || whole != (got == "{}") {
				t.Errorf("a token for %s alone got %s", name, got)
			}
		}
		for _, reader := range append([]string{"read"}, op.Showing.Readers...) {
			for _, got := range answers(name, reader) {
				if !strings.Contains(got, secret) && !strings.Contains(got, `"recalled":true`) {
					t.Errorf("a token for %s and %s got %s", name, reader, got)
				}
			}
		}
	}
}

func TestAWriteShowsNothingThatIsKeptForTheBackend(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.Control.BackendOnly = []string{"post.get", "post.batch"} })
	like := "/v1/posts/" + s.User("ben").Post("/v1/posts", M{"feed": "home", "text": secret}).At("id").Str() + "/like"
	Expect(t, s.User("ann").Do("PUT", like, nil), M{"text": nil})
	Expect(t, actingAs(s, "ann").Do("PUT", like, nil), M{"text": secret, "like_count": 1})
}
