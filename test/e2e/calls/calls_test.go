package calls

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/call"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// patient keeps a call from ending by itself, however slow the machine.
func patient(c *Config) {
	c.Test.Calls = call.Timing{Ring: time.Hour, Absence: time.Hour, Look: 100 * time.Millisecond}
}

// dial returns the path of a new call from the user's phone.
func dial(from *Client, to string) string {
	return "/v1/calls/" + from.Post("/v1/calls", M{"to": to, "device": "phone"}).At("id").Str()
}

// connect is dial for a call that is answered.
func connect(from, to *Client) string {
	path := dial(from, to.ID)
	to.Post(path+"/accept", M{"device": "phone"})
	return path
}

// told returns a socket's next call.updated. Unlike call.get, waiting for it does nothing to the call.
func told(socket *Socket) Value {
	for {
		if event := socket.Event(); event.At("type").Str() == "call.updated" {
			return event.At("data")
		}
	}
}

func awaitEnd(socket *Socket) Value {
	for {
		if c := told(socket); c.At("state").Str() == "ended" {
			return c
		}
	}
}

func TestACall(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, ben, cat := s.User("ann"), s.User("ben"), s.User("cat")
		phone, laptop, caller := ben.Connect("now"), cmp.Or(s.Peer, s).Bearer(ben.Token).Connect("now"), ann.Connect("now")
		start := M{"to": "ben", "video": true, "device": "tablet", "client_id": "1"}
		made := caller.Do("call.start", start)
		Expect(t, made, M{"conv": "conv:ann:ben", "from": "ann", "to": "ben", "video": true, "state": "ringing", "ice_servers": []M{}})
		id := made.At("id").Str()
		path := "/v1/calls/" + id
		Expect(t, ann.Post("/v1/calls", start), M{"id": id, "duplicate": true})
		ann.Fails("conflict", "POST", "/v1/calls", M{"to": "ben", "device": "tablet", "client_id": "1"})
		for _, socket := range []*Socket{phone, laptop, caller} {
			Expect(t, told(socket), M{"id": id, "state": "ringing"})
		}

		caller.Do("call.signal", M{"id": id, "device": "tablet", "data": M{"early": true}})
		for _, socket := range []*Socket{phone, laptop} {
			Expect(t, socket.Push("call"), M{"id": id, "from": "ann", "device": nil, "data": M{"early": true}})
		}
		ben.Fails("conflict", "POST", path+"/signal", M{"device": "laptop", "data": M{}})
		ann.Fails("forbidden", "POST", path+"/accept", M{"device": "tablet"})
		cat.Fails("not_found", "GET", path, nil)
		cat.Fails("not_found", "DELETE", path, nil)
		cat.Fails("not_found", "POST", path+"/accept", M{"device": "phone"})
		cat.Fails("not_found", "POST", path+"/signal", M{"device": "phone", "data": M{}})

		Expect(t, laptop.Do("call.accept", M{"id": id, "device": "laptop"}), M{"state": "active"})
		ben.Fails("conflict", "POST", path+"/accept", M{"device": "phone"})
		ben.Fails("conflict", "POST", path+"/signal", M{"device": "phone", "data": M{}})
		for n := range 50 {
			caller.Send("call.signal", M{"id": id, "device": "tablet", "data": M{"n": n}})
		}
		for n := range 50 {
			Expect(t, laptop.Push("call"), M{"device": "laptop", "data": M{"n": n}})
		}
		sized := func(bytes int) M {
			return M{"device": "laptop", "data": M{"x": strings.Repeat("x", bytes-len(`{"x":""}`))}}
		}
		ben.Fails("too_large", "POST", path+"/signal", sized(64<<10+1))
		ben.Fails("invalid", "POST", path+"/signal", M{"device": "laptop", "data": []int{1}})
		ben.Post(path+"/signal", sized(64<<10))
		Expect(t, caller.Push("call"), M{"from": "ben", "device": "tablet", "data": sized(64 << 10)["data"]})

		Expect(t, cat.Post("/v1/calls", M{"to": "ben", "device": "phone"}), M{"state": "ended", "reason": "busy"})
		ann.Fails("conflict", "POST", "/v1/calls", M{"to": "cat", "device": "phone"})
		Expect(t, ben.Do("DELETE", path, nil), M{"state": "ended", "reason": "completed"})
		Expect(t, awaitEnd(caller), M{"id": id, "reason": "completed"})
		ann.Fails("conflict", "POST", path+"/signal", M{"device": "tablet", "data": M{}})
		ann.Do("DELETE", dial(ann, "ben"), nil)
		ben.Do("DELETE", dial(ann, "ben"), nil)

		s.Settle()
		notes := ben.All("/v1/conversations/conv:ann:ben/messages?after=0")
		Expect(t, notes[0], M{"from": "ann", "system": M{"type": "call", "call": M{"id": id, "video": true, "reason": "completed"}}})
		if len(notes) != 3 || notes[0].At("system", "call", "duration_ms").Int() == 0 {
			t.Errorf("the chat has %s", notes)
		}
		Expect(t, ben.Get("/v1/conversations"), M{"total_unread": 1})
		Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 0})
	}, patient)
}

func TestACallEndsByItself(t *testing.T) {
	t.Parallel()
	const moment = 50 * time.Millisecond
	t.Run("unanswered, and is deleted in the end", func(t *testing.T) {
		t.Parallel()
		s := Start(t, patient, func(c *Config) { c.Test.Calls.Ring = moment })
		ann, ben := s.User("ann"), s.User("ben")
		socket, start := ben.Connect("now"), M{"to": "ben", "device": "phone", "client_id": "1"}
		path := "/v1/calls/" + ann.Post("/v1/calls", start).At("id").Str()
		Expect(t, awaitEnd(socket), M{"reason": "missed"})
		ben.Fails("conflict", "POST", path+"/accept", M{"device": "phone"})
		Expect(t, ben.Get("/v1/conversations/conv:ann:ben"), M{"unread": 1})

		_ = socket.CloseNow()
		s.Restart(func(c *Config) { c.MessageRetention = time.Second })
		start["client_id"] = "2"
		path = "/v1/calls/" + ann.Post("/v1/calls", start).At("id").Str()
		testenv.Eventually(t, "the call to go", func() bool { return ann.Try("GET", path, nil).Code() == "not_found" })
		Expect(t, ann.Post("/v1/calls", start), M{"duplicate": nil})
	})
	t.Run("with a side absent, but not for a restart", func(t *testing.T) {
		t.Parallel()
		s := Start(t, patient)
		ann, ben := s.User("ann"), s.User("ben")
		path := connect(ann, ben)
		s.Restart()
		caller, callee := ann.Connect("now"), ben.Connect("now")
		ben.Post(path+"/signal", M{"device": "phone", "data": M{"back": true}})
		Expect(t, caller.Push("call"), M{"data": M{"back": true}})
		_, _ = caller.CloseNow(), callee.CloseNow()

		s.Restart(func(c *Config) { c.Test.Calls.Absence = moment })
		Expect(t, awaitEnd(ann.Connect(caller.Cursor)), M{"reason": "lost"})
	})
	t.Run("forgotten, and not before", func(t *testing.T) {
		t.Parallel()
		s := Start(t, patient, func(c *Config) { c.Test.Calls.Absence, c.Test.Calls.Longest = moment, time.Second })
		ann, ben := s.User("ann"), s.User("ben")
		socket, _ := ann.Connect("now"), ben.Connect("now")
		connect(ann, ben)
		Expect(t, awaitEnd(socket), M{"reason": "lost"})
		if note := ann.Get("/v1/conversations/conv:ann:ben/messages/1"); note.At("system", "call", "duration_ms").Int() < 1000 {
			t.Errorf("a call between connected users ended early: %s", note)
		}
	})
}

func TestACallEndsWhenItsUsersAreParted(t *testing.T) {
	t.Parallel()
	for name, part := range map[string]func(admin, ben *Client){
		"a block":    func(_, ben *Client) { ben.Do("PUT", "/v1/blocks/ann", nil) },
		"a ban":      func(admin, _ *Client) { admin.Do("PUT", "/v1/admin/users/ben", M{"banned": true}) },
		"a team":     func(admin, _ *Client) { admin.Do("PUT", "/v1/admin/users/ben", M{"teams": []string{"other"}}) },
		"an erasure": func(admin, _ *Client) { admin.Do("DELETE", "/v1/admin/users/ben", nil) },
	} {
		for _, look := range []time.Duration{20 * time.Millisecond, time.Hour} {
			t.Run(fmt.Sprint(name, ", looking every ", look), func(t *testing.T) {
				t.Parallel()
				s := Start(t, patient, func(c *Config) { c.Test.Calls.Look = look })
				ann, ben := s.User("ann"), s.User("ben")
				socket, path := ann.Connect("now"), connect(ann, ben)
				part(s.Admin(), ben)
				if look == time.Hour {
					ann.Fails("conflict", "POST", path+"/signal", M{"device": "phone", "data": M{}})
				}
				Expect(t, awaitEnd(socket), M{"reason": "lost"})
				Expect(t, ann.Post("/v1/calls", M{"to": s.User("cat").ID, "device": "phone"}), M{"state": "ringing"})
			})
		}
	}
}

func TestErasureAndExport(t *testing.T) {
	t.Parallel()
	s := Start(t, Sharded, patient)
	ann, ben := s.User("ann"), s.User("ben")
	start := M{"to": "ben", "device": "anns phone", "client_id": "1"}
	path := "/v1/calls/" + ann.Post("/v1/calls", start).At("id").Str()
	ben.Post(path+"/accept", M{"device": "bens phone"})
	s.Settle()
	_, export := s.Admin().Raw("GET", "/v1/admin/users/ann/export", nil)
	if text := string(export); !strings.Contains(text, `"type":"call"`) || !strings.Contains(text, "anns phone") || strings.Contains(text, "bens phone") {
		t.Errorf("the export is %s", export)
	}

	job := s.Admin().Do("DELETE", "/v1/admin/users/ann", nil).At("id").Str()
	testenv.Eventually(t, "the erasure", func() bool { return s.Admin().Get("/v1/admin/jobs/"+job).At("state").Str() == "done" })
	Expect(t, ben.Get(path), M{"from": "", "to": "ben", "reason": "lost"})
	Expect(t, ben.Get("/v1/conversations"), M{"items": []M{}})
	s.Admin().Do("PUT", "/v1/admin/users/ann", M{})
	ann = s.User("ann")
	ann.Fails("not_found", "GET", path, nil)
	Expect(t, ann.Post("/v1/calls", start), M{"state": "ringing", "duplicate": nil})
}

func TestWhoMayCall(t *testing.T) {
	t.Parallel()
	s := Start(t, patient)
	ann, ben, cat := s.User("ann"), s.User("ben"), s.User("cat")
	refused := func(code string, from *Client, to string) {
		t.Helper()
		from.Fails(code, "POST", "/v1/calls", M{"to": to, "device": "phone"})
	}
	refused("invalid", ann, "ann")
	refused("not_found", ann, "nobody")
	ann.Fails("invalid", "POST", "/v1/calls", M{"to": "ben"})

	ben.Do("PATCH", "/v1/me", M{"privacy": M{"messages": "request"}})
	refused("forbidden", ann, "ben")
	ann.Post("/v1/messages", M{"to": "ben", "text": "may I call?"})
	refused("forbidden", ann, "ben")
	refused("forbidden", ben, "ann")
	ben.Do("PATCH", "/v1/conversations/conv:ann:ben", M{"accepted": true})
	start := M{"to": "ben", "device": "phone", "client_id": "1"}
	ann.Post("/v1/calls", start)
	ben.Do("PUT", "/v1/blocks/ann", nil)
	refused("forbidden", ann, "ben")
	Expect(t, ann.Post("/v1/calls", start), M{"duplicate": true, "state": "ended"})

	cat.Do("PATCH", "/v1/me", M{"privacy": M{"messages": "contacts"}})
	refused("forbidden", ann, "cat")
	ann.Do("DELETE", dial(cat, "ann"), nil)
	dial(ann, "cat") // who has called her, and so counts her as a contact

	s.Restart(func(c *Config) { c.Control.BackendOnly = []string{"message.send"} })
	refused("forbidden", s.User("dan"), "ann")
}

func TestICEServers(t *testing.T) {
	t.Parallel()
	ice := call.ICE{Servers: []string{"stun:127.0.0.1", "turns:[::1]:5349?transport=tcp"}, TURNSecret: "secret"}
	s := Start(t, patient, func(c *Config) { c.ICE = ice })
	ben := s.User("ben b")
	made := s.User("ann").Post("/v1/calls", M{"to": ben.ID, "device": "phone"})
	accepted := ben.Post("/v1/calls/"+made.At("id").Str()+"/accept", M{"device": "phone"})
	for user, servers := range map[string]Value{"ann": made.At("ice_servers"), "ben+b": accepted.At("ice_servers")} {
		username := servers.At(1, "username").Str()
		mac := hmac.New(sha1.New, []byte("secret"))
		mac.Write([]byte(username))
		Expect(t, servers, []M{{"urls": ice.Servers[:1], "credential": nil}, {"urls": ice.Servers[1:], "credential": base64.StdEncoding.EncodeToString(mac.Sum(nil))}})
		expiry, _ := strconv.ParseInt(strings.TrimSuffix(username, ":"+user), 10, 64)
		if left := time.Until(time.Unix(expiry, 0)); left < 50*time.Minute || left > time.Hour {
			t.Errorf("the username is %s", username)
		}
	}
	Expect(t, s.User("cat").Post("/v1/calls", M{"to": ben.ID, "device": "phone"}), M{"reason": "busy", "ice_servers": []M{}})

	for _, bad := range []call.ICE{{Servers: []string{"stun://127.0.0.1"}}, {Servers: []string{"turn:127.0.0.1"}}, {TURNSecret: "secret"}} {
		config := s.Config
		config.ICE = bad
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), "--ice-servers") {
			t.Errorf("%v gave %v", bad, err)
		}
	}
}
