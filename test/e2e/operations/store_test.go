package operations

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/timeline"

	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/storage/pebble"
	"github.com/imserver/imserver/storage/postgres"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func onDisk(dir string) Option { return func(c *Config) { c.Data, c.Test.FS = dir, nil } }

// onCassandra is one node, on tables apart from the other tests', since the tools read whole tables.
func onCassandra(t *testing.T) Option {
	clustered, uploads := Clustered(t), t.TempDir()
	return func(c *Config) {
		clustered(c)
		c.Files = uploads
		c.Cluster.Keyspace, c.Cluster.Listen = strings.Replace(c.Cluster.Keyspace, ".", "_tools.", 1), ""
	}
}

func eachStore(t *testing.T, test func(*testing.T, *Server), options ...Option) {
	t.Parallel()
	for name, store := range map[string]func(*testing.T) Option{
		"embedded": func(*testing.T) Option { return func(*Config) {} }, "cassandra": onCassandra,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, Start(t, append([]Option{store(t)}, options...)...))
		})
	}
}

type closingStore interface {
	timeline.Store
	Close() error
}

// withStore opens a stopped server's store, as an operator with a database shell would.
func withStore(t *testing.T, c Config, use func(timeline.Store)) {
	t.Helper()
	var store closingStore
	var err error
	if c.Cluster.Postgres != "" {
		store, err = postgres.Open(t.Context(), postgres.Options{URL: c.Cluster.Postgres, Schema: c.Cluster.Keyspace, Log: zap.NewNop()})
	} else if len(c.Cluster.Cassandra) > 0 {
		store, err = cassandra.Open(t.Context(), cassandra.Options{Hosts: c.Cluster.Cassandra, Keyspace: c.Cluster.Keyspace, Shards: c.Cluster.Shards, Log: zap.NewNop()})
	} else {
		dir := filepath.Join(strings.TrimPrefix(c.Data, datadir.InMemory), "store")
		store, err = pebble.Open(pebble.Options{Dir: dir, FS: c.Test.FS, Shards: c.Test.Shards, Log: zap.NewNop()})
	}
	testenv.Must(t, err)
	defer func() { testenv.Must(t, store.Close()) }()
	use(store)
}

func rowsOf(t *testing.T, store timeline.Store, matches func(timeline.Key) bool) (rows []timeline.Write) {
	t.Helper()
	testenv.Must(t, store.Walk(t.Context(), "", func(key timeline.Key, value []byte) error {
		if matches(key) {
			rows = append(rows, timeline.Write{Key: key, Value: value})
		}
		return nil
	}))
	return rows
}

// storedRows returns every key and value as one text. A cluster may be running meanwhile.
func storedRows(t *testing.T, c Config) string {
	var all strings.Builder
	withStore(t, c, func(store timeline.Store) {
		for _, row := range rowsOf(t, store, func(timeline.Key) bool { return true }) {
			all.WriteString(string(row.Key.Partition) + " " + row.Key.Row + " " + string(row.Value))
		}
	})
	return all.String()
}

func write(t *testing.T, store timeline.Store, writes ...timeline.Write) {
	t.Helper()
	byShard := map[int][]timeline.Write{}
	for _, w := range writes {
		shard := w.Key.Partition.Slot().Shard(store.Sharding().Shards)
		byShard[shard] = append(byShard[shard], w)
	}
	for shard, own := range byShard {
		journal, err := store.Claim(t.Context(), shard)
		testenv.Must(t, err)
		testenv.Must(t, journal.Commit(t.Context(), own))
	}
}

// deleteByHand stops the server and deletes rows behind its back.
func deleteByHand(t *testing.T, s *Server, matches func(timeline.Key) bool) (deleted int) {
	t.Helper()
	s.Stop()
	withStore(t, s.Config, func(store timeline.Store) {
		rows := rowsOf(t, store, matches)
		for i := range rows {
			rows[i].Value = nil
		}
		write(t, store, rows...)
		deleted = len(rows)
	})
	if deleted == 0 {
		t.Fatal("no row matched")
	}
	return deleted
}

// named matches the rows whose partition and row hold any of these parts.
func named(parts ...string) func(timeline.Key) bool {
	return func(key timeline.Key) bool {
		for _, part := range parts {
			if strings.Contains(string(key.Partition[2:])+" "+key.Row, part) {
				return true
			}
		}
		return false
	}
}

func event(owner, name string, seq uint64) string {
	return owner + " " + name + "@" + timeline.ID(seq).Row()
}
