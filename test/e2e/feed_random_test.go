package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

type modelPost struct {
	path, feed, author, text string
	only, except             []string
	boost                    int
	shares                   *modelPost
}

// feedModel is what feeds mean, with no inbox, outbox or cache.
type feedModel struct {
	posts                     []*modelPost // in the order of their IDs
	follows, befriends, block map[[2]string]bool
}

func (m *feedModel) blocked(a, b string) bool {
	return m.block[[2]string{a, b}] || m.block[[2]string{b, a}]
}

func (m *feedModel) feed(reader, feed string) (texts []string) {
	for _, p := range m.postsIn(reader, feed) {
		texts = append(texts, p.text)
	}
	return texts
}

func (m *feedModel) reposts(of *modelPost) int {
	users := map[string]bool{}
	for _, p := range m.posts {
		if p.shares == of && p.feed == "home" {
			users[p.author] = true
		}
	}
	return len(users)
}

// ranked is the feed by modelFormula, as the server should show it.
func (m *feedModel) ranked(reader, feed string) []M {
	items := []M{}
	for _, p := range m.postsIn(reader, feed) {
		item := M{"text": p.text, "repost": nil, "repost_count": m.reposts(p), "score": p.boost + 2*m.reposts(p)}
		if slices.Contains(m.posts, p.shares) && !m.blocked(reader, p.shares.author) {
			item["repost"] = M{"text": p.shares.text}
		}
		items = append(items, item)
	}
	slices.SortStableFunc(items[:min(len(items), 500)], func(a, b M) int { return b["score"].(int) - a["score"].(int) })
	return items
}

const modelFormula = "custom.boost + 2*reposts"

func (m *feedModel) postsIn(reader, feed string) (posts []*modelPost) {
	for _, p := range slices.Backward(m.posts) {
		to, from := [2]string{reader, p.author}, [2]string{p.author, reader}
		shown := m.follows[to]
		if feed == "moments" {
			shown = m.befriends[to] && m.befriends[from] && (p.only == nil || slices.Contains(p.only, reader)) && !slices.Contains(p.except, reader)
		}
		if p.feed == feed && (shown || p.author == reader) {
			posts = append(posts, p)
		}
	}
	return posts
}

type feedRun struct {
	t       *testing.T
	s       *Server
	random  *rand.Rand
	users   []*Client
	model   feedModel
	inboxes *faultyInboxes
	modes   []string
	texts   int
}

func TestRandomFeedsAgreeWithAModel(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, mode := range map[string]struct {
		threshold uint64
		switches  []string
	}{
		"push": {1000, []string{"auto", "push"}}, "pull": {0, []string{"auto", "pull"}}, "hybrid": {2, []string{"auto", "push", "pull"}},
		"auto": {3, []string{"auto", "auto", "push"}},
	} {
		t.Run(name, func(t *testing.T) {
			EachStore(t, func(t *testing.T, s *Server) {
				seed := mode.threshold + uint64(len(t.Name())) // a different one for each run
				t.Log("seed", seed)
				r := &feedRun{t: t, s: s, random: rand.New(rand.NewPCG(seed, 0)), modes: mode.switches, inboxes: &faultyInboxes{}}
				s.Restart(r.inboxes.install, hotFollowers(mode.threshold), func(c *Config) {
					if name == "auto" {
						c.FeedHotFollowers = 0
					}
				})
				if name == "auto" { // enough followers for costs to decide
					importLines(s, 50, func(i int) string { return fmt.Sprintf(`{"user":"fan%d","follows":"%c"}`, i/5, 'a'+i%5) })
				}
				r.run()
			})
		})
	}
}

func (r *feedRun) run() {
	r.model = feedModel{follows: map[[2]string]bool{}, befriends: map[[2]string]bool{}, block: map[[2]string]bool{}}
	for _, id := range []string{"a", "b", "c", "d", "e"} {
		r.users = append(r.users, r.s.User(id))
	}
	r.s.Admin().Do("PUT", "/v1/admin/rankings/model", M{"score": modelFormula})
	for round := range testenv.Size(3, 5) {
		for range 50 {
			r.step()
		}
		if round == 2 {
			r.s.Restart()
		}
		r.s.Settle()
		for _, user := range r.users {
			for _, feed := range []string{"home", "moments"} {
				path := fmt.Sprint("/v1/feeds/", feed, "?limit=", 10+r.random.IntN(50))
				if r.s.Peer != nil { // word of a pulled post may still be on its way between the nodes
					awaitTexts(r.t, user, path, r.model.feed(user.ID, feed)...)
				}
				expectTexts(r.t, user, path, r.model.feed(user.ID, feed)...)
				got, want := user.All(path+"&ranking=model"), r.model.ranked(user.ID, feed)
				if len(got) != len(want) {
					r.t.Fatalf("%s ranks %d posts for %s, want %d", feed, len(got), user.ID, len(want))
				}
				for i := range got {
					Expect(r.t, got[i], want[i])
				}
			}
		}
	}
}

func oneOf[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func (r *feedRun) step() {
	order := r.random.Perm(len(r.users))
	me, them := r.users[order[0]], r.users[order[1]]
	switch n := r.random.IntN(100); {
	case n < 3:
		r.post(me, 35) // more than an outbox's record lists
	case n < 28:
		r.post(me, 1)
	case n < 48:
		r.changePost()
	case n < 82:
		r.relate(me, them)
		r.expectNothingHidden(me)
		r.expectNothingHidden(them)
	case n < 90:
		r.s.Admin().Do("PUT", "/v1/admin/users/"+me.ID, M{"feed_mode": oneOf(r.random, r.modes...)})
	case n < 93:
		r.inboxes.lose()
	default:
		r.expectNothingHidden(me)
	}
}

func (r *feedRun) newText() string { r.texts++; return fmt.Sprint("text ", r.texts) }

func (r *feedRun) newVisibility(p *modelPost) any {
	some := []string{oneOf(r.random, r.users...).ID, oneOf(r.random, r.users...).ID}
	p.only, p.except = nil, nil
	switch r.random.IntN(4) {
	case 0:
		p.only = some[:r.random.IntN(3)]
		return M{"only": p.only}
	case 1:
		p.except = some
		return M{"except": p.except}
	}
	return nil
}

func (r *feedRun) post(author *Client, n int) {
	feed, socket := oneOf(r.random, "home", "home", "moments"), author.Connect("now")
	defer func() { _ = socket.CloseNow() }()
	sent := map[int]*modelPost{}
	for range n {
		p := &modelPost{feed: feed, author: author.ID, text: r.newText(), boost: r.random.IntN(4)}
		draft := M{"feed": feed, "text": p.text, "custom": M{"boost": p.boost}}
		if len(r.model.posts) > 0 && r.random.IntN(3) == 0 {
			if original := oneOf(r.random, r.model.posts...); original.feed == "home" && !r.model.blocked(author.ID, original.author) {
				p.shares, draft["repost"] = original, strings.TrimPrefix(original.path, "/v1/posts/")
			}
		}
		if feed == "moments" {
			draft["visibility"] = r.newVisibility(p)
		}
		sent[socket.Send("post.create", draft)] = p
	}
	for request, p := range sent {
		p.path = "/v1/posts/" + socket.Reply(request).At("data", "id").Str()
		r.model.posts = append(r.model.posts, p)
	}
	slices.SortFunc(r.model.posts, func(a, b *modelPost) int { return slices.Compare([]byte(a.path), []byte(b.path)) })
}

func (r *feedRun) changePost() {
	if len(r.model.posts) == 0 {
		return
	}
	at := r.random.IntN(len(r.model.posts))
	p := r.model.posts[at]
	author := r.users[slices.IndexFunc(r.users, func(c *Client) bool { return c.ID == p.author })]
	switch n := r.random.IntN(3); {
	case n == 0:
		author.Do("DELETE", p.path, nil)
		r.model.posts = slices.Delete(r.model.posts, at, at+1)
	case n == 1 && p.feed == "home":
		p.text = r.newText()
		author.Do("PATCH", p.path, M{"text": p.text})
	case p.feed == "moments":
		author.Do("PATCH", p.path, M{"visibility": r.newVisibility(p)})
	}
	r.expectNothingHidden(oneOf(r.random, r.users...))
}

func (r *feedRun) relate(me, them *Client) {
	m, to, from := &r.model, [2]string{me.ID, them.ID}, [2]string{them.ID, me.ID}
	following, friend, block := "/v1/users/"+them.ID+"/follow", "/v1/friends/"+them.ID, "/v1/blocks/"+them.ID
	switch n := r.random.IntN(20); {
	case m.block[to] && n < 15:
		me.Do("DELETE", block, nil)
		delete(m.block, to)
	case m.blocked(me.ID, them.ID):
		me.Fails("forbidden", "PUT", oneOf(r.random, following, friend), nil)
	case n < 8:
		me.Do("PUT", following, nil)
		m.follows[to] = true
	case n < 11:
		me.Do("DELETE", following, nil)
		m.follows[to] = false
	case n < 14:
		me.Do("PUT", friend, nil)
		m.befriends[to] = true
	case n < 17:
		befriend(me, them)
		m.befriends[to], m.befriends[from] = true, true
	case n < 19:
		me.Do("DELETE", friend, nil)
		m.befriends[to], m.befriends[from] = false, false
	default:
		me.Do("PUT", block, nil)
		m.block[to] = true
		m.follows[to], m.follows[from], m.befriends[to], m.befriends[from] = false, false, false, false
	}
}

// expectNothingHidden reads while fan-out may still be going on: a feed may lag, but only lack things.
func (r *feedRun) expectNothingHidden(reader *Client) {
	feed := oneOf(r.random, "home", "moments")
	rest := r.model.feed(reader.ID, feed)
	for _, text := range textsOf(reader.Get("/v1/feeds/" + feed + "?limit=20").At("items").List()) {
		at := slices.Index(rest, text)
		if at < 0 {
			r.t.Fatalf("%s shows %s %q, which is hidden, repeated or out of order", feed, reader.ID, text)
		}
		rest = rest[at+1:]
	}
}
