package chat

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestAThreadReachesOnlyItsFollowers(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cho, dev := s.User("ann"), s.User("bob"), s.User("cho"), s.User("dev")
		for _, kind := range []string{"group", "channel"} {
			r := create(ann, kind, nil, "bob", "cho", "dev")
			r.say(ann, "question")
			request := M{"conv": r, "thread": 2, "text": "first", "client_id": "c", "mentions": []string{"cho"}}
			first := bob.Post("/v1/messages", request)
			Expect(t, first, M{"seq": 1, "parent": M{"conv": r, "seq": 2}})
			Expect(t, bob.Post("/v1/messages", request), M{"id": first.At("id"), "duplicate": true})
			replies := room(first.At("conv").Str())
			bob.Fails("invalid", "POST", "/v1/messages", M{"conv": replies, "thread": 1, "text": "nested"})

			ann.Do("DELETE", r.path("/members/cho"), nil)
			ann.Do("DELETE", r.path("/messages/2"), nil)
			replies.say(bob, "second")
			s.Settle()
			Expect(t, dev.Get(r.path("/messages/2")), M{"recalled": true, "thread": M{"conv": replies, "replies": 2}})
			same(t, "what any reader of the parent sees", texts(dev.All(replies.path("/messages"))), []string{"second", "first"})
			Expect(t, ann.Get("/v1/threads").At("items", 0), M{"conv": replies, "kind": "thread", "unread": 2})
			Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 0})
			Expect(t, ann.Post(replies.path("/read"), M{"seq": 2}), M{"unread": 0})
			cho.Fails("forbidden", "GET", replies.path("/messages"), nil)

			ann.Do("PATCH", r.path(), M{"settings": M{"post": "admins"}})
			replies.refuses(bob, "forbidden")
		}
		same(t, "the parent's author", texts(ofType(ann.All("/v1/sync"), "message.created")), []string{"first", "second", "first", "second"})
		for _, user := range []*Client{cho, dev} {
			same(t, user.ID, texts(ofType(user.All("/v1/sync"), "message.created")), nil)
			same(t, user.ID, len(user.All("/v1/threads")), 0)
		}
		expectSound(t, s)
	})
}

func TestAdminsMuteBanAndAnswerRequests(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cho := s.User("ann"), s.User("bob"), s.User("cho")
		for _, kind := range []string{"group", "channel"} {
			r := create(ann, kind, M{"join": "request", "slow_mode_seconds": 3600})
			Expect(t, bob.Do("PUT", r.path("/members/bob"), nil), M{"role": "pending"})
			cho.Do("PUT", r.path("/members/cho"), nil)
			bob.Fails("forbidden", "GET", r.path(), nil)
			Expect(t, ann.Get(r.path("/members?role=pending")), M{"items": []M{{"user": "bob"}, {"user": "cho"}}})
			ann.Do("PUT", r.path("/members/bob"), nil)
			ann.Do("DELETE", r.path("/members/cho"), nil)
			same(t, "waiting", len(ann.All(r.path("/members?role=pending"))), 0)
			bob.Fails("forbidden", "GET", r.path("/members?role=pending"), nil)

			for range 2 { // a resend is exempt from slow mode, and so is an admin
				bob.Post("/v1/messages", M{"conv": r, "text": "once", "client_id": "c"})
				r.say(ann, "often")
			}
			r.refuses(bob, "rate_limited")

			ann.Fails("not_found", "PUT", r.path("/members/cho"), M{"muted_until": far})
			ann.Do("PUT", r.path("/members/bob"), M{"muted_until": far})
			ann.Do("PATCH", r.path(), M{"settings": M{"join": "open", "slow_mode_seconds": nil, "history": "all"}})
			bob.Do("DELETE", r.path("/members/bob"), nil)
			bob.Do("PUT", r.path("/members/bob"), nil)
			r.refuses(bob, "forbidden")
			bob.Fails("forbidden", "PUT", r.path("/messages/1/reactions/x"), nil)
			bob.Fails("forbidden", "PUT", r.path("/members/bob"), M{"muted_until": nil})
			ann.Do("PUT", r.path("/members/bob"), M{"muted_until": nil})
			r.say(bob, "free")

			code := ann.Post(r.path("/invites"), nil).At("code").Str()
			ann.Do("PUT", r.path("/bans/bob"), nil)
			bob.Fails("forbidden", "PUT", r.path("/members/bob"), nil)
			bob.Fails("forbidden", "POST", "/v1/invites/"+code, nil)
			ann.Fails("forbidden", "PUT", r.path("/members/bob"), nil)
			Expect(t, s.Admin().Post(r.adminPath("/members"), M{"add": []string{"bob"}}), M{"added": 0})
			ann.Do("DELETE", r.path("/bans/bob"), nil)
			Expect(t, bob.Post("/v1/invites/"+code, nil), M{"first_seq": 1, "unread": 0})
		}
		s.Settle()
		same(t, "requests heard", len(ofType(ann.All("/v1/sync"), "member.requested")), 4)
		expectSound(t, s)
	})
}

func TestTheBackendMakesReadsAndDeletesConversations(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, admin := s.User("ann"), s.User("bob"), s.Admin()
		ann.Do("PUT", "/v1/blocks/bob", nil)
		made := admin.Do("PUT", "/v1/admin/groups/order-17", M{"name": "Order 17", "members": []string{"ann"}})
		order := room(made.At("conv").Str())
		Expect(t, admin.Do("PUT", "/v1/admin/groups/order-17", M{"members": []string{"ann", "bob"}}), M{"conv": order, "name": "Order 17", "member_count": 2})
		Expect(t, ann.Get(order.path("/members")), M{"items": []M{{"role": "member"}, {"role": "member"}}})
		order.say(bob, "a secret")
		replies := room(ann.Post("/v1/messages", M{"conv": order, "thread": 3, "text": "a secret reply"}).At("conv").Str())
		Expect(t, admin.Post(order.adminPath("/messages"), M{"text": "shipped"}), M{"seq": 4, "from": nil, "system": M{"type": "app"}})
		same(t, "the admin reads", texts(admin.All(order.adminPath("/messages"))), []string{"shipped", "a secret"})
		s.Settle()
		Expect(t, ann.Get("/v1/conversations"), M{"total_unread": 2})
		ann.Fails("forbidden", "DELETE", order.path("/messages/4"), nil)
		admin.Do("DELETE", order.adminPath("/messages/4"), nil)
		Expect(t, ann.Get(order.path()), M{"unread": 1})
		Expect(t, admin.Get("/v1/admin/conversations"), M{"items": []M{{"conv": order}}})
		Expect(t, admin.Get("/v1/admin/conversations?user=bob"), M{"items": []M{{"conv": order}}})

		notes := room("conv:ann:ann")
		notes.say(ann, "a secret note")
		for _, r := range []room{order, notes} {
			admin.Do("DELETE", r.adminPath(), nil)
		}
		ann.Fails("not_found", "GET", replies.path("/messages"), nil)
		s.Settle()
		same(t, "left in sync", texts(ofType(ann.All("/v1/sync"), "message.created")), nil)
		same(t, "removals", len(ofType(ann.All("/v1/sync"), "conversation.removed")), 2)
		same(t, "listed", len(admin.All("/v1/admin/conversations"))+len(ann.All("/v1/conversations")), 0)

		admin.Do("PUT", "/v1/admin/groups/order-17", M{"members": []string{"ann"}, "settings": M{"history": "all"}})
		for _, r := range []room{order, notes} {
			r.say(ann, "afresh")
			same(t, "history", texts(ann.All(r.path("/messages"))), []string{"afresh"})
		}
		if s.Config.Cluster.Keyspace == "" {
			_, backup := admin.Raw("GET", "/v1/admin/backup", nil)
			rows, err := gzip.NewReader(bytes.NewReader(backup))
			testenv.Must(t, err)
			if stored, _ := io.ReadAll(rows); bytes.Contains(stored, []byte("a secret")) || !bytes.Contains(stored, []byte("afresh")) {
				t.Error("what was deleted is still stored")
			}
		}
		expectSound(t, s)
	})
}

func TestWhatLooksTheSameIsTheSameAndCanBeUndoneFromOutside(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), s.User("bob")
		r := create(ann, "group", nil, "bob")
		r.say(ann, "hers")
		r.say(bob, "his")
		heart := func(spelling string) string { return r.path("/messages/2", Path("/reactions/%s", spelling)) }
		ann.Do("PUT", heart("\u2764"), nil)
		for _, spelling := range []string{"\u2764\uFE0F", "\u2764"} {
			same(t, "reactions", bob.Do("PUT", heart(spelling), nil).At("reactions").String(), `{"❤":{"count":2,"me":true}}`)
		}
		Expect(t, ann.Get(r.path("/messages/2/reactions?limit=1")), M{"items": []M{{"user": "ann", "emoji": "❤"}}, "has_more": true})
		same(t, "who reacted", len(ann.All(r.path("/messages/2/reactions?limit=1"))), 2)

		bob.Do("DELETE", r.path("/members/bob"), nil)
		same(t, "the answer from outside", bob.Do("DELETE", heart("\u2764\uFE0F"), nil).String(), "{}")
		bob.Fails("forbidden", "DELETE", heart("\u2764"), nil)
		bob.Fails("forbidden", "DELETE", r.path("/messages/2"), nil)
		Expect(t, bob.Do("DELETE", r.path("/messages/3"), nil), M{"recalled": true, "text": nil})
		Expect(t, ann.Get(r.path("/messages?around=3&limit=3")), M{"items": []M{{"seq": 4}, {"recalled": true}, {"reactions": M{"❤": M{"count": 1}}}}})
	})
}

func TestABlockOrABanHoldsInAGroup(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cho := s.User("ann"), s.User("bob"), s.User("cho")
		r := create(ann, "group", nil, "bob", "cho")
		cho.Do("PUT", "/v1/blocks/bob", nil)
		socket := cho.Connect("now")
		bob.Post(r.path("/typing"), nil)
		ann.Post(r.path("/typing"), nil)
		Expect(t, socket.Push("typing"), M{"user": "ann"})
		r.say(bob, "look", "cho", "ann")
		bob.Do("PATCH", r.path("/messages/2"), M{"mentions": []string{"ann", "cho"}})
		Expect(t, cho.Get(r.path()), M{"mentioned": false})
		Expect(t, ann.Get(r.path()), M{"mentioned": true})
		bob.Do("PATCH", r.path("/messages/2"), M{"mentions": nil})
		Expect(t, ann.Get(r.path()), M{"mentioned": false})

		s.Admin().Do("PUT", "/v1/admin/users/bob", M{"banned": true})
		ann.Do("DELETE", r.path("/members/ann"), nil)
		Expect(t, cho.Get(r.path()), M{"role": "owner"})
	})
}

func TestOneUserCanFillOnlyAShareOfAnothersChannels(t *testing.T) {
	t.Parallel()
	s := Start(t)
	stranger, friend, victim := s.User("stranger"), s.User("friend"), s.User("victim")
	var last room
	for range 50 {
		last = create(stranger, "channel", nil, "victim")
	}
	s.Settle()
	stranger.Fails("invalid", "POST", "/v1/channels", M{"members": []string{"victim"}})
	create(friend, "channel", nil, "victim")
	victim.Do("DELETE", last.path("/members/victim"), nil)
	s.Settle()
	create(stranger, "channel", nil, "victim")
}

func TestOneCreatorsGroupsSpreadOverTheWriters(t *testing.T) {
	t.Parallel()
	service, slots := Start(t).User("service"), map[timeline.Slot]bool{}
	for i := range 16 {
		var id timeline.ID
		name := service.Post("/v1/groups", M{"client_id": fmt.Sprint(i)}).At("conv").Str()
		testenv.Must(t, id.UnmarshalText([]byte(strings.TrimPrefix(name, "group:"))))
		slots[id.Slot()] = true
		Expect(t, service.Post("/v1/groups", M{"client_id": fmt.Sprint(i)}), M{"conv": name, "duplicate": true})
	}
	if len(slots) < 12 {
		t.Fatalf("16 groups are in %d slots", len(slots))
	}
}

func TestAPagesByteLimitCountsItsUsers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	ann, ids := s.User("ann"), crowd(s, 500)
	for _, id := range ids {
		s.Admin().Do("PUT", "/v1/admin/users/"+id, M{"name": strings.Repeat("n", 1<<10), "avatar": strings.Repeat("a", 2<<10)})
		ann.Post("/v1/messages", M{"to": id, "text": "hi"})
	}
	r := create(ann, "group", nil, ids...)
	r.say(ann, "so that the list's first item names nobody else")
	s.Settle()
	for path, want := range map[string]int{r.path("/members?limit=500"): 501, "/v1/conversations?limit=500": 501} {
		if _, page := ann.Raw("GET", path, nil); len(page) > 1<<20+16<<10 {
			t.Errorf("a page of %s has %d bytes", path, len(page))
		}
		same(t, path, len(ann.All(path)), want)
	}
}
