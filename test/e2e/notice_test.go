package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/user/account"
)

const broadcastsPath = "/v1/admin/notices"

func uploadTagList(s *Server, tagAndQuery, list string) Value {
	admin := s.Admin()
	admin.Header.Set("Content-Type", "text/csv")
	tag, query, _ := strings.Cut(tagAndQuery, "?")
	return admin.Try("POST", Path("/v1/admin/tags/%s/users?", tag)+query, list)
}

func tagMembers(s *Server, tag string) (users []string) {
	for _, item := range s.Admin().All(Path("/v1/admin/tags/%s/users?limit=7", tag)) {
		users = append(users, item.At("user").Str())
	}
	slices.Sort(users)
	return users
}

func awaitBroadcast(t *testing.T, s *Server, id, state string) (b Value) {
	t.Helper()
	testenv.Eventually(t, "a broadcast that is "+state, func() bool {
		b = s.Admin().Get(broadcastsPath + "/" + id)
		return b.At("state").Str() == state
	})
	return b
}

func notify(t *testing.T, s *Server, title string, users ...string) string {
	t.Helper()
	id := s.Admin().Post(broadcastsPath, M{"title": title, "audience": M{"users": users}}).At("id").Str()
	awaitBroadcast(t, s, id, "done")
	return id
}

func TestTagsCountTheirMembers(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, path := s.Admin(), Path("/v1/admin/tags/%s/users", "a/b 张")
		s.User("alice")
		s.User("bob")
		Expect(t, admin.Post(path, M{"add": []string{"alice", "bob", "bob", "ghost", "ghost"}}),
			M{"added": 2, "removed": 0, "unknown": 1, "size": 2, "unknown_sample": []string{"ghost"}})
		Expect(t, admin.Post(path+"?create=true", "\ufeff"+`{"add": ["alice", "ghost"], "remove": ["bob"]}`),
			M{"added": 1, "removed": 1, "unknown": 0, "size": 2, "unknown_sample": []string{}})
		Expect(t, admin.Get("/v1/admin/tags"), M{"items": []M{{"tag": "a/b 张", "size": 2}}, "has_more": false})
		if got := tagMembers(s, "a/b 张"); !slices.Equal(got, []string{"alice", "ghost"}) {
			t.Fatal(got)
		}
		for _, bad := range []any{M{"add": []string{"bob", ".."}}, M{"add": []string{"bob"}, "remove": []string{"bob"}}, M{"ad": []string{"bob"}}, "bob"} {
			admin.Fails("invalid", "POST", path, bad)
		}
		admin.Fails("invalid", "POST", path+"?craete=true", M{"add": []string{"bob"}})
		s.User("alice").Fails("unauthorized", "POST", path, M{"add": []string{"bob"}})
		Expect(t, admin.Post(path, nil), M{"size": 2})

		admin.Do("DELETE", Path("/v1/admin/tags/%s", "a/b 张"), nil)
		admin.Fails("not_found", "GET", path, nil)
		Expect(t, admin.Post(path, M{"remove": []string{"alice"}}), M{"removed": 0, "size": 0})
		Expect(t, admin.Get("/v1/admin/tags"), M{"items": []M{}})
		Expect(t, admin.Post(path, M{"add": []string{"alice"}}), M{"added": 1, "size": 1})
		s.Settle()
		if got := tagMembers(s, "a/b 张"); !slices.Equal(got, []string{"alice"}) {
			t.Fatal(got)
		}
	})
}

func TestATagListWithALateFaultChangesNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	var list strings.Builder
	for i := range 30_000 {
		fmt.Fprintf(&list, "%0100d\n", i)
	}
	Expect(t, uploadTagList(s, "long?create=true", list.String()+"bad\x01id\n"),
		M{"error": M{"code": "invalid", "message": "line 30001: the user ID must be UTF-8 without control characters"}})
	Expect(t, s.Admin().Get("/v1/admin/tags"), M{"items": []M{}})
	Expect(t, uploadTagList(s, "long", list.String()+list.String()), M{"added": 0, "unknown": 30_000})
}

// crowdedUsers returns users who share a few slots, so that each of those takes several slices.
func crowdedUsers(n int) (users []string) {
	for i := 0; len(users) < n; i++ {
		if user := fmt.Sprint("u", i); account.Slot(user) < 3 || i%2000 == 0 {
			users = append(users, user)
		}
	}
	return users
}

func TestABroadcastReachesItsAudienceOnce(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		const seed = 7
		random, users, admin := rand.New(rand.NewPCG(seed, 0)), crowdedUsers(1500), s.Admin()
		t.Log("seed", seed)
		in := map[string]map[string]bool{}
		for i, tag := range []string{"everyone", "a", "b", "not", "named"} {
			var list []string
			in[tag] = map[string]bool{}
			for _, user := range users {
				if random.Float64() < []float64{1, 0.7, 0.3, 0.4, 0.1}[i] {
					list, in[tag][user] = append(list, user), true
				}
			}
			Expect(t, uploadTagList(s, tag+"?create=true", strings.Join(list, "\n")), M{"added": len(list), "size": len(list)})
		}
		want := map[string][]any{}
		for _, c := range []struct {
			audience M
			reaches  func(user string) bool
		}{
			{M{"all": true, "except_tags": []string{"not", "b"}}, func(u string) bool { return !in["not"][u] && !in["b"][u] }},
			{M{"tags": []string{"a", "b", "a"}, "users": tagMembers(s, "named"), "except_tags": []string{"not"}},
				func(u string) bool { return (in["a"][u] || in["b"][u] || in["named"][u]) && !in["not"][u] }},
			{M{"tags": []string{"b"}, "except_tags": []string{"everyone"}}, func(string) bool { return false }},
		} {
			request := M{"client_id": fmt.Sprint(c.audience["tags"]), "title": "hello", "audience": c.audience}
			first := admin.Post(broadcastsPath, request)
			Expect(t, admin.Post(broadcastsPath, request), M{"id": first.At("id"), "duplicate": true})
			total := 0
			for _, user := range users {
				if c.reaches(user) {
					total, want[user] = total+1, append([]any{M{"id": first.At("id")}}, want[user]...)
				}
			}
			Expect(t, admin.Post(broadcastsPath, M{"audience": c.audience, "dry_run": true}), M{"total": total, "id": nil})
			Expect(t, awaitBroadcast(t, s, first.At("id").Str(), "done"), M{"total": total, "delivered": total})
		}
		for _, i := range random.Perm(len(users))[:150] {
			admin.Header.Set("X-Act-As", users[i])
			Expect(t, admin.Get("/v1/notices"), M{"items": append([]any{}, want[users[i]]...), "unread": len(want[users[i]])})
		}
		if listed := s.Admin().All(broadcastsPath + "?limit=2"); len(listed) != 3 {
			t.Fatal(listed)
		}
	})
}

func TestBadBroadcastsAreRefused(t *testing.T) {
	t.Parallel()
	s := Start(t)
	admin, all, hour := s.Admin(), M{"all": true}, time.Now().Add(time.Hour)
	for cause, request := range map[string]M{
		"audience needs": {"title": "x", "audience": M{"all": false}},
		`"typo"`:         {"title": "x", "audience": M{"all": true, "except_tags": []string{"typo"}}},
		`"dry"`:          {"audience": M{"tags": []string{"dry"}}, "dry_run": true},
		"title, text":    {"audience": all},
		"future":         {"title": "x", "audience": all, "expires_at": time.Now().Add(-time.Hour)},
		"in the future":  {"title": "x", "audience": all, "expires_at": time.Unix(0, 0)},
		"an RFC 3339":    {"title": "x", "audience": all, "expires_at": "9999-12-31T23:59:59-05:00"},
		"after send_at":  {"title": "x", "audience": all, "expires_at": hour, "send_at": hour},
		"RFC 3339":       {"title": "x", "audience": all, "send_at": "tomorrow"},
		"audience.tag":   {"title": "x", "audience": M{"all": true, "tag": "a"}},
	} {
		if message := admin.Fails("invalid", "POST", broadcastsPath, request); !strings.Contains(message, cause) {
			t.Errorf("%q does not name %s", message, cause)
		}
	}
	admin.Fails("not_found", "POST", broadcastsPath, M{"title": "x", "audience": M{"users": []string{"ghost"}}})
	admin.Fails("too_large", "POST", broadcastsPath, M{"text": strings.Repeat("x", 32<<10+1), "audience": all})
	admin.Fails("not_found", "GET", broadcastsPath+"/12", nil)
	admin.Fails("not_found", "DELETE", broadcastsPath+"/12", nil)
	Expect(t, admin.Get(broadcastsPath), M{"items": []M{}})
	admin.Post(broadcastsPath, M{"client_id": "c", "title": "x", "audience": all})
	admin.Fails("conflict", "POST", broadcastsPath, M{"client_id": "c", "title": "y", "audience": all})
}

func TestNoticesAreReadOnEveryDevice(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		alice, bob := s.User("alice"), s.User("bob")
		socket := alice.Connect("")
		var ids []string
		for i := range 4 {
			ids = append(ids, notify(t, s, fmt.Sprint("n", i), "alice"))
			Expect(t, socket.Event(), M{"type": "notice.created", "data": M{"id": ids[i], "title": fmt.Sprint("n", i), "read": false}})
		}
		for _, mark := range []M{{"id": ids[2]}, {"up_to": ids[1]}} {
			socket.Do("notice.read", mark)
			alice.Post("/v1/notices/read", mark) // which changes nothing, and so makes no event
			Expect(t, socket.Event(), M{"type": "notice.read", "data": mark})
		}
		alice.Post("/v1/notices/read", M{"up_to": ids[0]})
		page := alice.Get("/v1/notices?limit=2")
		Expect(t, page, M{"unread": 1, "has_more": true, "items": []M{{"id": ids[3], "read": false}, {"id": ids[2], "read": true}}})
		Expect(t, alice.Get("/v1/notices?limit=2&cursor="+page.At("next_cursor").Str()),
			M{"has_more": false, "items": []M{{"id": ids[1], "read": true}, {"id": ids[0], "read": true}}})
		if events := alice.All("/v1/sync"); len(events) != 6 || !events[0].At("data", "read").Bool() {
			t.Fatal(events)
		}
		bob.Fails("not_found", "POST", "/v1/notices/read", M{"id": ids[0]})
		bob.Fails("invalid", "GET", "/v1/notices?cursor="+page.At("next_cursor").Str(), nil)
		alice.Fails("invalid", "POST", "/v1/notices/read", M{"id": ids[0], "up_to": ids[0]})
		alice.Fails("invalid", "POST", "/v1/notices/read", nil)
	})
}

func TestAWithdrawalHidesAtOnceAndTellsOnlyWhoReceived(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, users := s.Admin(), crowdedUsers(1500)
		uploadTagList(s, "crowd?create=true", strings.Join(users, "\n"))
		alice := s.User("alice")
		kept, secret := notify(t, s, "kept", "alice"), notify(t, s, "secret", "alice")
		for range 2 {
			Expect(t, admin.Do("DELETE", broadcastsPath+"/"+secret, nil), M{"state": "withdrawn", "delivered": 1})
			Expect(t, alice.Get("/v1/notices"), M{"unread": 1, "items": []M{{"id": kept}}})
		}
		midway := admin.Post(broadcastsPath, M{"title": "secret", "audience": M{"tags": []string{"crowd"}}}).At("id").Str()
		admin.Do("DELETE", "/v1/admin/tags/crowd", nil)
		admin.Do("DELETE", broadcastsPath+"/"+midway, nil)
		s.Settle()
		Expect(t, alice.Get("/v1/sync"), M{"items": []M{{"type": "notice.created"}, {"type": "redacted"}, {"type": "notice.withdrawn", "data": M{"id": secret}}}})
		for i := 0; i < len(users); i += 15 {
			admin.Header.Set("X-Act-As", users[i])
			if events := admin.Get("/v1/sync").At("items"); len(events.List()) > 0 {
				Expect(t, events, []M{{"type": "redacted"}, {"type": "notice.withdrawn", "data": M{"id": midway}}})
			}
		}
	})
}

func TestARunningBroadcastOutlivesItsTags(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin, users := s.Admin(), crowdedUsers(3000)
		uploadTagList(s, "crowd?create=true", strings.Join(users, "\n"))
		uploadTagList(s, "not", strings.Join(users[:1000], "\n"))
		id := admin.Post(broadcastsPath, M{"title": "x", "audience": M{"tags": []string{"crowd"}, "except_tags": []string{"not"}}}).At("id").Str()
		admin.Do("DELETE", "/v1/admin/tags/not", nil)
		admin.Do("DELETE", "/v1/admin/tags/crowd", nil)
		Expect(t, awaitBroadcast(t, s, id, "done"), M{"total": 2000, "delivered": 2000})
	})
}

func TestScheduleExpiryAndWebhookSurviveARestart(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	posted := make(chan []byte, 8)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		posted <- body
	}))
	defer receiver.Close()
	s := Start(t, Sharded, func(c *Config) { c.WebhookURL, c.WebhookSecret = receiver.URL, "whsec_c2VjcmV0" })
	admin, alice, sendAt := s.Admin(), s.User("alice"), time.Now().Add(4*time.Second)
	admin.Post("/v1/admin/tags/later/users", M{})
	admin.Post("/v1/admin/tags/gone/users", M{})
	schedule := func(audience M) string {
		b := admin.Post(broadcastsPath, M{"text": "soon", "audience": audience, "send_at": sendAt, "expires_at": sendAt.Add(4 * time.Second)})
		Expect(t, b, M{"state": "scheduled", "delivered": 0})
		return b.At("id").Str()
	}
	sent, cancelled, doomed := schedule(M{"tags": []string{"later"}}), schedule(M{"all": true}), schedule(M{"all": true, "except_tags": []string{"gone"}})
	uploadTagList(s, "later", "alice")
	admin.Do("DELETE", broadcastsPath+"/"+cancelled, nil)
	admin.Do("DELETE", "/v1/admin/tags/gone", nil)
	s.Restart()

	socket := alice.Connect("")
	Expect(t, socket.Event(), M{"type": "notice.created", "data": M{"id": sent, "text": "soon"}})
	if time.Now().Before(sendAt.Truncate(time.Millisecond)) {
		t.Fatal("it came early")
	}
	Expect(t, Parse(t, <-posted), M{"type": "broadcast.done", "data": M{"id": sent, "state": "done", "total": 1, "delivered": 1}})
	Expect(t, socket.Event(), M{"type": "notice.withdrawn", "data": M{"id": sent}})
	Expect(t, alice.Get("/v1/notices"), M{"items": []M{}, "unread": 0})
	Expect(t, awaitBroadcast(t, s, doomed, "failed"), M{"reason": `the audience's tag "gone" does not exist`, "delivered": 0})
}
