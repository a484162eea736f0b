package aging

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/minio/minio-go/v7"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/storage/lock"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// Two whole buckets, and some of a third.
const sent, archived = 1030, 1023

func archiveIn(place string) Option {
	return func(c *Config) { c.Archive, c.ArchiveAfter, c.Test.ClockBehind = place, time.Hour, 0 }
}

func numbered(i int) string { return fmt.Sprintf("old n%dn", i) }

// archive has ann write to bob, moves that to the archive, and returns the history from before the move.
func (d *deployment) archive(place string) (ann, bob *Client, history []Value) {
	ann, bob = d.User("ann"), d.User("bob")
	d.fill("ann", direct, sent, numbered)
	history = bob.All(direct.path("/messages?after=0&limit=500"))
	d.Restart(archiveIn(place))
	d.awaitArchived(sent - archived)
	return ann, bob, history
}

func (d *deployment) awaitArchived(left int) {
	d.t.Helper()
	testenv.Eventually(d.t, "the archiving", func() bool { return len(d.rows(" msg@")) == left && len(d.rows("\x00chores")) == 0 })
}

func objectsIn(t testing.TB, dir string) (paths []string) {
	testenv.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != lock.Name {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func contentOf(t testing.TB, dir string) string {
	decoder, err := zstd.NewReader(nil)
	testenv.Must(t, err)
	defer decoder.Close()
	var content []byte
	for _, path := range objectsIn(t, dir) {
		packed, err := os.ReadFile(path)
		testenv.Must(t, err)
		content, err = decoder.DecodeAll(packed, content)
		testenv.Must(t, err)
	}
	return string(content)
}

func expectHistory(t testing.TB, reader *Client, want []Value) {
	t.Helper()
	same(t, "forwards", reader.All(direct.path("/messages?after=0&limit=300")), want)
	backwards := reader.All(direct.path("/messages?limit=300"))
	slices.Reverse(backwards)
	same(t, "backwards", backwards, want)
}

func TestArchivedMessagesAreReadAndChangedAsBefore(t *testing.T) {
	testenv.OnEveryStore(t)
	testenv.Slow(t)
	eachStore(t, func(t *testing.T, d *deployment) {
		dir := t.TempDir()
		ann, bob, history := d.archive(dir)
		expectHistory(t, bob, history)
		same(t, "the objects", len(objectsIn(t, dir)), 2)
		text := func(seq int) string { return history[seq-1].At("text").Str() }
		if d.Config.Search != "" {
			testenv.Eventually(t, "search", func() bool { return len(bob.Get("/v1/search?q="+text(7)[4:]).At("items").List()) == 1 })
		}
		resend := M{"conv": direct, "client_id": history[600].At("client_id"), "text": text(601)}
		Expect(t, ann.Post("/v1/messages", resend), M{"seq": 601, "duplicate": true})

		ann.Do("PATCH", direct.path("/messages/5"), M{"text": "edited"})
		ann.Do("DELETE", direct.path("/messages/700"), nil)
		bob.Do("PUT", direct.path("/messages/6/reactions/x"), nil)
		d.awaitArchived(sent - archived + 3)
		content := contentOf(t, dir)
		expectWithout(t, text(5), content)
		expectWithout(t, text(700), content)
		same(t, "the archived messages", strings.Count(content, `"text":"old `), archived-3)
		Expect(t, bob.Get(direct.path("/messages?after=3&limit=4")).At("items"),
			[]M{{"text": text(4)}, {"text": "edited", "version": 2}, {"text": text(6), "reactions": M{"x": M{"me": true}}}, {"text": text(7)}})
		Expect(t, bob.Get(direct.path("/messages/700")), M{"recalled": true, "text": nil})
		d.expectSound()

		d.Restart(keptFor(90 * time.Minute))
		d.awaitNoRow("msg@", "msg$", "\x00chores", "\x00!ann")
		same(t, "the objects after expiry", objectsIn(t, dir), nil)
		d.expectSound()
	}, earlier(2*time.Hour))
}

func TestWithTheArchiveAwayOnlyOldPagesFail(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	d, dir := start(t, earlier(2*time.Hour)), t.TempDir()
	ann, bob, history := d.archive("file://" + filepath.ToSlash(dir))
	for _, away := range []string{"", t.TempDir()} {
		d.Restart(archiveIn(away), keptFor(24*time.Hour), func(c *Config) { c.Log = zap.NewNop() })
		Expect(t, bob.Get("/v1/conversations"), M{"total_unread": sent, "items": []M{{"first_seq": 1}}})
		same(t, "a recent page", len(bob.Get(direct.path("/messages?limit=5")).At("items").List()), 5)
		bob.Fails("unavailable", "GET", direct.path("/messages?before=600"), nil)
		bob.Fails("unavailable", "GET", direct.path("/messages/1"), nil)
		ann.Fails("unavailable", "DELETE", direct.path("/messages/1"), nil)
		ann.Do("PATCH", direct.path("/messages/", sent), M{"text": history[sent-1].At("text")})
	}
	d.Restart(archiveIn(dir))
	expectHistory(t, bob, history)

	d.Admin().Do("DELETE", "/v1/admin/conversations/"+string(direct), nil)
	d.awaitNoRow("msg@", "msg$", "\x00chores")
	same(t, "the objects after a deletion", objectsIn(t, dir), nil)
}

func TestTheToolsKnowOfTheArchive(t *testing.T) {
	t.Parallel()
	d, dir := start(t, earlier(2*time.Hour), onDisk(t.TempDir())), t.TempDir()
	ann, bob, history := d.archive(dir)
	history[2] = ann.Do("PATCH", direct.path("/messages/3"), M{"text": "edited"})
	_, backup := d.Admin().Raw("GET", "/v1/admin/backup", nil)
	d.awaitArchived(sent - archived + 1)
	d.Stop()

	t.Run("a backup is whole without it", func(t *testing.T) {
		restored := start(t, restore(t, backup))
		expectHistory(t, restored.Bearer(bob.Token), history)
		restored.expectSound()
	})
	t.Run("a migration leaves it where it is", func(t *testing.T) {
		cluster, config := onCassandra(t), d.Config
		cluster(&config)
		config.Archive = ""
		copied, err := imserver.Migrate(t.Context(), config.Config, "", func(string, int) {})
		testenv.Must(t, err)
		same(t, "the archived buckets", copied.Archived, 2)
		expectHistory(t, start(t, cluster, archiveIn(dir)).Bearer(bob.Token), history)
	})

	for _, wrong := range []string{"", filepath.Join(dir, "mistyped")} {
		config := d.Config.Config
		config.Archive = wrong
		if _, err := imserver.Check(t.Context(), config, imserver.CheckOptions{}); err == nil || !strings.Contains(err.Error(), "--archive") {
			t.Fatalf("checking with the archive at %q gave %v", wrong, err)
		}
	}
	objects := objectsIn(t, dir)
	testenv.Must(t, os.Remove(objects[0]))
	testenv.Must(t, os.Truncate(objects[1], 100))
	left := d.check(imserver.CheckOptions{Repair: true}).Left
	if len(left) != 2 || !left[0].Lossy || !strings.Contains(left[0].What, "missing or damaged") {
		t.Fatalf("check found %+v", left)
	}
	same(t, "what is left", len(d.check(imserver.CheckOptions{Repair: true, AcceptLoss: true}).Left), 0)
	d.Restart()
	Expect(t, bob.Get(direct.path("/messages?after=1&limit=2")).At("items"), []M{{"system": M{"type": "lost"}}, {"text": "edited"}})
}

func TestABadArchiveIsRefused(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(file, nil, 0o600))
	for _, place := range []string{"gs://bucket", "s3://", file} {
		config := Config{Config: imserver.Config{Archive: place}}
		config.Listen = "127.0.0.1:0"
		if err := config.Refusal(t); err == nil || !strings.HasPrefix(err.Error(), "--archive: ") {
			t.Errorf("%s gave %v", place, err)
		}
	}
}

func bucketURL(s3 *minio.Client) string {
	return fmt.Sprintf("s3://%s:%s@%s/cold?endpoint=%s", testenv.S3Key, testenv.S3Secret, testenv.S3Bucket, s3.EndpointURL())
}

func objectsInBucket(t *testing.T, s3 *minio.Client) int {
	all := slices.Collect(s3.ListObjectsIter(t.Context(), testenv.S3Bucket, minio.ListObjectsOptions{Recursive: true}))
	return len(slices.DeleteFunc(all, func(object minio.ObjectInfo) bool { return strings.HasSuffix(object.Key, lock.Name) }))
}

// restartRefused restarts a server, and returns the option with which its log says to take over these flags' places.
func (d *deployment) restartRefused(flags []string, options ...Option) (takeOver Option) {
	d.t.Helper()
	logged, logs := observer.New(zap.ErrorLevel)
	d.Restart(append(options, func(c *Config) { c.Log = zap.New(logged) })...)
	var ids []string
	for _, flag := range flags {
		testenv.Eventually(d.t, "the refusal of "+flag, func() bool { return logs.FilterMessageSnippet(flag).Len() > 0 })
		advice := fmt.Sprint(logs.FilterMessageSnippet(flag).All()[0].ContextMap()["error"])
		_, id, advised := strings.Cut(advice, "--take-over ")
		if !advised {
			d.t.Fatalf("of %s, the log says: %s", flag, advice)
		}
		ids = append(ids, id)
	}
	return func(c *Config) { c.TakeOver = ids }
}

func restore(t *testing.T, backup []byte) Option {
	data := filepath.Join(t.TempDir(), "new")
	_, err := datadir.Restore(t.Context(), data, bytes.NewReader(backup), zap.NewNop())
	testenv.Must(t, err)
	return onDisk(data)
}

func TestACopyDeletesNothingUntilItTakesOver(t *testing.T) {
	t.Parallel()
	cold, uploads, both := t.TempDir(), t.TempDir(), []string{"--archive", "--files"}
	samePlaces := func(c *Config) { c.Archive, c.Files, c.Test.UnusedFileLife = cold, uploads, 100*time.Millisecond }
	live := start(t, earlier(2*time.Hour), onDisk(t.TempDir()), func(c *Config) { c.Files = uploads })
	ann, bob, history := live.archive(cold)
	ann.Post("/v1/files", "bytes")
	_, backup := live.Admin().Raw("GET", "/v1/admin/backup", nil)
	left := func() int { return len(objectsIn(t, cold)) + len(objectsIn(t, uploads)) }
	eraseAnn := func(d *deployment) {
		job := "/v1/admin/jobs/" + d.Admin().Do("DELETE", "/v1/admin/users/ann", nil).At("id").Str()
		testenv.Eventually(t, "the erasure", func() bool { return d.Admin().Get(job).At("state").Str() == "done" })
	}

	restored := start(t, restore(t, backup))
	restored.restartRefused(both, samePlaces)
	eraseAnn(restored)
	restored.Stop()
	same(t, "what a restored copy leaves", left(), 3)

	live.Stop()
	var to Config
	onDisk(t.TempDir())(&to)
	to.Files = uploads
	_, err := imserver.MigrateBetween(t.Context(), live.Config.Config, to.Config, nil)
	testenv.Must(t, err)
	migrated := start(t, onDisk(to.Data))
	takeOver := migrated.restartRefused(both, samePlaces)
	live.restartRefused(both)
	eraseAnn(live)
	same(t, "what a migration's source leaves", left(), 3)
	expectHistory(t, migrated.Bearer(bob.Token), history)

	eraseAnn(migrated)
	same(t, "what its target leaves", left(), 3)
	migrated.Restart(takeOver)
	testenv.Eventually(t, "the erased objects and upload to go", func() bool { return left() == 0 })
	live.restartRefused(both, takeOver) // which worked only once
}

func TestAnArchiveInABucket(t *testing.T) {
	t.Parallel()
	s3 := testenv.StartS3(t)
	d := start(t, earlier(2*time.Hour))
	ann, bob, history := d.archive(bucketURL(s3))
	history[0] = ann.Do("DELETE", direct.path("/messages/1"), nil)
	d.awaitArchived(sent - archived + 1)
	expectHistory(t, bob, history)
	same(t, "the objects", objectsInBucket(t, s3), 2)
	d.expectSound()
}

func TestARestoredServerSweepsTheObjectsThatItNoLongerKnows(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s3, dir := testenv.StartS3(t), t.TempDir()
	for place, count := range map[string]func() int{
		dir:           func() int { return len(objectsIn(t, dir)) },
		bucketURL(s3): func() int { return objectsInBucket(t, s3) },
	} {
		d := start(t, earlier(2*time.Hour))
		_, bob, history := d.archive(place)
		_, backup := d.Admin().Raw("GET", "/v1/admin/backup", nil)
		testenv.Eventually(t, "the bucket's lock", func() bool {
			_, err := s3.StatObject(t.Context(), testenv.S3Bucket, "cold/"+lock.Name, minio.StatObjectOptions{})
			return err == nil || place == dir
		})
		d.Stop()
		same(t, "the objects", count(), 2)

		logged, logs := observer.New(zap.InfoLevel)
		watched := func(c *Config) { c.Log = zap.New(logged) }
		unfilled := func(c *Config) { c.Archive, c.ArchiveAfter = place, 24*time.Hour }
		await := func(message string) {
			testenv.Eventually(t, message, func() bool { return logs.FilterMessageSnippet(message).Len() > 0 })
		}
		stranger := start(t)
		stranger.Restart(stranger.restartRefused([]string{"--archive"}, unfilled), watched)
		await("another deployment's")
		stranger.Stop()
		same(t, "the objects after a start on other data", count(), 2)

		restored := start(t, restore(t, backup))
		expectHistory(t, restored.Bearer(bob.Token), history)
		restored.Admin().Do("DELETE", "/v1/admin/users/ann", nil)
		restored.awaitNoRow("old n")
		restored.Restart(restored.restartRefused([]string{"--archive"}, unfilled), watched)
		await("from before a restore")
		same(t, "the objects after an erasure", count(), 0)
	}
}
