package control

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func inTeams(s *Server, user string, teams ...string) *Client {
	s.Admin().Do("PUT", Path("/v1/admin/users/%s", user), M{"name": "Name of " + user, "teams": teams})
	return s.User(user)
}

func failsWith(t *testing.T, socket *Socket, code, op string, data M) {
	t.Helper()
	if got := socket.Try(op, data); got.Code() != code {
		t.Errorf("%s %v gave %s, want %q", op, data, got, code)
	}
}

func TestAHiddenUserGetsTheAnswerOfNobodyWhateverElseIsWrong(t *testing.T) {
	t.Parallel()
	s := Start(t)
	inTeams(s, "yyy", "blue")
	for _, user := range []*Client{inTeams(s, "ann", "red"), s.User("bob")} {
		socket := user.Connect("")
		me, group := socket.Do("user.me", nil).At("id").Str(), socket.Do("group.create", M{}).At("conv")
		for _, request := range []struct {
			op   string
			data func(other string) M
		}{
			{"message.send", func(o string) M { return M{"to": o, "text": "hi", "reply_to": 9} }},
			{"message.send", func(o string) M { return M{"to": o} }},
			{"conversation.get", func(o string) M { return M{"conv": "conv:" + me + ":" + o} }},
			{"conversation.update", func(o string) M { return M{"conv": "conv:" + me + ":" + o, "name": "invalid here"} }},
			{"post.list", func(o string) M { return M{"user": o, "cursor": "damaged"} }},
			{"member.put", func(o string) M { return M{"conv": "damaged", "user": o} }},
			{"member.remove", func(o string) M { return M{"conv": group, "user": o} }},
			{"group.create", func(o string) M { return M{"members": []string{me, o, "nobody else"}} }},
			{"block.remove", func(o string) M { return M{"user": o} }},
			{"report.create", func(o string) M { return M{"user": o, "reason": " "} }},
		} {
			hidden, nobody := socket.Try(request.op, request.data("yyy")).At("error"), socket.Try(request.op, request.data("zzz")).At("error")
			if !nobody.Exists() || strings.ReplaceAll(hidden.String(), "yyy", "zzz") != nobody.String() {
				t.Errorf("%s by %s gave %s, and of nobody %s", request.op, me, hidden, nobody)
			}
		}
	}
	actingAs(s, "ann").Fails("not_found", "POST", "/v1/messages", M{"to": "yyy", "text": "hi"})
}

func TestUsersWhoHavePartedKeepTheirChatAndTheirBlocks(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann := inTeams(s, "ann", "red")
		inTeams(s, "bob", "red")
		inTeams(s, "cy", "red")
		inTeams(s, "dee", "red")
		socket, chat := ann.Connect(""), "conv:ann:bob"
		first := M{"to": "bob", "text": "hi", "client_id": "first"}
		socket.Do("message.send", first)
		thread := socket.Do("message.send", M{"to": "bob", "text": "more", "thread": 1}).At("conv")
		socket.Do("conversation.update", M{"conv": "conv:ann:cy", "pinned": true})
		socket.Do("block.add", M{"user": "dee"})
		inTeams(s, "ann", "blue")

		Expect(t, socket.Do("message.get", M{"conv": chat, "seq": 1}), M{"text": "hi"})
		Expect(t, socket.Do("message.send", first), M{"duplicate": true})
		socket.Do("conversation.update", M{"conv": chat, "muted": true})
		failsWith(t, socket, "forbidden", "message.send", M{"to": "bob", "text": "again"})
		failsWith(t, socket, "forbidden", "message.send", M{"conv": thread, "text": "again"})
		failsWith(t, socket, "forbidden", "reaction.add", M{"conv": chat, "seq": 1, "emoji": "x"})
		failsWith(t, socket, "forbidden", "conversation.update", M{"conv": chat, "settings": M{"retention_seconds": 1}})
		failsWith(t, socket, "not_found", "user.get", M{"user": "bob"})
		failsWith(t, socket, "not_found", "conversation.get", M{"conv": "conv:ann:cy"})
		failsWith(t, socket, "not_found", "block.add", M{"user": "cy"})
		s.User("dee").Fails("not_found", "PUT", "/v1/blocks/ann", nil)
		socket.Do("block.remove", M{"user": "dee"})
		socket.Do("block.add", M{"user": "bob"})
		socket.Do("message.recall", M{"conv": chat, "seq": 1})
	})
}

func TestUsersWhoHavePartedSeeNoMarksOfEachOther(t *testing.T) {
	t.Parallel()
	s := Start(t, Sharded)
	ann, bob := inTeams(s, "ann", "red"), inTeams(s, "bob", "red")
	const chat = "/v1/conversations/conv:ann:bob"
	for range 2 {
		ann.Post("/v1/messages", M{"to": "bob", "text": "hi"})
	}
	bob.Post(chat+"/read", M{"seq": 1})
	s.Settle()
	expectShown := func(event string, read, delivered int) {
		t.Helper()
		Expect(t, ann.Get("/v1/sync?limit=3").At("items", 2), M{"type": event})
		Expect(t, ann.Get(chat), M{"peer_read_seq": read, "peer_delivered_seq": delivered})
		Expect(t, ann.Get("/v1/conversations").At("items"), []M{{"peer_read_seq": read}})
		Expect(t, ann.Get(chat+"/members").At("items"), []M{{"user": "ann", "read_seq": 2}, {"user": "bob", "read_seq": read}})
	}
	expectShown("conversation.read", 1, 0)

	inTeams(s, "ann", "blue")
	bob.Post(chat+"/delivered", M{"seq": 2})
	Expect(t, bob.Post(chat+"/read", M{"seq": 2}), M{"read_seq": 2, "unread": 0, "peer_read_seq": 0})
	s.Settle()
	Expect(t, ann.Get("/v1/sync").At("items"), []M{{"seq": 1}, {"seq": 2}, {"seq": 3}})
	expectShown("redacted", 0, 0)
	inTeams(s, "bob", "blue")
	expectShown("conversation.read", 2, 2)
}

func TestAnEmptyChatIsListedOnlyWhileItsUsersShareATeam(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann := inTeams(s, "ann", "red")
	inTeams(s, "bob", "red")
	inTeams(s, "cy", "red")
	ann.Post("/v1/messages", M{"to": "bob", "text": "hi"})
	ann.Do("PATCH", "/v1/conversations/conv:ann:cy", M{"pinned": true})
	testenv.Eventually(t, "both chats to be listed", func() bool { return len(ann.All("/v1/conversations")) == 2 })

	inTeams(s, "ann", "blue")
	Expect(t, ann.Get("/v1/conversations"), M{"items": []M{{"peer": "bob"}}, "users": M{"bob": M{"name": "Name of bob"}, "cy": nil}})
	inTeams(s, "cy", "blue")
	Expect(t, ann.Get("/v1/conversations"), M{"items": []M{{"peer": "cy"}, {"peer": "bob"}}})
}

func TestLeavingThePoolEndsAChatThatIsUnderWay(t *testing.T) {
	t.Parallel()
	s := Start(t)
	socket := s.User("ann").Connect("")
	s.User("bob")
	socket.Do("message.send", M{"to": "bob", "text": "hi"})
	reply := M{"conv": socket.Do("message.send", M{"to": "bob", "text": "hi", "thread": 1}).At("conv"), "text": "hi"}
	socket.Do("message.send", reply)
	inTeams(s, "bob", "*")
	socket.Do("message.send", reply)
	inTeams(s, "bob", "red")
	failsWith(t, socket, "forbidden", "message.send", M{"to": "bob", "text": "hi"})
	failsWith(t, socket, "forbidden", "message.send", reply)
}

func TestWhoeverIsShownInAGroupCanBeManagedBlockedAndReported(t *testing.T) {
	t.Parallel()
	s := Start(t)
	socket, bob, outsider := s.User("ann").Connect(""), inTeams(s, "bob", "red"), s.User("cy").Connect("")
	group := socket.Do("group.create", M{}).At("conv").Str()
	s.Admin().Post(Path("/v1/admin/conversations/%s/members", group), M{"add": []string{"bob"}})
	bob.Post("/v1/messages", M{"conv": group, "text": "spam"})
	s.Settle()
	member := M{"conv": group, "user": "bob"}
	failsWith(t, outsider, "not_found", "member.remove", member)
	failsWith(t, outsider, "not_found", "block.add", M{"user": "bob"})
	failsWith(t, socket, "not_found", "follow.add", M{"user": "bob"})
	Expect(t, socket.Do("member.put", M{"conv": group, "user": "bob", "role": "admin"}), M{"role": "admin"})
	socket.Do("report.create", M{"user": "bob", "reason": "spam"})
	socket.Do("ban.add", member)
	socket.Do("ban.remove", member)
	s.Settle()
	failsWith(t, socket, "not_found", "member.put", member)
	socket.Do("block.add", M{"user": "bob"}) // his message is still there
}

func TestSettingsCannotOpenAChatThatASendCouldNot(t *testing.T) {
	t.Parallel()
	_, hooked := startReceiver(t, "message.send")
	retention := M{"settings": M{"retention_seconds": 1000}}
	for name, option := range map[string]Option{
		"hooked": hooked, "locked": func(c *Config) { c.Control.BackendOnly = []string{"message.send"} }, "not allowed": func(*Config) {},
	} {
		s := Start(t, option)
		eve := s.User("eve")
		s.User("sam")
		if name == "not allowed" {
			eve = withRights(s, "eve", []string{"conversation.*"})
		}
		eve.Fails("forbidden", "PATCH", "/v1/conversations/conv:eve:sam", retention)
		eve.Do("PATCH", "/v1/conversations/conv:eve:sam", M{"muted": true})
		Expect(t, actingAs(s, "sam").Post("/v1/messages", M{"to": "eve", "text": "hi"}), M{"seq": 1})
		Expect(t, eve.Do("PATCH", "/v1/conversations/conv:eve:sam", retention), retention)
	}
}

type signalRequest struct {
	To   string `json:"to" is:"required,user"`
	Text string `json:"text" is:"text"`
}

func signal(name string) api.Operation {
	return api.Op(name, "POST /v1/"+name, func(context.Context, api.Caller, *signalRequest) (api.Empty, error) { return api.Empty{}, nil }).Doc("Signal.")
}

func adding(operations ...api.Operation) Option {
	return func(c *Config) { c.Setup = func(s *imserver.Server) { s.AddOperations(operations...) } }
}

func TestHookingAndLockingImplyTheSame(t *testing.T) {
	t.Parallel()
	added := adding(signal("wave").Names(api.WritesTo, "to").Texts("text").ImpliedBy("message.send"))
	named := []string{"message.send", "group.create", "post.create", "member.put"}
	hook, hooked := startReceiver(t, named...)
	hook.answers(200, `{"refuse": "no"}`)
	for _, option := range []Option{hooked, func(c *Config) { c.Control.BackendOnly = named }} {
		s := Start(t, added, option)
		socket, backend := s.User("ann").Connect(""), actingAs(s, "ann")
		group := backend.Post("/v1/groups", M{}).At("conv")
		backend.Post("/v1/messages", M{"conv": group, "text": "hi"})
		backend.Post("/v1/messages", M{"conv": group, "streaming": true})
		for op, data := range map[string]M{
			"channel.create": {}, "invite.create": {"conv": group}, "wave": {"to": "ann"},
			"post.edit":    {"post": backend.Post("/v1/posts", M{"feed": "home", "text": "hi"}).At("id"), "text": "x"},
			"message.edit": {"conv": group, "seq": 2, "text": "x"}, "reaction.add": {"conv": group, "seq": 2, "emoji": "x"},
			"message.append": {"conv": group, "seq": 3, "part": 1, "text": "x"},
		} {
			failsWith(t, socket, "forbidden", op, data)
		}
	}
}

func TestAProgramsOperationPassesTheGate(t *testing.T) {
	t.Parallel()
	s := Start(t, adding(signal("plain"), signal("wave").Names(api.WritesTo, "to").Texts("text").Needs("message.send")))
	socket := s.User("ann").Connect("")
	inTeams(s, "red", "red")
	s.User("blocker").Do("PUT", "/v1/blocks/ann", nil)
	s.User("shy").Do("PATCH", "/v1/me", M{"privacy": M{"messages": "contacts"}})
	for to, codes := range map[string][2]string{
		"ann": {"", ""}, "red": {"not_found", "not_found"}, "nobody yet": {"", "not_found"}, "blocker": {"", "forbidden"}, "shy": {"", "forbidden"},
	} {
		failsWith(t, socket, codes[0], "plain", M{"to": to})
		failsWith(t, socket, codes[1], "wave", M{"to": to})
	}
	withRights(s, "ann", []string{"wave"}).Fails("forbidden", "POST", "/v1/wave", M{"to": "ann"})
	withRights(s, "ann", []string{"wave", "message.send"}).Post("/v1/wave", M{"to": "ann"})
}

func TestBlockingOrBanningIsNoWayToReadAProfile(t *testing.T) {
	t.Parallel()
	s := Start(t)
	eve := s.User("eve")
	s.Admin().Do("PUT", "/v1/admin/users/sam", M{"name": "Name of sam"})
	bans := Path("/v1/conversations/%s/bans", eve.Post("/v1/groups", M{}).At("conv").Str())
	for _, list := range []string{bans, "/v1/blocks"} {
		eve.Do("PUT", list+"/sam", nil)
		Expect(t, eve.Get(list), M{"users": M{"sam": M{"name": "Name of sam"}}})
	}
	s.Restart(func(c *Config) { c.Control.BackendOnly = []string{"user.get"} })
	for _, list := range []string{bans, "/v1/blocks"} {
		got := eve.Get(list)
		Expect(t, got, M{"items": []M{{"user": "sam"}}})
		if got.At("users").String() != "{}" {
			t.Errorf("%s gave %s", list, got)
		}
	}
}

func TestPinningAnEmptyChatIsNoWayToReadAProfile(t *testing.T) {
	t.Parallel()
	s := Start(t)
	eve := inTeams(s, "eve", "red")
	inTeams(s, "sam", "red")
	inTeams(s, "tom", "red").Post("/v1/messages", M{"to": "eve", "text": "hi"})
	eve.Do("PATCH", "/v1/conversations/conv:eve:sam", M{"pinned": true})
	testenv.Eventually(t, "both chats to be listed", func() bool { return len(eve.All("/v1/conversations")) == 2 })
	naming := func(sam string) M {
		return M{"items": []M{{"peer": "sam"}, {"peer": "tom"}}, "users": M{"sam": M{"name": sam}, "tom": M{"name": "Name of tom"}}}
	}
	Expect(t, eve.Get("/v1/conversations"), naming("Name of sam"))
	Expect(t, withRights(s, "eve", []string{"conversation.list"}).Get("/v1/conversations"), naming(""))

	s.Restart(func(c *Config) { c.Control.BackendOnly = []string{"user.get"} })
	Expect(t, eve.Get("/v1/conversations"), naming(""))
	Expect(t, eve.Connect("").Do("conversation.list", M{}), naming(""))
	Expect(t, actingAs(s, "eve").Get("/v1/conversations"), naming("Name of sam"))
}

func TestWhatTheHookIsToldBesideTheRequest(t *testing.T) {
	t.Parallel()
	hook, option := startReceiver(t, "message.send", "invite.accept")
	s := Start(t, option)
	ann := s.User("ann")
	socket, group := ann.Connect(""), ann.Post("/v1/groups", M{}).At("conv").Str()
	s.User("bob").Post("/v1/invites/"+ann.Post(Path("/v1/conversations/%s/invites", group), M{}).At("code").Str(), nil)
	Expect(t, hook.take()[0], M{"op": "invite.accept", "data": M{"conv": group}})

	seq := socket.Do("message.send", M{"conv": group, "text": "0", "streaming": true}).At("seq")
	hook.take()
	failsWith(t, socket, "invalid", "message.append", M{"conv": group, "seq": seq})
	failsWith(t, socket, "conflict", "message.append", M{"conv": group, "seq": seq, "part": 2, "text": "early"})
	const parts = 9
	var last int
	for part := 1; part <= parts; part++ {
		last = socket.Send("message.append", M{"conv": group, "seq": seq, "part": part, "text": fmt.Sprint(part), "done": part == parts})
	}
	Expect(t, socket.Reply(last), M{"data": M{"part": parts}})
	for i, asked := range hook.take() {
		Expect(t, asked, M{"data": M{"part": i + 1, "text_so_far": "012345678"[:i+1]}})
	}

	hook.answers(200, `{"data": {"text": "call ***"}}`)
	failsWith(t, socket, "forbidden", "reaction.add", M{"conv": group, "seq": seq, "emoji": "call 555"})
	Expect(t, hook.take()[0], M{"op": "reaction.add", "data": M{"text": "call 555"}})
	socket.Do("reaction.add", M{"conv": group, "seq": seq, "emoji": "call ***"})
}

func TestNoPrefixLetsATokenEraseItsUser(t *testing.T) {
	t.Parallel()
	erase := &api.Operation{Name: "user.erase", Route: "DELETE /v1/me"}
	if session.Only("user.*", "read").Allows(erase) || !session.Only("user.erase").Allows(erase) {
		t.Error("user.erase must be allowed by its name, and by nothing else")
	}
}
