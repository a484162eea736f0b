// Package pgsearch keeps the search index in two tables beside a PostgreSQL store's own.
//
// A document's terms are a tsvector under a GIN index, which needs no extension. They are stored
// in hexadecimal, so that no parser, encoding or collation has a say in what matches.
package pgsearch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/imserver/imserver/search/words"
)

// resetTimeout is long enough to delete a large part.
const readTimeout, writeTimeout, resetTimeout = 5 * time.Second, time.Minute, time.Hour

// In each statement, # stands for the schema.
const tables = `
	CREATE TABLE #.search_parts (shard int PRIMARY KEY, version bigint NOT NULL, checkpoint bytea) WITH (fillfactor = 20);
	CREATE TABLE #.search_documents (
		shard int, id text COLLATE "C", key bytea NOT NULL, scope text COLLATE "C" NOT NULL, seq bigint NOT NULL,
		time bigint NOT NULL, tie bigint NOT NULL, terms tsvector NOT NULL, PRIMARY KEY (shard, id)
	) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_analyze_scale_factor = 0.02);
	CREATE INDEX ON #.search_documents USING gin (terms);
	CREATE INDEX ON #.search_documents (scope);
	CREATE INDEX ON #.search_documents (time, tie)`

// Index implements words.Index.
type Index struct {
	pool   *pgxpool.Pool
	schema string
	shards func() int
	// Searches and changes each get a quarter of the pool, so that neither holds up the store's reads.
	reading, writing *semaphore.Weighted
}

// Open makes the tables if there are none. The schema's name is quoted, and the pool stays the caller's to close.
func Open(ctx context.Context, pool *pgxpool.Pool, schema string, shards func() int) (*Index, error) {
	share := max(int64(pool.Config().MaxConns)/4, 1)
	x := &Index{pool, schema, shards, semaphore.NewWeighted(share), semaphore.NewWeighted(share)}
	return x, x.define(ctx, `IF to_regclass('#.search_parts') IS NULL THEN `+tables+`; END IF`)
}

// Empty deletes all that an index in the schema holds, if there is one.
func Empty(ctx context.Context, pool *pgxpool.Pool, schema string) error {
	x := &Index{pool: pool, schema: schema}
	return x.define(ctx, `IF to_regclass('#.search_parts') IS NOT NULL THEN TRUNCATE #.search_parts, #.search_documents; END IF`)
}

// define has nodes that start together take turns. Locking a table makes PostgreSQL see what the last of them made.
func (x *Index) define(ctx context.Context, block string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, err := x.pool.Exec(ctx, x.sql(`DO $$ BEGIN
		PERFORM pg_advisory_xact_lock(hashtext('imserver #')); LOCK #.settings IN ACCESS SHARE MODE; `+block+`; END $$`))
	return err
}

// Close implements words.Index.
func (x *Index) Close() error { return nil }

func (x *Index) sql(statement string) string { return strings.ReplaceAll(statement, "#", x.schema) }

// transact sends a whole transaction at once, so that a node which freezes holds no lock.
func (x *Index) transact(ctx context.Context, turns *semaphore.Weighted, timeout time.Duration, queue func(*pgx.Batch)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turns.Release(1)
	var batch pgx.Batch
	batch.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
	batch.Queue(`SELECT set_config('statement_timeout', $1, true), set_config('jit', 'off', true)`, fmt.Sprint(timeout.Milliseconds()))
	queue(&batch)
	batch.Queue(`COMMIT`)
	return x.pool.SendBatch(ctx, &batch).Close()
}

// digest shortens a name, which may be longer than an index takes.
func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// lexeme shortens a term that is longer than any word, as a caller's own may be.
func lexeme(term string) string {
	const longestWord = 128
	if len(term) > longestWord {
		return "x" + digest(term)
	}
	return hex.EncodeToString([]byte(term))
}

// Drop implements words.Index.
func (x *Index) Drop(ctx context.Context, shard int) error {
	return x.replace(ctx, shard, `DELETE FROM #.search_parts WHERE shard = $1`)
}

// Reset implements words.Index.
func (x *Index) Reset(ctx context.Context, shard int) error {
	return x.replace(ctx, shard, `INSERT INTO #.search_parts VALUES ($1, 0) ON CONFLICT (shard) DO UPDATE SET version = 0, checkpoint = NULL`)
}

// replace changes the part's row first, since that waits for any batch that is being applied.
func (x *Index) replace(ctx context.Context, shard int, changePart string) error {
	return x.transact(ctx, x.writing, resetTimeout, func(batch *pgx.Batch) {
		batch.Queue(x.sql(changePart), shard)
		batch.Queue(x.sql(`DELETE FROM #.search_documents WHERE shard = $1`), shard)
	})
}

// Apply implements words.Index. A batch is applied whole, unless one of a higher version came before it.
func (x *Index) Apply(ctx context.Context, shard int, b words.Batch) error {
	var deleted, ids, scopes, terms []string
	var keys [][]byte
	var seqs, times, ties []int64
	for _, key := range b.Delete {
		deleted = append(deleted, digest(key))
	}
	for _, d := range b.Put {
		lexemes := make([]string, len(d.Terms))
		for i, term := range d.Terms {
			lexemes[i] = lexeme(term)
		}
		ids, keys, scopes = append(ids, digest(d.Key)), append(keys, []byte(d.Key)), append(scopes, digest(d.Scope))
		seqs, times, ties = append(seqs, int64(d.Seq)), append(times, d.SortKey.Time), append(ties, d.SortKey.Tie)
		terms = append(terms, strings.Join(lexemes, " "))
	}
	const isLatest = `(SELECT version = $2 FROM #.search_parts WHERE shard = $1)`
	err := x.transact(ctx, x.writing, writeTimeout, func(batch *pgx.Batch) {
		batch.Queue(x.sql(`UPDATE #.search_parts SET version = greatest(version, $2),
			checkpoint = coalesce(CASE WHEN version <= $2 THEN $3::bytea END, checkpoint) WHERE shard = $1 RETURNING true`),
			shard, b.Version, b.Checkpoint).QueryRow(func(row pgx.Row) error { return row.Scan(nil) })
		batch.Queue(x.sql(`DELETE FROM #.search_documents WHERE shard = $1 AND id = ANY ($3) AND `+isLatest), shard, b.Version, deleted)
		batch.Queue(x.sql(`INSERT INTO #.search_documents
			SELECT $1::int, id, key, scope, seq, time, tie, array_to_tsvector(string_to_array(terms, ' '))
			FROM unnest($3::text[], $4::bytea[], $5::text[], $6::bigint[], $7::bigint[], $8::bigint[], $9::text[]) put (id, key, scope, seq, time, tie, terms)
			WHERE `+isLatest+` ON CONFLICT (shard, id) DO UPDATE SET terms = excluded.terms`),
			shard, b.Version, ids, keys, scopes, seqs, times, ties, terms)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return words.ErrMissing
	}
	return err
}

// Checkpoint implements words.Index.
func (x *Index) Checkpoint(ctx context.Context, shard int) (checkpoint []byte, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := x.pool.QueryRow(ctx, x.sql(`SELECT (SELECT checkpoint FROM #.search_parts WHERE shard = $1)`), shard).Scan(&checkpoint)
	return checkpoint, err
}

// Find implements words.Index. PostgreSQL plans each search anew, and so starts from whichever is the rarest:
// the words, the scopes or the time.
func (x *Index) Find(ctx context.Context, q words.Query) (hits []words.Hit, _ error) {
	var wanted, scopes []string
	for _, term := range q.Terms {
		wanted = append(wanted, lexeme(term))
	}
	firstSeqs := map[string]uint64{}
	for scope, seq := range q.Scopes {
		id := digest(scope)
		scopes = append(scopes, id)
		if seq > 0 {
			firstSeqs[id] = seq
		}
	}
	var orTerm *string
	if q.OrTerm != "" {
		orTerm = new(lexeme(q.OrTerm))
	}
	var parts int
	err := x.transact(ctx, x.reading, readTimeout, func(batch *pgx.Batch) {
		batch.Queue(x.sql(`SELECT count(*) FROM #.search_parts WHERE shard < $1`), x.shards()).QueryRow(func(row pgx.Row) error { return row.Scan(&parts) })
		batch.Queue(x.sql(`SELECT key, time, tie FROM #.search_documents
			WHERE terms @@ $1::tsquery AND (scope = ANY ($2) OR terms @@ $3::tsquery) AND seq >= coalesce(($4::jsonb -> scope)::numeric, 0)
			AND time >= $5 AND (time, tie) < ($6, $7) ORDER BY time DESC, tie DESC LIMIT $8`),
			strings.Join(wanted, " & "), scopes, orTerm, firstSeqs, q.Since, q.Before.Time, q.Before.Tie, q.Limit).Query(func(rows pgx.Rows) error {
			var key []byte
			var at words.SortKey
			_, err := pgx.ForEachRow(rows, []any{&key, &at.Time, &at.Tie}, func() error {
				hits = append(hits, words.Hit{Key: string(key), SortKey: at})
				return nil
			})
			return err
		})
	})
	if err == nil && parts < x.shards() {
		return nil, words.ErrMissing
	}
	return hits, err
}
