package cassandra

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/gocql/gocql"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// version is that of all that is stored: the tables here, and every record in them.
const version = timeline.Format

// speculation bounds how long a read waits for a silent replica. Cassandra's own bound is its 99th percentile,
// which is seconds on a table that is new, or seldom read, or has just had a stall.
const speculation = `speculative_retry = 'MIN(99p,100ms)'`

// tables are made in order, so where the last one exists they all do.
var tables = [...]struct{ name, columns, options string }{
	{"rows", "p blob, k blob, v blob, PRIMARY KEY (p, k)", ""},
	{"journal", "space text, shard int, writer text, stamp bigint, entry blob, PRIMARY KEY ((space, shard))",
		" AND compaction = {'class': 'LeveledCompactionStrategy'}"},
	{"nodes", "space text, id text, record blob, PRIMARY KEY (space, id)", " AND gc_grace_seconds = 0"},
	{"settings", "space text PRIMARY KEY, version int, shards int", ""},
}

// settings are what the data was made with.
type settings struct{ format, shards int }

// prepare makes what is missing, and returns the number of shards that the data was made with.
// Any number of nodes may run it at once.
func (s *Store) prepare(ctx context.Context, o Options, keyspace string) (shards int, _ error) {
	config := o.config()
	config.Timeout, config.NumConns = schemaTimeout, 1
	policy := newCoordinators(config.PoolConfig.HostSelectionPolicy, o.Log)
	config.PoolConfig.HostSelectionPolicy = policy
	session, err := config.CreateSession()
	if err != nil {
		return 0, err
	}
	defer session.Close()

	nodes, err := askRing(ctx, session, policy)
	if err != nil {
		return 0, err
	}
	if s.syncWarning, err = nodes.checkSync(o); err != nil {
		return 0, err
	}
	if s.syncWarning != "" {
		o.Log.Warn("Cassandra may acknowledge a write before it is on disk", zap.String("why", s.syncWarning))
	}
	wanted := o.replicas(nodes.sizes)
	stored, err := s.loadSettings(ctx, session, o, keyspace, wanted)
	for began := time.Now(); schemaInTransit(err) && time.Since(began) < schemaTimeout && clock.Sleep(ctx, time.Second); {
		stored, err = s.loadSettings(ctx, session, o, keyspace, wanted)
	}
	if _, tooFew := errors.AsType[*gocql.RequestErrUnavailable](err); tooFew {
		return 0, fmt.Errorf("too few Cassandra nodes are up for the keyspace's replication: %w", err)
	}
	if err != nil {
		return 0, err
	}
	if _, err := timeline.ParseFormat("it", strconv.Itoa(stored.format)); err != nil {
		return 0, err
	}
	replicas, err := s.countReplicas(ctx, session, keyspace, o)
	s.replicated = replicas != 1
	if err == nil && replicas < slices.Max(slices.Collect(maps.Values(wanted))) {
		o.Log.Warn("the keyspace was made with fewer replicas than a new one would get; only ALTER KEYSPACE changes that", zap.Int("replicas", replicas))
	}
	return stored.shards, err
}

func (s *Store) loadSettings(ctx context.Context, session *gocql.Session, o Options, keyspace string, replicas map[string]int) (stored settings, err error) {
	query := session.Query(`SELECT version, shards FROM "`+keyspace+`".settings WHERE space = ?`, s.space)
	err = query.WithContext(ctx).Scan(&stored.format, &stored.shards)
	noTables := hasCode(err, gocql.ErrCodeInvalid)
	if o.MustExist && (noTables || errors.Is(err, gocql.ErrNotFound)) {
		return stored, errors.New("it holds no imserver's data")
	}
	if noTables {
		err = cmp.Or(s.createTables(ctx, session, keyspace, replicas), gocql.ErrNotFound)
	}
	if !errors.Is(err, gocql.ErrNotFound) {
		return stored, err
	}
	_, err = s.swap(ctx, session.Query(`INSERT INTO "`+keyspace+`".settings (space, version, shards) VALUES (?, ?, ?) IF NOT EXISTS`,
		s.space, version, cmp.Or(o.Shards, journal.DefaultShards)))
	if err == nil {
		err = s.selectRow(ctx, query, &stored.format, &stored.shards)
	}
	return stored, err
}

// schemaInTransit reports whether err may come from a Cassandra node that has not yet heard of a table
// which another imserver has just made.
func schemaInTransit(err error) bool {
	return hasCode(err, gocql.ErrCodeInvalid, gocql.ErrCodeReadFailure, gocql.ErrCodeWriteFailure,
		gocql.ErrCodeReadTimeout, gocql.ErrCodeWriteTimeout, gocql.ErrCodeCASWriteUnknown)
}

func hasCode(err error, codes ...int) bool {
	refusal, ok := errors.AsType[gocql.RequestError](err)
	return ok && slices.Contains(codes, refusal.Code())
}

func (s *Store) createTables(ctx context.Context, session *gocql.Session, keyspace string, replicas map[string]int) error {
	statements := []string{fmt.Sprintf(`CREATE KEYSPACE IF NOT EXISTS "%s" WITH replication = %s`, keyspace, replicationOf(replicas))}
	for _, table := range tables {
		// Two coordinators that made the same table at once would each give it an ID of its own.
		sum := sha256.Sum256([]byte(keyspace + "." + table.name))
		statements = append(statements, fmt.Sprintf(`CREATE TABLE IF NOT EXISTS "%s".%s (%s) WITH ID = %s AND %s%s`,
			keyspace, table.name, table.columns, gocql.UUID(sum[:16]), speculation, table.options))
	}
	for _, statement := range statements {
		if err := s.exec(ctx, session.Query(statement)); err != nil {
			return fmt.Errorf("create the schema: %w", err)
		}
	}
	return nil
}

// Format reads the keyspace's stored format, and refuses one that is too new.
func (s *Store) Format(ctx context.Context) (stored int, _ error) {
	if err := s.selectRow(ctx, s.session.Query(`SELECT version FROM settings WHERE space = ?`, s.space), &stored); err != nil {
		return 0, fmt.Errorf("read the stored format: %w", err)
	}
	return timeline.ParseFormat("the keyspace", strconv.Itoa(stored))
}

// RaiseFormat records that the keyspace is in this version's format, unless it has left the format from.
func (s *Store) RaiseFormat(ctx context.Context, from int) error {
	raise := s.session.Query(`UPDATE settings SET version = ? WHERE space = ? IF version = ?`, version, s.space, from)
	if _, err := s.swap(ctx, raise); err != nil {
		return fmt.Errorf("raise the stored format: %w", err)
	}
	return nil
}
