package testenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gocql/gocql"
)

// mostLeftovers is how many rows of earlier tests cost less to walk past than to truncate.
const mostLeftovers = 500

// Keyspace returns a name, for a keyspace or schema and its Redis keys, that no other test uses.
//
// Cassandra takes seconds to make tables, so a test gets a space of its own in a set that earlier ones have used. It
// has the set to itself, and nearly empty, since each walk of its rows reads all that the table holds.
func Keyspace(t testing.TB) string {
	t.Helper()
	tables := leaseTables(t)
	if os.Getenv(cassandraVariable) != "" {
		if err := dropLeftovers(tables); err != nil {
			t.Fatalf("empty the keyspace %s: %v", tables, err)
		}
	}
	name := tables + "." + strings.ToLower(rand.Text()[:16])
	t.Logf("keyspace %s", name)
	return name
}

// leaseTables takes the first keyspace that no test of any process has, until this one ends.
func leaseTables(t testing.TB) string {
	t.Helper()
	for n := 0; ; n++ {
		name := fmt.Sprint("imserver_test_", n)
		lock, err := os.OpenFile(filepath.Join(os.TempDir(), name+".lock"), os.O_CREATE, 0o644)
		if err != nil {
			t.Fatal(err)
		}
		if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			t.Cleanup(func() { _ = lock.Close() })
			return name
		}
		if _ = lock.Close(); !errors.Is(err, syscall.EWOULDBLOCK) {
			t.Fatal(err)
		}
	}
}

var cassandraSession = sync.OnceValues(func() (*gocql.Session, error) {
	config := gocql.NewCluster(os.Getenv(cassandraVariable))
	config.Timeout, config.ConnectTimeout, config.NumConns = time.Minute, time.Minute, 1
	config.Events.DisableSchemaEvents = true
	return config.CreateSession()
})

func dropLeftovers(keyspace string) error {
	session, err := cassandraSession()
	if err != nil {
		return err
	}
	rows := session.Query(fmt.Sprintf(`SELECT k FROM %s.rows LIMIT %d`, keyspace, mostLeftovers)).Iter()
	found, err := rows.NumRows(), rows.Close()
	if refusal, ok := errors.AsType[gocql.RequestError](err); ok && refusal.Code() == gocql.ErrCodeInvalid {
		return nil // the table has not been made yet
	}
	if err != nil || found < mostLeftovers {
		return err
	}
	return session.Query(fmt.Sprintf(`TRUNCATE %s.rows`, keyspace)).Exec()
}
