package chat

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// teamUser makes a user, who is in the pool unless given teams.
func teamUser(s *Server, id string, teams ...string) *Client {
	fields := M{"name": strings.ToUpper(id)}
	if teams != nil {
		fields["teams"] = teams
	}
	s.Admin().Do("PUT", "/v1/admin/users/"+id, fields)
	return s.User(id)
}

func setTeams(s *Server, id string, teams ...string) {
	s.Admin().Do("PUT", "/v1/admin/users/"+id, M{"teams": append([]string{}, teams...)})
}

func field(items []Value, name string) (found []string) {
	for _, item := range items {
		found = append(found, item.At(name).Str())
	}
	return found
}

func (r room) members(s *Server) []string {
	return field(s.Admin().All(r.adminPath("/members")), "user")
}

// isAbsentFor holds a user's answers about a conversation to those about one of its kind that was never made.
func (r room) isAbsentFor(t *testing.T, user *Client) {
	t.Helper()
	kind, _, _ := strings.Cut(string(r), ":")
	none := room(kind + ":12345")
	for _, request := range []struct {
		method, path string
		body         M
	}{
		{"GET", "", nil}, {"GET", "/messages", nil}, {"GET", "/messages/1", nil}, {"GET", "/members", nil}, {"GET", "/pins", nil},
		{"GET", "/sync", nil}, {"GET", "/invites", nil}, {"GET", "/bans", nil}, {"POST", "/typing", M{}}, {"POST", "/read", M{"seq": 1}},
		{"PATCH", "", M{"muted": true}}, {"PATCH", "/messages/2", M{"text": "x"}}, {"DELETE", "/messages/2", nil},
		{"PUT", "/messages/2/reactions/x", nil}, {"PUT", "/members/" + user.ID, M{}}, {"DELETE", "/members/" + user.ID, nil}, {"POST", "/invites", M{}},
	} {
		var body any
		if request.body != nil {
			body = request.body
		}
		got, want := user.Try(request.method, r.path(request.path), body), user.Try(request.method, none.path(request.path), body)
		same(t, request.method+" "+r.path(request.path), strings.ReplaceAll(got.String(), string(r), string(none)), want.String())
	}
	r.refuses(user, "not_found")
}

func TestAConversationIsOfOneTeam(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, both, bot := teamUser(s, "ann", "a"), teamUser(s, "both", "a", "b"), teamUser(s, "bot", "*")
		bea, pat := teamUser(s, "bea", "b"), teamUser(s, "pat")
		Expect(t, ann.Post("/v1/channels", M{}), M{"team": "a"})
		Expect(t, both.Post("/v1/groups", M{"team": "b", "members": []string{"bea", "bot"}}), M{"team": "b", "member_count": 3})
		same(t, "a team of null", bot.Post("/v1/groups", `{"team":null,"members":["pat"]}`).At("team").Exists(), false)
		both.Fails("invalid", "POST", "/v1/groups", M{})
		bot.Fails("invalid", "POST", "/v1/channels", M{})
		ann.Fails("forbidden", "POST", "/v1/groups", M{"team": "b"})
		ann.Fails("forbidden", "POST", "/v1/groups", `{"team":null}`)
		both.Fails("forbidden", "POST", "/v1/groups", M{"team": "a", "members": []string{"bea"}})

		for _, kind := range []string{"group", "channel"} {
			open := M{"join": "open", "history": "all", "listed": true}
			r := room(both.Post("/v1/"+kind+"s", M{"team": "a", "settings": open}).At("conv").Str())
			r.say(both, "hello")
			thread := room(both.Post("/v1/messages", M{"conv": r, "thread": 2, "text": "re"}).At("conv").Str())
			invite := "/v1/invites/" + both.Post(r.path("/invites"), M{}).At("code").Str()
			for _, outsider := range []*Client{bea, pat} {
				r.isAbsentFor(t, outsider)
				thread.isAbsentFor(t, outsider)
				for _, method := range []string{"GET", "POST"} {
					same(t, "an invitation", outsider.Try(method, invite, nil), outsider.Try(method, "/v1/invites/none", nil))
				}
			}
			both.Fails("forbidden", "PUT", r.path("/members/bea"), M{})
			Expect(t, s.Admin().Post(r.adminPath("/members"), M{"add": []string{"bea", "pat", "bot"}}), M{"added": 1})
			Expect(t, ann.Post(invite, nil), M{"member_count": 3})

			keyed := "/v1/admin/" + kind + "s/k"
			s.Admin().Fails("forbidden", "PUT", keyed, M{"team": "a", "members": []string{"bea"}})
			s.Admin().Fails("invalid", "PUT", keyed, M{"team": "*"})
			s.Admin().Do("PUT", keyed, M{"team": "a"})
			Expect(t, s.Admin().Do("PUT", keyed, M{"members": []string{"ann"}}), M{"team": "a", "member_count": 1})
			s.Admin().Fails("forbidden", "PUT", keyed, M{"members": []string{"pat"}})
			s.Admin().Fails("conflict", "PUT", keyed, M{"team": "b"})
		}

		chat := ann.Post("/v1/messages", M{"to": "both", "text": "hi"}).At("conv")
		room(ann.Post("/v1/messages", M{"conv": chat, "thread": 1, "text": "re"}).At("conv").Str()).isAbsentFor(t, pat)

		lines := `{"group":"k","members":["bea"]}` + "\n" + `{"group":"new","team":"b"}` + "\n" + `{"group":"new","members":["bea"]}` + "\n" + `{"group":"new","members":["ann"]}`
		Expect(t, s.Admin().Post("/v1/admin/import", lines), M{"failed": 2})
		s.Settle()
		same(t, "team b's", field(s.Admin().All("/v1/admin/conversations?team=b"), "team"), []string{"b", "b"})
		expectSound(t, s)
	})
}

func TestOnlyTheBackendPutsATeamsUserInAGroupOfThePool(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, pat, bot := teamUser(s, "ann", "a"), teamUser(s, "pat"), teamUser(s, "bot", "*")
		r := create(pat, "group", M{"join": "open", "invite": "members"}, "bot")
		r.say(pat, "hello")
		r.isAbsentFor(t, ann)
		ann.Fails("not_found", "POST", "/v1/invites/"+pat.Post(r.path("/invites"), M{}).At("code").Str(), nil)
		bot.Fails("forbidden", "PUT", r.path("/members/ann"), M{})

		s.Admin().Post(r.adminPath("/members"), M{"add": []string{"ann"}})
		r.say(ann, "let in")
		Expect(t, ann.Get(r.path("/members")).At("users"), M{"pat": M{"name": "PAT"}})
		setTeams(s, "pat", "b")
		s.Settle()
		r.say(pat, "still here")
	})
}

// heldEvictions is a store in which the job that takes users out of a team's conversations cannot read their lists
// while a lock is held.
type heldEvictions struct {
	timeline.Store
	lock *sync.RWMutex
}

func (h heldEvictions) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	if r.From == "chat/group" {
		h.lock.RLock()
		defer h.lock.RUnlock()
	}
	return h.Store.Scan(ctx, r)
}

func withHeldEvictions(c *Config) {
	lock := new(sync.RWMutex)
	c.Test.WrapStore = func(store timeline.Store) timeline.Store { return heldEvictions{store, lock} }
}

// holdEvictions lets none go on until release is called. The server was started withHeldEvictions.
func holdEvictions(t *testing.T, s *Server) (release func()) {
	lock := s.Config.Test.WrapStore(nil).(heldEvictions).lock
	lock.Lock()
	release = sync.OnceFunc(lock.Unlock)
	t.Cleanup(release)
	return release
}

func TestLeavingATeamEndsAllAccessAtOnce(t *testing.T) {
	testenv.Slow(t)
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		release := holdEvictions(t, s)
		ann, bob := teamUser(s, "ann", "a", "b"), teamUser(s, "bob", "a", "b")
		teamUser(s, "cal", "a")
		made := func(kind, team string, members ...string) room {
			return room(ann.Post("/v1/"+kind+"s", M{"team": team, "members": members}).At("conv").Str())
		}
		group, channel, kept := made("group", "a", "cal", "bob"), made("channel", "a", "bob"), made("group", "b", "bob")
		ann.Do("PUT", group.path("/members/bob"), M{"role": "admin"})
		group.say(ann, "from ann")
		thread := room(ann.Post("/v1/messages", M{"conv": group, "thread": 2, "text": "re"}).At("conv").Str())
		stream := bob.Post("/v1/messages", M{"conv": group, "streaming": true}).At("seq").Int()
		kept.say(bob, "kept")
		s.Settle()
		socket := ann.Connect("now")
		for range 2 { // by the second, the connection is sure to be taking the frames that all share
			channel.say(bob, "before")
			socket.Push("channel")
		}

		setTeams(s, "ann", "b")
		bob.Post(group.path("/messages/", stream, "/parts"), M{"part": 1, "text": "secret"})
		bob.Post(group.path("/typing"), M{})
		for _, r := range []room{channel, group, thread} {
			r.say(bob, "secret")
		}
		list := ann.Get("/v1/conversations?limit=1")
		Expect(t, list, M{"total_unread": 1, "has_more": false, "items": []M{{"conv": kept}}})
		same(t, "threads", len(ann.All("/v1/threads")), 0)
		for _, r := range []room{channel, group, thread} {
			r.isAbsentFor(t, ann)
		}
		for _, e := range ann.All("/v1/sync") {
			if conv := e.At("data", "conv").Str(); conv != "" && conv != string(kept) && e.At("type").Str() != "conversation.removed" {
				t.Errorf("sync still shows %v", e)
			}
		}
		same(t, "members", group.members(s), []string{"bob", "cal"})
		Expect(t, bob.Get(group.path()), M{"role": "admin", "member_count": 3})
		reader := bob.Connect("now")
		channel.say(bob, "secret")
		reader.Push("channel")

		release()
		testenv.Eventually(t, "ann to be out, and bob to own both", func() bool {
			return bob.Get(group.path()).At("role").Str() == "owner" && bob.Get(channel.path()).At("role").Str() == "owner"
		})
		same(t, "members", [][]string{group.members(s), channel.members(s)}, [][]string{{"bob", "cal"}, {"bob"}})
		Expect(t, s.User("cal").Get(group.path("/messages")).At("users"), M{"ann": M{"name": "ANN"}})
		s.Settle()
		kept.say(bob, "the end")
		socket.Frame(func(frame Value) bool {
			if text := frame.String(); strings.Contains(text, "secret") || frame.At("push").Str() == "typing" {
				t.Fatalf("ann was pushed %s", text)
			}
			return strings.Contains(frame.String(), "the end")
		})
		expectSound(t, s)
	}, withHeldEvictions)
}

func TestARemovalFromATeamThatRacesWithBeingAddedWins(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		owner := teamUser(s, "owner", "a")
		rooms := []room{create(owner, "group", nil), create(owner, "channel", nil), create(owner, "group", nil)}
		for i := range 12 {
			id := fmt.Sprint("u", i)
			setTeams(s, id, "a")
			var all sync.WaitGroup
			for _, r := range rooms {
				all.Go(func() { owner.Try("PUT", r.path("/members/", id), M{}) })
			}
			all.Go(func() { setTeams(s, id) })
			all.Wait()
		}
		for _, r := range rooms {
			testenv.Eventually(t, "only the owner to be left", func() bool { return owner.Get(r.path()).At("member_count").Int() == 1 })
		}
		s.Settle()
		expectSound(t, s)
	})
}

func TestDeletingATeamDeletesItsConversations(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bea := teamUser(s, "ann", "a"), teamUser(s, "bea", "b")
		rooms, other := []room{create(ann, "channel", M{"listed": true})}, create(bea, "group", nil)
		for range 34 {
			rooms = append(rooms, create(ann, "group", nil))
		}
		reused := room(s.Admin().Do("PUT", "/v1/admin/groups/k", M{"team": "a"}).At("conv").Str())
		s.Admin().Do("DELETE", reused.adminPath(), nil)
		s.Settle()
		s.Admin().Do("PUT", "/v1/admin/groups/k", M{"team": "b"})

		s.Admin().Do("DELETE", "/v1/admin/teams/a", nil)
		for _, r := range rooms {
			testenv.Eventually(t, "its conversations to go", func() bool { return s.Admin().Try("GET", r.adminPath(), nil).Code() == "not_found" })
		}
		s.Settle()
		same(t, "what is left", field(s.Admin().All("/v1/admin/conversations"), "team"), []string{"b", "b"})
		other.say(bea, "untouched")
		expectSound(t, s)
	})
}

func TestAUserWhoIsPutBackInTimeKeepsTheirChannel(t *testing.T) {
	s := Start(t, withHeldEvictions)
	release := holdEvictions(t, s)
	ann, bob := teamUser(s, "ann", "a"), teamUser(s, "bob", "a")
	channel := create(bob, "channel", nil, "ann")
	socket := ann.Connect("now")
	setTeams(s, "ann")
	channel.say(bob, "while away")
	setTeams(s, "ann", "a")
	release()
	s.Settle()
	channel.say(bob, "back")
	socket.Frame(func(frame Value) bool {
		return frame.At("push").Str() == "channel" && strings.Contains(frame.String(), "back")
	})
}

func TestAPageOfTheDirectoryReadsABoundedNumberOfNames(t *testing.T) {
	s := Start(t)
	var teams []string
	for i := range 100 { // which leaves a page 100 names of each
		teams = append(teams, fmt.Sprint("t", i))
	}
	ann := teamUser(s, "ann", teams...)
	listed := func(team, name string) {
		s.Admin().Do("PUT", "/v1/admin/groups/"+url.PathEscape(name), M{"team": team, "name": name, "settings": M{"listed": true}})
	}
	for i := range 110 {
		listed("t0", fmt.Sprint("hay", i))
	}
	listed("t0", "x needle")
	listed("t1", "y needle")
	first := ann.Get("/v1/directory/conversations?q=needle")
	same(t, "the first page", []any{len(first.At("items").List()), first.At("has_more").Bool()}, []any{0, true})
	same(t, "all pages", field(ann.All("/v1/directory/conversations?q=needle"), "name"), []string{"x needle", "y needle"})
}

func TestTheDirectoryOfConversations(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, both, bot, pat := teamUser(s, "ann", "a"), teamUser(s, "both", "a", "b"), teamUser(s, "bot", "*"), teamUser(s, "pat")
		listed := func(team, name string) room {
			return room(both.Post("/v1/channels", M{"team": team, "name": name, "settings": M{"listed": true, "join": "request"}}).At("conv").Str())
		}
		cafe, zoo := listed("a", "The Café Crew"), listed("a", "zoo")
		listed("b", "cafeteria")
		listed("b", "Upstairs")
		ann.Post("/v1/groups", M{"name": "cafe, unlisted"})
		pat.Post("/v1/groups", M{"name": "Pool cafe", "settings": M{"listed": true}})
		s.Settle()
		finds := func(user *Client, q string, want ...string) {
			t.Helper()
			same(t, user.ID+" finds "+q, field(user.All("/v1/directory/conversations?limit=1&q="+url.QueryEscape(q)), "name"), want)
		}
		Expect(t, ann.Get("/v1/directory/conversations?q=crew").At("items"), []M{{"conv": cafe, "kind": "channel", "member_count": 1, "join": "request"}})
		finds(ann, "CAFE", "The Café Crew")
		finds(ann, "cafe cr", "The Café Crew")
		finds(ann, "afe")
		finds(both, "", "cafeteria", "The Café Crew", "Upstairs", "zoo")
		finds(pat, "", "Pool cafe")
		finds(bot, "caf", "cafeteria", "Pool cafe", "The Café Crew")

		both.Do("PATCH", cafe.path(), M{"settings": M{"listed": false}})
		finds(ann, "cafe")
		both.Do("PATCH", zoo.path(), M{"name": "aquarium"})
		s.Settle()
		finds(ann, "", "aquarium")
		s.Admin().Do("DELETE", zoo.adminPath(), nil)
		finds(ann, "")
		setTeams(s, "both")
		finds(both, "")
		s.Settle()
		expectSound(t, s)
	})
}

func TestAnOpenListedConversationCanBeReadBeforeJoining(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := teamUser(s, "ann", "a"), teamUser(s, "bob", "a")
		for _, kind := range []string{"group", "channel"} {
			open := M{"listed": true, "join": "open", "history": "all"}
			r := create(ann, kind, open)
			r.say(ann, "welcome")
			preview := bob.Get(r.path())
			Expect(t, preview, M{"unread": 0, "member_count": 1, "last_message": M{"text": "welcome"}})
			same(t, "a role", preview.At("role").Exists(), false)
			same(t, "the history", texts(bob.All(r.path("/messages"))), []string{"welcome"})
			r.refuses(bob, "forbidden")
			bob.Fails("forbidden", "GET", r.path("/members"), nil)

			for _, closed := range []M{{"listed": false}, {"join": "request"}, {"history": "joined"}} {
				ann.Do("PATCH", r.path(), M{"settings": closed})
				bob.Fails("forbidden", "GET", r.path(), nil)
				bob.Fails("forbidden", "GET", r.path("/messages"), nil)
				ann.Do("PATCH", r.path(), M{"settings": open})
			}
			ann.Do("PUT", r.path("/bans/bob"), M{})
			bob.Fails("forbidden", "GET", r.path("/messages"), nil)
		}
	})
}

func TestMembersAreFoundByTheStartOfAName(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, ids := s.User("ann"), crowd(s, 12)
		s.Admin().Do("PUT", "/v1/admin/users/u9", M{"name": "Zoë Ångström"})
		for _, kind := range []string{"group", "channel"} {
			r := create(ann, kind, nil, ids...)
			for q, want := range map[string][]string{"ANGS": {"u9"}, "zoe": {"u9"}, "U1": {"u1", "u10", "u11"}, "strom": nil} {
				same(t, kind+" "+q, field(ann.Get(r.path("/members?limit=3&q=", q)).At("items").List(), "user"), want)
			}
		}
	})
}
