//go:build unix

package chaos_test

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// What formats 1 and 2 stored is tested on fixtures, in test/e2e/operations. These tests are of the switch itself.

// olderRecords are what a node of each format announces of itself.
var olderRecords = map[string]string{
	"first":  `{"id":"first","address":"127.0.0.1:1","key":"AAAA","beat":7,"willing":true,"shards":[0],"unreachable":[]}`,
	"second": `{"id":"second","address":"127.0.0.1:2","key":"AAAA","keys":["AAAA"],"version":"v2","format":2,"beat":7,"willing":true,"shards":[1],"unreachable":[]}`,
}

func (d *deployment) openKeyspace() *cassandra.Store {
	store, err := cassandra.Open(d.t.Context(), cassandra.Options{Hosts: []string{d.cassandra}, Keyspace: d.keyspace, MustExist: true})
	testenv.Must(d.t, err)
	d.t.Cleanup(func() { testenv.Must(d.t, store.Close()) })
	return store
}

// lowerFormat makes the keyspace, whose nodes have stopped, say that it is in format 2.
func (d *deployment) lowerFormat() {
	keyspace, space, _ := strings.Cut(d.keyspace, ".")
	config := gocql.NewCluster(d.cassandra)
	config.Keyspace, config.Timeout, config.ConnectTimeout, config.ProtoVersion, config.DisableInitialHostLookup = keyspace, patience, patience, 4, true
	session, err := config.CreateSession()
	testenv.Must(d.t, err)
	defer session.Close()
	testenv.Must(d.t, session.Query(`UPDATE settings SET version = 2 WHERE space = ? IF EXISTS`, space+".").Exec())
}

func expectFormat(t testing.TB, store *cassandra.Store, want int) {
	t.Helper()
	if got, err := store.Format(t.Context()); err != nil || got != want {
		t.Fatalf("the keyspace is in format %d, want %d: %v", got, want, err)
	}
}

func (d *deployment) awaitLog(text string, nodes ...*node) {
	for _, n := range nodes {
		eventually(d.t, n.url+" to log "+text, func() bool {
			log, err := os.ReadFile(n.log)
			return err == nil && strings.Contains(string(log), text)
		})
	}
}

// expectExit runs a command that must succeed or, if a refusal is given, fail with it.
func expectExit(t *testing.T, refusal string, arguments ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, binary(t), arguments...).CombinedOutput()
	if (err != nil) != (refusal != "") || !strings.Contains(string(output), refusal) {
		t.Fatalf("%s gave %v, want the refusal %q:\n%s", arguments[0], err, refusal, output)
	}
}

func TestNewNodesWaitForOlderOnesAndThenTakeOverUnderLoad(t *testing.T) {
	testenv.Long(t)
	d := startCluster(t)
	d.crowd = gather(t, d)
	d.crowd.awaitProgress()
	for _, n := range d.nodes {
		n.kill() // which leaves shared journals open, and work queued
	}
	store := d.openKeyspace()
	d.lowerFormat()
	for id, record := range olderRecords {
		testenv.Must(t, store.Announce(t.Context(), id, []byte(record), time.Hour))
	}

	for _, n := range d.nodes {
		n.launch()
	}
	d.awaitLog(`"nodes":["first","second"]`, d.nodes...)
	testenv.Must(t, store.Withdraw(t.Context(), "second"))
	d.awaitLog(`stop them all, and this one will take over","nodes":["first"]`, d.nodes...)
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		response, err := d.web.Get(d.nodes[0].url + path)
		testenv.Must(t, err)
		testenv.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("a waiting node answers %s with %d", path, response.StatusCode)
		}
	}
	expectFormat(t, store, 2)

	testenv.Must(t, store.Withdraw(t.Context(), "first"))
	d.awaitLog("the stored format is upgraded", d.nodes...)
	expectFormat(t, store, timeline.Format)
	testenv.Must(t, store.Announce(t.Context(), "second", []byte(olderRecords["second"]), time.Hour)) // it was only frozen
	d.awaitLog("a node lacks the stored format", d.nodes...)
	d.awaitSettled()
	d.crowd.awaitProgress()
	d.crowd.stopAndCheck()
}

// olderKeyspace returns a stopped lone node, whose keyspace is in format 2, and the flags that name that.
func olderKeyspace(t *testing.T, fill func(*node)) (d *deployment, n *node, where []string) {
	d = newDeployment(t)
	d.cassandra, d.keyspace = testenv.Cassandra(t), testenv.Keyspace(t)
	where = []string{"--cassandra", d.cassandra, "--keyspace", d.keyspace}
	n = d.newNode(slices.Concat(where, []string{"--shards", "2", "--redis", testenv.Redis(t)})...)
	d.start(n)
	fill(n)
	testenv.Must(t, n.end(syscall.SIGTERM))
	d.lowerFormat()
	return d, n, where
}

// dataWithReaders returns the directory of a stopped embedded server.
func (d *deployment) dataWithReaders() string {
	data := d.t.TempDir()
	n := d.newNode("--data", data)
	d.start(n)
	tagReaders(d.t, n.admin, 3)
	testenv.Must(d.t, n.end(syscall.SIGTERM))
	return data
}

func TestUpgradeOfALoneNode(t *testing.T) {
	d, n, where := olderKeyspace(t, func(n *node) { tagReaders(t, n.admin, 3) })
	store, check := d.openKeyspace(), append([]string{"check"}, where...)
	expectExit(t, "the keyspace is in format 2", check...)
	expectExit(t, "already holds data", append([]string{"migrate", "--data", d.dataWithReaders()}, where...)...)
	expectFormat(t, store, 2)

	d.start(n)
	expectFormat(t, store, timeline.Format)
	sent, err := n.admin.CreateBroadcast(t.Context(), toReaders())
	testenv.Must(t, err)
	awaitDelivered(t, n.admin, sent.ID, 3)
	testenv.Must(t, n.end(syscall.SIGTERM))
	expectExit(t, "", check...)
}

func TestUpgradeByARepair(t *testing.T) {
	d, _, where := olderKeyspace(t, func(n *node) { tagReaders(t, n.admin, 3) })
	expectExit(t, "", append([]string{"check", "--repair"}, where...)...)
	expectFormat(t, d.openKeyspace(), timeline.Format)
}
