package postgres

import (
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
)

func options(t testing.TB) Options {
	return Options{URL: testenv.Postgres(t), Schema: testenv.Keyspace(t), Shards: 4}
}

func open(t testing.TB, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

func TestStore(t *testing.T) {
	t.Parallel()
	s := open(t, options(t))
	storetest.Run(t, s)
	testenv.Must(t, s.Announce(t.Context(), "a", []byte("x"), 0))
}
