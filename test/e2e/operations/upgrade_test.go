package operations

import (
	"archive/zip"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

func upgradeIn(s *Server) Value { return s.Admin().Get("/v1/admin/status").At("upgrade") }

func TestTheUpgradeOfAFixtureIsLoggedAndListsItsGroupsAndUsers(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, name := range []string{"format-1", "format-2"} {
		for _, from := range []string{"directory", "backup"} {
			t.Run(name+"/"+from, func(t *testing.T) {
				t.Parallel()
				fixture, err := zip.OpenReader("testdata/" + name + ".zip")
				testenv.Must(t, err)
				defer fixture.Close()
				var logs *observer.ObservedLogs
				var s *Server
				if options := []Option{keptForEver, soonAfter(t, fixture), loggingAllTo(&logs)}; from == "backup" {
					s = restored(t, entry(t, fixture, "backup"), options...)
				} else {
					dir := t.TempDir()
					testenv.Must(t, os.CopyFS(dir, fixture))
					s = Start(t, append(options, onDisk(filepath.Join(dir, "data")))...)
				}
				awaitUpgrade(t, s)
				for _, said := range []string{"written in an earlier format", "the upgrade of the store has finished"} {
					if times := logs.FilterMessageSnippet(said).Len(); times != 1 {
						t.Errorf("%q is logged %d times", said, times)
					}
				}
				var names []string
				for _, group := range s.Admin().All("/v1/admin/conversations") {
					names = append(names, group.At("name").Str())
				}
				slices.Sort(names)
				// The directory has a second group, with no name, which was made after the backup.
				if want := map[string][]string{"backup": {"team"}, "directory": {"", "team"}}[from]; !slices.Equal(names, want) {
					t.Errorf("the groups are %q", names)
				}
				for _, user := range []string{alice, bob, carol, dave} {
					Expect(t, s.Admin().Get(Path("/v1/admin/users?q=%s", user)).At("items"), []M{{"id": user}})
				}
				expectSound(t, runCheck(t, s, repair.Options{}))
			})
		}
	}
}

func TestAStoreWithUsersAndNoIDIsNotTakenForANewOne(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	deleteByHand(t, s, func(timeline.Key) bool { return true })
	withStore(t, s.Config, func(store timeline.Store) { // all that format 1 stored for a first token
		write(t, store,
			timeline.Write{Key: account.Key("ann"), Value: []byte("{}")},
			timeline.Write{Key: account.Directory(account.Slot("ann")).Key("ann"), Value: []byte{}})
	})
	s.Restart()
	awaitUpgrade(t, s)
	Expect(t, s.Admin().Get("/v1/admin/users?q=ann").At("items"), []M{{"id": "ann"}})
}

func loggingAllTo(logs **observer.ObservedLogs) Option {
	core, seen := observer.New(zap.InfoLevel)
	*logs = seen
	return func(c *Config) { c.Log = zap.New(core) }
}

// storeWithoutDerivedRows returns a stopped server whose store is as format 1 would have left it, and has more
// rows than one batch of the pass.
func storeWithoutDerivedRows(t *testing.T) *Server {
	s := Start(t, onDisk(t.TempDir()))
	awaitUpgrade(t, s)
	ann, ben := s.User("ann"), s.User("ben")
	ann.Do("PATCH", "/v1/me", M{"name": "Zelda"})
	group := ann.Post("/v1/groups", M{"name": "team", "members": []string{"ben"}}).At("conv").Str()
	ben.Post("/v1/messages", M{"conv": group, "text": "hello https://example.com"})
	ann.Post("/v1/posts", M{"feed": "moments", "text": "private #tea"})
	ben.Do("PUT", "/v1/posts/"+ann.Post("/v1/posts", M{"feed": "home", "text": "public #tea"}).At("id").Str()+"/like", nil)
	s.Settle()
	deleteByHand(t, s, func(key timeline.Key) bool {
		owner := key.Partition.Owner().Name()
		return named("passes rebuild", "\x00footprints/", "\x00has/")(key) ||
			owner == "conversations" || owner == "user-index" || owner == "namings" || strings.HasPrefix(owner, "hashtag:")
	})
	withStore(t, s.Config, func(store timeline.Store) {
		var rows []timeline.Write
		for _, user := range []string{"ann", "ben"} {
			rows = append(rows, timeline.Write{Key: account.Directory(account.Slot(user)).Key(user), Value: []byte{}})
		}
		for i := range 5000 {
			rows = append(rows, timeline.Write{Key: timeline.NewOwner(fmt.Sprint("filler", i)).Key("row"), Value: []byte{}})
		}
		write(t, store, rows...)
	})
	return s
}

func expectRebuilt(t *testing.T, s *Server) {
	t.Helper()
	awaitUpgrade(t, s)
	if upgrade := upgradeIn(s); upgrade.Exists() {
		t.Errorf("the status still has %v", upgrade)
	}
	groups := s.Admin().Get("/v1/admin/conversations").At("items")
	Expect(t, groups, []M{{"name": "team"}})
	Expect(t, as(s, "ben").Get("/v1/conversations/"+groups.At(0, "conv").Str()+"/messages?has=link").At("items"), []M{{"from": "ben"}})
	Expect(t, as(s, "ben").Get("/v1/hashtags/tea/posts").At("items"), []M{{"text": "public #tea"}})
	Expect(t, s.Admin().Get("/v1/admin/users?q=zel").At("items"), []M{{"id": "ann"}})
	Expect(t, s.Admin().Get("/v1/admin/users").At("items"), []M{{"id": "ann"}, {"id": "ben"}})
	if lines := export(t, s, "ben"); len(lines["message"]) != 1 || len(lines["like"]) != 1 {
		t.Errorf("the export has %v", lines)
	}
	expectSound(t, runCheck(t, s, repair.Options{}))
}

// stopInThePass starts a server whose pass gets no further than its first checkpoint.
func stopInThePass(t *testing.T, s *Server) {
	const oneBatch = 4096
	s.Restart(watchingPasses(func(ctx context.Context, _ timeline.Partition, rows int) error {
		if !isBackup(ctx) && rows > oneBatch {
			<-ctx.Done()
		}
		return ctx.Err()
	}))
	testenv.Eventually(t, "the first checkpoint", func() bool { return upgradeIn(s).At("rows").Int() == oneBatch })
}

// isBackup tells the walk of a request from that of the pass.
func isBackup(ctx context.Context) bool { return ctx.Value(http.ServerContextKey) != nil }

func unwatched(c *Config) { c.Test.WrapStore = nil }

func TestEveryStepOfTheUpgradeSurvivesABackupAndACheckAndIsSafeToRepeat(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := storeWithoutDerivedRows(t)
	stopInThePass(t, s)
	Expect(t, s.Admin().Get("/v1/admin/users"), M{"indexing": true})
	expectRebuilt(t, restored(t, download(t, s)))

	s.Stop()
	unwatched(&s.Config)
	expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
	s.Restart()
	expectRebuilt(t, s)

	deleteByHand(t, s, named("passes rebuild"))
	s.Restart()
	expectRebuilt(t, s)
}

func TestAMigrationInTheMiddleOfTheUpgradeLosesNothing(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	cluster := onCassandra(t)
	old := storeWithoutDerivedRows(t)
	stopInThePass(t, old)
	old.Stop()
	config := old.Config
	unwatched(&config)
	cluster(&config)
	_, err := imserver.Migrate(config.Context(t.Context()), config.Config, "", func(string, int) {})
	testenv.Must(t, err)
	expectRebuilt(t, Start(t, cluster))
}

func TestTheQueuedBackfillsOfFormat2End(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	s.Stop()
	first := timeline.FirstID(time.Now())
	jobs := map[timeline.ID]string{
		first:     `"name":"conversation.gather","state":{"slot":3,"after":"ann"}`,
		first + 1: `"name":"hashtag.backfill","state":{"slot":3,"from":"ann","seq":7}`,
	}
	withStore(t, s.Config, func(store timeline.Store) {
		for id, job := range jobs {
			record := fmt.Appendf(nil, `{%s,"slot":0,"due":1,"lane":3,"cause":"a test"}`, job)
			write(t, store, timeline.Write{Key: timeline.ShardOwner(0).Part("parked").Key(id.Row()), Value: record})
		}
	})
	s.Restart()
	for id := range jobs {
		s.Admin().Post("/v1/admin/parked/"+id.String()+"/retry", nil)
	}
	s.Settle()
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"lanes": M{"bulk": M{"backlog": 0}}})
	Expect(t, s.Admin().Get("/v1/admin/parked").At("items"), []M{})
}

func TestTheUpgradeFindsTheFilesOfImportedMessagesInTheArchive(t *testing.T) {
	t.Parallel()
	s := Start(t, onDisk(t.TempDir()))
	_, ben := s.User("ann"), s.User("ben")
	var lines strings.Builder
	for seq := 1; seq <= timeline.BucketSize; seq++ {
		content := `"text":"old"`
		if seq == 7 {
			content = `"attachments":[{"url":"https://example.com/a.png","mime":"image/png"}]`
		}
		fmt.Fprintf(&lines, `{"message":"%d","from":"ann","to":"ben","created_at":"2020-01-01T00:00:00Z",%s}`+"\n", seq, content)
	}
	s.Admin().Post("/v1/admin/import", lines.String())
	expectImage := func() {
		t.Helper()
		Expect(t, ben.Get("/v1/conversations/conv:ann:ben/messages?has=image").At("items"), []M{{"seq": 7}})
	}
	expectImage()

	var raw timeline.Store
	s.Restart(func(c *Config) {
		c.Archive, c.ArchiveAfter = t.TempDir(), time.Hour
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { raw = store; return store }
	})
	testenv.Eventually(t, "the archiving", func() bool { return len(rowsOf(t, raw, named(" msg@"))) == 1 })
	deleteByHand(t, s, named("passes rebuild", "\x00has/"))
	s.Restart()
	expectImage()
}
