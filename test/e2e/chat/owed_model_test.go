package chat

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// device keeps what a client would make of its user's sync.
type device struct {
	t      *testing.T
	user   *Client
	cursor string
	events int
	convs  map[string]*cachedConv
}

type cachedConv struct {
	messages      map[int]Value
	last, read    int
	name          string
	muted, pinned bool
}

func newDevice(t *testing.T, user *Client) *device {
	return &device{t: t, user: user, convs: map[string]*cachedConv{}}
}

func (d *device) take(e Value) {
	d.events++
	same(d.t, "the number of an event", e.At("seq").Int(), d.events)
	data := e.At("data")
	name, seq := data.At("conv").Str(), data.At("seq").Int()
	if name == "" {
		return
	}
	if d.convs[name] == nil {
		d.convs[name] = &cachedConv{messages: map[int]Value{}}
	}
	switch c := d.convs[name]; e.At("type").Str() {
	case "message.created":
		if seq <= c.last {
			d.t.Fatalf("message %d of %s follows %d", seq, name, c.last)
		}
		c.messages[seq], c.last = data, seq
	case "message.updated":
		if old, has := c.messages[seq]; has && old.At("version").Int() < data.At("version").Int() {
			c.messages[seq] = data
		}
	case "message.hidden":
		delete(c.messages, seq)
	case "conversation.read":
		c.read = seq
	case "conversation.updated":
		c.name, c.muted, c.pinned = data.At("name").Str(), data.At("muted").Bool(), data.At("pinned").Bool()
	case "conversation.removed":
		delete(d.convs, name)
	}
}

// poll reads one page, and reports whether there is more.
func (d *device) poll(limit int) bool {
	page := d.user.Get(fmt.Sprint("/v1/sync?limit=", limit, "&cursor=", d.cursor))
	for _, e := range page.At("items").List() {
		d.take(e)
	}
	d.cursor = page.At("next_cursor").Str()
	return page.At("has_more").Bool()
}

func (d *device) catchUp() {
	for d.poll(500) {
	}
}

func (d *device) state() map[string]string {
	all := map[string]string{}
	for name, c := range d.convs {
		all[name] = fmt.Sprint(c.name, c.read, c.muted, c.pinned, c.messages)
	}
	return all
}

func (d *device) has(r room, seq int) bool {
	return d.convs[string(r)] != nil && d.convs[string(r)].last >= seq
}

func listOf(user *Client) (lines []string) {
	for _, v := range user.All("/v1/conversations?limit=1") {
		lines = append(lines, fmt.Sprint(v.At("conv"), v.At("unread"), v.At("muted"), v.At("pinned")))
	}
	// A page corrects the total for what it shows, so the total is asked of one that shows nothing.
	return append(lines, user.Get("/v1/conversations?archived=true").At("total_unread").String())
}

// Three users do the same and are done the same to. One stays connected, one looks in now and then on two
// devices, and one reads nothing until the end.
func TestBeingAwayChangesNothingThatAUserEndsUpWith(t *testing.T) {
	testenv.Slow(t)
	testenv.OnEveryStore(t)
	EachStore(t, func(t *testing.T, s *Server) {
		const seed = 1
		t.Log("seed", seed)
		random, names := rand.New(rand.NewPCG(seed, 0)), []string{"stays", "visits", "sleeps"}
		ann, triplets := s.User("ann"), []*Client{s.User(names[0]), s.User(names[1]), s.User(names[2])}
		socket, stays, sleeps := triplets[0].Connect(""), newDevice(t, triplets[0]), newDevice(t, triplets[2])
		visits := []*device{newDevice(t, triplets[1]), newDevice(t, triplets[1])}
		rooms, sent := []room{}, map[room][]int{}
		for range 3 {
			rooms = append(rooms, create(ann, "group", nil, names...))
		}
		each := func(method, path string, body any) {
			for _, user := range triplets {
				user.Do(method, path, body)
			}
		}
		say := func(r room) int {
			sent[r] = append(sent[r], r.say(ann, fmt.Sprint(random.Int())).At("seq").Int())
			return sent[r][len(sent[r])-1]
		}
		expectSameLists := func() {
			s.Settle()
			same(t, "the visitor's list", listOf(triplets[1]), listOf(triplets[0]))
			same(t, "the sleeper's list", listOf(triplets[2]), listOf(triplets[0]))
		}
		for step := range 150 {
			r := rooms[random.IntN(len(rooms))]
			roll, i := random.IntN(100), random.IntN(max(len(sent[r]), 1))
			switch {
			case roll < 45 || len(sent[r]) == 0:
				say(r)
			case roll < 52:
				ann.Do("PATCH", r.path("/messages/", sent[r][i]), M{"text": fmt.Sprint("edit ", step)})
			case roll < 59:
				ann.Do("DELETE", r.path("/messages/", sent[r][i]), nil)
				sent[r] = slices.Delete(sent[r], i, i+1)
			case roll < 64:
				each("PUT", r.path("/messages/", sent[r][i], "/hidden"), nil)
			case roll < 71:
				each("POST", r.path("/read"), M{"seq": sent[r][i]})
			case roll < 76:
				each("PATCH", r.path(), M{"muted": random.IntN(2) == 0, "pinned": random.IntN(2) == 0})
			case roll < 79:
				ann.Do("PATCH", r.path(), M{"name": fmt.Sprint("name ", step)})
			case roll < 82:
				s.Admin().Post(r.adminPath("/members"), M{"remove": names})
				r.say(ann, "behind their backs")
				s.Admin().Post(r.adminPath("/members"), M{"add": names})
				sent[r] = nil
			case roll < 96:
				visits[random.IntN(2)].poll(1 + random.IntN(20))
			default:
				expectSameLists()
			}
		}
		for _, r := range rooms {
			for seq := say(r); !stays.has(r, seq); {
				stays.take(socket.Event())
			}
		}
		expectSameLists()
		for _, d := range append(visits, sleeps) {
			d.catchUp()
			if got, want := d.state(), stays.state(); !maps.Equal(got, want) {
				t.Fatalf("sync leads to\n%v\nand for the one who stayed to\n%v", got, want)
			}
		}
		same(t, "the number of the second device's events", visits[1].events, visits[0].events)
		expectSameLists()
		expectSound(t, s)
	}, rollCalls(1, 4))
}
