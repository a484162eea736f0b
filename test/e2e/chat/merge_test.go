package chat

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// TestMergedUpdatesAgreeWithAModel holds each device, which keeps the highest version that it is given, to a
// plain record of what was done. The group is large enough for a backlog and for updates to be held back.
func TestMergedUpdatesAgreeWithAModel(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		const messages, steps = 4, 200
		seed := uint64(len(t.Name()))
		t.Log("seed", seed)
		random, ann := rand.New(rand.NewPCG(seed, 1)), s.User("ann")
		r := create(ann, "group", nil, crowd(s, 150)...)
		users := []*Client{s.User("u0"), s.User("u1"), elsewhere(s, "u2"), s.User("u149")}
		live := users[2].Connect("")

		text, reactors := map[int]string{}, map[int][]string{}
		for seq := 2; seq < 2+messages; seq++ {
			text[seq] = "first"
			r.say(ann, text[seq])
		}
		for step := range steps {
			seq, user := 2+random.IntN(messages), users[random.IntN(3)]
			switch reacted := slices.Contains(reactors[seq], user.ID); {
			case random.IntN(3) == 0:
				text[seq] = fmt.Sprint("edit ", step)
				ann.Do("PATCH", r.path("/messages/", seq), M{"text": text[seq]})
			case reacted:
				reactors[seq] = slices.DeleteFunc(reactors[seq], func(id string) bool { return id == user.ID })
				user.Do("DELETE", r.path("/messages/", seq, "/reactions/x"), nil)
			default:
				reactors[seq] = append(reactors[seq], user.ID)
				user.Do("PUT", r.path("/messages/", seq, "/reactions/x"), nil)
			}
		}
		s.Settle()

		expectFinal := func(user string, events []Value) {
			held := map[int]Value{}
			for i, e := range events {
				same(t, "a dense seq", e.At("seq").Int(), i+1)
				if m := e.At("data"); m.At("version").Int() > held[m.At("seq").Int()].At("version").Int() {
					held[m.At("seq").Int()] = m
				}
			}
			for seq, want := range text {
				same(t, user+"'s text", held[seq].At("text").Str(), want)
				same(t, user+"'s count", held[seq].At("reactions", "x", "count").Int(), len(reactors[seq]))
				same(t, user+"'s own reaction", held[seq].At("reactions", "x", "me").Bool(), slices.Contains(reactors[seq], user))
			}
		}
		for _, user := range users {
			events := user.All("/v1/sync")
			expectFinal(user.ID, events)
			same(t, "whole updates for a device that was away", len(ofType(events, "message.updated")), messages)
			Expect(t, user.Get("/v1/conversations"), M{"total_unread": messages})
		}
		expectFinal("u2", live.Events(len(users[2].All("/v1/sync"))))
	})
}

func TestALargeGroupIsToldOfManyChangesInFewUpdates(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann := s.User("ann")
	r := create(ann, "group", nil, crowd(s, 20)...)
	r.say(ann, "first")
	socket, began := ann.Connect("now"), time.Now()
	var last int
	for i := range 200 {
		last = socket.Send("message.edit", M{"conv": r, "seq": 2, "text": fmt.Sprint(i)})
	}
	socket.Reply(last)
	most := 2 + int(time.Since(began)/(400*time.Millisecond))
	s.Settle()
	if updates := len(s.User("u0").All("/v1/sync")) - 2; updates > most {
		t.Fatalf("200 edits made %d updates, and at most %d were due", updates, most)
	}
}

func TestALongListPagesInOrderFromItsIndex(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		random, ann := rand.New(rand.NewPCG(7, 8)), s.User("ann")
		var order []room // the latest first
		unread, pinned, archived := map[room]int{}, map[room]bool{}, map[room]bool{}
		write := func(r room) {
			s.Admin().Post(r.adminPath("/messages"), M{"text": "hi"})
			order = slices.Insert(slices.DeleteFunc(order, func(other room) bool { return other == r }), 0, r)
			unread[r]++
		}
		for _, id := range crowd(s, 130) {
			write(room("conv:ann:" + id))
		}
		for range 3 {
			for range 30 {
				switch r := order[random.IntN(len(order))]; random.IntN(5) {
				case 0:
					pinned[r], archived[r] = random.IntN(2) == 0, random.IntN(2) == 0
					ann.Do("PATCH", r.path(), M{"pinned": pinned[r], "archived": archived[r]})
				case 1:
					unread[r] = 0
					ann.Post(r.path("/read"), M{"seq": 99})
				default:
					write(r)
				}
			}
			s.Settle()
			total := 0
			for _, n := range unread {
				total += n
			}
			Expect(t, ann.Get("/v1/conversations?limit=3"), M{"total_unread": total})
			for _, inArchive := range []bool{false, true} {
				var want, got []room
				for _, first := range []bool{true, false} {
					want = append(want, slices.DeleteFunc(slices.Clone(order), func(r room) bool { return pinned[r] != first || archived[r] != inArchive })...)
				}
				for _, item := range ann.All(fmt.Sprint("/v1/conversations?limit=17&archived=", inArchive)) {
					got = append(got, room(item.At("conv").Str()))
				}
				if s.Peer != nil || s.Config.Test.Shards > 1 { // whose shards order one millisecond's messages as they please
					slices.Sort(got)
					slices.Sort(want)
				}
				same(t, "the list", got, want)
			}
		}
		expectSound(t, s)
	})
}
