package parts

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func schedule(user *Client, after time.Duration, request M) Value {
	request["send_at"] = time.Now().Add(after)
	return user.Post("/v1/scheduled", request)
}

func awaitSent(t *testing.T, user *Client) {
	t.Helper()
	testenv.Eventually(t, "the scheduled messages to be sent", func() bool { return len(user.All("/v1/scheduled")) == 0 })
}

func TestAScheduledMessageIsSentWithAllThatItHas(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		ann, ben := s.User("ann"), s.User("ben")
		upload := func() string { return ann.Post("/v1/files?name=a", "bytes").At("url").Str() }
		kept, dropped := upload(), upload()
		later := schedule(ann, 2*time.Hour, M{"to": "ben", "attachments": []M{{"url": dropped}}})
		sooner := schedule(ann, time.Hour, M{"to": "ben", "text": "sooner"})
		Expect(t, ann.Get("/v1/scheduled"), M{"items": []M{{"id": sooner.At("id"), "conv": "conv:ann:ben", "text": "sooner"}, {"id": later.At("id")}}})
		ben.Fails("not_found", "DELETE", "/v1/scheduled/"+sooner.At("id").Str(), nil)
		ann.Do("DELETE", "/v1/scheduled/"+sooner.At("id").Str(), nil)

		socket := ben.Connect("now")
		request := M{"to": "ben", "client_id": "c", "text": "hi", "mentions": []string{"ben"}, "attachments": []M{{"url": kept}}, "poll": M{"options": options}}
		made := schedule(ann, time.Second/2, request)
		sent := socket.Event().At("data")
		Expect(t, sent, M{"seq": 1, "from": "ann", "client_id": "c", "text": "hi", "mentions": []string{"ben"}, "poll": M{"voters": 0}})
		if sent.At("created_at").Str() < made.At("send_at").Str() {
			t.Errorf("%s was sent before %s", sent, made)
		}
		Expect(t, ann.Post("/v1/scheduled", request), M{"id": made.At("id"), "duplicate": true})
		request["text"] = "other"
		ann.Fails("conflict", "POST", "/v1/scheduled", request)

		testenv.Eventually(t, "the sent one to be unlisted", func() bool { return len(ann.All("/v1/scheduled")) == 1 })
		same(t, "the waiting one's file is served", isServed(s, dropped), true)
		ann.Do("DELETE", "/v1/scheduled/"+later.At("id").Str(), nil)
		awaitGone(t, s, dropped)
		same(t, "the sent file is served", isServed(s, kept), true)
	}, withFiles(t))
}

func TestSchedulingRefusesWhatCannotBeSent(t *testing.T) {
	t.Parallel()
	s := Start(t, withFiles(t))
	ann, ben := s.User("ann"), s.User("ben")
	soon := time.Now().Add(time.Hour)
	for _, request := range []M{
		{"to": "ben", "text": "a"}, {"to": "ben", "send_at": soon}, {"text": "a", "send_at": soon}, {"to": "ben", "text": "a", "streaming": true, "send_at": soon},
		{"to": "ben", "text": "a", "send_at": soon.AddDate(1, 0, 0)}, {"to": "ben", "send_at": soon, "poll": M{"options": options, "closes_at": soon}},
	} {
		ann.Fails("invalid", "POST", "/v1/scheduled", request)
	}
	ann.Fails("not_found", "POST", "/v1/scheduled", M{"to": "nobody", "text": "a", "send_at": soon})
	ann.Fails("forbidden", "POST", "/v1/scheduled", M{"conv": create(ben, "group"), "text": "a", "send_at": soon})
	link := ben.Post("/v1/files?name=a", "bytes").At("url").Str()
	for range 100 {
		schedule(ann, time.Hour, M{"to": "ben", "attachments": []M{{"url": link}}})
	}
	ann.Fails("invalid", "POST", "/v1/scheduled", M{"to": "ben", "text": "a", "send_at": soon})
	same(t, "the listed", len(ann.All("/v1/scheduled?limit=30")), 100)
	same(t, "the exported", len(exported(t, s, "ann", "scheduled")), 100)

	// Only Ann's scheduled messages now keep Ben's file.
	ben.Do("DELETE", pathOf(ben.Post("/v1/messages", M{"to": "ben", "attachments": []M{{"url": link}}})), nil)
	expectSound(t, s)
	s.Restart()
	same(t, "the file is served", isServed(s, link), true)
	erase(t, s, "ann")
	awaitGone(t, s, link)
	same(t, "a new Ann's", len(func() []Value {
		s.Admin().Do("PUT", "/v1/admin/users/ann", M{})
		return s.User("ann").All("/v1/scheduled")
	}()), 0)
}

func TestAScheduledMessageHasTheRightsOfItsTime(t *testing.T) {
	t.Parallel()
	put := func(s *Server, user string, fields M) { s.Admin().Do("PUT", "/v1/admin/users/"+user, fields) }
	for name, c := range map[string]struct {
		code   string
		direct bool
		change func(s *Server, ben *Client, group string)
	}{
		"banned":  {"forbidden", false, func(s *Server, _ *Client, _ string) { put(s, "ann", M{"banned": true}) }},
		"revoked": {"unauthorized", false, func(s *Server, _ *Client, _ string) { s.Admin().Post("/v1/admin/users/ann/revoke", nil) }},
		"removed": {"forbidden", false, func(_ *Server, ben *Client, group string) {
			ben.Do("DELETE", Path("/v1/conversations/%s/members/ann", group), nil)
		}},
		"blocked": {"forbidden", true, func(_ *Server, ben *Client, _ string) { ben.Do("PUT", "/v1/blocks/ann", nil) }},
		"parted":  {"not_found", true, func(s *Server, _ *Client, _ string) { put(s, "ben", M{"teams": []string{"red"}}) }},
		"filtered": {"forbidden", true, func(s *Server, _ *Client, _ string) {
			s.Admin().Do("PUT", "/v1/admin/filters/f", M{"words": []string{"later"}, "action": "refuse"})
		}},
		"locked": {"forbidden", true, func(s *Server, _ *Client, _ string) {
			s.Restart(func(c *Config) { c.Control.BackendOnly = []string{"message.send"} })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for wait := 2 * time.Second; ; wait *= 2 { // a busy machine may make the change too late
				s := Start(t)
				ann, ben, due := s.User("ann"), s.User("ben"), time.Now().Add(wait)
				conv := create(ben, "group", "ann")
				if c.direct {
					conv = "conv:ann:ben"
				}
				ann.Post("/v1/scheduled", M{"conv": conv, "text": "later", "send_at": due})
				if c.change(s, ben, conv); time.Now().After(due) {
					continue
				}
				testenv.Eventually(t, "the refusal", func() bool { return exported(t, s, "ann", "scheduled")[0].Code() != "" })
				put(s, "ann", M{"banned": false})
				ann = s.User("ann")
				listed := ann.Get("/v1/scheduled").At("items", 0)
				Expect(t, listed, M{"text": "later", "error": M{"code": c.code}})
				same(t, "the sent", exported(t, s, "ann", "message"), []Value{})
				ann.Do("DELETE", "/v1/scheduled/"+listed.At("id").Str(), nil)
				return
			}
		})
	}
}

func TestAScheduledMessageIsHookedOnlyWhenItIsMade(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	s := Start(t, func(c *Config) {
		c.Control.HookOps = []string{"message.send"}
		c.Control.Hook = func(_ context.Context, r imserver.HookRequest) (imserver.HookAnswer, error) {
			asked.Add(1)
			return imserver.HookAnswer{Text: new(r.Op)}, nil
		}
	})
	ann := s.User("ann")
	schedule(ann, 0, M{"to": "ann", "text": "a"})
	awaitSent(t, ann)
	Expect(t, ann.Get("/v1/conversations/conv:ann:ann/messages"), M{"items": []M{{"text": "scheduled.create"}}})
	same(t, "the hook's calls", asked.Load(), 1)
}

func TestAFilterReportsAScheduledMessageOnce(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann := s.User("ann")
	s.User("ben")
	s.Admin().Do("PUT", "/v1/admin/filters/scams", M{"words": []string{"wire", "darn"}, "action": "report"})
	s.Admin().Do("PUT", "/v1/admin/filters/soft", M{"words": []string{"darn"}, "action": "mask"})
	for _, text := range []string{"wire it", "darn it"} {
		schedule(ann, 0, M{"to": "ben", "text": text})
		awaitSent(t, ann)
	}
	Expect(t, s.Admin().Get("/v1/admin/reports"), M{"items": []M{
		{"filter": "scams", "conv": "conv:ann:ben", "seq": nil},
		{"filter": "scams", "conv": "conv:ann:ben", "seq": 1, "content": M{"text": "wire it"}},
	}})
}

func TestScheduledMessagesAreSentOnceAcrossCrashesUnlessRemoved(t *testing.T) {
	t.Parallel()
	const seed, perLife = 3, 40
	t.Log("seed", seed)
	random, disk := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
	s := Start(t, Sharded, func(c *Config) { c.Test.FS = disk })
	ann, ben := s.User("ann"), s.User("ben")
	group := create(ann, "group", "ben")
	var want []string
	for life := range 4 {
		watcher, due, ids := ben.Connect("now"), time.Now().Add(time.Second/4), map[string]string{}
		for i := range perLife {
			text := fmt.Sprint(life, "-", i)
			ids[text] = ann.Post("/v1/scheduled", M{"conv": group, "text": text, "send_at": due}).At("id").Str()
		}
		watcher.Event() // so that the removals and the crash race with the sending
		for i := range perLife {
			text := fmt.Sprint(life, "-", i)
			if i < perLife-life || ann.Try("DELETE", "/v1/scheduled/"+ids[text], nil).Code() != "" {
				want = append(want, text)
			}
		}
		disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random})
		_ = watcher.CloseNow()
		s.Restart(func(c *Config) { c.Test.FS = disk })
		awaitSent(t, ann)
		s.Settle()
	}
	var got []string
	for _, m := range ben.All(Path("/v1/conversations/%s/messages?after=1&limit=500", group)) {
		got = append(got, m.At("text").Str())
	}
	same(t, "the messages", slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestWhatGoesOutUnattendedLeavesItsSendersUnread(t *testing.T) {
	t.Parallel()
	s := Start(t, Sharded, func(c *Config) { c.Test.RollCalls.Above = 2 })
	ann, ben := s.User("ann"), s.User("ben")
	s.User("cat")
	expectUnread := func(conv string, want int) {
		t.Helper()
		s.Settle()
		Expect(t, ann.Get("/v1/conversations/"+conv), M{"unread": want})
		Expect(t, ann.Get("/v1/conversations?archived=true"), M{"total_unread": want}) // which goes by her entries
	}
	say := func(from *Client, conv string) Value { return from.Post("/v1/messages", M{"conv": conv, "text": "hi"}) }
	sendLater := func(conv string) Value {
		schedule(ann, 0, M{"conv": conv, "text": "later"})
		awaitSent(t, ann)
		return ann.Get("/v1/conversations/" + conv).At("last_message")
	}
	const direct = "conv:ann:ben"
	for _, conv := range []string{direct, create(ben, "group", "ann"), create(ben, "group", "ann", "cat"), create(ben, "channel", "ann")} {
		first := say(ben, conv)
		say(ben, conv)
		hidden, recalled := sendLater(conv), sendLater(conv)
		sendLater(conv)
		expectUnread(conv, 2)
		ann.Do("PUT", pathOf(hidden)+"/hidden", nil)
		ann.Do("DELETE", pathOf(recalled), nil)
		expectUnread(conv, 2)
		ann.Post("/v1/conversations/"+conv+"/read", M{"seq": first.At("seq")})
		expectUnread(conv, 1)
		say(ann, conv)
		last := sendLater(conv)
		Expect(t, ann.Get("/v1/conversations/"+conv), M{"read_seq": last.At("seq")})
		expectUnread(conv, 0)
	}

	seen := say(ben, direct).At("seq").Int() - 1
	ann.Do("DELETE", "/v1/calls/"+ann.Post("/v1/calls", M{"to": "ben", "device": "phone"}).At("id").Str(), nil)
	expectUnread(direct, 1)
	Expect(t, ben.Get("/v1/conversations/"+direct), M{"unread": 1, "peer_read_seq": seen})
	expectSound(t, s)
}
