package chat

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// model is a plain record of one group or channel. Its first user owns it, and never leaves.
type model struct {
	room
	isChannel           bool
	join, post, history string
	members             map[string]*modelMember
	messages            []*modelMessage
}

type modelMember struct {
	joinedAfter, read, cleared int
	hidden                     map[int]bool
	archived                   bool
}

type modelMessage struct {
	from, text, mention     string
	quiet, recalled, pinned bool
	thread                  room
	replies                 []string
}

func (m *model) shows(user string, seq int) bool {
	me := m.members[user]
	return me != nil && seq > max(me.joinedAfter, me.cleared) && seq <= len(m.messages) && !me.hidden[seq]
}

func (m *model) announce() {
	if !m.isChannel {
		m.messages = append(m.messages, &modelMessage{quiet: true})
	}
}

type modelRun struct {
	t      *testing.T
	random *rand.Rand
	users  []*Client
	admin  *Client
	// hidden outlasts a membership.
	hidden map[string]map[int]bool
}

func pick[T any](r *modelRun, from ...T) T { return from[r.random.IntN(len(from))] }

func TestEveryReadAgreesWithAModelUnderJoinsRemovalsSettingsAndHiding(t *testing.T) {
	testenv.Slow(t)
	EachStore(t, func(t *testing.T, s *Server) {
		seed := uint64(len(t.Name())) // a different one for each store
		t.Log("seed", seed)
		r := &modelRun{t: t, admin: s.Admin(), random: rand.New(rand.NewPCG(seed, 2)), hidden: map[string]map[int]bool{}}
		for _, id := range []string{"owner", "a", "b", "c"} {
			r.users = append(r.users, s.User(id))
		}
		var models []*model
		for _, kind := range []string{"group", "channel"} {
			m := &model{
				room: create(r.users[0], kind, M{"history": "joined", "join": "open"}), isChannel: kind == "channel", join: "open", post: "members", history: "joined",
				members: map[string]*modelMember{"owner": {hidden: map[int]bool{}}}, messages: []*modelMessage{{quiet: true}},
			}
			models = append(models, m)
		}
		for round := range testenv.Size(2, 3) {
			for step := range 130 {
				r.step(pick(r, models...), pick(r, r.users...), fmt.Sprint("text ", round, "-", step))
			}
			s.Settle()
			for _, user := range r.users {
				r.checkLists(user, models)
				for _, m := range models {
					r.checkReads(user, m)
				}
			}
		}
		expectSound(t, s)
	})
}

// try makes a request that must succeed if it is allowed, and be refused otherwise.
func (r *modelRun) try(user *Client, allowed bool, method, path string, body any) bool {
	r.t.Helper()
	got := user.Try(method, path, body)
	if refused := slices.Contains([]string{"forbidden", "not_found", "conflict"}, got.Code()); allowed && got.Code() != "" || !allowed && !refused {
		r.t.Fatalf("%s %s %v as %s gave %s; allowed is %t", method, path, body, user.ID, got, allowed)
	}
	return allowed
}

func (r *modelRun) step(m *model, user *Client, text string) {
	owner, me := r.users[0], m.members[user.ID]
	seq := max(len(m.messages)-r.random.IntN(6), 1)
	one, x := m.path("/messages/", seq), m.messages[seq-1]
	mayRead, mayPost := me != nil && seq > me.joinedAfter, me != nil && (m.post == "members" || user == owner)
	switch r.random.IntN(16) {
	case 0, 1, 2:
		if user != owner && me == nil && r.try(user, m.join == "open", "PUT", m.path("/members/", user.ID), nil) {
			r.admit(m, user.ID)
		}
	case 3:
		if user != owner && me != nil {
			pick(r, owner, user).Do("DELETE", m.path("/members/", user.ID), nil)
			delete(m.members, user.ID)
			m.announce()
		}
	case 4:
		m.join, m.post, m.history = pick(r, "open", "open", "invite"), pick(r, "members", "members", "admins"), pick(r, "joined", "all")
		owner.Do("PATCH", m.path(), M{"settings": M{"join": m.join, "post": m.post, "history": m.history}})
	case 5, 6:
		if r.try(user, mayRead, "PUT", one+"/hidden", nil) && seq > me.cleared {
			me.hidden[seq] = true
		}
	case 7:
		archived := pick(r, true, false)
		if r.try(user, me != nil, "PATCH", m.path(), M{"cleared_seq": max(seq-5, 0), "archived": archived}) {
			me.cleared, me.archived = max(me.cleared, seq-5), archived
		}
	case 8:
		if r.try(user, me != nil, "POST", m.path("/read"), M{"seq": seq}) {
			me.read = max(me.read, seq)
		}
	case 9:
		if r.try(user, x.text != "" && (x.from == user.ID || user == owner && m.shows("owner", seq)), "DELETE", one, nil) {
			x.quiet, x.recalled, x.pinned, x.mention = true, true, false, ""
		}
	case 10:
		if r.try(user, user == owner && m.shows("owner", seq) && !x.recalled, "PUT", m.path("/pins/", seq), nil) {
			x.pinned = true
		}
	case 11:
		if r.try(user, mayRead && mayPost && (!x.recalled || x.thread != ""), "POST", "/v1/messages", M{"conv": m.room, "thread": seq, "text": text}) {
			x.replies = slices.Insert(x.replies, 0, text)
			x.thread = room(r.admin.Get(m.adminPath("/messages?limit=1&before=", seq+1)).At("items", 0, "thread", "conv").Str())
		}
	default:
		r.send(m, user, text, mayPost)
	}
}

func (r *modelRun) admit(m *model, user string) {
	key := string(m.room) + user
	if r.hidden[key] == nil {
		r.hidden[key] = map[int]bool{}
	}
	joined := &modelMember{read: len(m.messages), hidden: r.hidden[key]}
	if m.history == "joined" {
		joined.joinedAfter = len(m.messages)
	}
	m.members[user] = joined
	m.announce()
}

func (r *modelRun) send(m *model, user *Client, text string, mayPost bool) {
	sent, mentions := &modelMessage{from: user.ID, text: text}, []string{}
	if other := pick(r, r.users...).ID; m.members[other] != nil && other != user.ID && r.random.IntN(2) == 0 {
		sent.mention, mentions = other, []string{other}
	}
	if r.try(user, mayPost, "POST", "/v1/messages", M{"conv": m.room, "text": text, "mentions": mentions}) {
		m.messages = append(m.messages, sent)
		m.members[user.ID].read = len(m.messages)
	}
}

// view is the Conversation that a member should be shown.
func (m *model) view(user string) M {
	me, unread, mentioned := m.members[user], 0, false
	want := M{"conv": m.room, "first_seq": max(me.joinedAfter, me.cleared) + 1, "member_count": len(m.members), "archived": me.archived, "last_message": nil}
	for i, x := range m.messages {
		if !m.shows(user, i+1) {
			continue
		}
		want["last_message"] = M{"seq": i + 1}
		if i >= me.read && !x.quiet {
			unread, mentioned = unread+1, mentioned || x.mention == user
		}
	}
	want["unread"], want["mentioned"] = unread, mentioned
	return want
}

func (r *modelRun) checkLists(user *Client, models []*model) {
	total, listed := 0, map[bool]int{}
	for _, m := range models {
		if me := m.members[user.ID]; me != nil {
			total += m.view(user.ID)["unread"].(int)
			listed[me.archived]++
		}
	}
	for _, archived := range []bool{false, true} {
		page := user.Get(fmt.Sprint("/v1/conversations?archived=", archived))
		same(r.t, user.ID+"'s total", page.At("total_unread").Int(), total)
		same(r.t, user.ID+"'s list", len(page.At("items").List()), listed[archived])
	}
}

func (r *modelRun) checkReads(user *Client, m *model) {
	var history, pins []int
	shownTexts := map[string]bool{}
	for i, x := range slices.Backward(m.messages) {
		me := m.members[user.ID]
		if m.shows(user.ID, i+1) {
			history, shownTexts[x.text] = append(history, i+1), !x.recalled
			if x.pinned {
				pins = append(pins, i+1)
			}
		}
		if i%4 == 0 {
			r.try(user, m.shows(user.ID, i+1), "GET", m.path("/messages/", i+1), nil)
		}
		if x.thread != "" && r.try(user, me != nil && i+1 > me.joinedAfter, "GET", x.thread.path(), nil) {
			same(r.t, "replies", texts(user.All(x.thread.path("/messages"))), x.replies)
		}
	}
	events := user.All("/v1/sync?limit=500")
	if r.try(user, m.members[user.ID] != nil, "GET", m.path("/members"), nil) {
		Expect(r.t, user.Get(m.path()), m.view(user.ID))
		same(r.t, user.ID+"'s history", seqs(user.All(m.path("/messages?limit=7"))), history)
		same(r.t, user.ID+"'s pins", seqs(user.All(m.path("/pins?limit=2"))), pins)
		same(r.t, "members", len(user.All(m.path("/members?limit=2"))), len(m.members))
		if m.isChannel {
			changes := user.All(m.path("/sync"))
			slices.Reverse(history)
			same(r.t, user.ID+"'s changes", seqs(ofType(changes, "message.created")), history)
			events = append(events, changes...)
		}
	}
	for _, e := range events {
		if data := e.At("data"); data.At("conv").Str() == string(m.room) && data.At("text").Exists() && !shownTexts[data.At("text").Str()] {
			r.t.Fatalf("%s is shown %s", user.ID, e)
		}
	}
}

func seqs(messages []Value) (found []int) {
	for _, m := range messages {
		found = append(found, m.At("seq").Int())
	}
	return found
}
