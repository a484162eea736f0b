package testenv

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
)

// PgBouncer runs one in transaction mode until the test ends, and returns the URL of Postgres through it.
// It takes its two sessions in turn and resets each after every transaction, so nothing can be kept in one.
func PgBouncer(t testing.TB) string {
	t.Helper()
	program, dir, address := Program(t, "pgbouncer"), t.TempDir(), FreeAddress(t)
	direct, err := pgx.ParseConfig(Postgres(t))
	Must(t, err)
	_, port, _ := net.SplitHostPort(address)
	settings := fmt.Sprintf(`[databases]
* = host=%s port=%d user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
server_reset_query_always = 1
`, direct.Host, direct.Port, direct.User, cmp.Or(direct.Password, "none"), port)
	if os.Geteuid() == 0 {
		settings += "user = nobody\n"
	}
	Must(t, os.WriteFile(filepath.Join(dir, "pgbouncer.ini"), []byte(settings), 0o600))
	pooler := exec.CommandContext(t.Context(), program, filepath.Join(dir, "pgbouncer.ini"))
	Must(t, pooler.Start())
	t.Cleanup(func() { _ = pooler.Wait() }) // it reports the signal
	Eventually(t, "PgBouncer to listen", func() bool { conn, err := net.Dial("tcp", address); return err == nil && conn.Close() == nil })
	return (&url.URL{Scheme: "postgres", User: url.User(direct.User), Host: address, Path: direct.Database, RawQuery: "sslmode=disable"}).String()
}
