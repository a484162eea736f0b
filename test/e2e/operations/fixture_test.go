package operations

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/gocql/gocql"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// A fixture is a zip of what one version stored, which every later version must open. Never change one.
//
//	data/          an embedded server's directory    embedded.json    what it showed
//	backup         a backup of it
//	cassandra.cql  a keyspace, a statement a line    cassandra.json   what it showed
//	postgres.sql   a schema, from format 3 on        postgres.json    what it showed
var newFixture = flag.String("new-fixture", "", "write testdata/`NAME`.zip from this version")

const fixtureKeyspace = "imserver_fixture"

func keptForEver(c *Config) { c.SyncRetention, c.AuditRetention = math.MaxInt64, math.MaxInt64 }

// soonAfter keeps a server from doubting its clock, however old a fixture grows.
func soonAfter(t *testing.T, fixture fs.FS) Option {
	info, err := fs.Stat(fixture, "data/store/LOCK")
	testenv.Must(t, err)
	return func(c *Config) { c.Test.ClockBehind = max(0, time.Since(info.ModTime())-90*24*time.Hour) }
}

func TestEveryFixtureOpens(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	names, _ := filepath.Glob("testdata/*.zip")
	if len(names) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, name := range names {
		packed, err := os.ReadFile(name)
		testenv.Must(t, err)
		fixture, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
		testenv.Must(t, err)
		t.Run(filepath.Base(name)+"/embedded", func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, fixture))
			expectAsStored(t, Start(t, onDisk(filepath.Join(dir, "data")), keptForEver, soonAfter(t, fixture)), shownIn(t, fixture, "embedded.json"))
		})
		t.Run(filepath.Base(name)+"/backup", func(t *testing.T) {
			t.Parallel()
			s, want := restored(t, entry(t, fixture, "backup"), keptForEver, soonAfter(t, fixture)), shownIn(t, fixture, "embedded.json")
			want.expectIn(t, s)
			want.expectUploadIn(t, s)
			want.expectUnshown(t, s)
		})
		if script, err := fs.ReadFile(fixture, "postgres.sql"); err == nil {
			t.Run(filepath.Base(name)+"/postgres", func(t *testing.T) {
				t.Parallel()
				s := Start(t, OnPostgres(t), keptForEver, soonAfter(t, fixture), loadSchema(t, string(script)))
				expectAsStored(t, s, shownIn(t, fixture, "postgres.json"))
			})
		}
		t.Run(filepath.Base(name)+"/cassandra", func(t *testing.T) {
			t.Parallel()
			s := Start(t, onCassandra(t), keptForEver, soonAfter(t, fixture), loadKeyspace(t, string(entry(t, fixture, "cassandra.cql"))))
			expectAsStored(t, s, shownIn(t, fixture, "cassandra.json"))
		})
	}
}

func entry(t *testing.T, fixture fs.FS, name string) []byte {
	content, err := fs.ReadFile(fixture, name)
	testenv.Must(t, err)
	return content
}

func shownIn(t *testing.T, fixture fs.FS, name string) sample {
	var stored struct {
		Shown  map[string]map[string]json.RawMessage
		Upload string
		Whole  bool
	}
	testenv.Must(t, json.Unmarshal(entry(t, fixture, name), &stored))
	want := sample{map[string]map[string]Value{}, stored.Upload, stored.Whole}
	for user, answers := range stored.Shown {
		want.Shown[user] = map[string]Value{}
		for path, answer := range answers {
			want.Shown[user][path] = Parse(t, answer)
			if strings.HasPrefix(path, "/v1/feeds/") {
				useFeedCursors(t, want.Shown[user], path)
			}
		}
	}
	return want
}

// useFeedCursors lets a later version spell a feed's cursors otherwise, and expects it to take the stored ones.
func useFeedCursors(t *testing.T, shown map[string]Value, path string) {
	page, plain := shown[path], !strings.Contains(path, "?")
	same := func(fields M) Value {
		text, err := json.Marshal(fields)
		testenv.Must(t, err)
		return Parse(t, text)
	}
	shown[path] = same(M{"items": page.At("items"), "has_more": page.At("has_more"), "users": page.At("users")})
	if plain { // which is the whole feed
		shown[path+"/new?since="+page.At("head").Str()] = same(M{"count": 0})
		shown[path+"?cursor="+page.At("next_cursor").Str()] = same(M{"items": []M{}, "has_more": false})
	}
}

func expectAsStored(t *testing.T, s *Server, want sample) {
	want.expectIn(t, s)
	expectStrandedDelivered(t, s)
	want.expectUnshown(t, s)
	deleteByHand(t, s, named(event(direct, "msg", 6))) // for the old audit log to put back
	expectSound(t, runCheck(t, s, repair.Options{Repair: true}))
	s.Restart()
	want.expectIn(t, s)
	expectWritable(t, s)
}

func connect(t *testing.T) *gocql.Session {
	config := gocql.NewCluster(testenv.Cassandra(t))
	config.Timeout, config.ConnectTimeout, config.ProtoVersion, config.DisableInitialHostLookup = time.Minute, time.Minute, 4, true
	session, err := config.CreateSession()
	testenv.Must(t, err)
	t.Cleanup(session.Close)
	return session
}

func newKeyspace(t *testing.T, session *gocql.Session) (name string, _ Option) {
	name = fixtureKeyspace + "_" + strings.ToLower(rand.Text()[:8])
	t.Cleanup(func() { testenv.Must(t, session.Query("DROP KEYSPACE IF EXISTS "+name).Exec()) })
	return name, func(c *Config) { c.Cluster.Keyspace = name }
}

func loadKeyspace(t *testing.T, script string) Option {
	session := connect(t)
	name, use := newKeyspace(t, session)
	var inserts errgroup.Group
	inserts.SetLimit(32)
	for statement := range strings.Lines(strings.ReplaceAll(script, fixtureKeyspace, name)) {
		if strings.HasPrefix(statement, "INSERT") {
			inserts.Go(session.Query(statement).Exec)
		} else {
			testenv.Must(t, session.Query(statement).Exec())
		}
	}
	testenv.Must(t, inserts.Wait())
	return use
}

func dumpKeyspace(t *testing.T, session *gocql.Session, name string) []byte {
	var script bytes.Buffer
	parts, err := session.Query("DESCRIBE KEYSPACE " + name).Iter().SliceMap()
	testenv.Must(t, err)
	for _, part := range parts {
		// A table's options are Cassandra's own, and differ between its versions.
		statement, _, _ := strings.Cut(fmt.Sprint(part["create_statement"]), "\n) WITH")
		if part["type"] != "table" {
			fmt.Fprintln(&script, statement)
			continue
		}
		fmt.Fprintln(&script, strings.Join(strings.Fields(statement), " "), ")")
		table := fmt.Sprint(name, ".", part["name"])
		rows := session.Query("SELECT JSON * FROM " + table).Iter()
		for row := ""; rows.Scan(&row); {
			fmt.Fprintf(&script, "INSERT INTO %s JSON '%s'\n", table, row)
		}
		testenv.Must(t, rows.Close())
	}
	return bytes.ReplaceAll(script.Bytes(), []byte(name), []byte(fixtureKeyspace))
}

// loadSchema fills the schema that OnPostgres has named.
func loadSchema(t *testing.T, script string) Option {
	return func(c *Config) {
		_, err := connectTo(t, *c).Exec(t.Context(), strings.ReplaceAll(script, "@", schemaOf(*c)))
		testenv.Must(t, err)
	}
}

func schemaOf(c Config) string { return pgx.Identifier{c.Cluster.Keyspace}.Sanitize() }

func connectTo(t *testing.T, c Config) *pgx.Conn {
	conn, err := pgx.Connect(t.Context(), c.Cluster.Postgres)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// dumpSchema returns the statements that made a schema, and its rows. @ stands for its name.
func dumpSchema(t *testing.T, c Config) []byte {
	script, err := os.ReadFile("../../../storage/postgres/schema.sql")
	testenv.Must(t, err)
	script = append([]byte("CREATE SCHEMA @;\n"), script...)
	conn := connectTo(t, c)
	for _, table := range []string{"settings", "journal", "nodes", "rows"} {
		var rows string
		testenv.Must(t, conn.QueryRow(t.Context(), fmt.Sprintf("SELECT coalesce(json_agg(t), '[]')::text FROM %s.%s t", schemaOf(c), table)).Scan(&rows))
		script = fmt.Appendf(script, "INSERT INTO @.%s SELECT * FROM json_populate_recordset(NULL::@.%[1]s, '%s');\n", table, rows)
	}
	return script
}

func TestWriteFixture(t *testing.T) {
	if *newFixture == "" {
		t.Skip("-new-fixture is not given")
	}
	files := fstest.MapFS{}
	keep := func(name string, content []byte, err error) {
		testenv.Must(t, err)
		files[name] = &fstest.MapFile{Data: content, Mode: 0o600}
	}
	dir := t.TempDir()
	embedded := Start(t, onDisk(filepath.Join(dir, "data")), keptForEver)
	shown, err := json.Marshal(addWholeSample(t, embedded))
	keep("embedded.json", shown, err)
	keep("backup", download(t, embedded), nil)
	strand(embedded)

	session := connect(t)
	keyspace, use := newKeyspace(t, session)
	clustered := Start(t, onCassandra(t), use, keptForEver)
	shown, err = json.Marshal(addWholeSample(t, clustered))
	keep("cassandra.json", shown, err)
	strand(clustered)
	keep("cassandra.cql", dumpKeyspace(t, session, keyspace), nil)

	alone := Start(t, OnPostgres(t), keptForEver, func(c *Config) { c.Files = t.TempDir() })
	shown, err = json.Marshal(addWholeSample(t, alone))
	keep("postgres.json", shown, err)
	strand(alone)
	keep("postgres.sql", dumpSchema(t, alone.Config), nil)

	testenv.Must(t, os.MkdirAll("testdata", 0o755))
	out, err := os.OpenFile(filepath.Join("testdata", *newFixture+".zip"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	testenv.Must(t, err)
	archive := zip.NewWriter(out)
	testenv.Must(t, errors.Join(archive.AddFS(files), archive.AddFS(os.DirFS(dir)), archive.Close(), out.Close()))
}
