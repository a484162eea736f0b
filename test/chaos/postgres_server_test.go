//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	osuser "os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver/test/testenv"
)

// database is a PostgreSQL server of one test's own, across its restarts and whatever is put in its directory.
type database struct {
	t       testing.TB
	address string
	home    string              // holds its data and its log
	owner   *syscall.Credential // nil unless the test runs as root, as PostgreSQL will not
	process *exec.Cmd
}

func newDatabase(t testing.TB) *database {
	home, err := os.MkdirTemp("", "chaos-postgres") // the owner could not enter t.TempDir
	testenv.Must(t, err)
	db := &database{t: t, address: testenv.FreeAddress(t), home: home}
	if os.Geteuid() == 0 {
		nobody, err := osuser.Lookup("nobody")
		testenv.Must(t, err)
		id, err := strconv.Atoi(nobody.Uid)
		testenv.Must(t, err)
		db.owner = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		testenv.Must(t, os.Chown(home, id, id))
	}
	t.Cleanup(func() {
		db.kill()
		if log, err := os.ReadFile(filepath.Join(home, "log")); err == nil && t.Failed() {
			t.Logf("the end of the log of PostgreSQL at %s:\n%s", db.address, log[max(0, len(log)-2000):])
		}
		testenv.Must(t, os.RemoveAll(home))
	})
	return db
}

// create starts a primary, whose role imserver owns a database of that name and is no superuser.
func (db *database) create(settings ...string) {
	db.run("initdb", "--no-sync", "--auth", "trust", "--username", "postgres", "--locale", "C", db.data())
	db.start(settings...)
	db.query("CREATE ROLE imserver LOGIN")
	db.query("CREATE DATABASE imserver OWNER imserver")
}

func (db *database) data() string { return filepath.Join(db.home, "data") }

func urlOf(hosts ...*database) string {
	var addresses []string
	for _, db := range hosts {
		addresses = append(addresses, db.address)
	}
	return "postgres://imserver@" + strings.Join(addresses, ",") + "/imserver"
}

func (db *database) command(program string, arguments ...string) *exec.Cmd {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + program); len(debian) > 0 {
		program = debian[len(debian)-1]
	}
	command := exec.Command(testenv.Program(db.t, program), arguments...)
	command.Dir, command.SysProcAttr = db.home, &syscall.SysProcAttr{Credential: db.owner}
	return command
}

func (db *database) run(program string, arguments ...string) {
	if output, err := db.command(program, arguments...).CombinedOutput(); err != nil {
		db.t.Fatalf("%s: %v: %s", program, err, output)
	}
}

// start returns once it takes connections.
func (db *database) start(settings ...string) {
	host, port, _ := net.SplitHostPort(db.address)
	arguments := []string{"-D", db.data(), "-h", host, "-p", port, "-k", ""}
	for _, setting := range settings {
		arguments = append(arguments, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(db.home, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	testenv.Must(db.t, err)
	db.process = db.command("postgres", arguments...)
	db.process.Stderr = log
	testenv.Must(db.t, db.process.Start())
	testenv.Must(db.t, log.Close())
	db.await("SELECT true")
}

// kill ends all of its processes with no checkpoint, and nothing flushed or sent. SIGKILL would reach only the first.
func (db *database) kill() {
	if db.process != nil && db.process.Process != nil {
		testenv.Must(db.t, db.process.Process.Signal(syscall.SIGQUIT))
		_ = db.process.Wait() // it only reports the signal
	}
	db.process = nil
}

func (db *database) try(sql string) (answer string, _ error) {
	ctx, cancel := context.WithTimeout(db.t.Context(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, "postgres://postgres@"+db.address)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err == nil && len(results[0].Rows) > 0 {
		answer = string(results[0].Rows[0][0])
	}
	return answer, err
}

// query runs a statement as the superuser, and returns its first value as text.
func (db *database) query(sql string) string {
	answer, err := db.try(sql)
	testenv.Must(db.t, err)
	return answer
}

func (db *database) await(condition string) {
	eventually(db.t, condition, func() bool { answer, _ := db.try(condition); return answer == "t" })
}

// copyOf replaces the data with a base backup.
func (db *database) copyOf(primary *database, options ...string) {
	testenv.Must(db.t, os.RemoveAll(db.data()))
	db.run("pg_basebackup", append(options, "--dbname", "postgres://postgres@"+primary.address, "--pgdata", db.data(), "--checkpoint", "fast", "--no-sync")...)
}

// follow makes it a new standby.
func (db *database) follow(primary *database) {
	db.copyOf(primary, "--write-recovery-conf")
	db.start("wal_retrieve_retry_interval=100ms")
}

func (db *database) set(name, value string) {
	db.query(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	db.query("SELECT pg_reload_conf()")
}

// promote waits for no standby afterwards, since there is none.
func (db *database) promote() {
	db.set("synchronous_standby_names", "")
	db.query("SELECT pg_promote()")
}
