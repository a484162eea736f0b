//go:build unix

package chaos_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

var embeddedAudience = flag.Int("chaos.embedded-audience", 40_000, "users whom the embedded server's broadcast goes to")

// tagReaders makes reader-0, reader-1… and tags them as "readers".
func tagReaders(t testing.TB, admin *client.Admin, count int) {
	var list strings.Builder
	for i := range count {
		fmt.Fprintf(&list, "reader-%d\n", i)
	}
	_, err := admin.UploadTag(t.Context(), "readers", strings.NewReader(list.String()), client.TagListOptions{Create: true})
	testenv.Must(t, err)
}

func toReaders() client.BroadcastDraft {
	return client.BroadcastDraft{Title: "To all", Text: "Maintenance tonight.", Audience: client.Audience{Tags: []string{"readers"}}}
}

func awaitDelivered(t testing.TB, admin *client.Admin, id string, count int) client.Broadcast {
	for deadline, before := time.Now().Add(patience), 0; time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		b, err := admin.Broadcast(t.Context(), id)
		if testenv.Must(t, err); b.Delivered >= count && (b.Delivered < b.Total || b.State == "done") {
			return b
		}
		if b.Delivered > before {
			deadline, before = time.Now().Add(patience), b.Delivered
		}
	}
	t.Fatalf("the broadcast stalled short of %d deliveries", count)
	return client.Broadcast{}
}

func TestBroadcastWithTheEmbeddedServerKilledTwice(t *testing.T) {
	d, data, size := newDeployment(t), t.TempDir(), *embeddedAudience
	n := d.newNode("--data", data)
	d.start(n)
	tagReaders(t, n.admin, size)
	draft := toReaders()
	draft.ClientID, draft.Audience.All = "once", true
	draft.Push = true // which takes smaller slices, so that there is a middle to kill it in
	sent, err := n.admin.CreateBroadcast(t.Context(), draft)
	testenv.Must(t, err)
	for _, share := range []int{size / 10, size / 2} {
		b := awaitDelivered(t, n.admin, sent.ID, share)
		n.kill()
		t.Logf("killed it with %d of %d delivered", b.Delivered, size)
		d.start(n)
		if again, err := n.admin.CreateBroadcast(t.Context(), draft); err != nil || again.ID != sent.ID || again.Delivered < b.Delivered {
			t.Fatalf("the resend gave %+v, %v", again, err)
		}
	}
	if b := awaitDelivered(t, n.admin, sent.ID, size); b.State != "done" || b.Total != size || b.Delivered != size {
		t.Fatalf("got %+v", b)
	}
	for i := 0; i < size; i += size / 100 {
		page, err := n.admin.ActAs(fmt.Sprint("reader-", i)).Notices(t.Context(), client.Paging{})
		if testenv.Must(t, err); len(page.Items) != 1 || page.Items[0].ID != sent.ID || page.Unread != 1 {
			t.Fatalf("reader-%d has %+v", i, page)
		}
	}
	testenv.Must(t, n.end(syscall.SIGTERM))
	// Asking after every user through the API would take far longer than the broadcast.
	copies := countCopies(t, data, size)
	if want := map[string]int{"1 notices, 1 events": size}; !maps.Equal(copies, want) {
		t.Fatalf("the users have, or are owed, %v; want %v", copies, want)
	}
}

// countCopies counts the readers by how many notices and sync events they have, with those that they are still owed.
func countCopies(t *testing.T, data string, readers int) map[string]int {
	store, err := pebble.Open(pebble.Options{Dir: filepath.Join(data, "store"), Log: zap.NewNop()})
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	const digestSize = 12
	heads, settled, owedAt := map[string]uint64{}, map[string]uint64{}, map[string][]uint64{}
	testenv.Must(t, store.Walk(t.Context(), "", func(key timeline.Key, value []byte) error {
		owner := key.Partition.Owner().Name()
		if line, isHead := timeline.HeadOf(key); isHead {
			heads[owner+" "+line.Name] = codec.Decode[timeline.Head](value).Seq
		} else if key.Row == "notices-settled" {
			settled[owner] = codec.Decode[uint64](value)
		} else if line, e, isEvent := timeline.EventOf(key, value); isEvent && line.Name == "owed" {
			owed := codec.Decode[struct {
				ID        uint64
				Withdrawn bool
				Digests   []byte
			}](e.Body)
			for digest := range slices.Chunk(owed.Digests, digestSize) {
				owedAt[string(digest)] = append(owedAt[string(digest)], e.Seq)
			}
		}
		return nil
	}))
	counts := map[string]int{}
	for i := range readers {
		user := fmt.Sprint("reader-", i)
		owner, digest := "user:"+user, sha256.Sum256([]byte(user))
		owed := uint64(len(slices.DeleteFunc(owedAt[string(digest[:digestSize])], func(seq uint64) bool { return seq <= settled[owner] })))
		counts[fmt.Sprint(heads[owner+" notice"]+owed, " notices, ", heads[owner+" sync"]+owed, " events")]++
	}
	return counts
}

// awaitIndexed waits out the work that new users leave in the background.
func awaitIndexed(t testing.TB, admin *client.Admin) {
	for page := (client.StandingPage{Indexing: true}); page.Indexing; {
		var err error
		page, err = admin.FindUsers(t.Context(), "", client.Paging{Limit: 1}) // which works on the index for a while
		testenv.Must(t, err)
	}
}

// startWithReaders returns a server that has been restarted since it made them, so that what it has
// used, it has used on what follows.
func startWithReaders(b *testing.B, count int) *node {
	d := &deployment{t: b, web: &http.Client{}}
	n := d.newNode("--data", b.TempDir())
	d.start(n)
	tagReaders(b, n.admin, count)
	awaitIndexed(b, n.admin)
	testenv.Must(b, n.end(syscall.SIGTERM))
	d.start(n)
	return n
}

type broadcastCost struct{ seconds, cpuSeconds, peakMemory float64 }

func measureBroadcast(b *testing.B, size int) broadcastCost {
	n := startWithReaders(b, size)
	began, process := time.Now(), n.process
	sent, err := n.admin.CreateBroadcast(b.Context(), toReaders())
	testenv.Must(b, err)
	awaitDelivered(b, n.admin, sent.ID, size)
	took, peak := time.Since(began), peakKiB(b, process.Process.Pid)
	n.kill()
	used := process.ProcessState
	return broadcastCost{took.Seconds(), (used.UserTime() + used.SystemTime()).Seconds(), peak}
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakKiB needs Linux. A child's rusage would not do: it counts what this process held when it forked.
func peakKiB(b *testing.B, pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	testenv.Must(b, err)
	peak, err := strconv.ParseFloat(string(peakLine.FindSubmatch(status)[1]), 64)
	testenv.Must(b, err)
	return peak
}

// BenchmarkBroadcastScale compares a broadcast to 1,000,000 users with one to 100,000, each on an
// embedded server of its own. CPU time and peak resident memory are the whole process's.
func BenchmarkBroadcastScale(b *testing.B) {
	const size = 1_000_000
	var small, large broadcastCost
	for b.Loop() {
		small, large = measureBroadcast(b, size/10), measureBroadcast(b, size)
		b.Logf("%+v, then %+v", small, large)
	}
	b.ReportMetric(size/large.seconds, "deliveries/s")
	b.ReportMetric(size/large.cpuSeconds, "deliveries/cpu-s")
	b.ReportMetric(large.seconds/small.seconds, "time-ratio")
	b.ReportMetric(large.cpuSeconds/small.cpuSeconds, "cpu-ratio")
	b.ReportMetric(large.peakMemory/small.peakMemory, "memory-ratio")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkChatDuringBroadcast compares the median time to a message's ack with and without a broadcast.
func BenchmarkChatDuringBroadcast(b *testing.B) {
	n := startWithReaders(b, 300_000)
	ctx := b.Context()
	conn, err := client.New(n.url, n.admin.Tokens("sender")).Connect(ctx, "now")
	testenv.Must(b, err)
	defer conn.Close()
	go func() {
		for err := error(nil); err == nil; _, err = conn.Next(ctx) {
		}
	}()
	// Messages leave at random moments. One sent on the ack before would always find the writer at rest.
	timeSends := func(count int) (took []time.Duration) {
		for range count {
			time.Sleep(rand.N(10 * time.Millisecond))
			began := time.Now()
			_, err := conn.Send(ctx, client.Draft{To: "reader-0", Text: "hello"})
			testenv.Must(b, err)
			took = append(took, time.Since(began))
		}
		return took
	}
	var usual, during []time.Duration
	for b.Loop() {
		usual = append(usual, timeSends(500)...)
		sent, err := n.admin.CreateBroadcast(ctx, toReaders())
		for ; err == nil && sent.State != "done"; sent, err = n.admin.Broadcast(ctx, sent.ID) {
			during = append(during, timeSends(20)...)
		}
		testenv.Must(b, err)
	}
	median := func(all []time.Duration) float64 {
		return slices.Sorted(slices.Values(all))[len(all)/2].Seconds() * 1000
	}
	b.ReportMetric(median(usual), "usual-ms")
	b.ReportMetric(median(during), "during-ms")
	b.ReportMetric(median(during)/median(usual), "ratio")
	b.ReportMetric(0, "ns/op")
}
