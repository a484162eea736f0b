// Package testenv finds the real services and programs that tests need.
//
// A test that asks for one is skipped under -short. It is also skipped when the
// thing is missing, unless CI=true, where it fails. "make test" provides them all.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const cassandraVariable = "IMSERVER_TEST_CASSANDRA"

// Cassandra returns the host:port of a Cassandra node that other tests share.
func Cassandra(t testing.TB) string {
	t.Helper()
	return service(t, "Cassandra", cassandraVariable)
}

// Postgres returns the URL of a PostgreSQL database that other tests share. Its role is no superuser.
func Postgres(t testing.TB) string {
	t.Helper()
	return service(t, "PostgreSQL", "IMSERVER_TEST_POSTGRES")
}

// Redis returns the URL of a Redis server that other tests share.
func Redis(t testing.TB) string {
	t.Helper()
	return service(t, "Redis", "IMSERVER_TEST_REDIS")
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	require(t, err == nil, name+" on PATH")
	return path
}

// Slow skips a test under -short, for one that waits out a real timer or makes much data.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("slow, and -short is set")
	}
}

func service(t testing.TB, name, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	require(t, address != "", name+" ("+variable+")")
	return address
}

func require(t testing.TB, present bool, what string) {
	t.Helper()
	switch {
	case testing.Short():
		t.Skipf("needs %s, and -short is set", what)
	case present:
	case os.Getenv("CI") == "true":
		t.Fatalf("needs %s, and nothing may be skipped with CI=true", what)
	default:
		if err := listSkipped(t.Name() + ": needs " + what); err != nil {
			t.Error(err)
		}
		t.Skipf("needs %s", what)
	}
}

// listSkipped adds a line to the list that scripts/test prints, since go test hides skips without -v.
func listSkipped(line string) error {
	path := os.Getenv("IMSERVER_TEST_SKIPPED")
	if path == "" {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line)
	return errors.Join(err, f.Close())
}
