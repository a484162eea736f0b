package migrate

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
)

// A commit to the target closes at either size.
const (
	batchRows  = 1000
	batchBytes = 256 << 10
	refilers   = 256
)

// translation turns some of one shard's rows into the writes that they call for.
type translation func(context.Context, []timeline.Write) ([]timeline.Write, error)

// transfer walks a store and commits to all of the target's shards side by side.
func (m *migration) transfer(ctx context.Context, step string, walked timeline.Store, keep func(timeline.Key, []byte) bool, translate translation) error {
	all, ctx := errgroup.WithContext(ctx)
	shards := make([]batcher, len(m.journals))
	for shard, journal := range m.journals {
		full := make(chan []timeline.Write, 1)
		shards[shard].full = full
		all.Go(func() error { return commitEach(ctx, journal, full, translate) })
	}
	rows := 0
	err := walked.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		if !keep(key, value) {
			return nil
		}
		rows++
		m.Progress(step, rows)
		return shards[key.Partition.Slot().Shard(len(shards))].add(ctx, timeline.Write{Key: key, Value: value})
	})
	for shard := range shards {
		if err == nil {
			err = shards[shard].send(ctx)
		}
		close(shards[shard].full)
	}
	failed := all.Wait() // which, if it is set, is why the walk ended
	return cmp.Or(failed, err)
}

func commitEach(ctx context.Context, journal timeline.Journal, batches <-chan []timeline.Write, translate translation) error {
	for rows := range batches {
		writes, err := translate(ctx, rows)
		if err == nil && len(writes) > 0 {
			err = journal.Commit(ctx, writes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type batcher struct {
	full  chan<- []timeline.Write
	rows  []timeline.Write
	bytes int
}

func (b *batcher) add(ctx context.Context, row timeline.Write) error {
	b.rows, b.bytes = append(b.rows, row), b.bytes+len(row.Key.Partition)+len(row.Key.Row)+len(row.Value)
	if len(b.rows) < batchRows && b.bytes < batchBytes {
		return nil
	}
	return b.send(ctx)
}

func (b *batcher) send(ctx context.Context) error {
	select {
	case b.full <- b.rows:
		b.rows, b.bytes = nil, 0
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func keysOf(rows []timeline.Write) []timeline.Key {
	keys := make([]timeline.Key, len(rows))
	for i, row := range rows {
		keys[i] = row.Key
	}
	return keys
}

func (m *migration) refile(ctx context.Context, db *timeline.DB) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(refilers)
	err := m.From.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		if job, isJob := timeline.PendingJobIn(key, value); isJob {
			all.Go(func() error {
				return db.Do(ctx, timeline.Plan{Slot: job.Slot()}, func(tx *timeline.Tx) error { db.Refile(tx, job); return nil })
			})
		}
		return nil
	})
	failed := all.Wait() // which, if it is set, is why the walk ended
	return cmp.Or(failed, err)
}
