// Package postgres is a store in a schema of a PostgreSQL database, for one node or several. A commit is one
// transaction, which checks its writer's fence and writes its rows.
//
// Each request is one round trip and leaves nothing in its session, so a pooler in transaction mode can carry it.
// The frequent ones call functions, since PostgreSQL keeps their plans where a pooler would lose a prepared statement.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

const (
	// requestTimeout is how long a server that has gone silent can hold a request.
	requestTimeout = 5 * time.Second
	connectTimeout = 3 * time.Second
	// defaultConnections is both pools together, unless the URL has pool_max_conns.
	defaultConnections = 12
)

// Options say where the store is.
type Options struct {
	// URL is libpq's. Of several hosts, the one that takes writes is used.
	URL string
	// Schema holds the tables.
	Schema string
	// Shards applies to new data. It is 16 unless set.
	Shards int
	// AllowUnsynced accepts a server with fsync off.
	AllowUnsynced bool
	// MustExist refuses to make the tables, for a tool that would otherwise report on a misspelt schema.
	MustExist bool
	Log       *zap.Logger
}

// Store implements timeline.Store and cluster.Registry.
type Store struct {
	// All are fixed once Open returns. Writes have a pool of their own, so that no crowd of readers holds up a commit.
	reads, writes *pgxpool.Pool
	schema        string // quoted
	journals      *journal.Journals
	syncWarning   string
	log           *zap.Logger
}

var schemaPattern = regexp.MustCompile(`^[a-z][a-z0-9_.]{0,62}$`)

// Open connects to PostgreSQL, and makes the schema and its tables if there are none.
func Open(ctx context.Context, o Options) (*Store, error) {
	if !schemaPattern.MatchString(o.Schema) {
		return nil, fmt.Errorf("postgres: keyspace %q must be up to 63 of a-z, 0-9, _ and ., starting with a letter", o.Schema)
	}
	if o.Shards < 0 || o.Shards > timeline.Slots {
		return nil, fmt.Errorf("postgres: the number of shards must be from 1 to %d", timeline.Slots)
	}
	s := &Store{schema: pgx.Identifier{o.Schema}.Sanitize(), log: cmp.Or(o.Log, zap.NewNop())}
	if err := s.openPools(o.URL); err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if err := s.prepare(ctx, o); err != nil {
		return nil, errors.Join(fmt.Errorf("postgres: schema %s: %w", o.Schema, err), s.Close())
	}
	return s, nil
}

func (s *Store) openPools(url string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return err
	}
	connections := config.MaxConns
	if !strings.Contains(url, "pool_max_conns") {
		connections = defaultConnections
	} else if connections < 2 {
		return errors.New("pool_max_conns must be at least 2")
	}
	config.PingTimeout = time.Second
	c := config.ConnConfig
	c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, connectTimeout)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "imserver")

	forWrites := config.Copy()
	forWrites.MaxConns = max(connections/3, 1)
	config.MaxConns = connections - forWrites.MaxConns
	if s.reads, err = pgxpool.NewWithConfig(context.Background(), config); err == nil {
		s.writes, err = pgxpool.NewWithConfig(context.Background(), forWrites)
	}
	return err
}

// Pool returns the connections that reads use, for a search engine in the same database. The store closes them.
func (s *Store) Pool() *pgxpool.Pool { return s.reads }

// Schema returns the schema's name, quoted for SQL.
func (s *Store) Schema() string { return s.schema }

// SyncWarning says why an acknowledged write may not be on disk, as far as was known at the start, or is empty.
func (s *Store) SyncWarning() string { return s.syncWarning }

// Local implements timeline.Store.
func (s *Store) Local() bool { return false }

// Atomic implements timeline.Store.
func (s *Store) Atomic() bool { return true }

// Spill implements timeline.Store. PostgreSQL manages its own memory.
func (s *Store) Spill() {}

// Close ends the connections. Later reads and commits fail.
func (s *Store) Close() error {
	s.reads.Close()
	s.writes.Close()
	return nil
}

// sql puts the schema's name in place of each @.
func (s *Store) sql(statement string) string { return strings.ReplaceAll(statement, "@", s.schema) }

// use runs a request on a connection.
func (s *Store) use(ctx context.Context, pool *pgxpool.Pool, request func(context.Context, *pgx.Conn) error) error {
	began := time.Now()
	deadline := began.Add(requestTimeout)
	if callers, has := ctx.Deadline(); has && callers.Before(deadline) {
		deadline = callers
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return explain(err)
	}
	defer conn.Release()
	// To cancel a request is to close its connection, which costs more than letting it finish.
	ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	err = request(ctx, conn.Conn())
	callerWasHasty := ctx.Err() != nil && time.Since(began) < connectTimeout
	if conn.Conn().IsClosed() && !callerWasHasty || codeOf(err) == readOnly { // the other connections lead to the same server
		s.reads.Reset()
		s.writes.Reset()
	}
	return explain(err)
}

// queryRow is the request for a query of one row. It leaves dest alone if there is none.
func (s *Store) queryRow(query string, arguments []any, dest ...any) func(context.Context, *pgx.Conn) error {
	return func(ctx context.Context, conn *pgx.Conn) error {
		return orNoRow(conn.QueryRow(ctx, s.sql(query), arguments...).Scan(dest...))
	}
}

// write runs a statement that returns one row at most, and whose change is then durable. It sends the whole
// transaction at once, so that a node which freezes holds no lock. It overrides the server's defaults, which may be
// to acknowledge early, or to fail one of two transactions that meet.
func (s *Store) write(ctx context.Context, statement string, arguments []any, dest ...any) error {
	var batch pgx.Batch
	batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	batch.Queue(`SET LOCAL synchronous_commit = on`)
	batch.Queue(s.sql(statement), arguments...).QueryRow(func(row pgx.Row) error { return orNoRow(row.Scan(dest...)) })
	batch.Queue(`COMMIT`)
	return s.use(ctx, s.writes, func(ctx context.Context, conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
}

func orNoRow(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

// PostgreSQL's codes for the errors that an operator must act on.
const (
	diskFull      = "53100"
	readOnly      = "25006"
	notPermitted  = "42501"
	wrongPassword = "28P01"
	wrongRole     = "28000"
)

var remedies = map[string]string{
	diskFull:      "the database's disk is full",
	readOnly:      "the database is read-only, and --postgres must name its primary",
	notPermitted:  "the role lacks a right: it must own the schema, or have CREATE on the database to make it",
	wrongPassword: "the database refused the role or the password in --postgres",
	wrongRole:     "the database refused the role in --postgres",
}

func codeOf(err error) string {
	if errors.Is(err, pgconn.ErrReadOnlyConnection) {
		return readOnly
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

func explain(err error) error {
	if remedy := remedies[codeOf(err)]; remedy != "" {
		return fmt.Errorf("%s: %w", remedy, err)
	}
	return err
}
