package pebble

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/imserver/imserver/timeline"
)

type journal struct {
	store        *Store
	shard, claim int
}

// Claim implements timeline.Store.
func (s *Store) Claim(_ context.Context, shard int) (timeline.Journal, error) {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	s.claims[shard]++
	return &journal{s, shard, s.claims[shard]}, nil
}

func (j *journal) Commit(ctx context.Context, writes []timeline.Write) error {
	s := j.store
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	switch {
	case s.durable == nil:
		return errClosed
	case s.claims[j.shard] != j.claim:
		return timeline.ErrFenced
	case len(writes) == 0:
		return nil
	}
	if err := s.roomFor(timeline.PriorityOf(ctx)); err != nil {
		return err
	}
	if s.db == s.readOnly {
		if err := s.resumeWriting(); err != nil {
			return err
		}
	}
	s.keepReserve()
	batch := s.db.NewBatch()
	err := s.fill(batch, writes)
	if err == nil {
		err = batch.Commit(pebble.Sync)
	} else {
		err = fmt.Errorf("%w: %w", timeline.ErrRefused, readError(err))
	}
	if err == nil {
		s.show(s.newSnapshot())
	}
	return errors.Join(err, batch.Close())
}

// Spill implements timeline.Store.
func (s *Store) Spill() {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if s.durable != nil {
		_, _ = s.db.AsyncFlush() // it fails only on a read-only database
	}
}

func (s *Store) fill(batch *pebble.Batch, writes []timeline.Write) (err error) {
	s.runs = sortedRuns(s.runs[:0], writes)
	key := make([]byte, 0, keyRoom)
	for _, r := range s.runs {
		for _, w := range writes[r.start:r.end] {
			key = appendKey(key[:0], w.Key.Partition, w.Key.Row)
			switch {
			case w.Until != "":
				err = s.deleteRows(batch, timeline.Range{Partition: w.Key.Partition, From: w.Key.Row, Until: w.Until})
			case w.Value == nil:
				err = batch.Delete(key, nil)
			default:
				err = batch.Set(key, w.Value, nil)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteRows deletes row by row. The ranges are short, and many range tombstones would slow every read.
func (s *Store) deleteRows(batch *pebble.Batch, r timeline.Range) error {
	rows, err := s.db.NewIter(bounds(r))
	if err != nil {
		return err
	}
	for ok := rows.First(); ok && err == nil; ok = rows.Next() {
		err = batch.Delete(rows.Key(), nil)
	}
	return errors.Join(err, rows.Close())
}
