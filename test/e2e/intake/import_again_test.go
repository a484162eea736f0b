package intake

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/gateway/api"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func on(day int) string { return time.Date(2020, 1, day, 0, 0, 0, 0, time.UTC).Format(time.RFC3339) }

func with(line, more M) M {
	line = maps.Clone(line)
	maps.Copy(line, more)
	return line
}

// saidIn is a message of some day in the group or channel of the key k.
func saidIn(kind string, day int, from any) M {
	return M{"message": day, "from": from, kind: "k", "text": fmt.Sprint("day ", day), "created_at": on(day)}
}

func keyedPath(s *Server, kind string) string {
	return "/v1/conversations/" + s.Admin().Do("PUT", "/v1/admin/"+kind+"s/k", M{}).At("conv").Str()
}

func TestAnImportBringsEveryPartOfAConversation(t *testing.T) {
	testenv.OnEveryStore(t)
	eachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cat := s.User("ann"), s.User("bob"), s.User("cat")
		for _, kind := range []string{"group", "channel"} {
			lines := []M{
				{kind: "k", "name": "K", "owner": "ann", "admins": []any{"bob"}, "members": []any{"cat", 7}, "settings": M{"history": "all"}, "read": M{"cat": 1}},
				with(saidIn(kind, 1, "ann"), M{"pinned": true, "reactions": M{"❤️": []any{"bob", 7}, "❤": []any{"bob"}}, "edited_at": "2020-02-01 02:00:00+0200"}),
				with(saidIn(kind, 2, "bob"), M{"thread": 1}),
				with(saidIn(kind, 3, 7), M{"thread": 1, "reply_to": 2}),
				with(saidIn(kind, 4, "bob"), M{"reply_to": 1, "mentions": []any{"cat"}, "created_at": "2020-01-04 02:00:00+02"}),
				saidIn(kind, 5, nil),
			}
			all := M{"imported": len(lines), "failed": 0, "held": 0}
			Expect(t, importWith(s, "?dry_run=true", lines...), all)
			for range 2 {
				Expect(t, importLines(s, lines...), all)
				path := keyedPath(s, kind)
				history := bob.Get(path + "/messages?after=0").At("items")
				Expect(t, history, []M{
					{"pinned": true, "reactions": M{"❤": M{"count": 2, "me": true}}, "edited_at": "2020-02-01T00:00:00.000Z", "thread": M{"replies": 2, "last_at": "2020-01-03T00:00:00.000Z"}},
					{"reply_to": 1, "mentions": []string{"cat"}, "created_at": "2020-01-04T00:00:00.000Z"},
					{"text": "day 5", "system": M{"type": "app"}},
				})
				thread := "/v1/conversations/" + history.At(0, "thread", "conv").Str()
				Expect(t, cat.Get(thread+"/messages?after=0").At("items"), []M{{"from": "bob"}, {"from": "7", "reply_to": 1}})
				Expect(t, ann.Get(thread), M{"unread": 0})
				Expect(t, ann.Get(path+"/pins").At("items"), []M{{"seq": 1}})
				Expect(t, ann.Get(path), M{"role": "owner", "unread": 0, "member_count": 4})
				Expect(t, bob.Get(path), M{"role": "admin", "unread": 0})
				Expect(t, cat.Get(path), M{"role": "member", "unread": 2, "mentioned": true})
			}
			late := s.User("late")
			ann.Do("PUT", keyedPath(s, kind)+"/members/late", nil)
			Expect(t, late.Get(keyedPath(s, kind)+"/messages?after=0").At("items", 0), M{"text": "day 1"})
		}
		s.Settle()
		Expect(t, cat.Get("/v1/conversations").At("items"), []M{{"unread": 2}, {"unread": 2}})
		expectSound(t, s)
	})
}

func TestImportingAgainUndoesNothing(t *testing.T) {
	t.Parallel()
	s := Start(t)
	group := M{"group": "k", "name": "Old", "owner": "ann", "members": []string{"bob", "cat"}}
	lines := []M{
		{"user": "ann", "name": "Ann", "friend": "bob"}, {"user": "ann", "follows": "cat", "blocks": []string{"dan"}}, {"user": "eve", "banned": true},
		group, saidIn("group", 1, "ann"), said("1", "ann", "bob", on(1)),
	}
	Expect(t, importLines(s, lines...), M{"failed": 0})
	ann, bob, path := s.User("ann"), s.User("bob"), keyedPath(s, "group")
	Expect(t, ann.Get("/v1/blocks").At("items"), []M{{"user": "dan"}})
	Expect(t, s.Admin().Get("/v1/admin/users/eve"), M{"banned": true})

	s.Admin().Do("PUT", "/v1/admin/users/eve", M{"banned": false})
	for _, undone := range []string{"/v1/friends/bob", "/v1/users/cat/follow", "/v1/blocks/dan", path + "/members/cat"} {
		ann.Do("DELETE", undone, nil)
	}
	ann.Do("PATCH", "/v1/me", M{"name": "Annie"})
	ann.Do("PATCH", path, M{"name": "New"})
	ann.Post("/v1/messages", M{"to": "bob", "text": "live"})
	s.Settle()
	// A later export has a further member, and a message that is newer than the live one.
	lines = append(lines, with(group, M{"members": []string{"bob", "cat", "dan"}}), said("2", "ann", "bob", time.Now().Format(time.RFC3339Nano)))
	Expect(t, importLines(s, lines...), M{"imported": len(lines)})
	for _, list := range []string{"/v1/friends", "/v1/users/ann/following", "/v1/blocks"} {
		Expect(t, ann.Get(list).At("items"), []M{})
	}
	Expect(t, s.Admin().Get("/v1/admin/users/eve"), M{"banned": false})
	Expect(t, ann.Get("/v1/me"), M{"name": "Annie"})
	Expect(t, ann.Get(path), M{"name": "New"})
	Expect(t, ann.Get(path+"/members").At("items"), []M{{"user": "ann"}, {"user": "bob"}, {"user": "dan"}})
	Expect(t, bob.Get("/v1/conversations"), M{"total_unread": 2})

	// What no import has met is still made, but not between users who ended something that an import may have made.
	bob.Do("PUT", "/v1/users/cat/follow", nil)
	bob.Do("DELETE", "/v1/users/cat/follow", nil)
	bob.Do("PATCH", "/v1/me", M{"name": "Own"})
	importLines(s, M{"user": "ann", "name": "Ann Lee", "follows": "bob"}, M{"user": "bob", "name": "Bob", "follows": "cat"})
	Expect(t, ann.Get("/v1/users/bob/followers"), M{"total": 1, "users": M{"ann": M{"name": "Ann Lee"}}})
	Expect(t, bob.Get("/v1/users/bob/following"), M{"total": 0})
	Expect(t, bob.Get("/v1/me"), M{"name": "Own"})
	expectSound(t, s)
}

func TestHistoryIsImportedIntoWhatWasMadeFirstOrDeleted(t *testing.T) {
	eachStore(t, func(t *testing.T, s *Server) {
		ann := s.User("ann")
		for _, kind := range []string{"group", "channel"} {
			lines := []M{{kind: "k", "members": []string{"ann"}}, saidIn(kind, 1, "bob"), with(saidIn(kind, 2, "bob"), M{"thread": 1}), saidIn(kind, 3, "bob")}
			path := keyedPath(s, kind)
			Expect(t, importLines(s, lines...), M{"imported": 4})
			Expect(t, ann.Get(path+"/messages?after=0").At("items"), []M{{"system": M{"type": "created"}}, {"text": "day 1"}, {"text": "day 3"}})
			Expect(t, importLines(s, with(saidIn(kind, 2, "bob"), M{"message": "late"})), M{"failed": 1})
			s.Admin().Do("DELETE", strings.Replace(path, "/v1", "/v1/admin", 1), nil)
			for range 2 {
				Expect(t, importLines(s, lines...), M{"imported": 4})
				Expect(t, ann.Get(path+"/messages?after=0").At("items"), []M{{"text": "day 1", "thread": M{"replies": 1}}, {"text": "day 3"}})
				Expect(t, ann.Get(path), M{"unread": 0})
			}
		}
		chat := []M{said("1", "ann", "bob", on(1)), said("2", "bob", "ann", on(2))}
		importLines(s, chat...)
		s.Admin().Do("DELETE", "/v1/admin/conversations/conv:ann:bob", nil)
		for range 2 {
			Expect(t, importLines(s, chat...), M{"imported": 2})
			Expect(t, ann.Get("/v1/conversations/conv:ann:bob/messages?after=0").At("items"), []M{{"text": "text of 1"}, {"text": "text of 2"}})
		}
		expectSound(t, s)
	})
}

func TestADryRunReportsWhatAnImportWouldAndStoresNothing(t *testing.T) {
	t.Parallel()
	s := Start(t)
	importLines(s, said("1", "ann", "bob", on(5)), posted("1", "ann", "home", on(5)))
	lines := []M{
		said("0", "ann", "bob", on(1)), said("2", "ann", "bob", on(6)),
		posted("0", "ann", "home", on(1)), posted("2", "ann", "home", on(6)),
		{"user": "new", "teams": []string{"t"}}, {"group": "k", "team": "t", "members": []string{"new"}}, {"channel": "k", "team": "t", "members": []string{"ann"}},
		saidIn("group", 1, "new"), with(saidIn("group", 2, "new"), M{"message": 1}), saidIn("channel", 1, "ann"),
	}
	want := M{"imported": 3, "created": 1, "failed": 4, "held": 3, "errors": []M{{"line": 1}, {"line": 3}, {"line": 7}, {"line": 9}}}
	Expect(t, importWith(s, "?dry_run=true", lines...), want)
	s.Admin().Fails("not_found", "GET", "/v1/admin/users/new", nil)
	Expect(t, s.Admin().Get("/v1/admin/conversations").At("items"), []M{})
	Expect(t, importLines(s, lines...), want)

	local := importLines(s, said("3", "ann", "cat", "2021-04-15 14:56:01"), said("4", "ann", "cat", on(1)))
	if Expect(t, local, M{"failed": 1, "held": 1}); !strings.Contains(local.At("errors", 0, "message").Str(), "no offset") {
		t.Errorf("a time with no offset gave %s", local)
	}
}

func TestEveryRouteRefusesAnUnknownParameter(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.User("ann")
	exempt := []string{"GET /v1/ws", "GET /healthz", "GET /readyz", "GET /v1/files/{file}", "GET /v1/files/{file}/thumbnail"}
	for _, op := range s.Operations() {
		method, path, _ := strings.Cut(op.Route, " ")
		if op.Route == "" || strings.HasPrefix(path, "/debug/pprof") || strings.HasPrefix(path, "/console") || slices.Contains(exempt, op.Route) {
			continue
		}
		caller := s.User("ann")
		if op.Access == api.ForAdmin {
			caller = s.Admin()
		}
		if said := caller.Fails("invalid", method, regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1")+"?dryrun=true", nil); !strings.Contains(said, "dryrun") {
			t.Errorf("%s said %s", op.Route, said)
		}
	}
	s.Bearer("").Get("/healthz?from=probe")
}

var modelUsers = []string{"ann", "bob", "cat", "dan"}

func randomHistory(random *rand.Rand) (lines []M) {
	someone := func() string { return modelUsers[random.IntN(len(modelUsers))] }
	earlier := map[string][]int{}
	for day := 1; day <= 150; day++ {
		kind := []string{"group", "channel", "to", "post"}[random.IntN(4)]
		line := saidIn(kind, day, someone())
		switch parents := earlier[kind]; {
		case kind == "post":
			line = posted(fmt.Sprint(day), someone(), "home", on(day))
		case kind == "to":
			line["to"] = "ann"
		case len(parents) > 0 && random.IntN(3) == 0:
			line["thread"] = parents[random.IntN(len(parents))]
		default:
			earlier[kind] = append(parents, day)
			line = with(line, M{"pinned": random.IntN(5) == 0, "mentions": []string{someone()}, "reactions": M{"+": []string{someone()}}})
		}
		lines = append(lines, line)
	}
	for _, kind := range []string{"group", "channel"} {
		lines = append(lines, M{kind: "k", "name": kind, "owner": someone(), "members": modelUsers, "read": M{"bob": earlier[kind][len(earlier[kind])/2]}})
	}
	for _, user := range modelUsers[1:] {
		lines = append(lines, M{"user": user, "name": "The " + user, "follows": "ann"}, M{"user": "ann", "friend": user})
	}
	random.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return lines
}

// everythingShown returns all that each user can read, but for the IDs that the server issued.
func everythingShown(s *Server) string {
	var all strings.Builder
	for _, id := range modelUsers {
		user := s.User(id)
		for _, list := range []string{"/v1/friends", "/v1/users/" + id + "/following", "/v1/users/" + id + "/posts", "/v1/threads"} {
			fmt.Fprintln(&all, id, list, user.All(list))
		}
		fmt.Fprintln(&all, user.Get("/v1/me"))
		for _, c := range user.All("/v1/conversations") {
			history := user.All("/v1/conversations/" + c.At("conv").Str() + "/messages?after=0&limit=500")
			fmt.Fprintln(&all, id, c, history)
			for _, m := range history {
				if thread := m.At("thread", "conv").Str(); thread != "" {
					fmt.Fprintln(&all, user.All("/v1/conversations/"+thread+"/messages?after=0&limit=500"))
				}
			}
		}
	}
	return regexp.MustCompile(`\d{15,}`).ReplaceAllString(all.String(), "ID")
}

func TestASpoiledCutAndMendedImportEndsAsOneCleanImport(t *testing.T) {
	spoilers := []M{{"colour": "red"}, {"custom": 5}, {"created_at": "2020-01-01 10:00:00"}, {"created_at": "2999-01-01T00:00:00Z"}, {"reply_to": "none"}, {"team": "*"}}
	eachStore(t, func(t *testing.T, s *Server) {
		seed := rand.Uint64()
		t.Log("the seed is", seed)
		random := rand.New(rand.NewPCG(seed, 0))
		lines, clean := randomHistory(random), Start(t)
		Expect(t, importLines(clean, lines...), M{"imported": len(lines)})

		spoiled := map[int]M{}
		for range 8 {
			spoiled[random.IntN(len(lines))] = spoilers[random.IntN(len(spoilers))]
		}
		for _, mended := range slices.Sorted(maps.Keys(spoiled)) {
			// The command sends lines by time, so a cut leaves out those after some day.
			var sent []M
			cut := on(random.IntN(200))
			for i, line := range lines {
				if at, _ := line["created_at"].(string); at <= cut {
					sent = append(sent, with(line, spoiled[i]))
				}
			}
			result := importLines(s, sent...)
			if counted := result.At("imported").Int() + result.At("failed").Int() + result.At("held").Int(); counted != len(sent) {
				t.Fatalf("%d lines gave %s", len(sent), result)
			}
			delete(spoiled, mended)
		}
		Expect(t, importLines(s, lines...), M{"imported": len(lines), "errors": []M{}})
		got, want := strings.Split(everythingShown(s), "\n"), strings.Split(everythingShown(clean), "\n")
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("got\n%s\nwant\n%s", got[i], want[i])
			}
		}
		expectSound(t, s)
	})
}

func TestImportingAgainBringsNoDeletedPostBackAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann := s.User("ann")
	posted := func(id, at string) M {
		return M{"post": id, "author": "ann", "feed": "home", "text": id, "created_at": at}
	}
	lines := []M{posted("deleted", "2020-01-01T00:00:00Z"), posted("kept", "2020-01-01T00:00:00Z")}
	importLines(s, lines...)
	ann.Do("DELETE", "/v1/posts/"+ann.Get("/v1/users/ann/posts").At("items", 1, "id").Str(), nil)
	Expect(t, importLines(s, append(lines, posted("later", "2021-01-01T00:00:00Z"))...), M{"imported": 3, "failed": 0})
	Expect(t, ann.Get("/v1/users/ann/posts").At("items"), []M{{"text": "later"}, {"text": "kept"}})
	expectSound(t, s)
}
