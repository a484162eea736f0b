//go:build unix

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/gateway/api"
	. "github.com/imserver/imserver/test/servertest"
)

// These benchmarks call operations without a socket, and report the whole process's CPU time, which
// includes fan-out and garbage collection. "imserver bench feed" measures the same through the network.

var benchUsers = flag.Int("feed.users", 2000, "users in BenchmarkFeed, each of whom follows 200")

const (
	benchFollows = 200
	benchHot     = 5
)

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// reportCPU reports, when its result is called, the CPU time for each of so many units an iteration.
func reportCPU(b *testing.B, unit string, each int) func() {
	began := cpuTime(b)
	return func() { b.ReportMetric(float64(cpuTime(b)-began)/1e3/float64(b.N*each), "cpu-µs/"+unit) }
}

// operation returns a way to call an operation directly, always with the same request.
func operation(b *testing.B, s *Server, name, data string) func(user string) error {
	all := s.Operations()
	op := all[slices.IndexFunc(all, func(op api.Operation) bool { return op.Name == name })]
	request := op.NewRequest()
	if err := api.Decode([]byte(data), request); err != nil {
		b.Fatal(err)
	}
	return func(user string) error {
		_, err := op.Call(b.Context(), api.Caller{User: user}, request)
		return err
	}
}

// callAs calls an operation n times side by side, as one user after another.
func callAs(b *testing.B, users []string, n int, call func(string) error) {
	var all errgroup.Group
	all.SetLimit(16)
	for i := range n {
		all.Go(func() error { return call(users[i%len(users)]) })
	}
	if err := all.Wait(); err != nil {
		b.Fatal(err)
	}
}

func onDisk(b *testing.B) Option {
	dir := b.TempDir()
	return func(c *Config) { c.Data, c.Test.FS = dir, nil }
}

// importNetwork has every user follow the hot authors, who come first, and others evenly.
func importNetwork(s *Server) (users []string) {
	for i := range *benchUsers {
		users = append(users, fmt.Sprint("user-", i))
	}
	importLines(s, len(users), func(i int) string {
		return fmt.Sprintf(`{"user":%q,"name":"User %d","avatar":"https://example.com/%[2]d.png"}`, users[i], i)
	})
	importLines(s, len(users)*benchFollows, func(i int) string {
		reader, author := i/benchFollows, i%benchFollows
		if author >= benchHot {
			author = benchHot + (reader+author)%(len(users)-benchHot)
		}
		return fmt.Sprintf(`{"user":%q,"follows":%q}`, users[reader], users[author])
	})
	s.Settle()
	return users
}

var benchDraft = fmt.Sprintf(`{"feed":"home","text":%q}`, strings.Repeat("x", 128))

func BenchmarkFeed(b *testing.B) {
	s := Start(b, onDisk(b))
	users := importNetwork(s)
	// Pulling comes last, since readers go on merging what was once pulled.
	for _, mode := range []struct {
		name      string
		threshold uint64
	}{{"push", uint64(len(users))}, {"hybrid", uint64(len(users) / 2)}, {"pull", 0}} {
		inboxes := &faultyInboxes{}
		s.Restart(hotFollowers(mode.threshold), inboxes.install)
		read, post := operation(b, s, "feed.list", `{"feed":"home","limit":20}`), operation(b, s, "post.create", benchDraft)
		callAs(b, users, len(users), read)
		b.Run(mode.name+"/post", func(b *testing.B) {
			defer reportCPU(b, "post", len(users))()
			for b.Loop() {
				callAs(b, users, len(users), post)
				s.Settle()
			}
			b.ReportMetric(float64(feedCounter(b, s, "writes"))/b.Elapsed().Seconds(), "deliveries/s")
		})
		callAs(b, users, benchHot, post)
		s.Settle()
		callAs(b, users, len(users), read)
		b.Run(mode.name+"/page", func(b *testing.B) {
			b.ReportAllocs()
			defer reportCPU(b, "page", 1)()
			for b.Loop() {
				if err := read(users[rand.IntN(len(users))]); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run(mode.name+"/rebuild", func(b *testing.B) {
			defer reportCPU(b, "page", 1)()
			for b.Loop() {
				inboxes.lose()
				if err := read(users[rand.IntN(len(users))]); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
