package chat

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func TestEverydayChatOnEachStore(t *testing.T) {
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		for _, part := range []func(*testing.T, *Server){snoozes, drafts, mentionsOfAll, filesAndLinks, receipts, followedThreads} {
			part(t, s)
		}
	})
}

func awaitTotal(t *testing.T, user *Client, want int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("a total of ", want), func() bool { return user.Get("/v1/conversations").At("total_unread").Int() == want })
}

func fieldOfEach(items []Value, name string) (found []string) {
	for _, item := range items {
		found = append(found, strings.Trim(item.At(name).String(), `"`))
	}
	return found
}

func snoozes(t *testing.T, s *Server) {
	ann, ben := s.User("ann"), s.User("ben")
	group, channel := create(ann, "group", nil, "ben"), create(ann, "channel", nil, "ben")
	Expect(t, ben.Get(group.path()), M{"notify": "all"})
	Expect(t, ben.Do("PATCH", channel.path(), M{"notify": "none"}), M{"notify": "none"})
	Expect(t, ben.Do("PATCH", channel.path(), M{"notify": nil}), M{"notify": "mentions"})
	ben.Fails("invalid", "PATCH", group.path(), M{"notify": "loud"})
	group.say(ann, "one")
	channel.say(ann, "two")
	awaitTotal(t, ben, 2)
	for _, r := range []room{group, channel} {
		if got := ben.Do("PATCH", r.path(), M{"snoozed_until": far}); !got.At("snoozed_until").Exists() || got.At("muted").Bool() {
			t.Fatalf("snoozed, it is %s", got)
		}
	}
	awaitTotal(t, ben, 0)
	Expect(t, ben.Do("PATCH", channel.path(), M{"snoozed_until": "2001-01-01T00:00:00Z"}), M{"snoozed_until": nil})
	ben.Do("PATCH", group.path(), M{"snoozed_until": time.Now().Add(300 * time.Millisecond)})
	awaitTotal(t, ben, 2)
	Expect(t, ben.Get(group.path()), M{"snoozed_until": nil})
}

func drafts(t *testing.T, s *Server) {
	cat, dan := s.User("cat"), s.User("dan")
	chat := room("conv:cat:dan")
	otherDevice := cat.Connect("now")
	Expect(t, cat.Do("PATCH", chat.path(), M{"draft": "dear"}), M{"draft": "dear"})
	Expect(t, otherDevice.Event(), M{"type": "conversation.updated", "data": M{"draft": "dear"}})
	chat.say(dan, "hello")
	Expect(t, otherDevice.Event(), M{"type": "message.created"})
	Expect(t, cat.Get("/v1/conversations").At("items"), []M{{"draft": "dear"}})
	Expect(t, dan.Get(chat.path()), M{"draft": nil})
	Expect(t, s.Admin().Get("/v1/admin/conversations?user=cat").At("items"), []M{{"draft": nil}})
	cat.Fails("too_large", "PATCH", chat.path(), M{"draft": strings.Repeat("x", 32<<10+1)})
	chat.say(cat, "dear Dan")
	Expect(t, otherDevice.Event(), M{"type": "conversation.updated", "data": M{"draft": nil}})
}

func mentionsOfAll(t *testing.T, s *Server) {
	eve, fay, gus := s.User("eve"), s.User("fay"), s.User("gus")
	rooms := []room{create(eve, "group", nil, "fay", "gus"), create(eve, "channel", nil, "fay", "gus")}
	gus.Do("PUT", "/v1/blocks/eve", nil)
	for _, r := range rooms {
		everyone := M{"conv": r, "text": "all hands", "mention_all": true}
		expectMentioned := func(user *Client, want bool) { t.Helper(); Expect(t, user.Get(r.path()), M{"mentioned": want}) }
		fay.Fails("forbidden", "POST", "/v1/messages", everyone)
		sent := eve.Post("/v1/messages", everyone)
		Expect(t, sent, M{"mention_all": true})
		expectMentioned(fay, true)
		expectMentioned(eve, false)
		expectMentioned(gus, false)
		Expect(t, eve.Do("DELETE", r.path("/messages/", sent.At("seq")), nil), M{"mention_all": nil})
		expectMentioned(fay, false)

		Expect(t, eve.Do("PATCH", r.path(), M{"settings": M{"mention_all": "members"}}), M{"settings": M{"mention_all": "members"}})
		seq := fay.Post("/v1/messages", everyone).At("seq")
		expectMentioned(gus, true)
		gus.Post(r.path("/read"), M{"seq": seq})
		expectMentioned(gus, false)
		eve.Do("PUT", r.path("/messages/", seq, "/hidden"), nil)
		expectMentioned(eve, false)
	}
}

func filesAndLinks(t *testing.T, s *Server) {
	hal, ivy := s.User("hal"), s.User("ivy")
	r := room("conv:hal:ivy")
	expect := func(reader *Client, query, seqs string) {
		t.Helper()
		same(t, query, fmt.Sprint(fieldOfEach(reader.All(r.path("/messages?limit=1&has=", query)), "seq")), seqs)
	}
	for _, mime := range []string{"image/png", "video/mp4", "Audio/ogg", "application/pdf", "", "image/gif"} {
		hal.Post("/v1/messages", M{"conv": r, "attachments": []M{{"url": "https://example.com/a", "mime": mime}}})
	}
	r.say(hal, "see HTTPS://example.com")
	r.say(hal, "no link in a://b")
	hal.Post("/v1/messages", M{"conv": r, "streaming": true})
	hal.Post(r.path("/messages/9/parts"), M{"part": 1, "text": "http:"})
	Expect(t, ivy.Get(r.path("/messages/9")), M{"streaming": true, "parts": 1})
	hal.Post(r.path("/messages/9/parts"), M{"part": 2, "text": "//example.com", "done": true})
	Expect(t, ivy.Get(r.path("/messages/9")), M{"streaming": nil, "parts": nil, "interrupted": nil})
	for query, seqs := range map[string]string{"image": "[6 1]", "video": "[2]", "audio": "[3]", "file": "[5 4]", "link": "[9 7]", "image&before=6": "[1]"} {
		expect(ivy, query, seqs)
	}
	ivy.Fails("invalid", "GET", r.path("/messages?has=image&after=0"), nil)
	s.User("outsider").Fails("forbidden", "GET", r.path("/messages?has=image"), nil)

	hal.Do("PATCH", r.path("/messages/7"), M{"text": "gone"})
	hal.Do("PATCH", r.path("/messages/8"), M{"text": "http://example.com"})
	hal.Do("DELETE", r.path("/messages/6"), nil)
	ivy.Do("PUT", r.path("/messages/5/hidden"), nil)
	ivy.Do("PATCH", r.path(), M{"cleared_seq": 2})
	for query, seqs := range map[string]string{"image": "[]", "video": "[]", "file": "[4]", "link": "[9 8]"} {
		expect(ivy, query, seqs)
	}
	expect(hal, "image", "[1]")
}

func receipts(t *testing.T, s *Server) {
	jon, kim, lea, mo := s.User("jon"), s.User("kim"), s.User("lea"), s.User("mo")
	r := create(jon, "group", nil, "kim", "lea", "mo")
	seq := r.say(jon, "read me").At("seq")
	jon.Do("PUT", "/v1/blocks/lea", nil)
	socket := jon.Connect("now")
	testenv.Eventually(t, "jon to be online", func() bool { return s.Admin().Get("/v1/admin/users/jon").At("online").Bool() })
	lea.Post(r.path("/read"), M{"seq": seq})
	kim.Post(r.path("/read"), M{"seq": 99})
	Expect(t, socket.Push("read"), M{"conv": r, "user": "kim", "seq": seq})
	s.User("late")
	jon.Do("PUT", r.path("/members/late"), nil)
	path := r.path("/messages/", seq, "/receipts")
	Expect(t, jon.Get(path), M{"items": []M{{"user": "kim"}}, "users": M{"kim": M{}}})
	same(t, "the readers", fieldOfEach(mo.All(path+"?limit=1"), "user"), []string{"kim", "lea"})
	s.User("late").Fails("not_found", "GET", path, nil)
	jon.Fails("invalid", "GET", create(jon, "channel", nil).path("/messages/1/receipts"), nil)
}

func followedThreads(t *testing.T, s *Server) {
	ned, oz := s.User("ned"), s.User("oz")
	awaitThreads := func(want int) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprint(want, " threads"), func() bool { return len(oz.All("/v1/threads")) == want })
	}
	for _, kind := range []string{"group", "channel"} {
		r := create(ned, kind, M{"history": "all"}, "oz")
		thread := room(ned.Post("/v1/messages", M{"conv": r, "thread": r.say(ned, "parent").At("seq"), "text": "reply"}).At("conv").Str())
		path := "/v1/threads/" + string(thread)
		oz.Fails("invalid", "PUT", "/v1/threads/"+string(r), nil)
		s.User("outsider").Fails("forbidden", "PUT", path, nil)
		Expect(t, oz.Do("PUT", path, nil), M{"following": true, "member_count": 2, "unread": 1})
		awaitThreads(1)
		Expect(t, oz.Do("DELETE", path, nil), M{"following": nil, "member_count": 1})
		awaitThreads(0)
		thread.say(ned, "come back", "oz")
		awaitThreads(1)

		oz.Do("DELETE", r.path("/members/oz"), nil)
		testenv.Eventually(t, "the following to end", func() bool { return ned.Get(thread.path()).At("member_count").Int() == 1 })
		ned.Do("PUT", r.path("/members/oz"), nil)
		Expect(t, oz.Get(thread.path()), M{"following": nil})
		awaitThreads(0)
	}
}

func TestThreadsPastTheLimitDropTheQuietest(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	writer := s.Admin()
	writer.Header.Set("X-Act-As", "ann")
	var threads []room
	for range 1001 {
		reply := M{"conv": r, "thread": r.say(writer, "parent").At("seq"), "text": "look", "mentions": []string{"ben"}}
		threads = append(threads, room(writer.Post("/v1/messages", reply).At("conv").Str()))
	}
	testenv.Eventually(t, "the oldest to be dropped", func() bool { return !ben.Get(threads[0].path()).At("following").Bool() })
	s.Settle()
	kept := fieldOfEach(ben.All("/v1/threads?limit=500"), "conv")
	same(t, "the threads kept", []any{len(kept), kept[0], kept[len(kept)-1]}, []any{950, threads[1000], threads[51]})
	expectSound(t, s)
}

func TestASignalKeepsItsOrderAndCrossesNoBlockOrRequest(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, ben, cat := s.User("ann"), s.User("ben"), s.User("cat")
	group, channel := create(ann, "group", nil, "ben", "cat"), create(ann, "channel", nil, "ben")
	ben.Do("PATCH", "/v1/me", M{"privacy": M{"messages": "request"}})
	ben.Do("PUT", "/v1/blocks/cat", nil)
	stranger, sender, hearer := s.User("stranger"), ann.Connect("now"), ben.Connect("now")
	signal, request := M{"custom": M{"n": -1}}, room("conv:ben:stranger")
	stranger.Post(request.path("/signal"), signal)
	request.say(stranger, "hello")
	stranger.Post(request.path("/signal"), signal)
	cat.Post(group.path("/signal"), signal)
	cat.Fails("forbidden", "POST", room("conv:ben:cat").path("/signal"), signal)
	stranger.Fails("forbidden", "POST", group.path("/signal"), signal)
	ann.Fails("invalid", "POST", channel.path("/signal"), signal)
	ann.Fails("invalid", "POST", group.path("/signal"), M{})
	ann.Fails("too_large", "POST", group.path("/signal"), M{"custom": M{"a": strings.Repeat("x", 16<<10)}})
	for n := range 10 {
		sender.Send("conversation.signal", M{"conv": group, "custom": M{"n": n}})
	}
	for n := range 10 {
		Expect(t, hearer.Push("signal"), M{"conv": group, "user": "ann", "custom": M{"n": n}})
	}
}

func TestOnlyASmallGroupHearsOfEachReadMark(t *testing.T) {
	t.Parallel()
	s := Start(t)
	ann, ids := s.User("ann"), crowd(s, 100)
	large, small := create(ann, "group", nil, ids...), create(ann, "group", nil, ids[:99]...)
	socket := ann.Connect("now")
	for _, r := range []room{large, small} {
		s.User("u0").Post(r.path("/read"), M{"seq": r.say(ann, "read me").At("seq")})
	}
	Expect(t, socket.Push("read"), M{"conv": small})
}

func TestAScheduledMessageLeavesTheDraft(t *testing.T) {
	t.Parallel()
	ann, notes := Start(t).User("ann"), room("conv:ann:ann")
	ann.Do("PATCH", notes.path(), M{"draft": "half a thought"})
	ann.Post("/v1/scheduled", M{"conv": notes, "text": "later", "send_at": time.Now()})
	testenv.Eventually(t, "the message", func() bool { return ann.Get(notes.path()).At("last_seq").Int() == 1 })
	Expect(t, ann.Get(notes.path()), M{"draft": "half a thought"})
}
