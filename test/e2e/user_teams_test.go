package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// teamUser creates a user with these teams, or gives them to one who exists.
func teamUser(s *Server, id string, teams ...string) *Client {
	user := s.Bearer(s.Admin().Post("/v1/admin/tokens", M{"user": id, "teams": append([]string{}, teams...)}).At("token").Str())
	user.ID = id
	return user
}

func listedIDs(c *Client, path string) []string {
	ids := []string{}
	for _, item := range c.All(path) {
		ids = append(ids, item.At("id").Str())
	}
	return ids
}

// awaitListed waits, since a search on a busy machine may make do with an index that is behind.
func awaitListed(t *testing.T, c *Client, path string, want ...string) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprintf("%s to give %q %q", path, c.ID, want), func() bool { return slices.Equal(listedIDs(c, path), want) })
}

func TestTeamsAndPrivacyAreShownOnlyToTheirUser(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		admin, ann, bob := s.Admin(), teamUser(s, "ann", "red", "blue", "red"), teamUser(s, "bob", "red")
		teamUser(s, "cat", "green")
		defaults := M{"messages": "anyone", "invites": "anyone", "follows": "request", "discoverable": false}
		Expect(t, ann.Get("/v1/me"), M{"id": "ann", "teams": []string{"blue", "red"}, "privacy": defaults})

		ann.Do("PATCH", "/v1/me", M{"privacy": M{"messages": "contacts", "follows": "anyone", "discoverable": true}})
		chosen := M{"messages": "contacts", "invites": "contacts", "follows": "request", "discoverable": true}
		Expect(t, ann.Connect("").Do("user.update", M{"privacy": M{"invites": "contacts", "follows": nil}}), M{"privacy": chosen})
		Expect(t, otherNode(s).User("ann").Connect("").Do("user.me", nil), M{"teams": []string{"blue", "red"}, "privacy": chosen})
		Expect(t, admin.Get("/v1/admin/users/ann"), M{"teams": []string{"blue", "red"}, "privacy": chosen})
		for _, path := range []string{"/v1/users/ann", "/v1/users?id=ann", "/v1/directory/users"} {
			if shown := bob.Get(path).String(); strings.Contains(shown, "teams") || strings.Contains(shown, "privacy") {
				t.Errorf("%s shows %s", path, shown)
			}
		}
		Expect(t, bob.Get("/v1/users?id=cat&id=ann&id=nobody"), M{"items": []M{{"id": "ann"}}, "users": M{"cat": nil}})
		Expect(t, ann.Do("PATCH", "/v1/me", M{"privacy": nil}), M{"privacy": defaults})

		for _, teams := range []any{[]string{}, []string{"*"}, nil} {
			admin.Do("PUT", "/v1/admin/users/ann", M{"teams": teams})
			Expect(t, admin.Do("PUT", "/v1/admin/users/ann", M{"name": "Ann"}), M{"teams": teams})
		}
		for _, teams := range []any{[]string{"*", "red"}, []string{""}, slices.Repeat([]string{"a"}, 101), "red"} {
			admin.Fails("invalid", "PUT", "/v1/admin/users/new", M{"teams": teams})
			admin.Fails("invalid", "POST", "/v1/admin/tokens", M{"user": "new", "teams": teams})
			Expect(t, admin.Post("/v1/admin/import", M{"user": "new", "teams": teams}), M{"failed": 1, "imported": 0})
		}
		admin.Fails("not_found", "GET", "/v1/admin/users/new", nil)
		ann.Fails("invalid", "PATCH", "/v1/me", M{"privacy": M{"invites": "request"}})
		ann.Fails("invalid", "PATCH", "/v1/me", M{"teams": []string{"green"}})
	}, func(c *Config) { c.Control.Privacy.Follows = "request" })
}

func TestATokenGivesTeamsOnlyToTheUserItCreates(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		claiming := func(user string, teams any) *Client {
			return s.Bearer(Token(M{"sub": user, "exp": time.Now().Add(time.Hour).Unix(), "im_teams": teams}))
		}
		Expect(t, claiming("ann", []string{"red", "blue"}).Get("/v1/me"), M{"teams": []string{"blue", "red"}})
		Expect(t, claiming("bob", "red").Get("/v1/me"), M{"teams": []string{"red"}})
		Expect(t, claiming("cat", []string{}).Get("/v1/me"), M{"teams": []string{}})
		Expect(t, claiming("dan", nil).Get("/v1/me"), M{"teams": nil})
		for _, teams := range []any{"*", []string{"*"}, []any{"red", 1}, true} {
			claiming("eve", teams).Fails("unauthorized", "GET", "/v1/me", nil)
			Expect(t, claiming("bob", teams).Get("/v1/me"), M{"teams": []string{"red"}})
		}
		Expect(t, claiming("dan", "red").Get("/v1/me"), M{"teams": nil})
		s.Admin().Fails("not_found", "GET", "/v1/admin/users/eve", nil)
	})
}

func TestTheDirectoryCompletesNamesAsSearchFoldsThem(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		long := strings.Repeat("é", 40)
		for id, name := range map[string]string{"U1": "Zoë O'Neil-Zorn", "u2": "王小明", "u3": long + "a", "u4": long + "b"} {
			s.Admin().Do("PUT", "/v1/admin/users/"+id, M{"name": name, "teams": []string{"red"}})
		}
		viewer := teamUser(s, "viewer", "red")
		for q, want := range map[string][]string{
			"": {"U1", "u2", "u3", "u4", "viewer"}, "ZO": {"U1"}, " zoe o'n": {"U1"}, "ｎｅｉｌ": {"U1"}, "u1": {"U1"}, "小明": {"u2"},
			long: {"u3", "u4"}, long + "b": {"u4"}, "eil": nil, "\x00": nil,
		} {
			awaitListed(t, viewer, "/v1/directory/users?limit=1&q="+url.QueryEscape(q), want...)
		}
		Expect(t, viewer.Connect("").Do("user.search", M{"q": "zorn"}), M{"items": []M{{"id": "U1"}}, "users": M{"U1": M{"name": "Zoë O'Neil-Zorn"}}})
		cursor := viewer.Get("/v1/directory/users?limit=1").At("next_cursor").Str()
		viewer.Fails("invalid", "GET", "/v1/directory/users?q=u&cursor="+cursor, nil)
	})
}

type modelUser struct {
	name         string
	teams        []string
	discoverable bool
}

// finds restates who is in whose directory.
func (viewer modelUser) finds(u modelUser, team string) bool {
	every := []string{"*"}
	inPool := u.discoverable && (u.teams == nil || slices.Equal(u.teams, every))
	switch {
	case team != "":
		return slices.Contains(u.teams, team) && (slices.Contains(viewer.teams, team) || slices.Equal(viewer.teams, every))
	case slices.Equal(viewer.teams, every):
		return inPool || len(u.teams) > 0 && !slices.Equal(u.teams, every)
	case viewer.teams == nil:
		return inPool
	}
	return slices.ContainsFunc(viewer.teams, func(team string) bool { return slices.Contains(u.teams, team) })
}

func TestTheDirectoriesAgreeWithAPlainModel(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		const seed = 3
		t.Log("seed", seed)
		random, admin, users := rand.New(rand.NewPCG(seed, 0)), s.Admin(), map[string]modelUser{}
		choices := [][]string{nil, nil, {}, {"*"}, {"a"}, {"ab"}, {"a", "ab"}, {"a", "ab", "c"}}
		names := []string{"", "ann", "ann abel", "bob annis", "u1 bob"}
		viewers := []*Client{}
		for i, teams := range choices {
			id := fmt.Sprint("viewer", i)
			viewers, users[id] = append(viewers, s.User(id)), modelUser{teams: teams}
			admin.Do("PUT", "/v1/admin/users/"+id, M{"teams": teams})
		}
		for range testenv.Size(2, 3) {
			for range 30 {
				id := fmt.Sprint("u", random.IntN(40))
				u := modelUser{names[random.IntN(len(names))], choices[random.IntN(len(choices))], users[id].discoverable}
				if _, exists := users[id]; random.IntN(3) == 0 && !exists { // an import undoes no change
					Expect(t, admin.Post("/v1/admin/import", M{"user": id, "name": u.name, "teams": u.teams}), M{"imported": 1})
				} else {
					u.discoverable = random.IntN(3) > 0
					admin.Do("PUT", "/v1/admin/users/"+id, M{"name": u.name, "teams": u.teams, "privacy": M{"discoverable": u.discoverable}})
				}
				users[id] = u
			}
			testenv.Eventually(t, "the index", func() bool { return !admin.Get("/v1/admin/users?team=a").At("indexing").Bool() })
			matching := func(q string, keep func(modelUser) bool) (ids []string) {
				for _, id := range slices.Sorted(maps.Keys(users)) {
					if u := users[id]; keep(u) && strings.Contains(" "+id+" "+u.name, " "+q) {
						ids = append(ids, id)
					}
				}
				return ids
			}
			expect := func(c *Client, path string, want []string) {
				t.Helper()
				if got := listedIDs(c, fmt.Sprint(path, "&limit=", 2+random.IntN(9))); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
					t.Fatalf("%s gave %q\n%q, want\n%q", path, c.ID, got, want)
				}
			}
			for _, viewer := range viewers {
				for _, q := range []string{"", "a", "u1"} {
					team := []string{"", "", "ab"}[random.IntN(3)]
					expect(viewer, "/v1/directory/users?q="+q+"&team="+team, matching(q, func(u modelUser) bool { return users[viewer.ID].finds(u, team) }))
				}
			}
			for i, listed := range admin.All("/v1/admin/teams?limit=2") {
				team := []string{"a", "ab", "c"}[i]
				isMember := func(u modelUser) bool { return slices.Contains(u.teams, team) }
				Expect(t, listed, M{"team": team, "size": len(matching("", isMember))})
				expect(admin, "/v1/admin/users?team="+team, matching("", isMember))
				expect(admin, "/v1/admin/users?q=bo&team="+team, matching("bo", isMember))
			}
			Expect(t, admin.Get("/v1/admin/teams"), M{"items": []M{{}, {}, {}}})
		}
	})
}

func TestTheDirectoryShowsNobodyAcrossABlock(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cat := teamUser(s, "ann", "red"), teamUser(s, "bob", "red"), teamUser(s, "cat", "red")
		ann.Do("PUT", "/v1/blocks/bob", nil)
		awaitListed(t, cat, "/v1/directory/users", "ann", "bob", "cat")
		awaitListed(t, ann, "/v1/directory/users?limit=1", "ann", "cat")
		awaitListed(t, bob, "/v1/directory/users?limit=1", "bob", "cat")
	})
}

func TestThePoolsDirectoryFollowsTheServersSettings(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		const directory = "/v1/directory/users"
		undecided := s.User("undecided")
		s.User("shy").Do("PATCH", "/v1/me", M{"privacy": M{"discoverable": false}})
		awaitListed(t, undecided, directory)
		s.Restart(func(c *Config) { c.Control.Privacy.Discoverable = new(true) })
		s.User("open").Do("PATCH", "/v1/me", M{"privacy": M{"discoverable": true}})
		awaitListed(t, undecided, directory, "open", "undecided")
		s.Restart(func(c *Config) { c.Control.Privacy.Discoverable, c.Control.RequireTeam = nil, true })
		awaitListed(t, undecided, directory)
	})
}

func TestPresenceStopsAndResumesWithASharedTeam(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, marker := teamUser(s, "ann", "red"), teamUser(otherNode(s), "bob", "red"), teamUser(otherNode(s), "marker", "red", "green")
		showPresence(bob, "ann")
		showPresence(marker, "ann")
		watcher := ann.Connect("")
		watcher.Do("presence.watch", M{"users": []string{"bob", "marker"}})

		teamUser(s, "bob", "blue")
		device := bob.Connect("")
		marking := marker.Connect("")
		Expect(t, watcher.Push("presence"), M{"user": "marker", "online": true})
		Expect(t, watcher.Do("presence.watch", M{"users": []string{"bob", "marker"}}), M{"items": []M{{"online": false, "last_seen": nil}, {"online": true}}})
		teamUser(s, "bob", "red")
		Expect(t, watcher.Push("presence"), M{"user": "bob", "online": true})

		teamUser(s, "ann", "green")
		_ = device.CloseNow()
		testenv.Eventually(t, "bob to leave", func() bool { return !s.Admin().Get("/v1/admin/users/bob").At("online").Bool() })
		_ = marking.CloseNow()
		Expect(t, watcher.Push("presence"), M{"user": "marker", "online": false})
		teamUser(s, "ann", "red")
		Expect(t, watcher.Push("presence"), M{"user": "bob", "online": false})
	})
}

func importTeam(t *testing.T, s *Server, users []string, teams ...string) {
	t.Helper()
	var lines strings.Builder
	for _, user := range users {
		fmt.Fprintf(&lines, `{"user":%q,"teams":["%s"]}`+"\n", user, strings.Join(teams, `","`))
	}
	Expect(t, s.Admin().Post("/v1/admin/import", lines.String()), M{"imported": len(users)})
}

func TestABroadcastReachesTeams(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		users, admin := crowdedUsers(700), s.Admin()
		importTeam(t, s, users[:600], "red")
		importTeam(t, s, users[500:], "red", "blue")
		importTeam(t, s, users[680:], "green")
		uploadTagList(s, "not", strings.Join(users[:10], "\n"))
		audience := M{"teams": []string{"red", "blue", "none"}, "users": users[699:], "except_tags": []string{"not"}}
		Expect(t, admin.Post(broadcastsPath, M{"audience": M{"teams": []string{"blue"}}, "dry_run": true}), M{"total": 180})
		id := admin.Post(broadcastsPath, M{"title": "hello", "audience": audience}).At("id").Str()
		Expect(t, awaitBroadcast(t, s, id, "done"), M{"total": 671, "delivered": 671, "audience": audience})
		for i, unread := range map[int]int{0: 0, 10: 1, 550: 1, 679: 1, 680: 0, 699: 1} {
			admin.Header.Set("X-Act-As", users[i])
			Expect(t, admin.Get("/v1/notices"), M{"unread": unread})
		}
	})
}

func TestDeletingATeamTakesItFromItsUsersThroughARestart(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		admin := s.Admin()
		importTeam(t, s, crowdedUsers(300), "red")
		ann, bob, bot := teamUser(s, "ann", "red"), teamUser(s, "bob", "red", "blue"), teamUser(s, "bot", "*")
		admin.Fails("invalid", "DELETE", "/v1/admin/teams/*", nil)
		job := admin.Do("DELETE", "/v1/admin/teams/red", nil)
		Expect(t, job, M{"kind": "team_deletion", "team": "red", "state": "running", "user": nil})
		s.Restart()
		testenv.Eventually(t, "the job", func() bool {
			job = admin.Get("/v1/admin/jobs/" + job.At("id").Str())
			return job.At("state").Str() == "done"
		})
		Expect(t, job, M{"progress": M{"steps_done": job.At("progress", "steps")}})
		Expect(t, ann.Get("/v1/me"), M{"teams": []string{}})
		Expect(t, bob.Get("/v1/me"), M{"teams": []string{"blue"}})
		Expect(t, bot.Get("/v1/me"), M{"teams": []string{"*"}})
		awaitListed(t, bot, "/v1/directory/users", "bob")
		Expect(t, admin.Get("/v1/admin/teams"), M{"items": []M{{"team": "blue", "size": 1}}})
	})
}
