package control

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func withRights(s *Server, user string, claim any) *Client {
	return s.Bearer(Token(M{"sub": user, "exp": time.Now().Add(time.Hour).Unix(), "im_ops": claim}))
}

func actingAs(s *Server, user string) *Client {
	backend := s.Admin()
	backend.Header.Set("X-Act-As", user)
	return backend
}

func usersOperations(s *Server) []api.Operation {
	return slices.DeleteFunc(slices.Clone(s.Operations()), func(op api.Operation) bool {
		return op.Name+op.Route == "" || op.Access == api.ForAdmin || op.Access == api.ForAnyone
	})
}

var parameter = regexp.MustCompile(`{[^}]*}`)

// forbidden calls an operation by each way that it has. The request is malformed, so that nothing is done and
// nothing but a lack of rights can forbid it.
func forbidden(t *testing.T, op api.Operation, user *Client, socket *Socket) bool {
	t.Helper()
	var codes []string
	if method, path, found := strings.Cut(parameter.ReplaceAllString(op.Route, "1"), " "); found {
		codes = append(codes, user.Try(method, path+"?unknown=1", "[").Code())
	}
	if op.Name != "" && socket != nil {
		codes = append(codes, socket.Try(op.Name, M{"unknown": 1}).Code())
	}
	if len(slices.Compact(codes)) > 1 {
		t.Errorf("%s gave %v on the two transports", op.Name, codes)
	}
	return slices.Contains(codes, "forbidden")
}

func TestEveryOperationHeedsATokensRights(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	table := usersOperations(s)
	nothing := func(api.Operation) bool { return false }
	for _, c := range []struct {
		claim  any
		allows func(api.Operation) bool
	}{
		{[]string{}, nothing}, {nil, nothing}, {"read", nothing}, {M{"read": true}, nothing}, {[]any{"read", 1}, nothing},
		{[]string{"", "*", ".*", "message", "mess.*", "message*", "MESSAGE.SEND"}, nothing},
		{[]string{"read"}, func(op api.Operation) bool { return strings.HasPrefix(op.Route, "GET ") || op.Name == "presence.watch" }},
		{[]string{"message.*", "file.upload"}, func(op api.Operation) bool {
			return strings.HasPrefix(op.Name, "message.") || op.Route == "POST /v1/files"
		}},
	} {
		user := withRights(s, "alice", c.claim)
		socket := user.Connect("")
		socket.Do("ping", nil)
		for _, op := range table {
			if forbidden(t, op, user, socket) == c.allows(op) {
				t.Errorf("with %v, %s %s is allowed: %t", c.claim, op.Name, op.Route, !c.allows(op))
			}
		}
	}

	socket := withRights(s, "alice", []string{}).Connect("")
	for i, op := range table {
		user := s.Bearer(s.Admin().Post("/v1/admin/tokens", M{"user": "alice", "ops": []string{session.NameOf(&op), cmp.Or(op.Declaration.Needs, "ping")}}).At("token").Str())
		socket.Do("token.refresh", M{"token": user.Token})
		if forbidden(t, op, user, socket) || !forbidden(t, table[(i+1)%len(table)], user, socket) {
			t.Errorf("a token for %s allows other than that", session.NameOf(&op))
		}
	}
	for _, entry := range []string{"", "*", "message.sned", "nothing.*", "admin.token", "admin.*"} {
		s.Admin().Fails("invalid", "POST", "/v1/admin/tokens", M{"user": "alice", "ops": []string{"read", entry}})
	}
	none := s.Admin().Post("/v1/admin/tokens", M{"user": "alice", "ops": []string{}})
	s.Bearer(none.At("token").Str()).Fails("forbidden", "GET", "/v1/sync", nil)
}

func TestEveryOperationCanBeKeptForTheBackend(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	alice, table := s.User("alice"), usersOperations(s)
	s.Restart(func(c *Config) {
		for _, op := range table {
			c.Control.BackendOnly = append(c.Control.BackendOnly, session.NameOf(&op))
		}
	})
	socket := alice.Connect("")
	for _, op := range table {
		if !forbidden(t, op, alice, socket) || forbidden(t, op, actingAs(s, "alice"), nil) {
			t.Errorf("%s is not the backend's alone", session.NameOf(&op))
		}
	}

	s.Restart(func(c *Config) { c.Control.BackendOnly = []string{"group.create", "member.put"} })
	socket = alice.Connect("")
	for _, op := range table {
		kept := slices.Contains([]string{"group.create", "channel.create", "member.put", "invite.create"}, op.Name)
		if forbidden(t, op, alice, socket) != kept {
			t.Errorf("%s is kept for the backend: %t", session.NameOf(&op), !kept)
		}
	}
	actingAs(s, "alice").Post("/v1/groups", M{"name": "Order 17"})
}

func TestWithoutSyncOnlyPresenceIsPushed(t *testing.T) {
	t.Parallel()
	s := Start(t)
	alice, bob := s.User("alice"), s.User("bob")
	bob.Post("/v1/messages", M{"to": "alice", "text": "before"})
	limited, whole := withRights(s, "alice", []string{"presence.watch"}).Connect(""), alice.Connect("now")
	limited.Do("presence.watch", M{"users": []string{"bob"}})
	bob.Post("/v1/messages", M{"to": "alice", "text": "taken back"})
	bob.Post("/v1/conversations/conv:alice:bob/typing", nil)
	whole.Event()
	whole.Push("typing")
	bob.Connect("")
	Expect(t, limited.Frame(func(Value) bool { return true }), M{"push": "presence", "data": M{"user": "bob", "online": true}})

	bob.Do("DELETE", "/v1/conversations/conv:alice:bob/messages/2", nil)
	limited.Do("token.refresh", M{"token": alice.Token})
	events := limited.Events(3)
	Expect(t, events[0], M{"data": M{"text": "before"}})
	Expect(t, events[1], M{"data": M{"recalled": true, "text": nil}})

	whole.Event()
	whole.Do("token.refresh", M{"token": withRights(s, "alice", []string{}).Token})
	bob.Post("/v1/messages", M{"to": "alice", "text": "unheard"})
	limited.Event()
	whole.Do("ping", nil)
	_ = whole.Close(1000, "")
	if _, events := whole.Closed(); len(events) > 0 {
		t.Errorf("a token that lost sync was sent %s", events)
	}
}

func TestBadSettingsAreExplained(t *testing.T) {
	t.Parallel()
	for why, spoil := range map[string]func(*Config){
		`--backend-only: "group.make" matches no`: func(c *Config) { c.Control.BackendOnly = []string{"group.make"} },
		`--hook-ops takes writes: "sync"`:         func(c *Config) { c.Control.HookOps = []string{"sync"} },
		"need each other":                         func(c *Config) { c.Control.HookOps = nil },
		"http or https":                           func(c *Config) { c.Control.HookURL = "localhost:1" },
		"needs --webhook-secret":                  func(c *Config) { c.WebhookSecret = "" },
		"refuse or allow":                         func(c *Config) { c.Control.HookOnFailure = "ignore" },
		"--hook-timeout":                          func(c *Config) { c.Control.HookTimeout = -1 },
		"--action-retention":                      func(c *Config) { c.Control.ActionRetention = -1 },
	} {
		var config Config
		config.Listen, config.WebhookSecret = "127.0.0.1:0", hookSecret
		config.Control.HookURL, config.Control.HookOps = "http://127.0.0.1:1", []string{"message.send"}
		spoil(&config)
		if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want an error that says %q", err, why)
		}
	}
}
