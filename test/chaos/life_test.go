//go:build unix

package chaos_test

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

// The old history is direct chats of one user, each of two whole buckets and some more, in which the two take turns.
const oldChats, oldMessages, leaver = 6, 1100, "leaver"

func oldPeer(chat int) string { return fmt.Sprint("stayer-", chat) }

func oldHistory() []byte {
	var lines bytes.Buffer
	for i := range oldMessages {
		at := time.Date(2004, 4, 15, 0, i, 0, 0, time.UTC).Format(time.RFC3339)
		for chat := range oldChats {
			pair := []string{leaver, oldPeer(chat)}
			fmt.Fprintf(&lines, `{"message":"%d","from":%q,"to":%q,"text":"old %d","created_at":%q}`+"\n", i, pair[i%2], pair[1-i%2], i, at)
		}
	}
	return lines.Bytes()
}

func TestANodeKilledDuringAnImportAnArchivingAndAnErasure(t *testing.T) {
	testenv.Long(t)
	d, archive := newCluster(t), t.TempDir()
	for _, n := range d.nodes {
		n.flags = append(n.flags, "--archive", archive, "--archive-after", "100s")
	}
	d.start(d.nodes...)
	d.awaitSettled()
	ctx, admin := t.Context(), d.nodes[0].admin
	killOnce := func(victim *node, what string, begun func() bool) {
		for deadline := time.Now().Add(patience); !begun(); time.Sleep(2 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for %s to begin", what)
			}
		}
		victim.kill()
		d.awaitSettled(victim)
		d.start(victim)
	}

	importing := exec.CommandContext(ctx, binary(t), "import", "--server", d.nodes[1].url, "--admin-key", adminKey, "-")
	var said bytes.Buffer
	importing.Stdin, importing.Stdout, importing.Stderr = bytes.NewReader(oldHistory()), &said, &said
	testenv.Must(t, importing.Start())
	killOnce(d.nodes[1], "the import", func() bool {
		page, err := admin.ActAs(oldPeer(0)).Messages(ctx, client.DirectConv(leaver, oldPeer(0)), client.MessageQuery{})
		return err == nil && len(page.Items) > 0
	})
	if err := importing.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &said)
	}

	objects := func() int {
		found, _ := filepath.Glob(filepath.Join(archive, "*", "*.zst"))
		return len(found)
	}
	killOnce(d.nodes[2], "the archiving", func() bool { return objects() > 0 })
	eventually(t, "the archiving", func() bool { return objects() == 2*oldChats })
	d.expectOldHistory(false)

	job, err := admin.EraseUser(ctx, leaver)
	testenv.Must(t, err)
	progress := func() client.Job {
		now, _ := admin.Job(ctx, job.ID) // after a failure it reads as not begun
		return now
	}
	for i, victim := range d.nodes[1:] {
		killOnce(victim, "the erasure", func() bool { return progress().Progress.Erased > i*oldMessages })
	}
	eventually(t, "the erasure", func() bool { return progress().State == "done" })
	d.expectOldHistory(true)

	d.awaitEmptyLanes()
	for _, n := range d.nodes {
		testenv.Must(t, n.end(syscall.SIGTERM))
	}
	report, err := exec.CommandContext(ctx, binary(t), "check", "--cassandra", d.cassandra, "--keyspace", d.keyspace, "--archive", archive).CombinedOutput()
	if err != nil || !strings.Contains(string(report), "Faults left: 0") {
		t.Fatalf("%v: %s", err, report)
	}
}

func (d *deployment) expectOldHistory(erased bool) {
	d.awaitSettled()
	for chat := range oldChats {
		reader, seen := d.nodes[chat%len(d.nodes)].admin.ActAs(oldPeer(chat)), 0
		for more := true; more; {
			page, err := reader.Messages(d.t.Context(), client.DirectConv(leaver, oldPeer(chat)), client.MessageQuery{After: new(int64(seen)), Paging: client.Paging{Limit: 500}})
			testenv.Must(d.t, err)
			for _, m := range page.Items {
				want := fmt.Sprint("old ", seen)
				if erased && seen%2 == 0 {
					want = ""
				}
				if seen++; m.Seq != int64(seen) || m.Text != want {
					d.t.Fatalf("message %d of %s is %+v", seen, oldPeer(chat), m)
				}
			}
			more = page.HasMore
		}
		if seen != oldMessages {
			d.t.Fatalf("%s has %d of %d messages", oldPeer(chat), seen, oldMessages)
		}
	}
}
