package parts

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

var (
	benchMembers = flag.Int("poll.members", 1_000_000, "members of the channel in BenchmarkPoll")
	benchVotes   = flag.Int("poll.votes", 40_000, "votes at each pace, each by another member")
)

// BenchmarkPoll has a channel's members vote in process, on a store with real syncs: first at 2,000 a second, and
// then as fast as 512 at a time can. Meanwhile it times messages to the same channel. Run it with -benchtime 1x.
func BenchmarkPoll(b *testing.B) {
	s := Start(b, func(c *Config) { c.Data, c.Test.FS = b.TempDir(), nil })
	owner, ids := s.User("owner"), make([]string, *benchMembers-1)
	conv := create(owner, "channel")
	for i := range ids {
		ids[i] = fmt.Sprint("u", i)
	}
	for some := range slices.Chunk(ids, 20_000) {
		s.Admin().Post("/v1/admin/import", `{"user":"`+strings.Join(some, "\"}\n{\"user\":\"")+`"}`)
		s.Admin().Post(Path("/v1/admin/conversations/%s/members", conv), M{"add": some})
	}
	s.Settle()
	socket := owner.Connect("now")
	timeMessages := func(name string, until <-chan struct{}) {
		var took []time.Duration
		for pace := time.Tick(20 * time.Millisecond); ; {
			began := time.Now()
			socket.Do("message.send", M{"conv": conv, "text": "hello"})
			took = append(took, time.Since(began))
			select {
			case <-pace:
			case <-until:
				slices.Sort(took)
				b.ReportMetric(took[len(took)/2].Seconds()*1000, name+"-send-p50-ms")
				b.ReportMetric(took[len(took)*99/100].Seconds()*1000, name+"-send-p99-ms")
				return
			}
		}
	}
	quiet := make(chan struct{})
	time.AfterFunc(3*time.Second, func() { close(quiet) })
	timeMessages("idle", quiet)

	for _, pace := range []struct {
		name     string
		interval time.Duration
	}{{"paced", time.Second / 2000}, {"flat-out", 0}} {
		sent, want, done := ask(owner, conv, M{}), make([]int, len(options)), make(chan struct{})
		var running sync.WaitGroup
		running.Go(func() {
			defer close(done)
			var voters errgroup.Group
			voters.SetLimit(512)
			began := time.Now()
			for i := range *benchVotes {
				time.Sleep(time.Until(began.Add(time.Duration(i) * pace.interval)))
				want[i%len(options)]++
				request := M{"conv": conv, "seq": sent.At("seq").Int(), "options": []int{i % len(options)}}
				voters.Go(func() error { return s.Call(b.Context(), ids[i*(len(ids) / *benchVotes)], "vote.put", request, nil) })
			}
			if err := voters.Wait(); err != nil {
				b.Error(err)
			}
			b.ReportMetric(float64(*benchVotes)/time.Since(began).Seconds(), pace.name+"-votes/s")
		})
		timeMessages(pace.name, done)
		running.Wait()
		Expect(b, owner.Get(pathOf(sent)).At("poll"), tally(*benchVotes, want))
		s.Settle()
	}
	testenv.Must(b, socket.CloseNow())
	b.ReportMetric(0, "ns/op")
}
