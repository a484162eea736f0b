package control

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestWhatIsDoneWithTheAdminKeyIsRecorded(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, alice := s.Admin(), s.User("alice")
		actingAs(s, "alice").Post("/v1/messages", M{"to": "alice", "text": "unrecorded"})
		alice.Fails("unauthorized", "PUT", "/v1/admin/users/alice", M{"banned": true})
		admin.Get("/v1/admin/status")
		admin.Do("PUT", "/v1/admin/users/alice", M{"banned": true, "name": "Alice Private", "avatar": nil})
		admin.Fails("not_found", "GET", "/v1/admin/users/nobody", nil)
		admin.Post("/v1/admin/tags/vip/users?create=true", M{"add": []string{"alice"}})

		want := []M{
			{"op": "admin.tag.update", "path": "/v1/admin/tags/vip/users", "fields": M{"create": "true"}},
			{"op": "admin.user.get", "method": "GET", "fields": M{"user": "nobody"}, "error": "not_found"},
			{"op": "admin.user.put", "method": "PUT", "fields": M{"user": "alice", "banned": true, "name": "…"}, "error": nil},
		}
		actions := admin.All("/v1/admin/actions?limit=2")
		if len(actions) != len(want) {
			t.Fatalf("recorded %s", actions)
		}
		for i, action := range actions {
			Expect(t, action, want[i])
		}
		at, err := time.Parse(time.RFC3339, actions[0].At("at").Str())
		if err != nil || time.Since(at).Abs() > testenv.Patience {
			t.Errorf("the last was at %s: %v", at, err)
		}
	})
}

func TestActionsOutliveARestartButNotTheirRetention(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Admin().Do("PUT", "/v1/admin/users/alice", nil)
	s.Restart()
	Expect(t, s.Admin().Get("/v1/admin/actions"), M{"items": []M{{"op": "admin.user.put"}}})
	s.Stop()
	report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{})
	if err != nil || len(report.Left) > 0 {
		t.Errorf("check found %v, %v", report.Left, err)
	}
	s.Restart(func(c *Config) { c.Control.ActionRetention = time.Millisecond })
	testenv.Eventually(t, "the action to expire", func() bool { return len(s.Admin().All("/v1/admin/actions")) == 0 })
}

const newAdminKey, newJWTSecret = "the-next-admin-key-the-next-admin", "the-next-jwt-secret-the-next-jwt-"

func rotating(c *Config) {
	c.AdminKey, c.OldAdminKey, c.JWTSecret, c.OldJWTSecret = newAdminKey, AdminKey, newJWTSecret, JWTSecret
}

func rotated(c *Config) {
	c.AdminKey, c.OldAdminKey, c.JWTSecret, c.OldJWTSecret = newAdminKey, "", newJWTSecret, ""
}

func TestOldSecretsWorkUntilTheyAreDropped(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	early := s.User("alice")
	s.Restart(rotating)
	early.Connect("")
	actingAs(s, "alice").Get("/v1/sync")
	late := s.Bearer(s.Bearer(newAdminKey).Post("/v1/admin/tokens", M{"user": "alice"}).At("token").Str())
	late.Get("/v1/sync")
	s.Restart(rotated)
	late.Get("/v1/sync")
	early.Fails("unauthorized", "GET", "/v1/sync", nil)
	s.Admin().Fails("unauthorized", "GET", "/v1/admin/status", nil)
}

func TestAClusterChangesItsSecretsANodeAtATime(t *testing.T) {
	t.Parallel()
	first := Start(t, Clustered(t))
	nodes := []*Server{first.Peer, first}
	first.Peer = nil
	// A server that is started comes with a peer, which is stopped at once.
	replace := func(i int, secrets Option) {
		config := nodes[i].Config
		nodes[i].Stop()
		nodes[i] = Start(t, func(c *Config) { *c = config }, secrets)
		nodes[i].Peer.Stop()
	}
	var tokens []string
	for step, secrets := range []Option{rotating, rotating, rotated, rotated} {
		replace(step%2, secrets)
		key := newAdminKey
		if step == 0 {
			key = AdminKey
		}
		testenv.Eventually(t, "the two nodes to know each other alone", func() bool {
			return len(nodes[0].Bearer(key).Get("/v1/admin/status").At("nodes").List()) == 2 &&
				len(nodes[1].Bearer(key).Get("/v1/admin/status").At("nodes").List()) == 2
		})
		if step == 1 {
			tokens = nil // those from before every node had the new secret end with the old one
		}
		for i := range 8 { // on several shards, so that some writes are forwarded each way
			tokens = append(tokens, nodes[i%2].Bearer(key).Post("/v1/admin/tokens", M{"user": fmt.Sprint("user", step, i)}).At("token").Str())
		}
		for _, token := range tokens {
			nodes[0].Bearer(token).Get("/v1/sync")
			nodes[1].Bearer(token).Get("/v1/sync")
		}
	}
	stale := nodes[0].Config
	stale.AdminKey, stale.JWTSecret = AdminKey, JWTSecret
	if err := stale.Refusal(t); err == nil || !strings.Contains(err.Error(), "another --admin-key") {
		t.Errorf("a node with only the old secrets gave %v", err)
	}
}

func TestAShortSecretStopsTheStart(t *testing.T) {
	t.Parallel()
	const short = "fifteen bytes.."
	kept := t.TempDir()
	testenv.Must(t, os.WriteFile(filepath.Join(kept, "jwt-secret"), []byte(short), 0o600))
	for want, config := range map[string]imserver.Config{
		"--admin-key must be at least 16 bytes":  {Data: t.TempDir(), AdminKey: short},
		"--jwt-secret must be at least 16 bytes": {Data: t.TempDir(), JWTSecret: short},
		"as --old-jwt-secret":                    {Data: kept},
	} {
		server, err := imserver.New(t.Context(), config)
		if err == nil {
			testenv.Must(t, server.Close())
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), short) {
			t.Errorf("the start gave %v, want %q", err, want)
		}
	}
}

func TestShortSecretsThatAreTakenAreWarnedOf(t *testing.T) {
	t.Parallel()
	const least = "sixteen bytes..."
	watched, logs := observer.New(zap.WarnLevel)
	s := Start(t, func(c *Config) { c.Log, c.AdminKey, c.JWTSecret = zap.New(watched), "", "" })
	s.Restart(func(c *Config) { c.AdminKey, c.JWTSecret = AdminKey, JWTSecret })
	s.Restart(func(c *Config) { c.AdminKey, c.OldAdminKey, c.JWTSecret, c.OldJWTSecret = least, "k", least, "s" })
	s.Bearer("k").Post("/v1/admin/tokens", M{"user": "alice"})
	for _, flag := range []string{"--old-admin-key is shorter", "--jwt-secret is shorter", "--old-jwt-secret is shorter"} {
		if n := logs.FilterMessageSnippet(flag).Len(); n != 1 {
			t.Errorf("%q was logged %d times", flag, n)
		}
	}
}
