package operations

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
)

func auditedFor(retention time.Duration) Option {
	return func(c *Config) { c.AuditRetention = retention }
}

func runCheck(t *testing.T, s *Server, options repair.Options) repair.Report {
	t.Helper()
	s.Stop()
	options.Progress = func(int) {}
	report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, options)
	testenv.Must(t, err)
	return report
}

func said(findings []check.Finding) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, f.What)
	}
	return strings.Join(lines, "\n")
}

func expectSound(t *testing.T, report repair.Report) {
	t.Helper()
	if len(report.Left) > 0 || !report.Reconciled || report.Rows == 0 {
		t.Fatalf("of %d rows, there is left:\n%s", report.Rows, said(report.Left))
	}
}

func TestDeletedEventsAreFoundAndPutBack(t *testing.T) {
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, s *Server) {
		want := addSample(t, s)
		if _, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, repair.Options{}); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Fatalf("checking a running server gave %v", err)
		}
		strand(s)
		expectSound(t, runCheck(t, s, repair.Options{}))

		// Message 5 was recalled and 6 edited, so each must come back as it last was.
		deleteByHand(t, s, named(event(direct, "msg", 5), event(direct, "msg", 6), event("user:alice", "sync", 2)))
		for range 2 {
			if found := said(runCheck(t, s, repair.Options{}).Left); strings.Count(found, "the audit log holds") != 3 || !strings.Contains(found, direct+`" lacks event 5`) {
				t.Fatalf("found:\n%s", found)
			}
		}
		report := runCheck(t, s, repair.Options{Repair: true})
		if expectSound(t, report); len(report.Mended) != 3 {
			t.Fatalf("mended:\n%s", said(report.Mended))
		}
		s.Restart()
		want.expectIn(t, s)
		expectStrandedDelivered(t, s)
		expectWritable(t, s)
	}, auditedFor(time.Hour))
}

func TestTheAuditLogPutsBackAnyRows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	s := Start(t, Sharded, auditedFor(time.Hour))
	want := addSample(t, s)
	for _, share := range []float64{0.1, 0.5, 1} {
		deleteByHand(t, s, func(key timeline.Key) bool { return !key.Partition.Owner().IsShard() && random.Float64() < share })
		expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
		s.Restart()
		want.expectIn(t, s)
	}
}

func TestRecalledTextNeverComesBackFromALogThatMissedTheRecall(t *testing.T) {
	t.Parallel()
	s := Start(t, auditedFor(time.Hour))
	addSample(t, s)
	s.Restart(auditedFor(0))
	as(s, alice).Do("DELETE", Path("/v1/conversations/%s/messages/3", direct), nil)
	s.Restart(auditedFor(time.Hour))
	s.User("later")
	deleteByHand(t, s, named(event(direct, "msg", 3)))
	if report := runCheck(t, s, repair.Options{Repair: true}); len(report.Left) != 1 || !report.Left[0].Lossy {
		t.Fatalf("mended:\n%s", said(report.Mended))
	}
}

func TestDerivedDataIsRebuiltFromTheFacts(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, Sharded)
	want := addSample(t, s)
	for _, derived := range derivedRows() {
		t.Logf("deleting %q", derived)
		deleteByHand(t, s, named(derived))
		if found := runCheck(t, s, repair.Options{}).Left; len(found) == 0 {
			t.Fatal("nothing was found")
		}
		expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
		s.Restart()
		if derived != " followers" && derived != "\x00tie\x00" { // after which followers are listed in another order
			want.expectIn(t, s)
		}
		Expect(t, as(s, alice).Get("/v1/users/alice/followers"), M{"total": 2, "items": []M{{}, {}}})
	}
}

func derivedRows() []string {
	return []string{
		" chat/", " chats", " roster", "\x00quiet", "directory ", " relations", "\x00following", "\x00friends", "\x00blocked",
		" outbox/", "\x00like\x00", "\x00comment\x00", "\x00tag/", direct + " msg#", "conv:a/b#:" + carol + " pair", " followers", "\x00tie\x00",
	}
}

func TestRowsThatNoFactSupportsAreRemoved(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	want := addSample(t, s)
	s.Stop()
	withStore(t, s.Config, func(store timeline.Store) {
		for _, row := range rowsOf(t, store, named("user:alice chat/group", "user:alice\x00following", "user:alice\x00friends")) {
			row.Key.Partition = timeline.NewOwner("user:"+dave).Home() + row.Key.Partition[len(row.Key.Partition.Owner()):]
			write(t, store, row)
		}
		reaction := rowsOf(t, store, named("\x00reactions/"))[0]
		write(t, store, timeline.Write{Key: reaction.Key.Partition.Key(alice), Value: reaction.Value})
	})
	report := runCheck(t, s, repair.Options{Repair: true})
	if expectSound(t, report); !strings.Contains(said(report.Mended), "reaction counts") {
		t.Fatalf("mended:\n%s", said(report.Mended))
	}
	s.Restart()
	delete(want.Shown[dave], "/v1/sync?limit=500") // which has expired, in case he was told of the group
	sample{Shown: map[string]map[string]Value{dave: want.Shown[dave]}}.expectIn(t, s)
	Expect(t, as(s, bob).Get(Path("/v1/conversations/%s/messages?before=8&limit=1", direct)), M{"items": []M{{"reactions": M{"👍": M{"count": 2}}}}})
}

func TestWhatIsLostIsGivenUpOnlyWhenAsked(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t)
	addSample(t, s)
	stale := as(s, bob).Get("/v1/sync?limit=1").At("next_cursor").Str()
	deleteByHand(t, s, named(event(direct, "msg", 3), event(direct, "msg", 4), event("user:"+bob, "sync", 3), "user:"+dave+" sync@", " notice@", " broadcasts@", " likes@", " home@"))
	report := runCheck(t, s, repair.Options{Repair: true})
	if len(report.Mended) > 0 || report.Reconciled || !strings.Contains(said(report.Left), "lacks events 3 to 4") ||
		slices.ContainsFunc(report.Left, func(f check.Finding) bool { return !f.Lossy }) {
		t.Fatalf("left:\n%s", said(report.Left))
	}
	expectSound(t, runCheck(t, s, repair.Options{Repair: true, AcceptLoss: true}))

	s.Restart()
	Expect(t, as(s, bob).Get(Path("/v1/conversations/%s/messages?before=5&limit=3", direct)).At("items"),
		[]M{{"seq": 4, "system": M{"type": "lost"}}, {"seq": 3, "system": M{"type": "lost"}}, {"text": "message 2"}})
	as(s, bob).Fails("cursor_expired", "GET", "/v1/sync?cursor="+stale, nil)
	Expect(t, as(s, bob).Get("/v1/sync").At("items", 0), M{"seq": 4})
	as(s, dave).Get("/v1/sync?cursor=" + as(s, dave).Get("/v1/sync?cursor=now").At("next_cursor").Str())
	Expect(t, as(s, alice).Get("/v1/notices"), M{"items": []M{}, "unread": 0})
	Expect(t, as(s, carol).Get("/v1/feeds/home").At("items"), []M{{"text": "liked", "like_count": 0, "liked": false, "comment_count": 2}})
	Expect(t, s.Admin().Get("/v1/admin/notices").At("items"), []M{{"state": "scheduled"}, {"state": "failed"}})
	expectWritable(t, s)
}

// Each Cassandra node takes its snapshot at its own moment, so one shard may come back older than another.
func TestShardsOfDifferentMomentsAreBroughtIntoLine(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, Sharded)
	s.User(carol)
	conv := s.User(alice).Post("/v1/groups", M{"client_id": "team", "members": []string{carol}}).At("conv")
	s.Settle()
	s.Stop()
	source := timeline.SlotOf(alice + "\x00team").Shard(4) // where the group is
	if timeline.NewOwner("user:"+carol).Slot().Shard(4) == source {
		t.Fatal("the group and its member share a shard")
	}
	inSource := func(key timeline.Key) bool { return key.Partition.Slot().Shard(4) == source }
	var snapshot []timeline.Write
	withStore(t, s.Config, func(store timeline.Store) { snapshot = rowsOf(t, store, inSource) })
	s.Restart()
	for range 3 {
		as(s, alice).Post("/v1/messages", M{"conv": conv, "text": "after the snapshot"})
	}
	s.Settle()
	ahead := as(s, carol).Get("/v1/sync?cursor=now").At("next_cursor").Str()
	deleteByHand(t, s, inSource)
	withStore(t, s.Config, func(store timeline.Store) { write(t, store, snapshot...) })

	expectSound(t, runCheck(t, s, repair.Options{Repair: true, AcceptLoss: true}))
	s.Restart()
	as(s, carol).Fails("cursor_expired", "GET", "/v1/sync?cursor="+ahead, nil)
	as(s, alice).Post("/v1/messages", M{"conv": conv, "text": "after the restore"})
	s.Settle()
	Expect(t, as(s, carol).Get("/v1/sync").At("items"), []M{{"data": M{"seq": 2, "text": "after the restore"}}})
	expectSound(t, runCheck(t, s, repair.Options{}))
}

func TestARepairDropsTheInboxesInRedis(t *testing.T) {
	t.Parallel()
	s := Start(t, onCassandra(t))
	want := addSample(t, s)
	rebuilt := func() bool {
		s.Restart()
		want.expectIn(t, s)
		_, metrics := s.Admin().Raw("GET", "/metrics", nil)
		return !strings.Contains(string(metrics), "imserver_feed_inbox_rebuilds_total 0\n")
	}
	if expectSound(t, runCheck(t, s, repair.Options{})); rebuilt() {
		t.Error("a check without repair dropped the inboxes")
	}
	if expectSound(t, runCheck(t, s, repair.Options{Repair: true})); !rebuilt() {
		t.Error("a repair left the inboxes")
	}
}
