// Package migrate copies a stopped deployment to a store with any number of shards.
//
// Every row is copied as it is, except the shards' own: the delivery queues are empty, the jobs are
// filed anew, and the audit log starts afresh. The target is flagged as unfinished from before its first row until
// all has been read back, and no server starts on it meanwhile. A second run therefore needs no record
// of the first: it makes an unfinished target equal to the source, writing only what differs.
package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

func unfinishedKey() timeline.Key { return timeline.ShardOwner(0).Key("migrating") }

// Unfinished reports whether a migration into the store has begun and not ended.
func Unfinished(ctx context.Context, store timeline.Reader) (bool, error) {
	return timeline.Read(ctx, store, func(v *timeline.View) (bool, error) { return v.Get(unfinishedKey()) != nil, nil })
}

// Options say what to copy. Nothing else writes to either store, and From's deliveries have all landed.
type Options struct {
	From, To timeline.Store
	Log      *zap.Logger
	// Upgrade brings To up to this version's stored format. It may depose its writers.
	Upgrade func(context.Context) error
	// Progress is told how many rows the current step has read.
	Progress func(step string, rows int)
	// Besides copies what is not in the store, before the target is opened to servers.
	Besides func(context.Context) error
}

// Summary is what a store holds that a migration keeps.
type Summary struct {
	Rows, Jobs int
	sum        uint64 // of their hashes, since stores walk in different orders
}

func (s *Summary) add(key timeline.Key, value []byte) {
	if job, isJob := timeline.PendingJobIn(key, value); isJob {
		s.Jobs, s.sum = s.Jobs+1, s.sum+xxhash.Sum64String(job.String())
	} else if !key.Partition.Owner().IsShard() {
		s.Rows, s.sum = s.Rows+1, s.sum+xxhash.Sum64(timeline.AppendWrite(codec.New(128+len(value)), timeline.Write{Key: key, Value: value}))
	}
}

type migration struct {
	Options
	journals []timeline.Journal // of the target
}

// Run migrates, or goes on from where an earlier run stopped.
func Run(ctx context.Context, o Options) (Summary, error) {
	m := &migration{Options: o}
	resumed, err := m.begin(ctx)
	if err != nil {
		return Summary{}, err
	}
	if resumed {
		if err := m.prune(ctx); err != nil {
			return Summary{}, err
		}
	}
	copied, err := m.copyRows(ctx, resumed)
	if err == nil {
		err = m.carryIDs(ctx)
	}
	if err == nil {
		err = m.finish(ctx, copied)
	}
	return copied, err
}

var errOccupied = errors.New("the target already holds data, and migrate overwrites nothing: give a new --keyspace or --to-data")

func (m *migration) begin(ctx context.Context) (resumed bool, err error) {
	if err := m.claim(ctx); err != nil {
		return false, err
	}
	resumed, err = Unfinished(ctx, m.To)
	if err == nil && !resumed {
		err = m.To.Walk(ctx, "", func(timeline.Key, []byte) error { return errOccupied })
	}
	if err == nil {
		err = m.Upgrade(ctx) // only now, so that a target which is refused stays as it was
	}
	if err == nil {
		err = m.claim(ctx) // again, since the upgrade may have deposed the writers
	}
	if err != nil || resumed {
		return resumed, err
	}
	return false, m.journals[0].Commit(ctx, []timeline.Write{{Key: unfinishedKey(), Value: []byte{}}})
}

func (m *migration) claim(ctx context.Context) error {
	m.journals = nil
	for shard := range m.To.Sharding().Shards {
		journal, err := m.To.Claim(ctx, shard)
		if err != nil {
			return err
		}
		m.journals = append(m.journals, journal)
	}
	return nil
}

// prune deletes the jobs that an earlier run filed, and the rows that the source has dropped since.
func (m *migration) prune(ctx context.Context) error {
	keep := func(key timeline.Key, _ []byte) bool { return key != unfinishedKey() }
	return m.transfer(ctx, "compared", m.To, keep, func(ctx context.Context, rows []timeline.Write) (deletions []timeline.Write, _ error) {
		source, err := m.From.Get(ctx, keysOf(rows)...)
		for i, value := range source {
			if key := rows[i].Key; value == nil || key.Partition.Owner().IsShard() {
				deletions = append(deletions, timeline.Write{Key: key})
			}
		}
		return deletions, err
	})
}

func (m *migration) copyRows(ctx context.Context, resumed bool) (source Summary, _ error) {
	keep := func(key timeline.Key, value []byte) bool {
		source.add(key, value)
		return !key.Partition.Owner().IsShard()
	}
	err := m.transfer(ctx, "copied", m.From, keep, func(ctx context.Context, rows []timeline.Write) (differing []timeline.Write, _ error) {
		if !resumed {
			return rows, nil
		}
		target, err := m.To.Get(ctx, keysOf(rows)...)
		for i, value := range target {
			if value == nil || !bytes.Equal(value, rows[i].Value) {
				differing = append(differing, rows[i])
			}
		}
		return differing, err
	})
	return source, err
}

// carryIDs starts every shard after the newest ID of any, whatever the new machines' clocks say.
func (m *migration) carryIDs(ctx context.Context) error {
	newest, err := timeline.NewestID(ctx, m.From, m.From.Sharding())
	for shard := 0; shard < len(m.journals) && err == nil; shard++ {
		err = m.journals[shard].Commit(ctx, []timeline.Write{{Key: timeline.NewestIDKey(shard), Value: []byte(newest.Row())}})
	}
	return err
}

// finish files the jobs through a DB that knows no kind of job, and so runs none.
func (m *migration) finish(ctx context.Context, source Summary) error {
	db := timeline.New(m.To, timeline.Options{Log: m.Log})
	if err := db.Start(ctx); err != nil {
		return err
	}
	defer db.Close()
	if err := m.refile(ctx, db); err != nil {
		return err
	}
	if err := m.verify(ctx, source); err != nil {
		return err
	}
	if err := m.Besides(ctx); err != nil {
		return err
	}
	return db.Do(ctx, timeline.Plan{}, func(tx *timeline.Tx) error { tx.Delete(unfinishedKey()); return nil })
}

func (m *migration) verify(ctx context.Context, source Summary) error {
	var target Summary
	err := m.To.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		target.add(key, value)
		m.Progress("verified", target.Rows)
		return ctx.Err()
	})
	if err == nil && target != source {
		return fmt.Errorf("what was read back (%d rows, %d jobs) differs from the source (%d rows, %d jobs): run migrate again",
			target.Rows, target.Jobs, source.Rows, source.Jobs)
	}
	return err
}
