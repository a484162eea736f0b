package cassandra

import (
	"context"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
)

// Claim implements timeline.Store.
func (s *Store) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	return s.journals.Claim(ctx, shard)
}

// Sharding implements timeline.Store.
func (s *Store) Sharding() timeline.Sharding { return s.journals.Sharding() }

// Journals implements cluster.Registry.
func (s *Store) Journals() *journal.Journals { return s.journals }

// journalTable implements journal.Table.
type journalTable struct{ *Store }

func (t journalTable) Read(ctx context.Context, id journal.RowID) (r journal.Row, err error) {
	query := t.session.Query(`SELECT writer, stamp, entry FROM journal WHERE space = ? AND shard = ?`, t.space+id.Name, id.Number)
	err = t.selectRow(ctx, query, &r.Writer, &r.Stamp, &r.Entry)
	return r, err
}

func (t journalTable) Writer(ctx context.Context, id journal.RowID) (writer string, err error) {
	query := t.session.Query(`SELECT writer FROM journal WHERE space = ? AND shard = ?`, t.space+id.Name, id.Number)
	err = t.selectRow(ctx, query, &writer)
	return writer, err
}

func (t journalTable) Rename(ctx context.Context, id journal.RowID, from, to string) error {
	_, err := t.swap(ctx, t.session.Query(`UPDATE journal SET writer = ? WHERE space = ? AND shard = ? IF writer = ?`,
		to, t.space+id.Name, id.Number, nullIfZero(from)))
	return err
}

// Replace sets even a writer that stays, so that the whole row is always found in the memtable.
func (t journalTable) Replace(ctx context.Context, id journal.RowID, from, to journal.Row) (bool, error) {
	found, err := t.swap(ctx, t.session.Query(
		`UPDATE journal SET writer = ?, stamp = ?, entry = ? WHERE space = ? AND shard = ? IF writer = ? AND stamp = ?`,
		to.Writer, nullIfZero(to.Stamp), to.Entry, t.space+id.Name, id.Number, nullIfZero(from.Writer), nullIfZero(from.Stamp)))
	landedEarlier := found["writer"] == to.Writer && found["stamp"] == to.Stamp
	return found["[applied]"] == true || landedEarlier, err
}

func (t journalTable) Replicated() bool { return t.replicated }

func nullIfZero[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}
