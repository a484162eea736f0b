//go:build unix

// Package chaos_test runs real server processes under seeded load while it breaks things, records what
// every client saw, and checks that against the promises. CONTRIBUTING.md says how to run it.
package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

const defaultUsers = 24

// The defaults make the short run; "make chaos" raises them.
var (
	seed        = flag.Uint64("chaos.seed", 1, "seed of the load and of the order of faults")
	users       = flag.Int("chaos.users", defaultUsers, "users, each with a socket")
	rate        = flag.Int("chaos.rate", 100, "requests a second that they attempt")
	minMessages = flag.Int64("chaos.messages", 0, "TestCluster goes on until this many messages are acknowledged")
	minFaults   = flag.Int("chaos.faults", 0, "go on until there have been this many faults, of every kind")
	cutShort    = flag.Duration("chaos.at-most", 24*time.Hour, "start no fault after this long, check what there is, and fail if that is too little")
	only        = flag.String("chaos.only", "", "use only the faults whose name holds this")
	shards      = flag.Int("chaos.shards", 6, "shards of the cluster")
	cassandras  = flag.Int("chaos.cassandras", 0, "start this many Cassandra nodes, which can then be killed; 0 uses the tests' shared one")
	audience    = flag.Int("chaos.audience", 1000, "users whom the broadcast goes to")
	kills       = flag.Int("chaos.kills", 4, "kills of the embedded server")
)

// patience is generous, since only a failure uses it up.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(built.dir) // it is under the system's temporary directory
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if t.Failed() {
			t.FailNow()
		} else if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// resend repeats a request for as long as it is unavailable. Any other error fails the test.
func resend(t testing.TB, what string, request func() error) {
	t.Helper()
	var err error
	eventually(t, what, func() bool { err = request(); return !errors.Is(err, client.ErrUnavailable) })
	testenv.Must(t, err)
}

func TestCluster(t *testing.T) {
	d := startCluster(t)
	if d.borders != nil {
		d.reportLatencies(t)
	}
	d.crowd = gather(t, d)
	d.endure(d.faults, *minFaults, *minMessages)
}

// endure goes through the faults in rounds, one at least, and then checks all that the crowd saw.
// It returns the longest wait through each fault, by the fault's name.
func (d *deployment) endure(all func() []fault, enoughFaults int, enoughMessages int64) (stalls map[string][]time.Duration) {
	t := d.t
	random, stalls, count := rand.New(rand.NewPCG(*seed, 0)), map[string][]time.Duration{}, 0
	enough := func() bool { return count >= enoughFaults && d.crowd.acked.Load() >= enoughMessages }
	deadline := time.Now().Add(*cutShort)
	for round := 0; (round == 0 || !enough()) && time.Now().Before(deadline); round++ {
		faults := all()
		random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			d.crowd.awaitProgress()
			stalls[noFault] = append(stalls[noFault], d.crowd.takeLongestWait())
			f.run(d.nodes[random.IntN(len(d.nodes))])
			d.awaitSettled()
			d.crowd.awaitProgress()
			stall := d.crowd.takeLongestWait()
			count, stalls[f.name] = count+1, append(stalls[f.name], stall)
			t.Logf("fault %d, %s: the longest wait was %v, with %d unavailable; %d messages so far",
				count, f.name, stall, d.crowd.unavailable.Swap(0), d.crowd.acked.Load())
			if round > 0 && enough() || time.Now().After(deadline) {
				break
			}
		}
	}
	d.crowd.stopAndCheck()
	reportStalls(t, stalls)
	if !enough() {
		t.Errorf("time ran out after %d faults and %d messages", count, d.crowd.acked.Load())
	}
	return stalls
}

func TestARedisPrimaryLost(t *testing.T) {
	testenv.Long(t)
	d := newDeployment(t)
	d.redis = testenv.StartRedisCluster(t, 3)[1]
	d.addNodes("--redis", "redis://"+d.redis.Address)
	d.start(d.nodes...)
	d.crowd = gather(t, d)
	d.endure(func() []fault { return []fault{{"Redis primary lost", d.killRedis}} }, min(*minFaults, 5), 0)
}

func TestEmbeddedServerKilled(t *testing.T) {
	d := startEmbedded(t)
	d.crowd = gather(t, d)
	for range *kills {
		d.crowd.awaitProgress()
		d.nodes[0].kill()
		d.start(d.nodes[0])
	}
	d.crowd.awaitProgress()
	d.crowd.stopAndCheck()
}

func TestBroadcastWithANodeKilled(t *testing.T) {
	testenv.Long(t)
	d := startCluster(t)
	d.crowd = gather(t, d)
	ctx, admin, victim := t.Context(), d.nodes[0].admin, d.nodes[1]
	var everyone []string
	for _, u := range d.crowd.users {
		everyone = append(everyone, u.name)
	}
	for len(everyone) < *audience {
		everyone = append(everyone, fmt.Sprint("reader-", len(everyone)))
	}
	resend(t, "the tag", func() error {
		_, err := admin.UploadTag(ctx, "everyone", strings.NewReader(strings.Join(everyone, "\n")), client.TagListOptions{Create: true})
		return err
	})

	draft := client.BroadcastDraft{ClientID: "once", Title: "To all", Audience: client.Audience{Tags: []string{"everyone"}}}
	sent, err := admin.CreateBroadcast(ctx, draft)
	testenv.Must(t, err)
	progress := func() client.Broadcast {
		b, _ := admin.Broadcast(ctx, sent.ID) // after a failure it reads as not begun
		return b
	}
	for deadline := time.Now().Add(patience); progress().Delivered == 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	victim.kill()
	t.Logf("killed a node with %d of %d delivered", progress().Delivered, len(everyone))
	d.awaitSettled(victim)
	if again, err := admin.CreateBroadcast(ctx, draft); err != nil || again.ID != sent.ID {
		t.Fatalf("the resend gave %+v, %v", again, err)
	}
	d.start(victim)
	eventually(t, "the broadcast", func() bool { return progress().State == "done" })
	if b := progress(); b.Total != len(everyone) || b.Delivered != b.Total {
		t.Errorf("%d of %d were delivered, to an audience of %d", b.Delivered, b.Total, len(everyone))
	}

	d.crowd.notices = 1
	d.crowd.stopAndCheck()
	forEach(t, everyone, func(i int, user string) error {
		page, err := d.nodes[i%len(d.nodes)].admin.ActAs(user).Notices(ctx, client.Paging{})
		if err == nil && (len(page.Items) != 1 || page.Items[0].ID != sent.ID || page.Unread != 1) {
			return fmt.Errorf("%s has %d notices, %d unread", user, len(page.Items), page.Unread)
		}
		return err
	})
}
