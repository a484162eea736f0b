//go:build unix

package chaos_test

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
)

const adminKey, jwtSecret = "chaos-admin-key-chaos-admin-key-0", "chaos-jwt-secret-chaos-jwt-secret"

var built struct {
	sync.Once
	dir string
	err error
}

// binary builds the server, once. IMSERVER_BIN names one to use instead.
func binary(t testing.TB) string {
	if path := os.Getenv("IMSERVER_BIN"); path != "" {
		return path
	}
	built.Do(func() {
		if built.dir, built.err = os.MkdirTemp("", "chaos"); built.err != nil {
			return
		}
		if output, err := exec.Command("go", "build", "-o", built.dir, "../../cmd/imserver").CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w: %s", err, output)
		}
	})
	testenv.Must(t, built.err)
	return filepath.Join(built.dir, "imserver")
}

// deployment is the processes under test. Only the test's own goroutine changes it.
type deployment struct {
	t         testing.TB
	web       *http.Client
	nodes     []*node
	spare     *node // runs only while it is the node added
	redis     *testenv.OwnRedis
	cassandra string
	keyspace  string
	ring      []string           // the directories of the Cassandra nodes that are this test's own
	borders   []*testproxy.Proxy // beside ring, if each is a region
	reshards  int
	// The crowd has this many users, who attempt this many requests a second.
	users, rate int
	crowd       *crowd
}

// node is one server, across its restarts.
type node struct {
	url   string
	web   *http.Client
	admin *client.Admin
	// address is where the other nodes reach it, and rank the place of its region.
	address string
	rank    int
	launch  func()
	stop    func(syscall.Signal) error // nil unless it runs

	flags []string
	// program is what its next start runs, if not the server under test.
	log string
	// Its ways to Cassandra and Redis, and the other nodes' way to it.
	cassandra, redis, peers *testproxy.Proxy

	process *exec.Cmd
	// listed is whether a load balancer would send clients here.
	listed atomic.Bool
	woke   atomic.Int64 // from when it was last left out, in Unix nanoseconds
}

func newDeployment(t *testing.T) *deployment {
	if testing.Short() {
		t.Skip("runs server processes")
	}
	if *minFaults == 0 {
		t.Parallel() // the short run mostly waits
	}
	binary(t) // now, or the nodes' ports could be taken while it builds
	t.Logf("seed %d", *seed)
	return &deployment{t: t, users: *users, rate: *rate, web: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
}

func startEmbedded(t *testing.T) *deployment {
	d := newDeployment(t)
	d.nodes = []*node{d.newNode("--data", t.TempDir())}
	d.start(d.nodes...)
	return d
}

func startCluster(t *testing.T) *deployment {
	d := newCluster(t)
	d.start(d.nodes...)
	d.awaitSettled()
	return d
}

func newCluster(t *testing.T) *deployment {
	d := newDeployment(t)
	d.redis = testenv.StartRedis(t)
	d.addNodes()
	return d
}

// addNodes gives each these flags last, so that they count.
func (d *deployment) addNodes(flags ...string) {
	t := d.t
	d.startCassandra()
	d.keyspace = testenv.Keyspace(t)
	for i := range 4 {
		address := testenv.FreeAddress(t)
		cassandra, redis, peers := testproxy.Start(t, d.cassandra), testproxy.Start(t, d.redis.Address), testproxy.Start(t, address)
		contact := cassandra.Address()
		if len(d.ring) > 1 {
			contact = d.cassandra // the driver would find its way around a proxy
		}
		n := d.newNode("--keyspace", d.keyspace, "--shards", fmt.Sprint(*shards),
			"--redis", "redis://"+redis.Address(), "--cluster-listen", address, "--cluster-advertise", peers.Address())
		n.cassandra, n.redis, n.peers, n.address = cassandra, redis, peers, peers.Address()
		place := []string{"--cassandra", contact, "--replication", fmt.Sprint(max(len(d.ring), 1))}
		if d.borders != nil {
			place = d.placeInRegion(n, i%len(d.borders))
		}
		n.flags = slices.Concat(n.flags, place, flags)
		d.nodes = append(d.nodes, n)
	}
	d.nodes, d.spare = d.nodes[:3], d.nodes[3]
}

func (d *deployment) startCassandra() {
	if *cassandras == 0 {
		d.cassandra = testenv.Cassandra(d.t)
		return
	}
	d.cassandra = testenv.FreeAddress(d.t)
	for i := range *cassandras {
		d.ring = append(d.ring, d.t.TempDir())
		d.killAtEnd(d.ring[i])
		if *regionTrip > 0 {
			d.joinRegion(i, int(netip.MustParseAddrPort(d.cassandra).Port()))
		}
		d.launcher("start", i)
	}
	for _, dir := range d.ring {
		eventually(d.t, "the Cassandra nodes to find each other", func() bool {
			log, _ := os.ReadFile(filepath.Join(dir, "log")) // it has been written to
			return bytes.Count(log, []byte("is now UP")) >= len(d.ring)-1
		})
	}
}

// killAtEnd covers Ctrl-C too, which does not reach a process that the launcher started.
func (d *deployment) killAtEnd(dir string) {
	ended, stop := signal.NotifyContext(d.t.Context(), os.Interrupt)
	var killing sync.WaitGroup
	killing.Go(func() {
		<-ended.Done()
		if err := exec.Command("../../scripts/cassandra", "kill", dir).Run(); err != nil || d.t.Context().Err() == nil {
			d.t.Errorf("interrupted, or Cassandra could not be killed: %v", err)
		}
		stop()
	})
	d.t.Cleanup(killing.Wait)
}

func (d *deployment) launcher(verb string, i int) {
	_, port, _ := net.SplitHostPort(d.cassandra)
	command := exec.Command("../../scripts/cassandra", verb, d.ring[i])
	command.Env, command.Stderr = append(os.Environ(), fmt.Sprint("NODE=", i+1), "PORT="+port, fmt.Sprint("REGIONS=", *regionTrip > 0)), os.Stderr
	testenv.Must(d.t, command.Run())
}

func (d *deployment) newNode(flags ...string) *node {
	address := testenv.FreeAddress(d.t)
	n := &node{url: "http://" + address, web: d.web, log: filepath.Join(d.t.TempDir(), "log")}
	n.admin = client.NewAdmin(n.url, adminKey, client.WithHTTPClient(d.web))
	n.flags = append(flags, "--listen", address, "--rate-limit", "0", "--admin-key", adminKey, "--jwt-secret", jwtSecret)
	n.launch = func() { d.execute(n) }
	d.t.Cleanup(func() {
		n.kill()
		if log, err := os.ReadFile(n.log); err == nil && d.t.Failed() {
			d.t.Logf("the end of the log of %s:\n%s", n.url, log[max(0, len(log)-4000):])
		}
	})
	return n
}

func (d *deployment) execute(n *node) {
	log, err := os.OpenFile(n.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(d.t, err)
	n.process = exec.Command(binary(d.t), append([]string{"serve"}, n.flags...)...)
	n.process.Dir, n.process.Stdout, n.process.Stderr = filepath.Dir(n.log), log, log
	testenv.Must(d.t, n.process.Start())
	testenv.Must(d.t, log.Close())
	n.stop = func(with syscall.Signal) error { return cmp.Or(n.process.Process.Signal(with), n.process.Wait()) }
}

// start starts the nodes together, and waits until each is ready.
func (d *deployment) start(nodes ...*node) {
	for _, n := range nodes {
		n.launch()
	}
	for _, n := range nodes {
		eventually(d.t, n.url+" to be ready", n.ready)
		n.listed.Store(true)
	}
}

func (n *node) ready() bool {
	response, err := (&http.Client{Transport: n.web.Transport, Timeout: 5 * time.Second}).Get(n.url + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (n *node) kill() { _ = n.end(syscall.SIGKILL) } // the error only reports the signal

func (n *node) end(with syscall.Signal) error {
	stop := n.stop
	if stop == nil {
		return nil
	}
	n.listed.Store(false)
	n.stop = nil
	return stop(with)
}

func (d *deployment) everyNode() []*node {
	if d.spare == nil {
		return d.nodes
	}
	return append(slices.Clip(d.nodes), d.spare)
}

// awaitSettled waits until the running nodes, less those given, are ready, and those of the first
// region among them share all of the shards.
func (d *deployment) awaitSettled(without ...*node) {
	healthy := slices.DeleteFunc(slices.Clone(d.everyNode()), func(n *node) bool { return n.stop == nil || slices.Contains(without, n) })
	first := slices.MinFunc(healthy, func(a, b *node) int { return a.rank - b.rank }).rank
	leaders := slices.DeleteFunc(slices.Clone(healthy), func(n *node) bool { return n.rank != first })
	eventually(d.t, fmt.Sprint("the shards to settle on ", len(healthy), " nodes"), func() bool {
		status, err := healthy[0].admin.Status(d.t.Context())
		led := 0
		for _, reported := range status.Nodes {
			wanted := slices.ContainsFunc(leaders, func(n *node) bool { return n.address == reported.Address })
			if wanted && len(reported.Shards) >= status.Shards/len(leaders) {
				led += len(reported.Shards)
			} else if wanted {
				return false
			}
		}
		return err == nil && led == status.Shards && !slices.ContainsFunc(healthy, func(n *node) bool { return !n.ready() })
	})
	for _, n := range healthy {
		n.listed.Store(true)
		n.woke.CompareAndSwap(math.MaxInt64, time.Now().UnixNano())
	}
}

func (d *deployment) awaitEmptyLanes() {
	idle := 0
	eventually(d.t, "the lanes to empty", func() bool {
		status, err := d.nodes[0].admin.Status(d.t.Context())
		if idle++; err != nil || status.Lanes["live"].Backlog+status.Lanes["feed"].Backlog+status.Lanes["bulk"].Backlog > 0 {
			idle = 0
		}
		return idle == 3 // a duty that hops between shards can hide from one count
	})
}
