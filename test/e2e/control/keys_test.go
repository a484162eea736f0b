package control

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/gateway/api"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func makeKey(s *Server, request M) string {
	return s.Admin().Post("/v1/admin/keys", request).At("key").Str()
}

func TestEachRoleMayCallItsOwnOperationsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.User("ann")
	parameters := regexp.MustCompile(`\{[^}]*\}`)
	for name, c := range map[string]struct {
		key  M
		want string
	}{
		"metrics": {M{"role": "metrics"}, `metrics|admin\.status`},
		"support": {M{"role": "support"}, `admin\.(report\..*|filter\..*|user\.(list|get|put|recall)|job\..*|conversation\.(list|get)|` +
			`member\.list|message\.(list|recall)|(post|comment)\.delete)`},
		"broadcast":  {M{"role": "broadcast"}, `admin\.(tag|notice)\..*`},
		"tokens":     {M{"role": "tokens"}, `admin\.(token|user\.put)`},
		"some":       {M{"ops": []string{"admin.ranking.*", "file.delete"}}, `admin\.ranking\..*|file\.delete`},
		"everything": {M{"ops": []string{"admin.*"}}, `admin\..*`},
	} {
		c.key["name"] = name
		key := s.Bearer(makeKey(s, c.key))
		var told []string
		for _, op := range key.Get("/v1/admin/me").At("ops").List() {
			told = append(told, op.Str())
		}
		allowed := 0
		for _, op := range s.Operations() {
			if op.Route == "" || op.Access == api.ForAnyone {
				continue
			}
			id := op.Name + op.Description.ID
			reserved := strings.HasPrefix(id, "admin.key.") || id == "admin.import" || id == "admin.backup"
			want := id == "admin.me" || !reserved && regexp.MustCompile(`^(`+c.want+`)$`).MatchString(id)
			method, path, _ := strings.Cut(op.Route, " ")
			response, body := key.Raw(method, parameters.ReplaceAllString(path, "1"), nil)
			if got := response.StatusCode != http.StatusForbidden; got != want || response.StatusCode == http.StatusUnauthorized || slices.Contains(told, id) != want {
				t.Errorf("%s: %s answered %d %.100s; allowed should be %t, and the key is told %t", name, op.Route, response.StatusCode, body, want, slices.Contains(told, id))
			}
			if want {
				allowed++
			}
		}
		if allowed < 3 {
			t.Errorf("%s may call only %d operations", name, allowed)
		}
	}
}

func TestAKeyIsShownOnceAndRevokedOnEveryNodeAtOnce(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		other := s
		if s.Peer != nil {
			other = s.Peer
		}
		secret := makeKey(s, M{"name": "help_desk", "role": "support"})
		s.Admin().Fails("conflict", "POST", "/v1/admin/keys", M{"name": "help_desk", "role": "metrics"})
		if listed := s.Admin().Get("/v1/admin/keys").At("items", 0); listed.At("last_used_at").Exists() || listed.At("key").Exists() || listed.At("hash").Exists() {
			t.Errorf("an unused key is listed as %s", listed)
		}

		s.User("ann")
		other.Bearer(secret).Do("PUT", "/v1/admin/users/ann", M{"banned": true})
		Expect(t, s.Admin().Get("/v1/admin/actions").At("items", 0), M{"op": "admin.user.put", "by": "help_desk"})
		testenv.Eventually(t, "the use to be noted", func() bool { return s.Admin().Get("/v1/admin/keys").At("items", 0, "last_used_at").Exists() })
		other.Bearer(secret+"A").Fails("unauthorized", "GET", "/v1/admin/reports", nil)

		s.Admin().Do("DELETE", "/v1/admin/keys/help_desk", nil)
		other.Bearer(secret).Fails("unauthorized", "GET", "/v1/admin/reports", nil)
		makeKey(s, M{"name": "help_desk", "role": "support"})
		other.Bearer(secret).Fails("unauthorized", "GET", "/v1/admin/reports", nil)
		Expect(t, s.Admin().Get("/v1/admin/actions").At("items", 0), M{"by": "admin", "fields": M{"name": "help_desk", "role": "support"}})
	})
}

// keysAway is a store whose keys cannot be read while away is set.
type keysAway struct {
	timeline.Store
	away *atomic.Bool
}

func (s keysAway) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if s.away.Load() && slices.ContainsFunc(keys, func(key timeline.Key) bool { return key.Partition.Owner().Name() == "adminkeys" }) {
		return nil, errors.New("the store is away")
	}
	return s.Store.Get(ctx, keys...)
}

func TestWhileTheStoreIsAwayAMetricsKeyWorksUnlessItWasRevoked(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]func(testing.TB) Option{"embedded": func(testing.TB) Option { return Sharded }, "cluster": ClusteredOnPostgres} {
		t.Run(name, func(t *testing.T) {
			var away atomic.Bool
			s := Start(t, store(t), func(c *Config) {
				c.Test.WrapStore = func(store timeline.Store) timeline.Store { return keysAway{store, &away} }
			})
			nodes := slices.DeleteFunc([]*Server{s, s.Peer}, func(node *Server) bool { return node == nil })
			kept, revoked := makeKey(s, M{"name": "kept", "role": "metrics"}), makeKey(s, M{"name": "revoked", "role": "metrics"})
			for _, node := range nodes {
				node.Bearer(kept).Get("/v1/admin/me")
				node.Bearer(revoked).Get("/v1/admin/me")
			}
			s.Admin().Do("DELETE", "/v1/admin/keys/revoked", nil)
			away.Store(true)
			for _, node := range nodes {
				testenv.Eventually(t, "the refusal", func() bool { return statusOf(t, node.URL+"/metrics", revoked, "") == http.StatusUnauthorized })
				node.Bearer(kept).Get("/v1/admin/me")
				node.Bearer(kept+"A").Fails("unavailable", "GET", "/v1/admin/me", nil)
			}
		})
	}
}

func TestNoNamedKeyCanWidenItsRights(t *testing.T) {
	t.Parallel()
	s := Start(t)
	for _, bad := range []M{
		{"name": "admin", "role": "support"}, {"name": "a"}, {"name": "a", "ops": []string{}}, {"name": "a", "role": "support", "ops": []string{"read"}},
		{"name": "a", "ops": []string{"admin.key.create"}}, {"name": "a", "ops": []string{"admin.backup"}}, {"name": "a", "ops": []string{"message.send"}},
	} {
		s.Admin().Fails("invalid", "POST", "/v1/admin/keys", bad)
	}
	s.User("ann")
	s.Admin().Do("PUT", "/v1/admin/users/bot", M{"teams": []string{"*"}})
	support, tokens := s.Bearer(makeKey(s, M{"name": "s", "role": "support"})), s.Bearer(makeKey(s, M{"name": "t", "role": "tokens"}))
	wide := makeKey(s, M{"name": "w", "ops": []string{"admin.*", "read"}})

	support.Do("PUT", "/v1/admin/users/bot", M{"hidden": true})
	support.Fails("not_found", "PUT", "/v1/admin/users/nobody", M{"banned": false})
	for _, edit := range []M{{"teams": []string{"acme"}}, {"teams": nil}, {"name": nil}, {"banned": true, "issuer": "x"}} {
		support.Fails("forbidden", "PUT", "/v1/admin/users/ann", edit)
	}
	tokens.Post("/v1/admin/tokens", M{"user": "new", "teams": []string{"acme"}})
	tokens.Fails("forbidden", "PUT", "/v1/admin/users/ann", M{"banned": false})
	for _, key := range []*Client{tokens, s.Bearer(wide)} {
		key.Fails("forbidden", "POST", "/v1/admin/tokens", M{"user": "bot"})
		key.Fails("forbidden", "POST", "/v1/admin/tokens", M{"user": "ann", "teams": []string{"*"}})
		key.Fails("forbidden", "PUT", "/v1/admin/users/ann", M{"teams": []string{"*"}})
		key.Fails("forbidden", "PUT", "/v1/admin/users/bot", M{"teams": []string{"acme"}})
	}
	if got := statusOf(t, s.URL+"/v1/me", wide, "ann"); got != http.StatusForbidden {
		t.Errorf("acting as a user with a named key answered %d", got)
	}
}

func TestOnlyAKeyThatReadsReportsIsServedEvidence(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, bob := s.User("ann"), s.User("bob")
	link := ann.Post("/v1/files", []byte("evidence")).At("url").Str()
	ann.Post("/v1/messages", M{"to": "bob", "attachments": []M{{"url": link}}})
	bob.Post("/v1/reports", M{"conv": "conv:ann:bob", "seq": 1, "reason": "spam"})
	ann.Do("DELETE", "/v1/conversations/conv:ann:bob/messages/1", nil)
	testenv.Eventually(t, "the file to be withheld", func() bool { return statusOf(t, s.URL+link, "", "") == http.StatusNotFound })
	for role, want := range map[string]int{"support": http.StatusOK, "broadcast": http.StatusNotFound} {
		if got := statusOf(t, s.URL+link, makeKey(s, M{"name": role, "role": role}), ""); got != want {
			t.Errorf("%s got %d, not %d", role, got, want)
		}
	}
}

func TestTheAdminsPortTakesItsRoutesFromTheUsers(t *testing.T) {
	t.Parallel()
	s := Start(t, func(c *Config) { c.AdminListen = "127.0.0.1:0" })
	admin := At(t, s.AdminURL).Admin()
	token := admin.Post("/v1/admin/tokens", M{"user": "ann"}).At("token").Str()
	for _, c := range []struct {
		path, token, actAs string
		users, admin       int
	}{
		{"/v1/admin/status", AdminKey, "", 404, 200},
		{"/metrics", AdminKey, "", 404, 200},
		{"/debug/pprof/", AdminKey, "", 404, 200},
		{"/v1/me", AdminKey, "ann", 403, 200},
		{"/v1/me", token, "", 200, 200},
		{"/readyz", "", "", 200, 200},
	} {
		if users, admin := statusOf(t, s.URL+c.path, c.token, c.actAs), statusOf(t, s.AdminURL+c.path, c.token, c.actAs); users != c.users || admin != c.admin {
			t.Errorf("%+v: the users' port answered %d, and the admin's %d", c, users, admin)
		}
	}
	link := s.Bearer(token).Post("/v1/files", []byte("mine")).At("url").Str()
	s.Admin().Fails("unauthorized", "DELETE", link, nil)
	admin.Do("DELETE", link, nil)
}

func statusOf(t *testing.T, url, token, actAs string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	testenv.Must(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("X-Act-As", actAs)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	testenv.Must(t, response.Body.Close())
	return response.StatusCode
}
