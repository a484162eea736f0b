package bench

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
)

// The skewed load has a heavy tail of follower counts. Of its users, a tenth ever read, and a hundredth are bots,
// who make half of the posts.
const (
	usersPerReader = 10
	usersPerBot    = 100
	checkedFeeds   = 20
)

func (b Feed) skewed() bool { return len(b.Thresholds) > 0 }

// activeUsers is how many users read their feeds. They come first.
func (b Feed) activeUsers() int {
	if b.skewed() {
		return max(b.Users/usersPerReader, 1)
	}
	return b.Users
}

// famous picks one of n by Zipf's law. The most famous is the last.
func famous(random *rand.Rand, n int) int {
	return n - min(int(math.Pow(float64(n+1), random.Float64())), n)
}

// A request is a post or a read by a user.
type request struct {
	user  int
	posts bool
}

// requests returns one round of the load, which is the same each time.
func (n *network) requests() []request {
	random := rand.New(rand.NewPCG(2, 2))
	var all []request
	for i := range n.Posts {
		author := random.IntN(n.Users)
		if i%2 == 0 {
			author = min(author-author%usersPerBot+usersPerBot*9/10, n.Users-1)
		}
		all = append(all, request{author, true})
	}
	for range n.Pages {
		all = append(all, request{random.IntN(n.activeUsers()), false})
	}
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// compareThresholds plays two rounds under each threshold, and measures the second.
func (n *network) compareThresholds(ctx context.Context) error {
	if n.Reuse == "" {
		if _, err := n.postAll(ctx, "first posts", n.Users, func(i int) int { return i }); err != nil {
			return err
		}
	}
	requests := n.requests()
	for _, threshold := range n.Thresholds {
		if err := n.setThreshold(ctx, requests, threshold); err != nil {
			return err
		}
		if err := n.play(ctx, requests, new(meter)); err != nil {
			return err
		}
		writes := n.r.metrics(ctx)[metricInboxWrites]
		if err := n.r.phase(ctx, "threshold "+threshold, "requests", func(m *meter) error { return n.play(ctx, requests, m) }); err != nil {
			return err
		}
		n.r.note("inbox_writes", n.r.metrics(ctx)[metricInboxWrites]-writes)
		for user := range min(n.activeUsers(), checkedFeeds) {
			if want := n.firstPage(user); len(want) == readLimit || n.Reuse == "" { // or it goes on with an earlier run's posts
				n.read(ctx, user, want)
			}
		}
	}
	return nil
}

// setThreshold gives each author the mode that a threshold would. With auto it is the server's choice.
func (n *network) setThreshold(ctx context.Context, requests []request, threshold string) error {
	var authors []int
	for _, a := range requests {
		if a.posts {
			authors = append(authors, a.user)
		}
	}
	authors = slices.Compact(slices.Sorted(slices.Values(authors)))
	most, err := strconv.Atoi(threshold)
	auto := err != nil
	return each(ctx, len(authors), setupWorkers, func(ctx context.Context, i int) error {
		if auto {
			return n.setMode(ctx, authors[i], "auto")
		}
		return n.setMode(ctx, authors[i], pushOrPull(most > 0 && n.followers[authors[i]] <= most))
	})
}

func (n *network) play(ctx context.Context, requests []request, m *meter) error {
	return n.r.write(ctx, m, len(requests), n.Readers, func(ctx context.Context, i int) error {
		if requests[i].posts {
			_, err := n.post(ctx, requests[i].user, i)
			return err
		}
		n.fetch(ctx, requests[i].user, "", func([]byte) bool { return true }) // feeds are checked once they stand still
		return context.Cause(ctx)
	})
}
