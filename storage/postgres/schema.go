package postgres

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

//go:embed schema.sql
var schemaSQL string

const (
	oldestVersion  = 14
	prepareTimeout = time.Minute
)

// prepare makes what is missing, and reads the settings. Nodes that start together take turns at it.
func (s *Store) prepare(ctx context.Context, o Options) error {
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	var shards int
	err := pgx.BeginTxFunc(ctx, s.writes, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
		if err := s.checkServer(ctx, tx, o); err != nil {
			return err
		}
		if err := s.createTables(ctx, tx, o); err != nil {
			return err
		}
		var format string
		if err := tx.QueryRow(ctx, s.sql(`SELECT format::text, shards FROM @.settings`)).Scan(&format, &shards); err != nil {
			return err
		}
		_, err = timeline.ParseFormat("it", format)
		return err
	})
	if err != nil {
		return explain(err)
	}
	if s.journals, err = journal.Open(ctx, journalTable{s}, shards); err != nil {
		return err
	}
	return s.journals.CheckShards(o.Shards)
}

func (s *Store) checkServer(ctx context.Context, tx pgx.Tx, o Options) error {
	var version int
	var syncs bool
	err := tx.QueryRow(ctx, `SELECT current_setting('server_version_num')::int / 10000, current_setting('fsync')::bool`).Scan(&version, &syncs)
	const risk = "fsync is off, so a power cut can lose acknowledged messages"
	switch {
	case err != nil:
		return err
	case version < oldestVersion:
		return fmt.Errorf("the server is PostgreSQL %d, and must be %d or later", version, oldestVersion)
	case !syncs && !o.AllowUnsynced:
		return errors.New(risk + ": in postgresql.conf set fsync = on and reload, or accept that with --allow-unsynced-store")
	case !syncs:
		s.syncWarning = risk
		s.log.Warn("PostgreSQL may acknowledge a write before it is on disk", zap.String("why", risk))
	}
	return nil
}

func (s *Store) createTables(ctx context.Context, tx pgx.Tx, o Options) error {
	// The timeout frees the lock of a node that freezes while it starts.
	if _, err := tx.Exec(ctx, s.sql(`SET LOCAL synchronous_commit = on; SET LOCAL idle_in_transaction_session_timeout = '10s';
		SELECT pg_advisory_xact_lock(hashtext('imserver @'))`)); err != nil {
		return err
	}
	var hasSchema, hasTables bool
	err := tx.QueryRow(ctx, `SELECT count(*) > 0, count(c.oid) > 0 FROM pg_namespace n
		LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'settings' WHERE n.nspname = $1`, o.Schema).Scan(&hasSchema, &hasTables)
	if err != nil || hasTables {
		return err
	}
	if o.MustExist {
		return errors.New("it holds no imserver's data")
	}
	statements := schemaSQL + fmt.Sprintf(`INSERT INTO @.settings VALUES (%d, %d, @.incarnation())`, timeline.Format, cmp.Or(o.Shards, journal.DefaultShards))
	if !hasSchema { // IF NOT EXISTS would need the right to make one even so
		statements = `CREATE SCHEMA @;` + statements
	}
	_, err = tx.Exec(ctx, s.sql(statements))
	return err
}

// Format reads the stored format, and refuses one that is too new.
func (s *Store) Format(ctx context.Context) (int, error) {
	var stored string
	if err := s.use(ctx, s.reads, s.queryRow(`SELECT format::text FROM @.settings`, nil, &stored)); err != nil {
		return 0, fmt.Errorf("read the stored format: %w", err)
	}
	return timeline.ParseFormat("the schema", stored)
}

// RaiseFormat records that the schema is in this version's format, unless it has left the format from.
func (s *Store) RaiseFormat(ctx context.Context, from int) error {
	return s.write(ctx, `UPDATE @.settings SET format = $1 WHERE format = $2`, []any{timeline.Format, from})
}
