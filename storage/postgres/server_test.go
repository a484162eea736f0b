package postgres

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// ownServer is a PostgreSQL whose settings a test may change.
type ownServer struct {
	t            *testing.T
	dir, address string
}

func startServer(t *testing.T) ownServer {
	testenv.Postgres(t) // a sign that it is installed
	s := ownServer{t, t.TempDir(), testenv.FreeAddress(t)}
	t.Cleanup(func() { s.script("kill") })
	s.script("start")
	return s
}

func (s ownServer) script(verb string) {
	_, port, _ := net.SplitHostPort(s.address)
	command := exec.Command("../../scripts/postgres", verb, s.dir)
	command.Env = append(os.Environ(), "PORT="+port)
	if output, err := command.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, output)
	}
}

// as returns the options for a role, or for ROLE:PASSWORD.
func (s ownServer) as(role string) Options {
	return Options{URL: "postgres://" + role + "@" + s.address + "/imserver?sslmode=disable", Schema: "chat"}
}

// admin runs each statement as the superuser, and returns the first value of the last.
func (s ownServer) admin(statements ...string) (answer string) {
	conn, err := pgx.Connect(s.t.Context(), s.as("postgres").URL)
	testenv.Must(s.t, err)
	defer func() { testenv.Must(s.t, conn.Close(s.t.Context())) }()
	for _, statement := range statements {
		results, err := conn.PgConn().Exec(s.t.Context(), statement).ReadAll()
		if testenv.Must(s.t, err); len(results[0].Rows) > 0 {
			answer = string(results[0].Rows[0][0])
		}
	}
	return answer
}

func (s ownServer) set(name, value string) {
	s.admin("ALTER SYSTEM SET "+name+" = "+value, "SELECT pg_reload_conf()")
	testenv.Eventually(s.t, name+" to change", func() bool { return s.admin("SHOW "+name) == value })
}

func TestWhatIsWrongWithTheServerIsExplained(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	server.admin("CREATE ROLE app LOGIN PASSWORD 'right'")
	rules := "host all app all scram-sha-256\nhost all all all trust\n"
	testenv.Must(t, os.WriteFile(filepath.Join(server.dir, "data", "pg_hba.conf"), []byte(rules), 0o600))
	server.set("fsync", "off")
	o := server.as("app:right")
	refused(t, server.as("app:secret"), "refused the role or the password")
	refused(t, o, "set fsync = on")
	o.AllowUnsynced = true
	refused(t, o, "must own the schema")
	server.admin("CREATE SCHEMA chat AUTHORIZATION app")
	s := open(t, o)
	if !strings.Contains(s.SyncWarning(), "fsync is off") {
		t.Errorf("the warning is %q", s.SyncWarning())
	}

	j := claim(t, s, 0)
	server.admin("REVOKE INSERT ON chat.rows FROM app")
	expectError(t, put(t.Context(), j, "refused"), timeline.ErrRefused)
	server.admin("GRANT INSERT ON chat.rows TO app")
	testenv.Must(t, put(t.Context(), j, "allowed"))

	server.set("default_transaction_read_only", "on")
	refused(t, o, "is read-only")
	expectError(t, put(t.Context(), j, "refused"), timeline.ErrRefused)
	server.set("default_transaction_read_only", "off")
	if got := get(t, s); got != "allowed" {
		t.Errorf("the row holds %q", got)
	}
	testenv.Must(t, put(t.Context(), j, "kept"))

	server.script("kill")
	server.script("start")
	testenv.Eventually(t, "a read", func() bool { _, err := s.Get(t.Context(), row); return err == nil })
	if testenv.Must(t, claim(t, s, 0).Commit(t.Context(), nil)); get(t, s) != "kept" {
		t.Errorf("after a crash the row holds %q", get(t, s))
	}
}

func TestThroughPgBouncerInTransactionMode(t *testing.T) {
	t.Parallel()
	o := options(t)
	o.URL = testenv.PgBouncer(t)
	s := open(t, o)
	var beside sync.WaitGroup
	defer beside.Wait()
	for node := range 3 {
		beside.Go(func() {
			for range 30 {
				err := s.Announce(t.Context(), fmt.Sprint(node), []byte("here"), 0)
				if _, other := s.Announced(t.Context()); err != nil || other != nil {
					t.Error(err, other)
				}
			}
		})
	}
	storetest.Run(t, s)
}
