package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/gateway/buffer"
)

// Feed compares ways of building the home feed, on one follow graph.
type Feed struct {
	Users    int
	Follows  int      // for each user, the hot authors among them
	Hot      int      // authors whom everyone follows
	Posts    int      // in each mode, by one user after another, the hot authors last
	Modes    []string // of push, hybrid and pull
	Readers  int
	Rate     int // pages a second to hold, beside the peak; 0 measures only the peak
	Duration time.Duration

	// Ranking has the feeds read in its order, after as many Likes, in place of the Modes.
	Ranking string
	Likes   int
	// Thresholds are compared on a skewed load of Posts and Pages, in place of the Modes. Each is a number or auto.
	Thresholds []string
	Pages      int
	// Reuse is the user prefix of an earlier run of the same load, whose data is read again.
	Reuse string
}

// feedModes is the order that modes run in. Readers go on merging a pulled author's
// posts after a switch to push, so pulling comes last.
func feedModes() []string { return []string{"push", "hybrid", "pull"} }

func (b Feed) check() error {
	for _, mode := range b.Modes {
		if !slices.Contains(feedModes(), mode) {
			return fmt.Errorf("--modes has %q; it takes push, hybrid and pull", mode)
		}
	}
	for _, threshold := range b.Thresholds {
		if _, err := strconv.ParseUint(threshold, 10, 31); err != nil && threshold != "auto" {
			return fmt.Errorf("--thresholds has %q; it takes numbers and auto", threshold)
		}
	}
	switch ranked, skewed := b.Ranking != "", len(b.Thresholds) > 0; {
	case ranked && skewed:
		return errors.New("--ranking and --thresholds are different loads")
	case b.Reuse != "" && !ranked && !skewed:
		return errors.New("--reuse needs --ranking or --thresholds")
	}
	return errors.Join(within("likes", b.Likes, 0, math.MaxInt32), within("pages", b.Pages, 0, math.MaxInt32),
		within("users", b.Users, 2, math.MaxInt32), within("follows", b.Follows, 1, min(b.Users-1, 5000)),
		within("hot", b.Hot, 0, b.Follows), positive("posts", b.Posts), positive("readers", b.Readers),
		within("rate", b.Rate, 0, math.MaxInt32), positive("duration", b.Duration))
}

// A network is the model that the server's feeds are held against.
type network struct {
	Feed
	r         *runner
	users     []*client.Client
	following [][]int
	followers []int // counts

	mu    sync.Mutex // while posting
	posts [][]string // IDs, by author
}

func (b Feed) run(ctx context.Context, r *runner) error {
	r.report.Users = cmp.Or(b.Reuse, r.report.Users)
	n := newNetwork(b, r)
	if b.Reuse == "" {
		if err := n.prepare(ctx); err != nil {
			return err
		}
	}
	switch {
	case b.Ranking != "":
		return n.measureRanked(ctx)
	case b.skewed():
		return n.compareThresholds(ctx)
	}
	for _, mode := range feedModes() {
		if !slices.Contains(b.Modes, mode) {
			continue
		}
		if err := n.measure(ctx, mode); err != nil {
			return err
		}
	}
	return nil
}

func (n *network) prepare(ctx context.Context) error {
	if err := n.r.phase(ctx, "import", "follows", func(m *meter) error { return n.load(ctx, m) }); err != nil {
		return err
	}
	// Posts are pushed only to those who have read their feed.
	return n.r.phase(ctx, "first read", "pages", func(m *meter) error {
		return each(ctx, n.activeUsers(), n.Readers, func(ctx context.Context, user int) error {
			if began := time.Now(); n.read(ctx, user, nil) {
				m.finished(began)
			}
			return context.Cause(ctx)
		})
	})
}

func newNetwork(b Feed, r *runner) *network {
	n := &network{Feed: b, r: r, following: make([][]int, b.Users), followers: make([]int, b.Users), posts: make([][]string, b.Users)}
	random := rand.New(rand.NewPCG(1, 1)) // the same graph in every run
	for user := range b.Users {
		n.users = append(n.users, r.admin.ActAs(r.userName(user)))
		chosen := map[int]bool{user: true}
		for i := 0; len(n.following[user]) < b.Follows; i++ {
			author := i
			if b.skewed() {
				author = famous(random, b.Users)
			} else if i >= b.Hot {
				author = random.IntN(b.Users)
			}
			if !chosen[author] {
				chosen[author] = true
				n.following[user] = append(n.following[user], author)
				n.followers[author]++
			}
		}
	}
	return n
}

// load imports the follow graph.
func (n *network) load(ctx context.Context, m *meter) error {
	err := inBatches(ctx, n.Users, max(1, 20_000/n.Follows), 2, func(ctx context.Context, first, end int) error {
		var lines bytes.Buffer
		for user := first; user < end; user++ {
			for _, author := range n.following[user] {
				fmt.Fprintf(&lines, `{"user":%q,"follows":%q}`+"\n", n.r.userName(user), n.r.userName(author))
			}
		}
		imported, err := n.r.importLines(ctx, &lines)
		m.count.Add(int64(imported))
		return err
	})
	if err != nil {
		return err
	}
	return n.r.awaitFanOut(ctx)
}

// authorOf ends with the hot authors, so that every first page has their posts to merge.
func (n *network) authorOf(post int) int { return (n.Posts - 1 - post) % n.Users }

func (n *network) pushes(mode string, author int) bool {
	return mode == "push" || mode == "hybrid" && author >= n.Hot
}

func pushOrPull(pushes bool) string {
	if pushes {
		return "push"
	}
	return "pull"
}

func (n *network) setMode(ctx context.Context, author int, mode string) error {
	_, err := n.r.admin.PutUser(ctx, n.r.userName(author), client.UserEdit{FeedMode: mode})
	return err
}

func (n *network) measure(ctx context.Context, mode string) error {
	err := each(ctx, min(n.Users, n.Posts), setupWorkers, func(ctx context.Context, author int) error {
		return n.setMode(ctx, author, pushOrPull(n.pushes(mode, author)))
	})
	if err != nil {
		return err
	}
	if err := n.publish(ctx, mode); err != nil {
		return err
	}
	expected := make([][]string, n.Users)
	for user := range expected {
		expected[user] = n.firstPage(user)
	}
	return n.measureReads(ctx, mode, func(ctx context.Context, _ int) bool {
		user := rand.IntN(n.Users)
		return n.read(ctx, user, expected[user])
	})
}

// measureReads repeats a read as fast as it goes, and then at the Rate if there is one.
func (n *network) measureReads(ctx context.Context, name string, read func(ctx context.Context, worker int) bool) error {
	if err := n.r.pacedPhase(ctx, name+": read at peak", "pages", pace{n.Readers, 0, n.Duration}, read); err != nil || n.Rate == 0 {
		return err
	}
	return n.r.pacedPhase(ctx, fmt.Sprintf("%s: read at %d", name, n.Rate), "pages", pace{n.Readers, n.Rate, n.Duration}, read)
}

// write makes n requests for a meter, and then waits until their fan-out is done.
func (r *runner) write(ctx context.Context, m *meter, n, workers int, request func(ctx context.Context, i int) error) error {
	if err := m.each(ctx, n, workers, request); err != nil {
		return err
	}
	return r.awaitFanOut(ctx)
}

// postAll posts, as a phase that lasts until every post is in its followers' feeds. It returns the IDs.
func (n *network) postAll(ctx context.Context, name string, count int, authorOf func(post int) int) ([]string, error) {
	ids := make([]string, count)
	return ids, n.r.phase(ctx, name, "posts", func(m *meter) error {
		return n.r.write(ctx, m, count, setupWorkers, func(ctx context.Context, i int) (err error) {
			ids[i], err = n.post(ctx, authorOf(i), i)
			return err
		})
	})
}

func (n *network) post(ctx context.Context, author, number int) (id string, _ error) {
	post, err := n.users[author].CreatePost(ctx, client.PostDraft{Feed: client.Home, Text: newText(number, defaultSize)})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.posts[author] = append(n.posts[author], post.ID)
	return post.ID, err
}

func (n *network) publish(ctx context.Context, mode string) error {
	writes := n.r.metrics(ctx)[metricInboxWrites]
	if _, err := n.postAll(ctx, mode+": post and fan out", n.Posts, n.authorOf); err != nil {
		return err
	}
	pushed := 0
	for i := range n.Posts {
		if author := n.authorOf(i); n.pushes(mode, author) {
			pushed += n.followers[author]
		}
	}
	n.r.noteDeliveries(float64(pushed) / float64(n.Posts))
	n.r.note("inbox_writes", n.r.metrics(ctx)[metricInboxWrites]-writes)
	return nil
}

// firstPage returns the IDs that a user's feed should start with.
func (n *network) firstPage(user int) []string {
	ids := slices.Clone(n.posts[user])
	for _, author := range n.following[user] {
		ids = append(ids, n.posts[author]...)
	}
	slices.SortFunc(ids, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(b, a)) })
	return slices.Clone(ids[:min(len(ids), readLimit)])
}

// fetch reads a page of a feed, and has it judged as text, since decoding it would cost more than serving it does.
func (n *network) fetch(ctx context.Context, user int, query string, right func(page []byte) bool) bool {
	limited, cancel := context.WithTimeout(ctx, n.r.Patience)
	defer cancel()
	page := buffer.Borrow()
	defer buffer.GiveBack(page)
	body, err := n.r.get(limited, "/v1/feeds/home?limit="+strconv.Itoa(readLimit)+query, n.r.userName(user))
	if err == nil {
		err = errors.Join(buffer.Fill(page, body), body.Close())
	}
	return n.r.succeeded(ctx, err) && right(*page)
}

// postsOf splits a page, so that each part starts with a post's ID.
func postsOf(page []byte) [][]byte { return bytes.Split(page, []byte(`{"id":"`))[1:] }

func (n *network) read(ctx context.Context, user int, want []string) bool {
	return n.fetch(ctx, user, "", func(page []byte) bool {
		right := slices.EqualFunc(postsOf(page), want, func(post []byte, id string) bool { return bytes.HasPrefix(post, []byte(id+`"`)) })
		if !right {
			n.r.fault(faultWrong, "the feed of %s does not start with the posts %v", n.r.userName(user), want)
		}
		return right
	})
}
