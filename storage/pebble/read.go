package pebble

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/imserver/imserver/timeline"
)

var errClosed = errors.New("the store is closed")

// snapshot is the store as of its last synced commit. Pebble shows a write before its sync has finished,
// so nothing is read from the database itself.
type snapshot struct {
	*pebble.Snapshot
	store          *Store
	users          atomic.Int64
	useLastFilters bool
}

func (s *Store) newSnapshot() *snapshot {
	snap := &snapshot{Snapshot: s.db.NewSnapshot(), store: s, useLastFilters: s.filters.fitIn(s.db, s.cacheBytes)}
	snap.users.Store(1)
	s.readers.Add(1)
	return snap
}

// show makes reads use next from now on. The caller holds commitMu.
func (s *Store) show(next *snapshot) {
	s.durableMu.Lock()
	previous := s.durable
	s.durable = next
	s.durableMu.Unlock()
	if previous != nil {
		previous.release()
	}
}

func (s *Store) acquire() (*snapshot, error) {
	s.durableMu.Lock()
	defer s.durableMu.Unlock()
	if s.durable == nil {
		return nil, errClosed
	}
	s.durable.users.Add(1)
	return s.durable, nil
}

func (snap *snapshot) release() {
	if snap.users.Add(-1) == 0 {
		_ = snap.Close() // closing a snapshot cannot fail
		snap.store.readers.Done()
	}
}

// Get implements timeline.Reader.
func (s *Store) Get(_ context.Context, keys ...timeline.Key) ([][]byte, error) {
	snap, err := s.acquire()
	if err != nil {
		return nil, err
	}
	defer snap.release()
	// Most lookups find nothing, and Pebble's Get learns that from a data block of the last level, not its filter.
	if len(keys) >= manyKeys || slices.ContainsFunc(keys, timeline.Key.IsLookup) {
		return snap.getMany(keys)
	}
	values, key := make([][]byte, len(keys)), make([]byte, 0, keyRoom)
	for i, k := range keys {
		key = appendKey(key[:0], k.Partition, k.Row)
		value, closer, err := snap.Get(key)
		if errors.Is(err, pebble.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, readError(err)
		}
		values[i] = append([]byte{}, value...)
		if err := closer.Close(); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// manyKeys is where one iterator, moved through the keys in order, becomes cheaper than a Get for each.
const manyKeys = 8

// getMany stays on the caller's goroutine. A writer that waited for others would wait behind every connection
// that its last commit woke.
func (snap *snapshot) getMany(keys []timeline.Key) ([][]byte, error) {
	rows, err := snap.NewIter(&pebble.IterOptions{UseL6Filters: snap.useLastFilters})
	if err != nil {
		return nil, err
	}
	values, order := make([][]byte, len(keys)), sortedOrder(keys)
	key := make([]byte, 0, keyRoom)
	for n, i := range order {
		if n > 0 && keys[i] == keys[order[n-1]] {
			values[i] = slices.Clone(values[order[n-1]])
		} else if key = appendKey(key[:0], keys[i].Partition, keys[i].Row); rows.SeekPrefixGE(key) { // a key is its own prefix
			value, _ := rows.ValueAndErr() // the iterator keeps its error
			values[i] = append([]byte{}, value...)
		}
		if rows.Error() != nil {
			break
		}
	}
	return values, readError(rows.Close())
}

func bounds(r timeline.Range) *pebble.IterOptions {
	upper := appendKey(nil, r.Partition, r.Until)
	if r.Until == "" {
		upper = []byte(timeline.Partition("").Prefix(string(upper), 0).Until)
	}
	return &pebble.IterOptions{LowerBound: appendKey(nil, r.Partition, r.From), UpperBound: upper}
}

// Scan implements timeline.Reader.
func (s *Store) Scan(_ context.Context, r timeline.Range) (rows []timeline.Row, err error) {
	if r.Limit <= 0 || r.Until != "" && r.From >= r.Until {
		return nil, nil
	}
	options := bounds(r)
	prefix := len(options.LowerBound) - len(r.From)
	err = s.iterate(options, r.Reverse, func(key, value []byte) bool {
		rows = append(rows, timeline.Row{Row: string(key[prefix:]), Value: value})
		return len(rows) < r.Limit
	})
	return rows, err
}

// Walk implements timeline.Store.
func (s *Store) Walk(ctx context.Context, from timeline.Partition, visit func(timeline.Key, []byte) error) error {
	first := []byte{1}
	if from != "" {
		first = appendKey(nil, from, "")
	}
	var stopped error
	err := s.iterate(&pebble.IterOptions{LowerBound: first}, false, func(key, value []byte) bool {
		size, skip := binary.Uvarint(key)
		partition, row := key[skip:][:size], key[skip:][size:]
		stopped = ctx.Err()
		if stopped == nil {
			stopped = visit(timeline.Partition(partition).Key(string(row)), value)
		}
		return stopped == nil
	})
	return errors.Join(stopped, err)
}

// iterate gives visit a value that it may keep, and a key that it may not.
func (s *Store) iterate(options *pebble.IterOptions, reverse bool, visit func(key, value []byte) bool) error {
	snap, err := s.acquire()
	if err != nil {
		return err
	}
	defer snap.release()
	rows, err := snap.NewIter(options)
	if err != nil {
		return err
	}
	first, next := rows.First, rows.Next
	if reverse {
		first, next = rows.Last, rows.Prev
	}
	for ok := first(); ok; ok = next() {
		value, err := rows.ValueAndErr()
		if err != nil {
			return readError(errors.Join(err, rows.Close()))
		}
		if !visit(rows.Key(), append([]byte{}, value...)) {
			break
		}
	}
	return readError(rows.Close())
}
