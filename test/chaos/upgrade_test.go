//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/internal/core"
	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/test/testenv"
)

const switchedOn = "the stored format is switched on"

func startReleasedCluster(t *testing.T) *deployment {
	release := testenv.Release(t)
	d := newCluster(t)
	for _, n := range d.nodes {
		n.program = release
	}
	d.start(d.nodes...)
	d.awaitSettled()
	d.crowd = gather(t, d)
	d.crowd.awaitProgress()
	return d
}

// upgrade replaces a node as docs/cluster.md says.
func (d *deployment) upgrade(n *node) {
	testenv.Must(d.t, n.end(syscall.SIGTERM))
	n.program = ""
	d.start(n)
}

func (d *deployment) expectFormat(want int) {
	d.t.Helper()
	store, err := cassandra.Open(d.t.Context(), cassandra.Options{Hosts: []string{d.cassandra}, Keyspace: d.keyspace, MustExist: true})
	testenv.Must(d.t, err)
	testenv.Must(d.t, store.Close())
	if store.Format() != want {
		d.t.Fatalf("the keyspace is in format %d, want %d", store.Format(), want)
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
func expectExit(t *testing.T, refusal, program string, arguments ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, arguments...).CombinedOutput()
	if (err != nil) != (refusal != "") || !strings.Contains(string(output), refusal) {
		t.Fatalf("%s gave %v, want the refusal %q:\n%s", arguments[0], err, refusal, output)
	}
}

func TestUpgradeOfAClusterUnderLoad(t *testing.T) {
	d := startReleasedCluster(t)
	first, second, last := d.nodes[0], d.nodes[1], d.nodes[2]
	d.upgrade(first)
	d.crowd.awaitProgress()
	testenv.Must(t, second.end(syscall.SIGTERM))
	d.start(second) // still the release
	d.crowd.awaitProgress()
	d.upgrade(second)
	d.crowd.awaitDelivery()
	d.crowd.expectNewKindsUnavailable(first)
	d.expectFormat(1)

	d.upgrade(last)
	d.awaitLog(switchedOn, first, second)
	d.expectFormat(core.Format)
	d.awaitSettled()
	d.crowd.addNewKinds()
	d.crowd.awaitProgress()
	d.crowd.stopAndCheck()
	// Reported like the waits of any fault, since beside other tests it is the machine's as much as the server's.
	t.Logf("the longest wait was %v (target: 10s), with %d unavailable", d.crowd.takeLongestWait(), d.crowd.unavailable.Load())
	expectExit(t, "run a newer one", testenv.Release(t), append([]string{"serve"}, d.spare.flags...)...)
}

func TestUpgradeWhileAReleasedNodeIsFrozen(t *testing.T) {
	d := startReleasedCluster(t)
	upgraded, frozen := d.nodes[:2], d.nodes[2]
	for _, n := range upgraded {
		d.upgrade(n)
	}
	frozen.listed.Store(false)
	testenv.Must(t, frozen.process.Process.Signal(syscall.SIGSTOP))
	d.awaitLog(switchedOn, upgraded...)
	testenv.Must(t, frozen.process.Process.Signal(syscall.SIGCONT))
	d.awaitLog("cannot reach the store", frozen)
	d.awaitLog("a node lacks the stored format", upgraded...)
	d.awaitSettled(frozen)
	d.crowd.awaitAcks(d.users)
	if frozen.ready() {
		t.Error("the released node is ready")
	}
	d.upgrade(frozen)
	d.crowd.awaitProgress()
	d.crowd.stopAndCheck()
}

// startReleasedAlone starts the release on a new keyspace, without --cluster-listen.
func startReleasedAlone(t *testing.T) (d *deployment, n *node, where []string) {
	release := testenv.Release(t)
	d = newDeployment(t)
	d.cassandra, d.keyspace = testenv.Cassandra(t), testenv.Keyspace(t)
	where = []string{"--cassandra", d.cassandra, "--keyspace", d.keyspace}
	n = d.newNode(slices.Concat(where, []string{"--shards", "2", "--redis", testenv.Redis(t)})...)
	n.program = release
	d.start(n)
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
	d, n, where := startReleasedAlone(t)
	tagReaders(t, n.admin, 3)
	testenv.Must(t, n.end(syscall.SIGTERM))
	check := append([]string{"check"}, where...)
	expectExit(t, "", binary(t), check...)
	expectExit(t, "already holds data", binary(t), append([]string{"migrate", "--data", d.dataWithReaders()}, where...)...)
	d.expectFormat(1)

	d.upgrade(n)
	d.expectFormat(core.Format)
	sent, err := n.admin.CreateBroadcast(t.Context(), toReaders())
	testenv.Must(t, err)
	awaitDelivered(t, n.admin, sent.ID, 3)
	testenv.Must(t, n.end(syscall.SIGTERM))
	expectExit(t, "", binary(t), check...)
}

func TestUpgradeByMigratingIntoAKeyspaceThatTheReleaseMade(t *testing.T) {
	d, n, where := startReleasedAlone(t)
	testenv.Must(t, n.end(syscall.SIGTERM))
	expectExit(t, "", binary(t), append([]string{"migrate", "--data", d.dataWithReaders()}, where...)...)
	d.expectFormat(core.Format)
}

func TestUpgradeOfAnEmbeddedServerKilledWithWorkQueued(t *testing.T) {
	const readers, members, messages = 10_000, 200, 64
	release := testenv.Release(t)
	d, data, ctx := newDeployment(t), t.TempDir(), t.Context()
	n := d.newNode("--data", data)
	n.program, d.nodes = release, []*node{n}
	d.start(n)
	tagReaders(t, n.admin, readers)
	draft, sender := client.GroupDraft{Name: "group"}, n.admin.ActAs("sender")
	for i := range members {
		draft.Members = append(draft.Members, fmt.Sprint("member-", i))
	}
	forEach(t, append([]string{"sender"}, draft.Members...), func(_ int, user string) error {
		_, err := n.admin.IssueToken(ctx, user, time.Hour)
		return err
	})
	group, err := sender.CreateGroup(ctx, draft)
	testenv.Must(t, err)

	// The kill races with the deliveries, so a copy of the data must show that it won.
	var broadcasts []string
	sends := 0
	eventually(t, "a kill to leave both kinds of work queued", func() bool {
		if n.stop == nil {
			d.start(n)
			d.awaitEmptyLanes()
		}
		sent, err := n.admin.CreateBroadcast(ctx, toReaders())
		testenv.Must(t, err)
		broadcasts, sends = append(broadcasts, sent.ID), sends+messages
		forEach(t, make([]struct{}, messages), func(int, struct{}) error {
			_, err := sender.Send(ctx, client.Draft{Conv: group.Conv, Text: "hello"})
			return err
		})
		n.kill()
		copied := t.TempDir()
		testenv.Must(t, os.CopyFS(copied, os.DirFS(data)))
		counts := countUserTimelines(t, copied)
		behind := 0
		for length := len(broadcasts) + 1; length < sends; length++ { // longer than a reader's, and short of a member's
			behind += counts[fmt.Sprint("sync of ", length)]
		}
		return behind > 0 && counts[fmt.Sprint("notice of ", len(broadcasts))] < readers
	})

	n.program = ""
	d.start(n)
	for _, id := range broadcasts {
		awaitDelivered(t, n.admin, id, readers)
	}
	d.awaitEmptyLanes()
	forEach(t, draft.Members, func(_ int, user string) error {
		events, err := readAll(func(p client.Paging) (client.Page[client.Event], error) { return n.admin.ActAs(user).Sync(ctx, p, 0) })
		events = slices.DeleteFunc(events, func(e client.Event) bool { return e.Type != created || e.Message.System != nil })
		for i, e := range events {
			if e.Message.Seq != events[0].Message.Seq+int64(i) {
				return fmt.Errorf("%s: message %d has seq %d", user, i, e.Message.Seq)
			}
		}
		if err == nil && len(events) != sends {
			return fmt.Errorf("%s has %d of %d messages", user, len(events), sends)
		}
		return err
	})
	testenv.Must(t, n.end(syscall.SIGTERM))
	if counts := countUserTimelines(t, data); counts[fmt.Sprint("notice of ", len(broadcasts))] != readers {
		t.Errorf("after %d broadcasts, the users' timelines are %v", len(broadcasts), counts)
	}
	expectExit(t, "run a newer one", release, append([]string{"serve"}, n.flags...)...)
}
