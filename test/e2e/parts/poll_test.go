package parts

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var options = []string{"tea", "coffee", "water"}

func ask(author *Client, conv string, poll M) Value {
	poll["options"] = options
	return author.Post("/v1/messages", M{"conv": conv, "text": "Which?", "poll": poll})
}

func vote(user *Client, path string, indexes ...int) Value {
	return user.Do("PUT", path+"/vote", M{"options": indexes}).At("poll")
}

func tally(voters int, votes []int, mine ...int) M {
	var counted []M
	for i, n := range votes {
		counted = append(counted, M{"text": options[i], "votes": n})
	}
	return M{"options": counted, "voters": voters, "mine": append([]int{}, mine...)}
}

func TestAPollCountsEachMembersLatestVote(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, ben, cat, dan := s.User("ann"), s.User("ben"), s.User("cat"), s.User("dan")
		for _, kind := range []string{"group", "channel"} {
			conv := create(ann, kind, "ben", "cat")
			sent := ask(ben, conv, M{})
			path := pathOf(sent)
			Expect(t, sent.At("poll"), tally(0, []int{0, 0, 0}))
			s.Settle()
			socket := cat.Connect("now")
			Expect(t, vote(cat, path, 0), tally(1, []int{1, 0, 0}, 0))
			Expect(t, vote(cat, path, 2, 2), tally(1, []int{0, 0, 1}, 2))
			Expect(t, vote(ann, path, 1), tally(2, []int{0, 1, 1}, 1))
			socket.Frame(func(frame Value) bool { // another's vote arrives with the reader's own
				i := slices.IndexFunc(frame.At("data", "items").List(), func(e Value) bool { return e.At("data", "poll", "voters").Int() == 2 })
				if i >= 0 {
					Expect(t, frame.At("data", "items", i, "data", "poll"), tally(2, []int{0, 1, 1}, 2))
				}
				return i >= 0
			})
			for _, wrong := range [][]int{{3}, {-1}, {256}, {0, 1}} {
				cat.Fails("invalid", "PUT", path+"/vote", M{"options": wrong})
			}
			dan.Fails("forbidden", "PUT", path+"/vote", M{"options": []int{0}})
			dan.Fails("forbidden", "GET", path+"/votes", nil)
			same(t, "the votes", len(ben.All(path+"/votes?limit=1")), 2)
			Expect(t, vote(ann, path), tally(1, []int{0, 0, 1}))
			Expect(t, ben.Get(path+"/votes"), M{"items": []M{{"user": "cat", "options": []int{2}}}})

			cat.Do("PUT", path+"/reactions/x", nil)
			ben.Do("PATCH", path, M{"text": "Which, then?"})
			Expect(t, cat.Get(path), M{"poll": tally(1, []int{0, 0, 1}, 2), "reactions": M{"x": M{"me": true}}})
			cat.Fails("forbidden", "POST", path+"/close", nil)
			closed := ann.Post(path+"/close", nil)
			Expect(t, ben.Post(path+"/close", nil), M{"version": closed.At("version"), "poll": M{"closed": true}})
			cat.Fails("conflict", "PUT", path+"/vote", M{})
			Expect(t, ben.Do("DELETE", path, nil), M{"recalled": true, "poll": nil})
			cat.Fails("conflict", "GET", path+"/votes", nil)
		}
	})
}

func TestAPollIsCheckedAndClosesAtItsTime(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, ben := s.User("ann"), s.User("ben")
	for _, poll := range []M{{}, {"options": options[:1]}, {"options": []string{"a", " "}}, {"options": strings.Fields(strings.Repeat("a ", 21))}, {"options": options, "closes_at": "2001-01-01T00:00:00Z"}} {
		ann.Fails("invalid", "POST", "/v1/messages", M{"to": "ben", "text": "?", "poll": poll})
	}
	ann.Fails("invalid", "POST", "/v1/messages", M{"to": "ben", "streaming": true, "poll": M{"options": options}})
	ann.Fails("invalid", "PUT", pathOf(ann.Post("/v1/messages", M{"to": "ben", "text": "none"}))+"/vote", M{})

	var request M
	var sent Value
	for life := time.Second / 2; !sent.At("seq").Exists(); life *= 2 { // a busy machine may be too late
		request = M{"to": "ben", "client_id": "p", "poll": M{"options": options, "closes_at": time.Now().Add(life)}}
		sent = ann.Try("POST", "/v1/messages", request)
	}
	ben.Fails("forbidden", "POST", pathOf(sent)+"/close", nil)
	s.Restart()
	testenv.Eventually(t, "the poll to close", func() bool { return ben.Get(pathOf(sent)).At("poll", "closed").Bool() })
	ben.Fails("conflict", "PUT", pathOf(sent)+"/vote", M{"options": []int{0}})
	Expect(t, ann.Post("/v1/messages", request), M{"duplicate": true, "seq": sent.At("seq")})
	request["poll"] = M{"options": options[:2]}
	ann.Fails("conflict", "POST", "/v1/messages", request)
}

func TestAnAnonymousVoteIsOnlyInItsUsersExportAndGoesWithThem(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, eve := s.User("ann"), s.User("eve")
	var paths []string
	for _, conv := range []string{"conv:ann:eve", create(ann, "group", "eve"), create(ann, "channel", "eve")} {
		sent := ask(ann, conv, M{"anonymous": true, "multiple": true})
		path := pathOf(sent)
		vote(ann, path, 0)
		Expect(t, vote(eve, path, 2, 0), tally(2, []int{2, 0, 1}, 0, 2))
		ann.Fails("forbidden", "GET", path+"/votes", nil)
		report := eve.Post("/v1/reports", M{"conv": conv, "seq": sent.At("seq"), "reason": "x"}).At("id").Str()
		Expect(t, s.Admin().Get("/v1/admin/reports/"+report).At("content", "poll"), M{"voters": 2, "mine": nil})
		ann.Post(path+"/close", nil)
		paths = append(paths, path)
	}
	s.Settle()
	votes := exported(t, s, "eve", "vote")
	same(t, "the exported votes", len(votes), 3)
	Expect(t, votes[2], M{"options": []int{0, 2}})
	erase(t, s, "eve")
	for _, path := range paths {
		Expect(t, ann.Get(path).At("poll"), tally(1, []int{1, 0, 0}, 0))
	}
	expectSound(t, s)
}

func TestAPollsOptionsAreFilteredAndHooked(t *testing.T) {
	t.Parallel()
	asked := make(chan string, 10)
	s := Start(t, func(c *Config) {
		c.Control.HookOps = []string{"message.send"}
		c.Control.Hook = func(_ context.Context, r imserver.HookRequest) (imserver.HookAnswer, error) {
			text := Parse(t, r.Data).At("text").Str()
			asked <- text
			return imserver.HookAnswer{Text: new(strings.ReplaceAll(text, "gin", "tea"))}, nil
		}
	})
	ann := s.User("ann")
	s.Admin().Do("PUT", "/v1/admin/filters/masked", M{"words": []string{"coffee"}, "action": "mask"})
	s.Admin().Do("PUT", "/v1/admin/filters/refused", M{"words": []string{"rum"}, "action": "refuse"})
	Expect(t, ask(ann, "conv:ann:ann", M{}), M{"text": "Which?", "poll": M{"options": []M{{"text": "tea"}, {"text": "******"}, {"text": "water"}}}})
	same(t, "the hook's text", <-asked, "Which?\ntea\n******\nwater")
	for _, drink := range []string{"rum", "gin"} {
		request := M{"to": "ann", "poll": M{"options": []string{"tea", drink}}}
		ann.Fails("forbidden", "POST", "/v1/messages", request)
		request["send_at"] = time.Now()
		ann.Fails("forbidden", "POST", "/v1/scheduled", request)
	}
}

// TestVotesAgreeWithAModel has every member pipeline votes at once. The model is each one's last vote that was
// acknowledged; after a power failure, any that they sent later will do too.
func TestVotesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed, kind := range []string{"group", "channel"} {
		t.Run(fmt.Sprint(kind, " seed ", seed), func(t *testing.T) {
			t.Parallel()
			const members, perRound, rounds = 18, 6, 5
			random, disk := rand.New(rand.NewPCG(uint64(seed), 0)), vfs.NewCrashableMem()
			s := Start(t, Sharded, func(c *Config) { c.Test.FS = disk })
			var users []*Client
			var ids []string
			for i := range members {
				users, ids = append(users, s.User(fmt.Sprint("u", i))), append(ids, fmt.Sprint("u", i))
			}
			sent := ask(users[0], create(users[0], kind, ids...), M{"multiple": true})
			path, model := pathOf(sent), make([][]int, members)
			for round := range rounds {
				crashes, closes := round%2 == 1, round == rounds-1
				sockets, requests, cast := make([]*Socket, members), make([][]int, members), make([][][]int, members)
				for u, user := range users {
					sockets[u] = user.Connect("now")
				}
				var closed Value
				for step := range perRound {
					for u := range users {
						choice := random.Perm(len(options))[:random.IntN(len(options)+1)]
						requests[u] = append(requests[u], sockets[u].Send("vote.put", M{"conv": sent.At("conv"), "seq": sent.At("seq"), "options": choice}))
						cast[u] = append(cast[u], slices.Sorted(slices.Values(choice)))
					}
					if closes && step == perRound/2 {
						closed = users[0].Post(path+"/close", nil)
					}
				}
				for u := range users {
					awaited := perRound
					if crashes {
						awaited = random.IntN(3)
					}
					for step, id := range requests[u][:awaited] {
						if reply := sockets[u].Reply(id); !closes || reply.Code() != "conflict" {
							model[u] = cast[u][step]
							Expect(t, reply.At("data", "poll"), M{"mine": append([]int{}, model[u]...)})
						}
					}
					cast[u] = cast[u][awaited:]
				}
				if crashes {
					disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random})
				}
				for _, socket := range sockets {
					_ = socket.CloseNow()
				}
				if crashes {
					s.Restart(func(c *Config) { c.Test.FS = disk })
				}

				listed := map[string][]int{}
				for _, item := range users[1].All(path + "/votes?limit=4") {
					for _, i := range item.At("options").List() {
						listed[item.At("user").Str()] = append(listed[item.At("user").Str()], i.Int())
					}
				}
				votes := make([]int, len(options))
				for u, id := range ids {
					if !slices.ContainsFunc(append(cast[u], model[u]), func(v []int) bool { return slices.Equal(v, listed[id]) }) {
						t.Fatalf("round %d: %s has %v, and not %v or one of %v", round, id, listed[id], model[u], cast[u])
					}
					model[u] = listed[id]
					for _, i := range model[u] {
						votes[i]++
					}
				}
				for u, user := range users {
					Expect(t, user.Get(path).At("poll"), tally(len(listed), votes, model[u]...))
				}
				if closes {
					Expect(t, closed.At("poll"), tally(len(listed), votes, model[0]...))
				}
			}
			expectSound(t, s)
		})
	}
}
