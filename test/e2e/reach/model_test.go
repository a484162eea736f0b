package reach

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var (
	modelSeed    = flag.Uint64("reach.seed", 1, "picks the changes and the attempts of TestReachFollowsAModel")
	modelChanges = flag.Int("reach.changes", 60, "how many changes TestReachFollowsAModel makes")
)

const (
	people            = 5
	attemptsPerChange = 8
	attemptsAtOnce    = 4
)

// A person is what the model knows of a user. Changes replace its slices, so a copy stays as it was.
type person struct {
	id string
	// teams is nil in the pool.
	teams                                    []string
	messages, invites, follows, discoverable bool // whether each differs from the default
	blocks                                   [people]bool
	index                                    int
	// changes counts the beginnings and the ends of changes, so it is odd during one.
	changes int
}

func (p person) String() string {
	return fmt.Sprintf("%s (teams %#v, guards messages %v, invites %v, follows %v, discoverable %v, blocks %v)",
		p.id, p.teams, p.messages, p.invites, p.follows, p.discoverable, p.blocks)
}

func (p person) in(team string) bool { return slices.Contains(p.teams, team) }

func teammates(a, b person) bool { return slices.ContainsFunc(a.teams, b.in) }
func inPool(a, b person) bool    { return a.teams == nil && b.teams == nil }
func meet(a, b person) bool      { return teammates(a, b) || inPool(a, b) }
func blocked(a, b person) bool   { return a.blocks[b.index] || b.blocks[a.index] }

// An attempt is one way for a user to reach another. A user only ever tries those of a higher index, and
// nobody follows or befriends anyone, so the second user's contacts are just their teammates.
type attempt struct {
	name    string
	allowed func(a, b person) bool
	try     func(m *model, a, b person) bool
	// lags is set if the attempt may still fail for a moment after it has become allowed.
	lags bool
}

var attempts = []attempt{
	{name: "read the profile of", allowed: meet, try: func(m *model, a, b person) bool {
		return m.call(a, "user.get", M{"user": b.id}).Code() == ""
	}},
	{name: "write to", allowed: func(a, b person) bool {
		return meet(a, b) && !blocked(a, b) && (!b.messages || teammates(a, b))
	}, try: func(m *model, a, b person) bool {
		return m.call(a, "message.send", M{"to": b.id, "text": "hello"}).Code() == ""
	}},
	{name: "make a group with", allowed: func(a, b person) bool {
		return !blocked(a, b) && (a.in("red") && b.in("red") || inPool(a, b) && !b.invites)
	}, try: func(m *model, a, b person) bool {
		group := M{"members": []string{b.id}}
		if a.teams != nil {
			group["team"] = "red"
		}
		return m.call(a, "group.create", group).At("member_count").Int() == 2
	}},
	{name: "find", lags: true, allowed: func(a, b person) bool {
		return !blocked(a, b) && (teammates(a, b) || inPool(a, b) && b.discoverable)
	}, try: func(m *model, a, b person) bool {
		return len(m.call(a, "user.search", M{"q": b.id}).At("items").List()) > 0
	}},
	{name: "read the red post of", allowed: func(a, b person) bool {
		return a.in("red") && meet(a, b) && !blocked(a, b) && !b.follows
	}, try: func(m *model, a, b person) bool {
		return m.call(a, "post.get", M{"post": m.posts[b.index]}).Code() == ""
	}},
	{name: "read the red room beside", allowed: func(a, _ person) bool { return a.in("red") }, try: func(m *model, a, _ person) bool {
		return m.call(a, "message.list", M{"conv": m.room, "limit": 1}).Code() == ""
	}},
	{name: "join the red room beside", allowed: func(a, _ person) bool { return a.in("red") }, try: func(m *model, a, _ person) bool {
		return m.call(a, "member.put", M{"conv": m.room, "user": a.id}).Code() == ""
	}},
}

// model is a server, and what should hold of its users.
type model struct {
	*deployment
	// room is an open group of the team red, and posts has each user's post in that team.
	room  string
	posts [people]string

	mu     sync.Mutex // guards the rest
	people [people]person
	judged map[string]int // by attempt and outcome
}

// TestReachFollowsAModel changes teams, privacy and blocks while users try to reach each other. An attempt that
// no change of its two users overlaps must end as the model says, however soon after one it starts.
func TestReachFollowsAModel(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		t.Logf("-reach.seed %d", *modelSeed)
		m, random := newModel(t, s), rand.New(rand.NewPCG(*modelSeed, 0))
		var running sync.WaitGroup
		defer running.Wait()
		slots := make(chan struct{}, attemptsAtOnce)
		for range *modelChanges {
			changed := random.IntN(people)
			m.change(random, changed)
			for range attemptsPerChange {
				other, how := anyoneBut(random, changed), attempts[random.IntN(len(attempts))]
				slots <- struct{}{}
				running.Go(func() {
					defer func() { <-slots }()
					m.judge(how, min(changed, other), max(changed, other))
				})
			}
		}
		running.Wait()
		m.expectSettled()
	})
}

func anyoneBut(random *rand.Rand, user int) int { return (user + 1 + random.IntN(people-1)) % people }

func newModel(t *testing.T, s *Server) *model {
	m := &model{deployment: newDeployment(t, s), judged: map[string]int{}}
	for i := range m.people {
		p := person{id: fmt.Sprint("user", i), index: i, teams: []string{"red"}}
		s.Admin().Do("PUT", "/v1/admin/users/"+p.id, M{"teams": p.teams})
		m.people[i], m.posts[i] = p, m.as(p.id).Post("/v1/posts", M{"feed": "home", "text": "hello"}).At("id").Str()
	}
	s.Admin().Do("PUT", "/v1/admin/users/host", M{"teams": []string{"red"}})
	m.room = m.as("host").Post("/v1/groups", M{"name": "room", "settings": M{"join": "open", "history": "all", "listed": true}}).At("conv").Str()
	return m
}

// call fails the test on any error but a refusal.
func (m *model) call(p person, op string, fields M) Value {
	answer := m.overHTTP(p.id, op, fields)
	if !slices.Contains([]string{"", "forbidden", "not_found"}, answer.Code()) {
		m.t.Errorf("%s %v as %+v: %s", op, fields, p, answer)
	}
	return answer
}

func (m *model) person(i int) person {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.people[i]
}

func (m *model) count(p *person) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.changes++
	m.people[p.index] = *p
}

// change makes one change to a user. In a cluster it goes to the node that the attempts do not.
func (m *model) change(random *rand.Rand, i int) {
	p, node := m.person(i), m.Server
	if m.Peer != nil {
		node = m.Peer
	}
	user := node.Bearer(m.as(p.id).Token)
	m.count(&p)
	defer m.count(&p)
	switch random.IntN(4) {
	case 0, 1:
		choices := [][]string{nil, nil, nil, {"red"}, {"red"}, {"blue"}, {"blue", "red"}, {}}
		p.teams = choices[random.IntN(len(choices))]
		node.Admin().Do("PUT", "/v1/admin/users/"+p.id, M{"teams": p.teams})
	case 2:
		sometimes := func() bool { return random.IntN(3) == 0 }
		p.messages, p.invites, p.follows, p.discoverable = sometimes(), sometimes(), sometimes(), !sometimes()
		contacts, request := map[bool]string{false: "anyone", true: "contacts"}, map[bool]string{false: "anyone", true: "request"}
		user.Do("PATCH", "/v1/me", M{"privacy": M{
			"messages": contacts[p.messages], "invites": contacts[p.invites], "follows": request[p.follows], "discoverable": p.discoverable,
		}})
	default:
		other := m.person(anyoneBut(random, i))
		if earlier := slices.Index(p.blocks[:], true); earlier >= 0 { // a block can be lifted whatever has become of the teams
			user.Do("DELETE", "/v1/blocks/"+m.person(earlier).id, nil)
			p.blocks[earlier] = false
		} else if meet(p, other) {
			user.Do("PUT", "/v1/blocks/"+other.id, nil)
			p.blocks[other.index] = true
		}
	}
}

func (m *model) judge(how attempt, first, second int) {
	a, b := m.person(first), m.person(second)
	succeeded := how.try(m, a, b)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range []person{a, b} {
		if p.changes%2 == 1 || p.changes != m.people[p.index].changes {
			return
		}
	}
	m.judged[fmt.Sprint(how.name, succeeded)]++
	if allowed := how.allowed(a, b); succeeded != allowed && (succeeded || !how.lags) {
		m.t.Errorf("could %+v %s %+v? The server says %v, and the model %v", a, how.name, b, succeeded, allowed)
	}
}

// expectSettled checks what holds within moments of the last change, and that the run has judged both outcomes
// of every attempt.
func (m *model) expectSettled() {
	testenv.Eventually(m.t, "those who left the team to be out of its room", func() bool {
		return !slices.ContainsFunc(m.Admin().All("/v1/admin/conversations/"+m.room+"/members"), func(member Value) bool {
			return slices.ContainsFunc(m.people[:], func(p person) bool { return p.id == member.At("user").Str() && !p.in("red") })
		})
	})
	for _, how := range attempts {
		if m.judged[fmt.Sprint(how.name, true)] == 0 || m.judged[fmt.Sprint(how.name, false)] == 0 {
			m.t.Errorf("the run did not see both outcomes of %q: %v", how.name, m.judged)
		}
		for i, a := range m.people {
			for _, b := range m.people[i+1:] {
				if !m.t.Failed() {
					testenv.Eventually(m.t, fmt.Sprintf("the model to hold of whether %+v can %s %+v", a, how.name, b), func() bool {
						return how.try(m, a, b) == how.allowed(a, b)
					})
				}
			}
		}
	}
}
