package calls

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/relation"
)

var seed = flag.Uint64("calls.seed", 1, "picks the requests and the crashes of TestCallsKeepToTheModel")

var users, devices = []string{"ann", "ben", "cat", "dan", "eve"}, []string{"phone", "laptop"}

type modelCall struct {
	from, to, state, reason, answeredOn string
	// crossed says that the callee has called the caller meanwhile.
	crossed bool
}

// model has every call, by its ID.
type model map[string]modelCall

// liveCall returns the ID of the call that a user is in, or "".
func (m model) liveCall(user string) string {
	for id, c := range m {
		if c.state != "ended" && (c.from == user || c.to == user) {
			return id
		}
	}
	return ""
}

// A request has the callee of a start as its subject, or else a call's ID.
type request struct {
	op, user, device, subject, clientID string
	// contested marks a start that races with another for one of its users. Each may find a line that the other holds for a moment.
	contested bool
	reply     Value
}

func (r request) data() M {
	switch r.op {
	case "call.start":
		return M{"to": r.subject, "device": r.device, "client_id": r.clientID}
	case "call.accept":
		return M{"id": r.subject, "device": r.device}
	}
	return M{"id": r.subject}
}

// apply takes a request into the model, and reports whether its reply is the model's.
func (m model) apply(r request) bool {
	if r.op == "call.start" {
		return m.start(r)
	}
	c := m[r.subject]
	switch {
	case r.op == "call.accept" && (c.state == "ended" || c.state == "active" && c.answeredOn != r.device):
		return r.reply.Code() == "conflict"
	case r.op == "call.accept":
		c.state, c.answeredOn = "active", r.device
	case c.state == "active":
		c.state, c.reason = "ended", "completed"
	case c.state == "ringing" && r.user == c.from:
		c.state, c.reason = "ended", "cancelled"
	case c.state == "ringing":
		c.state, c.reason = "ended", "declined"
	}
	m[r.subject] = c
	return r.reply.At("data", "state").Str() == c.state && r.reply.At("data", "reason").Str() == c.reason
}

func (m model) start(r request) bool {
	got, own := r.reply.At("data"), m.liveCall(r.user)
	id, held := got.At("id").Str(), m[own]
	crosses := held.state == "ringing" && held.from == r.subject && !held.crossed
	known, isKnown := m[id]
	switch {
	case r.reply.Code() != "":
		return r.reply.Code() == "conflict" && (own != "" && !crosses || r.contested)
	case isKnown && known.reason == "busy":
		return r.contested && known.from == r.subject && known.to == r.user
	case crosses:
		held.crossed = true
		m[own] = held
		return id == own
	case own != "" || isKnown || got.At("from").Str() != r.user:
		return false
	case got.At("reason").Str() == "busy":
		m[id] = modelCall{from: r.user, to: r.subject, state: "ended", reason: "busy"}
		return m.liveCall(r.subject) != "" || r.contested
	}
	isFree := m.liveCall(r.subject) == ""
	m[id] = modelCall{from: r.user, to: r.subject, state: "ringing"}
	return isFree && got.At("state").Str() == "ringing"
}

// explain returns the model after some order of racing requests that gives all of their replies, or nil if none does.
func (m model) explain(race []request) model {
	if len(race) == 0 {
		return m
	}
	for i, first := range race {
		if next := maps.Clone(m); next.apply(first) {
			if last := next.explain(slices.Delete(slices.Clone(race), i, i+1)); last != nil {
				return last
			}
		}
	}
	return nil
}

// pick returns up to four requests, which often meet in one user or one call.
func (m model) pick(random *rand.Rand, round int, onlyStarts bool) (race []request) {
	for i := range 1 + random.IntN(4) {
		pair := random.Perm(len(users))
		r := request{op: "call.start", user: users[pair[0]], subject: users[pair[1]], device: devices[random.IntN(2)], clientID: fmt.Sprint(round, "/", i)}
		if i > 0 && random.IntN(2) == 0 {
			if r.user, r.subject = race[i-1].subject, race[i-1].user; race[i-1].op != "call.start" {
				r.user, r.subject = m[race[i-1].subject].to, m[race[i-1].subject].from
			}
		}
		if id := m.liveCall(r.user); id != "" && !onlyStarts && random.IntN(6) > 0 {
			if r.op, r.subject = "call.end", id; m[id].to == r.user && random.IntN(4) > 0 {
				r.op = "call.accept"
			}
		}
		race = append(race, r)
	}
	for i, r := range race {
		race[i].contested = slices.ContainsFunc(race, func(other request) bool {
			meets := func(user string) bool { return user == other.user || user == other.subject }
			return other.op == "call.start" && other.clientID != r.clientID && (meets(r.user) || meets(r.subject))
		})
	}
	return race
}

// A powerCut copies a server's disk as it is just before some commit, and later restarts the server on that copy.
type powerCut struct {
	disk *vfs.MemFS
	// before says whether a commit is the one. It is nil while no cut is planned.
	before atomic.Pointer[func([]timeline.Write) bool]
	left   atomic.Pointer[vfs.MemFS]
}

func (p *powerCut) option(c *Config) {
	if p.disk == nil {
		p.disk = vfs.NewCrashableMem()
	}
	disk := p.disk
	c.Test.FS, c.Test.WrapStore = disk, func(store timeline.Store) timeline.Store {
		return storetest.Faulty{Store: store, Next: func(_ int, writes []timeline.Write) storetest.Fault {
			if before := p.before.Load(); before != nil && p.left.Load() == nil && (*before)(writes) {
				p.left.CompareAndSwap(nil, disk.CrashClone(vfs.CrashCloneCfg{}))
			}
			return storetest.NoFault
		}}
	}
}

func (p *powerCut) plan(before func([]timeline.Write) bool) { p.before.Store(&before) }

// restart cuts the power now if the planned commit has not come.
func (p *powerCut) restart(s *Server) {
	p.left.CompareAndSwap(nil, p.disk.CrashClone(vfs.CrashCloneCfg{}))
	s.Stop()
	p.before.Store(nil)
	p.disk = p.left.Swap(nil)
	s.Restart(p.option)
}

// TestCallsKeepToTheModel has the devices of a few users race, and cuts the power in the middle of their starts.
func TestCallsKeepToTheModel(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	t.Logf("-calls.seed %d", *seed)
	random, power, m := rand.New(rand.NewPCG(*seed, 0)), &powerCut{}, model{}
	s := Start(t, Sharded, patient, power.option)
	clients, sockets := map[string]*Client{}, map[string]*Socket{}
	for _, user := range users {
		clients[user] = s.User(user)
	}
	run := func(race []request) {
		var ids []int
		for _, r := range race {
			if sockets[r.user+r.device] == nil {
				sockets[r.user+r.device] = clients[r.user].Connect("now")
			}
		}
		for _, r := range race {
			ids = append(ids, sockets[r.user+r.device].Send(r.op, r.data()))
		}
		for i, r := range race {
			race[i].reply = sockets[r.user+r.device].Reply(ids[i])
		}
	}
	disconnect := func() {
		for _, socket := range sockets {
			_ = socket.CloseNow()
		}
		clear(sockets)
	}

	for round := range 200 {
		crashes := round%20 == 19
		race := m.pick(random, round, crashes)
		if crashes {
			var commits atomic.Int32
			commits.Store(1 + random.Int32N(6))
			power.plan(func([]timeline.Write) bool { return commits.Add(-1) == 0 })
			run(race)
			disconnect()
			power.restart(s)
		}
		run(race)
		if m = m.explain(race); m == nil {
			t.Fatalf("in round %d, no order of these requests gives their replies:\n%+v", round, race)
		}
	}
	disconnect()
	s.Settle()
	m.expectStored(t, clients)
	s.Stop()
	if report := check(t, s, false); len(report.Left) > 0 {
		t.Errorf("check found %v", report.Left)
	}
}

// expectStored compares each user's calls, sync events and chats with the model.
func (m model) expectStored(t *testing.T, clients map[string]*Client) {
	reasons := map[string]int{}
	for user, client := range clients {
		events, notes, wantEvents, wantNotes := map[string]int{}, map[string]int{}, map[string]int{}, map[string]int{}
		for _, event := range client.All("/v1/sync") {
			if data := event.At("data"); event.At("type").Str() == "call.updated" {
				events[data.At("id").Str()]++
			} else if note := data.At("system", "call"); note.Exists() {
				notes[note.At("id").Str()+note.At("reason").Str()]++
			}
		}
		for id, c := range m {
			if c.from != user && c.to != user {
				continue
			}
			got := client.Get("/v1/calls/" + id)
			Expect(t, got, M{"conv": relation.Conv(c.from, c.to), "from": c.from, "to": c.to, "state": c.state})
			for _, changed := range []bool{c.reason != "busy", c.answeredOn != "", c.state == "ended"} {
				if changed {
					wantEvents[id]++
				}
			}
			if c.state == "ended" {
				wantNotes[id+c.reason] = 1
				reasons[c.reason]++
			}
		}
		if !maps.Equal(events, wantEvents) || !maps.Equal(notes, wantNotes) {
			t.Errorf("%s has the events %v and the messages %v\nwant %v and %v", user, events, notes, wantEvents, wantNotes)
		}
	}
	if len(reasons) != 4 {
		t.Errorf("the calls ended only as %v", reasons)
	}
}

func check(t *testing.T, s *Server, repair bool) imserver.CheckReport {
	report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{Repair: repair})
	testenv.Must(t, err)
	return report
}

func takesALine(writes []timeline.Write) bool {
	return slices.ContainsFunc(writes, func(w timeline.Write) bool { return w.Key.Row == "line" })
}

func TestAStartThatACrashCutShortIsFinished(t *testing.T) {
	t.Parallel()
	power := &powerCut{}
	s := Start(t, Sharded, patient, power.option)
	ann, ben := s.User("ann"), s.User("ben")
	power.plan(takesALine)
	path := dial(ann, "ben")
	power.restart(s)
	if c := told(ben.Connect("")); "/v1/calls/"+c.At("id").Str() != path || c.At("state").Str() != "ringing" {
		t.Errorf("the callee is told %s", c)
	}
}

func TestCheckMendsALine(t *testing.T) {
	t.Parallel()
	s := Start(t, patient, func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store {
			return storetest.Faulty{Store: store, Next: func(_ int, writes []timeline.Write) storetest.Fault {
				for i, w := range writes {
					if w.Key == account.Owner("ben").Key("line") {
						writes[i].Value = nil
					}
				}
				return storetest.NoFault
			}}
		}
	})
	connect(s.User("ann"), s.User("ben"))
	s.Stop()
	s.Config.Test.WrapStore = nil
	if report := check(t, s, true); len(report.Mended) != 1 || len(report.Left) > 0 {
		t.Errorf("check gave %+v", report)
	}
	s.Restart()
	Expect(t, s.User("cat").Post("/v1/calls", M{"to": "ben", "device": "phone"}), M{"reason": "busy"})
}
