// Package audit keeps a copy of every commit for a while, so that rows deleted by mistake can be put back.
//
// Each shard's log is a timeline whose events are lists of writes, and joins the commit that it copies.
// A copy may be trusted only if no later commit went unrecorded, since that one may have recalled it.
// So a writer that does not record first appends an empty event, and nothing before that is used.
// Nor is anything from an earlier sharding, under which a row may have had another shard.
package audit

import (
	"context"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	logName = "audit"
	// An event closes once it is this large, which keeps the log's partitions as small as any other's.
	eventBytes  = 48 << 10
	replayBatch = 64
)

func logOf(shard int) timeline.RawTimeline {
	return timeline.RawTimeline{Owner: timeline.ShardOwner(shard), Name: logName}
}

// IsLog reports whether a timeline is an audit log.
func IsLog(t timeline.RawTimeline) bool { return t.Owner.IsShard() && t.Name == logName }

// Keep records the DB's commits for retention. With zero it records none, and drops what is there.
func Keep(db *timeline.DB, retention time.Duration) {
	if retention > 0 {
		db.BeforeCommit(record)
	} else {
		db.BeforeCommit(interrupt)
	}
	db.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			for clock.Sleep(ctx, min(max(retention/10, time.Second), 30*time.Second)) {
				if err := expire(ctx, db, term, retention); err == nil && retention == 0 {
					return
				} else if err != nil && ctx.Err() == nil {
					db.Log().Warn("the audit log keeps expired commits until the next sweep", zap.Error(err))
				}
			}
		}
	})
}

// Continue leaves each log as it is, recording or not. It is for tools, which do not know the retention.
func Continue(db *timeline.DB) {
	db.BeforeCommit(func(tx *timeline.Tx) error {
		if recording(tx) {
			return record(tx)
		}
		return nil
	})
}

func recording(tx *timeline.Tx) bool {
	log := logOf(tx.Shard())
	head := log.Head(tx)
	return head.Seq > head.Floor && len(log.Event(tx, head.Seq).Body) > 0
}

func interrupt(tx *timeline.Tx) error {
	if recording(tx) {
		logOf(tx.Shard()).Append(tx, nil)
	}
	return nil
}

func record(tx *timeline.Tx) error {
	log := logOf(tx.Shard())
	var list codec.Writer
	for _, w := range slices.Collect(timeline.WritesOf(tx)) {
		if w.Key.Partition.Owner() == log.Owner && strings.HasPrefix(w.Key.Row, logName) {
			continue // or each expiry would leave an event to expire
		}
		list = timeline.AppendWrite(list, w)
		if len(list) >= eventBytes {
			log.Append(tx, list)
			list = list[:0]
		}
	}
	if len(list) > 0 {
		log.Append(tx, list)
	}
	return nil
}

func expire(ctx context.Context, db *timeline.DB, term *timeline.Term, retention time.Duration) error {
	if retention > 0 && !db.MayExpire(time.Now()) {
		return nil
	}
	for _, shard := range term.HeldShards() {
		if err := expireLog(ctx, db, term, logOf(shard), retention); err != nil {
			return err
		}
	}
	return nil
}

func expireLog(ctx context.Context, db *timeline.DB, term *timeline.Term, log timeline.RawTimeline, retention time.Duration) error {
	cutoff := timeline.FirstID(time.Now().Add(-retention))
	var floor uint64
	through, err := timeline.Read(ctx, db, func(v *timeline.View) (uint64, error) {
		head := log.Head(v)
		floor = head.Floor
		kept := func(i int) bool { return retention > 0 && log.Event(v, floor+1+uint64(i)).ID >= cutoff }
		return floor + uint64(sort.Search(int(head.Seq-floor), kept)), nil
	})
	for floor < through && err == nil {
		var raised uint64
		if err = term.Do(ctx, timeline.Plan{Lane: timeline.Bulk, Weight: 256, Frees: true}, func(tx *timeline.Tx) error {
			raised = log.Trim(tx, min(through, floor+1024))
			return nil
		}); err == nil {
			floor = raised
		}
	}
	return err
}

// Missing returns the rows of a shard that the log last saw written and the store no longer has.
// Nothing may write to the shard meanwhile.
func Missing(ctx context.Context, store timeline.Store, shard int) (map[timeline.Key][]byte, error) {
	log, gone := logOf(shard), absentRows{}
	head, err := timeline.Read(ctx, store, func(v *timeline.View) (timeline.Head, error) { return log.Head(v), nil })
	for after := head.Floor; after < head.Seq && err == nil; after += replayBatch {
		_, err = timeline.Read(ctx, store, func(v *timeline.View) (any, error) {
			gone.replay(v, log, store.Sharding().Since, after+1, min(after+replayBatch, head.Seq))
			return nil, nil
		})
	}
	missing := map[timeline.Key][]byte{}
	for partition, rows := range gone {
		for row, value := range rows {
			missing[partition.Key(row)] = value
		}
	}
	return missing, err
}

// absentRows holds the latest value, in the log so far, of each row that the store lacks.
type absentRows map[timeline.Partition]map[string][]byte

func (gone absentRows) replay(s timeline.Source, log timeline.RawTimeline, since timeline.ID, first, last uint64) {
	events := log.Events(s, first, last)
	var writes []timeline.Write
	trusted := last + 1 // the first event after which none is empty or lost
	for i := len(events) - 1; i >= 0 && events[i].Seq == trusted-1 && len(events[i].Body) > 0 && events[i].ID > since; i-- {
		trusted--
	}
	if trusted > first {
		clear(gone)
	}
	for _, e := range events {
		if e.Seq >= trusted {
			writes = append(writes, timeline.ReadWrites(e.Body)...)
		}
	}
	var keys []timeline.Key
	for _, w := range writes {
		if w.Value != nil {
			keys = append(keys, w.Key)
		}
	}
	s.Prefetch(keys...)
	for _, w := range writes {
		gone.apply(s, w)
	}
}

func (gone absentRows) apply(s timeline.Source, w timeline.Write) {
	rows := gone[w.Key.Partition]
	switch {
	case w.Until != "":
		maps.DeleteFunc(rows, func(row string, _ []byte) bool { return row >= w.Key.Row && row < w.Until })
	case w.Value == nil:
		delete(rows, w.Key.Row)
	case s.Get(w.Key) != nil:
	case rows == nil:
		gone[w.Key.Partition] = map[string][]byte{w.Key.Row: w.Value}
	default:
		rows[w.Key.Row] = w.Value
	}
}
