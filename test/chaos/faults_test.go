//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
)

// fault breaks something, keeps it broken until the cluster has had to act, and mends it.
type fault struct {
	name string
	run  func(victim *node)
}

const (
	noFault            = "no fault"
	nodeKilled         = "node killed"
	nodePaused         = "node paused"
	rollingRestart     = "rolling restart"
	regionLost         = "region lost"
	resharded          = "shard count changed"
	reshardedAndKilled = "shard count changed and nodes killed"
)

func (d *deployment) faults() []fault {
	if d.borders != nil {
		return d.chosen([]fault{{regionLost, d.killRegion}, {"region cut off", d.cutRegion}, {resharded, d.reshard}})
	}
	faults := []fault{
		{nodeKilled, d.killNode},
		{nodePaused, d.pauseNode},
		{rollingRestart, d.restartEach},
		{resharded, d.reshard},
		{"Redis restored from a snapshot", d.restoreRedis},
	}
	if *minFaults > 0 || *only != "" {
		faults = append(faults, []fault{
			{"node restarted at once", d.restartAtOnce},
			{reshardedAndKilled, d.reshardAndKill},
			{"node added", d.addNode},
			{"node cut off from Redis", d.cutRedis},
			{"node cut off from its peers", d.cutPeers},
			{"Redis flushed", func(*node) { d.redis.Do("FLUSHALL") }},
			{"Redis killed", d.killRedis},
			{"Redis full", d.fillRedis},
		}...)
	}
	if len(d.ring) <= 1 {
		faults = append(faults, fault{"node cut off from Cassandra", d.cutCassandra})
	}
	if len(d.ring) > 0 {
		faults = append(faults, fault{"Cassandra killed", d.killCassandra})
	}
	if len(d.ring) >= 3 {
		faults = append(faults, fault{"Cassandra frozen", d.stallCassandra(20 * time.Second)}, fault{"Cassandra slow", d.stallCassandra(time.Second)})
	}
	return d.chosen(faults)
}

func (d *deployment) chosen(faults []fault) []fault {
	faults = slices.DeleteFunc(faults, func(f fault) bool { return !strings.Contains(f.name, *only) })
	if len(faults) == 0 {
		d.t.Fatalf("no fault is named %q", *only)
	}
	return faults
}

func (d *deployment) killNode(n *node) {
	n.kill()
	d.awaitSettled(n)
	d.crowd.awaitProgress()
	d.start(n)
}

func (d *deployment) restartAtOnce(n *node) {
	n.kill()
	d.start(n)
}

// carryOnWithout waits until the others have taken over and made progress. All but one of the clients of
// those that are left out stay with them, and what they wait is not counted.
func (d *deployment) carryOnWithout(lost ...*node) {
	for _, n := range lost {
		n.listed.Store(false)
		n.woke.Store(math.MaxInt64)
	}
	d.awaitSettled(lost...)
	d.crowd.awaitAcks(d.users)
}

// pauseNode wakes a node whose successors have moved on, with its caches and queues as they were.
func (d *deployment) pauseNode(n *node) {
	testenv.Must(d.t, n.process.Process.Signal(syscall.SIGSTOP))
	d.carryOnWithout(n)
	testenv.Must(d.t, n.process.Process.Signal(syscall.SIGCONT))
}

func (d *deployment) restartEach(*node) {
	for _, n := range d.nodes {
		testenv.Must(d.t, n.end(syscall.SIGTERM))
		d.start(n)
	}
}

func (d *deployment) addNode(*node) {
	d.start(d.spare)
	d.awaitSettled()
	d.crowd.awaitProgress()
	testenv.Must(d.t, d.spare.end(syscall.SIGTERM))
}

// cutCassandra first loses only the answers, so that writes land and report a timeout.
func (d *deployment) cutCassandra(n *node) {
	n.listed.Store(false)
	n.cassandra.Cut(testproxy.LoseAnswer)
	eventually(d.t, "/readyz to fail", func() bool { return !n.ready() })
	n.cassandra.Cut(testproxy.Swallow)
	d.awaitSettled(n)
	d.expectUnavailable(n)
	n.cassandra.Mend()
}

func (d *deployment) cutPeers(n *node) {
	n.peers.Cut(testproxy.Swallow)
	d.awaitSettled(n)
	d.crowd.awaitProgress()
	n.peers.Mend()
}

func (d *deployment) cutRedis(n *node) {
	n.redis.Cut(testproxy.Swallow)
	d.crowd.awaitDelivery()
	n.redis.Mend()
}

func (d *deployment) killRedis(*node) {
	d.redis.Kill()
	d.crowd.awaitDelivery()
	d.redis.Start()
}

func (d *deployment) restoreRedis(n *node) {
	d.redis.Do("SAVE")
	d.crowd.awaitProgress()
	d.killRedis(n)
}

// fillRedis has it refuse writes, as it does at maxmemory under noeviction.
func (d *deployment) fillRedis(*node) {
	d.redis.Do("CONFIG", "SET", "maxmemory", "1")
	d.crowd.awaitDelivery()
	d.redis.Do("CONFIG", "SET", "maxmemory", "0")
}

// stallCassandra keeps the ring's first node, which is the contact point, stopped for 20 s but for a moment after each pause.
func (d *deployment) stallCassandra(pause time.Duration) func(*node) {
	return func(*node) {
		digits, err := os.ReadFile(filepath.Join(d.ring[0], "pid"))
		testenv.Must(d.t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(digits)))
		testenv.Must(d.t, err)
		for range 20 * time.Second / pause {
			testenv.Must(d.t, syscall.Kill(pid, syscall.SIGSTOP))
			time.Sleep(pause)
			if pause > time.Second {
				d.t.Logf("until Cassandra woke, the longest wait was %v", time.Duration(d.crowd.longestWait.Load()).Round(10*time.Millisecond))
			}
			testenv.Must(d.t, syscall.Kill(pid, syscall.SIGCONT))
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// killCassandra kills the last node of the ring. With three, the other two must carry on.
func (d *deployment) killCassandra(n *node) {
	d.launcher("kill", len(d.ring)-1)
	killed := time.Now()
	if len(d.ring) >= 3 {
		d.crowd.awaitDelivery()
		d.killNode(n)
	} else {
		eventually(d.t, "/readyz to fail", func() bool { return !n.ready() })
		d.expectUnavailable(n)
	}
	d.launcher("start", len(d.ring)-1)
	d.t.Logf("Cassandra was down for %v", time.Since(killed).Round(time.Second))
}

// askOnce makes an admin's request that is not sent again, and returns its status, or 0 if it had none.
func (n *node) askOnce(ctx context.Context, method, path, body string) int {
	request, err := http.NewRequestWithContext(ctx, method, n.url+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := n.web.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

// expectUnavailable is for a node that has lost the store, and so cannot know what has been written since.
func (d *deployment) expectUnavailable(n *node) {
	began := time.Now()
	write := n.askOnce(d.t.Context(), http.MethodPost, "/v1/admin/tokens", `{"user":"nobody"}`)
	d.t.Logf("without the store, a write was answered in %v", time.Since(began).Round(time.Millisecond))
	read := n.askOnce(d.t.Context(), http.MethodGet, "/v1/admin/users/"+d.crowd.users[0].name, "")
	if write != http.StatusServiceUnavailable || read != http.StatusServiceUnavailable {
		d.t.Errorf("without the store, a write was answered %d and a read %d", write, read)
	}
}

// stallTargets are the longest that a request should wait through each fault, under a light load.
var stallTargets = map[string]time.Duration{
	nodeKilled: 2 * time.Second, rollingRestart: 2 * time.Second, nodePaused: 3 * time.Second,
	resharded: 10 * time.Second, regionLost: 10 * time.Second,
}

// reportStalls only reports: with real processes on a busy machine, these are as much the machine's times as the server's.
func reportStalls(t testing.TB, stalls map[string][]time.Duration) {
	report := "the longest wait for an answer, resends included:\n"
	for _, name := range slices.Sorted(maps.Keys(stalls)) {
		waits := slices.Sorted(slices.Values(stalls[name]))
		report += fmt.Sprintf("%-40s %3d times, median %7v, worst %7v", name, len(waits), waits[len(waits)/2], waits[len(waits)-1])
		if target, has := stallTargets[name]; has {
			report += fmt.Sprintf(" (target: %v)", target)
		}
		report += "\n"
	}
	t.Log(report)
}
