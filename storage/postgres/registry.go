package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

// Announce implements cluster.Registry. PostgreSQL's clock expires the records, so the clocks of the nodes do not matter.
func (s *Store) Announce(ctx context.Context, id string, record []byte, life time.Duration) error {
	return s.write(ctx, `INSERT INTO @.nodes VALUES ($1, $2, now() + nullif($3::interval, '0'))
		ON CONFLICT (id) DO UPDATE SET record = excluded.record, expires = excluded.expires`, []any{id, record, life})
}

// Withdraw implements cluster.Registry, and also clears away the records that have expired.
func (s *Store) Withdraw(ctx context.Context, id string) error {
	return s.write(ctx, `DELETE FROM @.nodes WHERE id = $1 OR expires < now()`, []any{id})
}

// Announced implements cluster.Registry. It does not wait behind readers, or a busy node would seem dead.
func (s *Store) Announced(ctx context.Context) (records [][]byte, err error) {
	err = s.use(ctx, s.writes, s.queryRow(`SELECT array_agg(record ORDER BY id) FROM @.nodes WHERE expires IS NULL OR expires > now()`, nil, &records))
	return records, err
}

// Sharding implements timeline.Store.
func (s *Store) Sharding() timeline.Sharding { return s.journals.Sharding() }

// Journals implements cluster.Registry.
func (s *Store) Journals() *journal.Journals { return s.journals }

// journalTable implements journal.Table, for the fences and the sharding. No commit is ever stored in it.
type journalTable struct{ *Store }

func rowID(id journal.RowID) string { return fmt.Sprint(id.Name, id.Number) }

func (t journalTable) Read(ctx context.Context, id journal.RowID) (r journal.Row, err error) {
	err = t.use(ctx, t.writes, t.queryRow(`SELECT writer, stamp, entry FROM @.journal WHERE id = $1`, []any{rowID(id)}, &r.Writer, &r.Stamp, &r.Entry))
	return r, err
}

func (t journalTable) Writer(ctx context.Context, id journal.RowID) (string, error) {
	r, err := t.Read(ctx, id)
	return r.Writer, err
}

func (t journalTable) Rename(ctx context.Context, id journal.RowID, from, to string) error {
	return t.write(ctx, `INSERT INTO @.journal AS j VALUES ($1, $3, 0) ON CONFLICT (id) DO UPDATE SET writer = $3 WHERE j.writer = $2`,
		[]any{rowID(id), from, to})
}

func (t journalTable) Replace(ctx context.Context, id journal.RowID, from, to journal.Row) (held bool, err error) {
	err = t.write(ctx, `INSERT INTO @.journal AS j VALUES ($1, $4, $5, $6) ON CONFLICT (id) DO UPDATE SET writer = $4, stamp = $5, entry = $6
		WHERE j.writer = $2 AND j.stamp = $3 RETURNING true`, []any{rowID(id), from.Writer, from.Stamp, to.Writer, to.Stamp, to.Entry}, &held)
	return held, err
}

func (t journalTable) Write(context.Context, []timeline.Write, int64) error {
	return errors.New("the shard's row holds an entry that this version did not write")
}

func (t journalTable) Replicated() bool { return false }
