package cassandra

import (
	"context"

	"github.com/gocql/gocql"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
)

// A batch over several partitions stays below the sizes at which Cassandra logs a warning.
// One partition's writes are never split: they must appear together.
const (
	maxBatchPartitions = 10
	maxBatchBytes      = 5 << 10
	rowOverhead        = 64
)

// update is what one stage of a commit writes to one partition.
type update struct {
	key    []byte
	writes []timeline.Write
	bytes  int
}

// stage is updates that may be made in any order.
type stage map[timeline.Partition]*update

func (s *Store) add(to stage, w timeline.Write) {
	u := to[w.Key.Partition]
	if u == nil {
		u = &update{key: s.partitionKey(w.Key.Partition)}
		to[w.Key.Partition] = u
	}
	u.writes = append(u.writes, w)
	u.bytes += rowOverhead + len(w.Key.Row) + len(w.Until) + len(w.Value)
}

func (s *Store) partitionKey(p timeline.Partition) []byte {
	return append(append(make([]byte, 0, len(s.space)+len(p)), s.space...), p...)
}

func (t journalTable) Write(ctx context.Context, writes []timeline.Write, stamp int64) error {
	updates := stage{}
	for _, w := range writes {
		t.add(updates, w)
	}
	var all errgroup.Group
	all.SetLimit(parallel)
	for _, packed := range t.pack(updates) {
		all.Go(func() error { return t.send(ctx, packed, stamp) })
	}
	return all.Wait()
}

// pack fills batches with partitions that have a replica in common, which then coordinates.
func (s *Store) pack(updates stage) (batches [][]*update) {
	type filling struct{ batch, bytes int }
	open := map[*gocql.HostInfo]filling{}
	probe := s.session.Query("")
	defer probe.Release()
	for _, u := range updates {
		var replica *gocql.HostInfo
		if picked := s.coordinators.Pick(probe.RoutingKey(u.key))(); picked != nil {
			replica = picked.Info()
		}
		f, ok := open[replica]
		if !ok || len(batches[f.batch]) == maxBatchPartitions || f.bytes+u.bytes > maxBatchBytes {
			f, batches = filling{batch: len(batches)}, append(batches, nil)
		}
		batches[f.batch] = append(batches[f.batch], u)
		f.bytes += u.bytes
		if f.bytes <= maxBatchBytes {
			open[replica] = f
		}
	}
	return batches
}

func (s *Store) send(ctx context.Context, updates []*update, stamp int64) error {
	batch := s.session.NewBatch(gocql.UnloggedBatch).WithTimestamp(stamp)
	for _, u := range updates {
		for _, w := range u.writes {
			switch {
			case w.Renews:
				batch.Query(`DELETE FROM rows USING TIMESTAMP ? WHERE p = ?`, stamp-1, u.key)
			case w.Until != "":
				batch.Query(`DELETE FROM rows WHERE p = ? AND k >= ? AND k < ?`, u.key, w.Key.Row, w.Until)
			case w.Value == nil:
				batch.Query(`DELETE FROM rows WHERE p = ? AND k = ?`, u.key, w.Key.Row)
			default:
				batch.Query(`INSERT INTO rows (p, k, v) VALUES (?, ?, ?)`, u.key, w.Key.Row, w.Value)
			}
		}
	}
	return s.retry(ctx, func(ctx context.Context) error { return s.session.ExecuteBatch(batch.WithContext(ctx)) })
}
