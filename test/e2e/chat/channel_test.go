package chat

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// listener reads one channel's pushes, and holds them to a dense seq.
type listener struct {
	*Socket
	t       *testing.T
	waiting []Value
	last    int
}

func (l *listener) next() Value {
	l.t.Helper()
	for len(l.waiting) == 0 {
		l.waiting = l.Push("channel").At("items").List()
	}
	e := l.waiting[0]
	if l.last != 0 && e.At("seq").Int() != l.last+1 {
		l.t.Fatalf("after change %d came %s", l.last, e)
	}
	l.waiting, l.last = l.waiting[1:], e.At("seq").Int()
	return e
}

// elsewhere is a user on the other node, if there is one.
func elsewhere(s *Server, user string) *Client {
	if s.Peer != nil {
		return s.Peer.User(user)
	}
	return s.User(user)
}

func TestAChannelIsPushedToItsConnectedMembersAndNoOthers(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob, cho := s.User("ann"), elsewhere(s, "bob"), s.User("cho")
		news, other := create(ann, "channel", M{"join": "open"}, "bob"), create(ann, "channel", nil, "bob")
		s.Settle()
		early, late := &listener{Socket: bob.Connect("now"), t: t}, &listener{Socket: cho.Connect("now"), t: t}
		news.say(ann, "one")
		Expect(t, early.next(), M{"type": "message.created", "data": M{"text": "one", "conv": news}})

		cho.Do("PUT", news.path("/members/cho"), nil)
		news.say(ann, "two", "cho")
		Expect(t, late.next(), M{"data": M{"text": "two"}})
		early.next()
		bob.Do("PUT", news.path("/messages/2/reactions/x"), nil)
		Expect(t, early.next(), M{"type": "message.updated", "data": M{"reactions": M{"x": M{"count": 1, "me": true}}}})
		Expect(t, late.next(), M{"type": "message.updated", "data": M{"reactions": M{"x": M{"count": 1, "me": nil}}}})

		s.Settle()
		same(t, "copied into sync", texts(ofType(cho.All("/v1/sync"), "message.created")), []string{"two"})
		same(t, "copied into sync", texts(ofType(bob.All("/v1/sync"), "message.created")), nil)
		Expect(t, bob.Get("/v1/conversations"), M{"total_unread": 2, "items": []M{
			{"conv": news, "kind": "channel", "unread": 2, "member_count": 3, "last_message": M{"text": "two"}}, {"conv": other},
		}})
		Expect(t, ann.Get(news.path("/members")), M{"items": []M{{"user": "ann", "role": "owner", "read_seq": 0}, {"user": "bob"}, {"user": "cho"}}})
		ann.Fails("invalid", "POST", news.path("/typing"), nil)

		ann.Do("DELETE", news.path("/members/bob"), nil)
		for i := range 20 {
			news.say(ann, fmt.Sprint("secret ", i))
			Expect(t, late.next(), M{"data": M{"text": fmt.Sprint("secret ", i)}})
		}
		other.say(ann, "elsewhere")
		Expect(t, early.Push("channel"), M{"conv": other})
		bob.Fails("forbidden", "GET", news.path("/sync"), nil)

		bob.Do("PUT", news.path("/members/bob"), nil)
		news.say(ann, "welcome back")
		Expect(t, early.Push("channel"), M{"items": []M{{"data": M{"text": "welcome back"}}}})
		same(t, "its own sync", len(ofType(bob.All(news.path("/sync")), "message.created")), 24)
		expectSound(t, s)
	})
}

func TestAChannelsSyncWaitsAndItsMembersChangeInBulk(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, ids := s.User("ann"), crowd(s, 700)
		news := create(ann, "channel", nil)
		ann.Do("PUT", news.path("/bans/u3"), nil)
		Expect(t, s.Admin().Post(news.adminPath("/members"), M{"add": append(ids, "nobody", "u1")}), M{"added": 699, "unknown": 1, "size": 700})
		Expect(t, s.Admin().Post(news.adminPath("/members"), M{"add": ids[650:652], "role": "admin"}), M{"added": 0})
		Expect(t, s.Admin().Post(news.adminPath("/members"), M{"remove": append([]string{"ann"}, ids[:600]...)}), M{"removed": 600, "size": 100})
		s.Admin().Fails("invalid", "POST", news.adminPath("/members"), M{"add": []string{"u1"}, "remove": []string{"u1"}})
		heir := s.User("u650")
		Expect(t, heir.Get(news.path()), M{"role": "owner", "member_count": 100})
		same(t, "members", len(heir.All(news.path("/members?limit=30"))), 100)

		cursor := heir.Get(news.path("/sync?cursor=now")).At("next_cursor").Str()
		socket := s.User("u699").Connect("now")
		waiting := socket.Send("conversation.sync", M{"conv": news, "cursor": cursor, "wait": 30})
		news.say(heir, "awaited")
		Expect(t, socket.Reply(waiting).At("data"), M{"items": []M{{"seq": 2, "data": M{"text": "awaited"}}}})

		s.Admin().Do("DELETE", news.adminPath(), nil)
		heir.Fails("not_found", "GET", news.path("/messages"), nil)
		s.Settle()
		Expect(t, ofType(heir.All("/v1/sync"), "conversation.removed")[0], M{"conv": news})
		same(t, "conversations", len(heir.All("/v1/conversations")), 0)
		expectSound(t, s)
	})
}

func TestAnInvitationForFiveAdmitsFive(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, bob := s.User("ann"), s.User("bob")
		club := create(ann, "group", M{"invite": "members"}, "bob")
		made := ann.Post(club.path("/invites"), M{"max_uses": 5, "client_id": "i"})
		Expect(t, ann.Post(club.path("/invites"), M{"max_uses": 5, "client_id": "i"}), M{"code": made.At("code"), "duplicate": true})
		link := "/v1/invites/" + made.At("code").Str()
		Expect(t, bob.Post(link, nil), M{"conv": club}) // a member takes no use

		var racing sync.WaitGroup
		for _, id := range crowd(s, 20) {
			user := elsewhere(s, id)
			racing.Go(func() {
				if code := user.Try("POST", link, nil).Code(); code != "" && code != "not_found" {
					t.Error(code)
				}
			})
		}
		racing.Wait()
		Expect(t, ann.Get(club.path()), M{"member_count": 7})
		s.User("late").Fails("not_found", "GET", link, nil)

		for name, loseTheRight := range map[string]func(){
			"leaving": func() {
				bob.Do("DELETE", club.path("/members/bob"), nil)
				ann.Do("PUT", club.path("/members/bob"), nil)
			},
			"a new setting": func() { ann.Do("PATCH", club.path(), M{"settings": M{"invite": "admins"}}) },
		} {
			ann.Post(club.path("/invites"), nil)
			code := bob.Post(club.path("/invites"), nil).At("code").Str()
			Expect(t, bob.Get(club.path("/invites")), M{"items": []M{{"code": code}}})
			loseTheRight()
			ann.Do("PATCH", club.path(), M{"settings": M{"invite": "members"}})
			if got := s.User("late").Try("POST", "/v1/invites/"+code, nil).Code(); got != "not_found" {
				t.Errorf("after %s, the code gave %q", name, got)
			}
		}
		ann.Fails("not_found", "GET", "/v1/invites/%00", nil)
	})
}

func TestAStreamIsDurablePartByPart(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		bot, bob := s.User("bot"), elsewhere(s, "bob")
		for _, r := range []room{"conv:bob:bot", create(bot, "group", nil, "bob"), create(bot, "channel", nil, "bob")} {
			s.Settle()
			socket := bob.Connect("now")
			seq := bot.Post("/v1/messages", M{"conv": r, "streaming": true}).At("seq").Int()
			one := r.path("/messages/", seq)
			for i, text := range []string{"你", "好"} {
				Expect(t, bot.Post(one+"/parts", M{"part": i + 1, "text": text}), M{"version": i + 2})
				Expect(t, socket.Push("part"), M{"conv": r, "seq": seq, "part": i + 1, "text": text})
			}
			Expect(t, bot.Post(one+"/parts", M{"part": 1, "text": "你"}), M{"duplicate": true})
			bot.Fails("conflict", "POST", one+"/parts", M{"part": 4, "text": "gap"})
			bot.Fails("conflict", "PATCH", one, M{"text": "edit"})
			bot.Fails("too_large", "POST", one+"/parts", M{"part": 3, "text": strings.Repeat("x", 32<<10)})
			bob.Fails("forbidden", "POST", one+"/parts", M{"part": 3, "text": "mine"})
			Expect(t, bob.Get(r.path()), M{"last_message": M{"text": "你好", "streaming": true, "version": 3}})

			for range 2 {
				bot.Post(one+"/parts", M{"part": 3, "text": "!", "done": true})
			}
			bot.Fails("conflict", "POST", one+"/parts", M{"part": 4, "text": "late"})
			Expect(t, bob.Get(one), M{"text": "你好!", "streaming": nil, "version": 4, "edited_at": nil})
		}
		s.Settle()
		same(t, "updates in sync", texts(ofType(bob.All("/v1/sync"), "message.updated")), []string{"你好!", "你好!"})

		const one = "/v1/conversations/conv:bob:bot/messages/2"
		bot.Post("/v1/messages", M{"to": "bob", "streaming": true, "text": "a"})
		bot.Post(one+"/parts", M{"part": 1, "text": "b"})
		s.Restart()
		Expect(t, bot.Get(one), M{"text": "ab", "streaming": true})
		Expect(t, bot.Do("DELETE", one, nil), M{"recalled": true, "text": nil, "version": 3})
		bot.Fails("conflict", "POST", one+"/parts", M{"part": 2, "text": "c"})
	})
}
