// Package journal makes atomic, fenced commits out of a store that has only conditional writes to single
// rows. A commit is one such write, followed by plain writes to the rows that readers see.
//
// A journal is one row: its writer, and its latest commit with that commit's stamp. Only conditional writes
// touch it, and they keep these true:
//
//   - A claim replaces the writer with a name that was never used, and a commit is made only if the row
//     still names its writer. However long a deposed writer was paused, it cannot commit.
//   - A commit is made only if the row holds the stamp of the one before. After a timeout it is safe
//     to send it again: it lands once, and the refusal of the second shows the stamp of the first.
//   - A commit is applied before the next replaces it, by its writer or else by the next claim.
//   - Stamps rise, and are the write time of the rows. A replay changes nothing, and neither does a
//     write that arrives late.
package journal

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// Cassandra would accept more in the journal than it would in the rows, and the shard would then be
	// stuck on a commit that can never be applied.
	maxEntryBytes  = 8 << 20
	maxEntryWrites = 1<<16 - 1
	maxKeyBytes    = 60 << 10
)

// RowID names a row of the table: a shard's by its number, and any other by a name.
type RowID struct {
	Name   string
	Number int
}

// Row is zero if it was never written.
type Row struct {
	Writer string
	Stamp  int64
	Entry  []byte
}

// Table is what a store provides. A read sees every write that returned before it began. A write that
// fails may land at any later time, and one that succeeds may land again.
type Table interface {
	Read(ctx context.Context, id RowID) (Row, error)
	// Writer is Read, for the writer alone.
	Writer(ctx context.Context, id RowID) (string, error)
	// Rename changes the writer, if it is from.
	Rename(ctx context.Context, id RowID, from, to string) error
	// Replace writes a row if its writer and stamp are those of from, and reports whether they are now those of to.
	Replace(ctx context.Context, id RowID, from, to Row) (bool, error)

	// Write changes the rows that readers see, in any order but for one partition's together. The higher stamp wins.
	Write(ctx context.Context, writes []timeline.Write, stamp int64) error
	// Replicated reports whether one read may see a write that the next does not, while that is being made.
	Replicated() bool
}

// journal commits to one row.
type journal struct {
	table Table
	id    RowID
	name  string // that it writes under
	last  Row    // without its entry
	// reached is a stamp that the next commit must exceed.
	reached atomic.Int64
}

func (j *journal) reach(stamp int64) {
	for was := j.reached.Load(); was < stamp && !j.reached.CompareAndSwap(was, stamp); {
		was = j.reached.Load()
	}
}

// Commit implements timeline.Journal.
func (j *journal) Commit(ctx context.Context, writes []timeline.Write) error {
	if len(writes) == 0 {
		return j.confirm(ctx)
	}
	entry, err := encodeEntry(writes)
	if err != nil {
		return err
	}
	stamp := max(j.reached.Load()+1, time.Now().UnixMicro())
	if err := j.replace(ctx, Row{j.name, stamp, entry}); err != nil {
		return err
	}
	return apply(ctx, j.table, writes, stamp)
}

// confirm needs no condition: a claim returns only after a read has shown its name.
func (j *journal) confirm(ctx context.Context) error {
	writer, err := j.table.Writer(ctx, j.id)
	if err == nil && writer != j.last.Writer {
		return timeline.ErrFenced
	}
	return err
}

func (j *journal) replace(ctx context.Context, next Row) error {
	held, err := j.table.Replace(ctx, j.id, j.last, next)
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	if !held {
		return timeline.ErrFenced
	}
	j.last = Row{Writer: next.Writer, Stamp: next.Stamp}
	j.reach(next.Stamp)
	return nil
}

func replay(ctx context.Context, table Table, r Row) error {
	if err := apply(ctx, table, timeline.ReadWrites(r.Entry), r.Stamp); err != nil {
		return fmt.Errorf("replay the journal: %w", err)
	}
	return nil
}

func encodeEntry(writes []timeline.Write) ([]byte, error) {
	size := 0
	for _, w := range writes {
		key := len(w.Key.Partition) + len(w.Key.Row) + len(w.Until)
		size += key + len(w.Value) + 8
		if key > maxKeyBytes {
			return nil, fmt.Errorf("%w: a key of %d bytes is too long", timeline.ErrRefused, key)
		}
	}
	if size > maxEntryBytes || len(writes) > maxEntryWrites {
		return nil, fmt.Errorf("%w: %d writes of %d bytes are too many", timeline.ErrRefused, len(writes), size)
	}
	entry := codec.New(size)
	for _, w := range writes {
		entry = timeline.AppendWrite(entry, w)
	}
	return entry, nil
}
