package testenv

import (
	"os"
	"path"
	"sync"
	"testing"
)

// long is true under "make test-long", which runs everything at full size on every store.
var long = os.Getenv("IMSERVER_TEST_LONG") == "true"

// onEveryStore holds the names of the tests that have called OnEveryStore.
var onEveryStore sync.Map

// Long leaves a test to "make test-long". That is by choice, so it is not listed as a skip, nor refused with CI=true.
func Long(t testing.TB) {
	t.Helper()
	if !long {
		t.Skip("left to make test-long")
	}
}

// Size is the size of an input: the usual one, or the full one under "make test-long".
func Size(usual, full int) int {
	if long {
		return full
	}
	return usual
}

// LongVariant is Long for a subtest that repeats its parent on PostgreSQL or Cassandra, unless the parent
// has called OnEveryStore.
func LongVariant(t testing.TB) {
	t.Helper()
	if _, wanted := onEveryStore.Load(path.Dir(t.Name())); !wanted {
		Long(t)
	}
}

// OnEveryStore has "make test" run a test's variants on PostgreSQL and Cassandra too. Those cost ten times
// what the embedded one does, so each feature marks only a broad test or two.
func OnEveryStore(t testing.TB) { onEveryStore.Store(t.Name(), true) }
