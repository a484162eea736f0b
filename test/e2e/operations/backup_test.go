package operations

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/repair"

	"go.uber.org/zap"

	"github.com/imserver/imserver/client"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func download(t *testing.T, s *Server) []byte {
	t.Helper()
	response, archive := s.Admin().Raw("GET", "/v1/admin/backup", nil)
	if response.StatusCode != 200 {
		t.Fatalf("%s: %s", response.Status, archive)
	}
	return archive
}

func restored(t *testing.T, archive []byte, options ...Option) *Server {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new")
	_, err := datadir.Restore(t.Context(), dir, bytes.NewReader(archive), zap.NewNop())
	testenv.Must(t, err)
	return Start(t, append(options, onDisk(dir))...)
}

func TestABackupTakenUnderLoadRestoresWhole(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	addDebts(s)
	want := addSample(t, s)
	s.User("frank")
	erin := s.User("erin")
	conv := erin.Post("/v1/groups", M{"members": []string{"frank"}}).At("conv").Str()

	var acknowledged atomic.Int64
	var senders sync.WaitGroup
	var enough atomic.Bool
	for range 8 {
		senders.Go(func() {
			for sender := client.New(s.URL, client.StaticToken(erin.Token)); !enough.Load(); acknowledged.Add(1) {
				if _, err := sender.Send(t.Context(), client.Draft{Conv: conv, Text: "load"}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	testenv.Eventually(t, "load", func() bool { return acknowledged.Load() > 200 })
	before := int(acknowledged.Load())
	archive := download(t, s)
	testenv.Eventually(t, "more load", func() bool { return acknowledged.Load() > int64(before)+200 })
	enough.Store(true)
	senders.Wait()
	erin.Post("/v1/messages", M{"conv": conv, "text": "certainly after the snapshot"})
	s.Settle()
	later := as(s, "frank").Get("/v1/sync?cursor=now").At("next_cursor").Str()
	total := len(as(s, "frank").All("/v1/sync?limit=500"))

	again := restored(t, archive)
	again.Settle()
	want.expectIn(t, again)
	want.expectUploadIn(t, again)
	expectDebtsSettled(t, again, 0)
	expectWritable(t, again)
	frank := as(again, "frank")
	messages, events := frank.All(Path("/v1/conversations/%s/messages?after=0&limit=500", conv)), frank.All("/v1/sync?limit=500")
	if len(messages) <= before || len(events) != len(messages) {
		t.Fatalf("%d sends were acknowledged before the backup, which has %d messages and %d events", before, len(messages), len(events))
	}
	frank.Fails("cursor_expired", "GET", "/v1/sync?cursor="+later, nil)
	for range total - len(events) + 1 {
		as(again, "erin").Post("/v1/messages", M{"conv": conv, "text": "another history"})
	}
	again.Settle()
	frank.Fails("cursor_expired", "GET", "/v1/sync?cursor="+later, nil)
	expectSound(t, runCheck(t, again, repair.Options{}))
}

func TestARestoreThatFailsLeavesNothing(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	addSample(t, s)
	archive := download(t, s)
	refused := func(dir string, archive []byte, why string) {
		t.Helper()
		if _, err := datadir.Restore(t.Context(), dir, bytes.NewReader(archive), zap.NewNop()); err == nil || !strings.Contains(err.Error(), why) {
			t.Fatalf("got %v, want %q", err, why)
		}
	}
	refused(s.Config.Data, archive, "not empty")
	as(s, alice).Get("/v1/sync")

	empty, flipped := t.TempDir(), bytes.Clone(archive)
	flipped[len(flipped)/2]++
	for _, dir := range []string{empty, filepath.Join(empty, "new")} {
		refused(dir, archive[:len(archive)-1], "cut off or damaged")
		refused(dir, flipped, "cut off or damaged")
		refused(dir, nil, "not an imserver backup")
	}
	if left, err := os.ReadDir(empty); err != nil || len(left) > 0 {
		t.Fatalf("there is left %v, %v", left, err)
	}

	killed := s.Config
	killed.Data, killed.Listen = empty, "127.0.0.1:0"
	testenv.Must(t, os.WriteFile(filepath.Join(empty, "restore-unfinished"), nil, 0o600))
	if err := killed.Refusal(t); err == nil || !strings.Contains(err.Error(), "restore that has not finished") {
		t.Fatalf("starting on half a restore gave %v", err)
	}
}

func TestAClusterPointsToSnapshots(t *testing.T) {
	t.Parallel()
	if why := Start(t, onCassandra(t)).Admin().Fails("invalid", "GET", "/v1/admin/backup", nil); !strings.Contains(why, "snapshots") {
		t.Fatal(why)
	}
}
