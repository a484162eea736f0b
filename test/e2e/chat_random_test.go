package e2e

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

type chatRun struct {
	t      *testing.T
	random *rand.Rand
	users  []*Client
	model  chatModel
}

func TestRandomChatAgreesWithAModel(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		seed := uint64(len(t.Name())) // a different one for each store
		t.Log("seed", seed)
		r := &chatRun{t: t, random: rand.New(rand.NewPCG(seed, 0)), model: chatModel{events: map[string][]modelEvent{}}}
		for _, id := range []string{"a", "b", "c", "d"} {
			r.users = append(r.users, s.User(id))
		}
		for _, name := range []string{"conv:a:b", "conv:a:c", "conv:b:b"} {
			direct := &modelConv{name: name}
			for _, user := range slices.Compact(strings.Split(name, ":")[1:]) {
				direct.members = append(direct.members, &modelMember{user: user, role: "member", firstSeq: 1})
			}
			r.model.convs = append(r.model.convs, direct)
		}
		for round := range testenv.Size(3, 4) {
			r.createGroup()
			for step := range 150 {
				r.step(fmt.Sprint("text ", round, "-", step))
			}
			if round == 1 {
				s.Restart()
			}
			s.Settle()
			for _, user := range r.users {
				r.checkList(user)
				r.checkHistories(user)
				r.checkSync(user)
			}
		}
	})
}

func pick[T any](r *chatRun, from ...T) T { return from[r.random.IntN(len(from))] }

func (r *chatRun) createGroup() {
	r.random.Shuffle(len(r.users), func(i, j int) { r.users[i], r.users[j] = r.users[j], r.users[i] })
	name, _ := newGroup(r.users[0], r.users[1].ID, r.users[2].ID)
	c := &modelConv{name: name, title: "team", group: true}
	for i, role := range []string{"owner", "member", "member"} {
		c.members = append(c.members, &modelMember{user: r.users[i].ID, role: role, firstSeq: 1})
	}
	r.model.append(c, &modelMessage{from: r.users[0].ID, system: "created"})
	r.model.convs = append(r.model.convs, c)
}

func (r *chatRun) step(text string) {
	m := &r.model
	c := pick(r, append(slices.Clone(m.convs), m.convs[len(m.convs)-1], m.convs[len(m.convs)-1])...)
	user, other := pick(r, r.users...), pick(r, r.users...).ID
	if c.member(user.ID) == nil {
		user = pick(r, r.users...)
	}
	me, seq := c.member(user.ID), max(len(c.messages)+1-r.random.IntN(5), 1)
	path := "/v1/conversations/" + c.name
	expect := func(method, path string, body any, want string) {
		if got := user.Try(method, path, body); got.Code() != want {
			r.t.Fatalf("%s %s %v as %s gave %s, want %q", method, path, body, user.ID, got, want)
		}
	}
	try := func(method, path string, body any, model func() string) {
		want := "forbidden"
		if me != nil {
			want = model()
		}
		expect(method, path, body, want)
	}
	takeBack := func(tail string, isOwn func(*modelMessage) bool, model func(*modelMember, *modelMessage) (bool, string)) {
		expect("DELETE", fmt.Sprint(path, "/messages/", seq, tail), nil, m.takeBack(c, user.ID, seq, isOwn, model))
	}
	change := func(method, tail string, body any, model func(*modelMessage) (bool, string)) {
		try(method, fmt.Sprint(path, "/messages/", seq, tail), body, func() string { return m.change(c, me, seq, model) })
	}

	kinds := 12
	if c.group {
		kinds = 17
	}
	switch r.random.IntN(kinds) {
	default:
		mentions := pick(r, nil, nil, []string{other})
		try("POST", "/v1/messages", M{"conv": c.name, "text": text, "mentions": mentions}, func() string { return m.send(c, me, text, mentions) })
	case 5:
		change("PATCH", "", M{"text": text}, func(x *modelMessage) (bool, string) { return x.edit(me, text) })
	case 6, 7:
		takeBack("", func(x *modelMessage) bool { return x.from == user.ID && x.system == "" },
			func(me *modelMember, x *modelMessage) (bool, string) { return x.recall(me) })
	case 8, 9:
		emoji := pick(r, "👍", "a/b")
		if pick(r, true, true, false) {
			change("PUT", Path("/reactions/%s", emoji), nil, func(x *modelMessage) (bool, string) { return x.react(me, emoji, true) })
			break
		}
		takeBack(Path("/reactions/%s", emoji), func(x *modelMessage) bool { return slices.Contains(x.reactions[emoji], user.ID) },
			func(me *modelMember, x *modelMessage) (bool, string) { return x.react(me, emoji, false) })
	case 10:
		kind := pick(r, "read", "read", "delivered")
		try("POST", path+"/"+kind, M{"seq": seq}, func() string { return m.mark(c, me, kind, seq) })
	case 11:
		muted, pinned := pick(r, true, false, false), pick(r, true, false)
		try("PATCH", path, M{"muted": muted, "pinned": orNil(pinned)}, func() string { return m.configure(c, me, muted, pinned) })
	case 12:
		try("PATCH", path, M{"name": text}, func() string { return m.rename(c, me, text) })
	case 13, 14, 15:
		role := pick(r, "", "", "", "member", "admin", "admin", "owner")
		try("PUT", path+"/members/"+other, M{"role": orNil(role)}, func() string { return m.put(c, me, other, role) })
	case 16:
		try("DELETE", path+"/members/"+other, nil, func() string { return m.remove(c, me, other) })
	}
}

func (r *chatRun) checkList(user *Client) {
	want, total := map[string]M{}, 0
	for _, c := range r.model.convs {
		if me := c.member(user.ID); me != nil && (len(c.messages) > 0 || me.pinned) {
			if want[c.name] = c.shownTo(me); !me.muted {
				total += want[c.name]["unread"].(int)
			}
		}
	}
	// With one item on the page, the rest of the total comes from the derived entries alone.
	Expect(r.t, user.Get("/v1/conversations?limit=1"), M{"total_unread": total})
	wasPinned, newer := true, timeline.ID(math.MaxInt64)
	for _, got := range user.All("/v1/conversations?limit=2") {
		Expect(r.t, got, want[got.At("conv").Str()])
		delete(want, got.At("conv").Str())
		var last timeline.ID
		_ = last.UnmarshalText([]byte(got.At("last_message", "id").Str())) // 0 with no message
		pinned := got.At("pinned").Bool()
		if pinned && !wasPinned || pinned == wasPinned && last.Compare(newer) > 0 {
			r.t.Fatalf("%s is listed after message %s (pinned: %t)", got, newer, wasPinned)
		}
		wasPinned, newer = pinned, last
	}
	if len(want) > 0 {
		r.t.Fatalf("%s's list lacks %v", user.ID, want)
	}
}

func (r *chatRun) checkHistories(user *Client) {
	for _, c := range r.model.convs {
		me := c.member(user.ID)
		if me == nil {
			user.Fails("forbidden", "GET", messagesPath(c.name), nil)
			continue
		}
		want := []M{}
		for _, x := range c.messages[me.firstSeq-1:] {
			want = append(want, x.shownTo(user.ID))
		}
		Expect(r.t, user.Get(messagesPath(c.name)+"?after=0&limit=500"), M{"items": want})
	}
}

// checkSync compares conversation by conversation, since only one conversation's events have an order.
// Those that stand in for others name no conversation, so they are counted by type.
func (r *chatRun) checkSync(user *Client) {
	want := map[string][]M{}
	for _, e := range r.model.events[user.ID] {
		shown, among := e.shownTo(user.ID), e.conv.name
		if shown["data"] == nil {
			among = shown["type"].(string)
		}
		want[among] = append(want[among], shown)
	}
	events := user.All("/v1/sync?limit=120")
	expectSeqs(r.t, events, 1, len(r.model.events[user.ID]))
	for _, got := range events {
		among := cmp.Or(got.At("data", "conv").Str(), got.At("type").Str())
		if len(want[among]) == 0 {
			r.t.Fatalf("%s has an extra event: %s", user.ID, got)
		}
		Expect(r.t, got, want[among][0])
		want[among] = want[among][1:]
	}
}
