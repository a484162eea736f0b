package postgres

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/imserver/imserver/timeline"
)

// pageSize is how many rows a walk reads at once. It keeps no transaction open, which would hold up vacuum.
const pageSize = 1000

// afterAll is above every key, since no partition's length is encoded so.
var afterAll = bytes.Repeat([]byte{0xff}, binary.MaxVarintLen64)

// encodeKey starts with the partition's length, which keeps each partition's rows together and in order.
func encodeKey(k timeline.Key) []byte {
	key := binary.AppendUvarint(make([]byte, 0, 2+len(k.Partition)+len(k.Row)), uint64(len(k.Partition)))
	return append(append(key, k.Partition...), k.Row...)
}

func decodeKey(key []byte) timeline.Key {
	length, start := binary.Uvarint(key)
	end := start + int(length)
	return timeline.Partition(key[start:end]).Key(string(key[end:]))
}

// Get implements timeline.Reader.
func (s *Store) Get(ctx context.Context, keys ...timeline.Key) (values [][]byte, _ error) {
	if len(keys) == 0 {
		return nil, nil
	}
	encoded := make([][]byte, len(keys))
	for i, key := range keys {
		encoded[i] = encodeKey(key)
	}
	if err := s.use(ctx, s.reads, s.queryRow(`SELECT @.get($1)`, []any{encoded}, &values)); err != nil {
		return nil, fmt.Errorf("read PostgreSQL: %w", err)
	}
	return values, nil
}

// Scan implements timeline.Reader.
func (s *Store) Scan(ctx context.Context, r timeline.Range) (found []timeline.Row, _ error) {
	if r.Limit <= 0 {
		return nil, nil
	}
	high := encodeKey(r.Partition.Key(r.Until))
	if r.Until == "" {
		high = []byte(r.Partition.Prefix(string(high), 0).Until) // the least key that does not start so
	}
	rows, err := s.scan(ctx, encodeKey(r.Partition.Key(r.From)), high, r.Reverse, r.Limit)
	for _, row := range rows {
		found = append(found, timeline.Row{Row: decodeKey(row.key).Row, Value: row.value})
	}
	return found, err
}

type storedRow struct{ key, value []byte }

func (s *Store) scan(ctx context.Context, low, high []byte, reverse bool, limit int) (found []storedRow, _ error) {
	err := s.use(ctx, s.reads, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, s.sql(`SELECT k, v FROM @.scan($1, $2, $3, $4)`), low, high, reverse, limit) // rows has the error too
		found, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (r storedRow, err error) {
			err = row.Scan(&r.key, &r.value)
			return r, err
		})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read PostgreSQL: %w", err)
	}
	slices.SortFunc(found, func(a, b storedRow) int { return bytes.Compare(a.key, b.key) })
	if reverse {
		slices.Reverse(found)
	}
	return found[:min(len(found), limit)], nil
}

// Walk implements timeline.Store.
func (s *Store) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	for low := encodeKey(from.Key("")); ; {
		page, err := s.scan(ctx, low, afterAll, false, pageSize)
		for _, row := range page {
			if err := visit(decodeKey(row.key), row.value); err != nil {
				return err
			}
		}
		if len(page) < pageSize {
			return err
		}
		low = append(page[pageSize-1].key, 0)
	}
}
