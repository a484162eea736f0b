package timeline

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/imserver/imserver/timeline/codec"
)

// Reader reads what is durable. A read sees every commit that was acknowledged before it began, and
// nothing that an earlier read saw is ever taken back.
//
// A commit that is still being made may be seen in part. One partition's writes appear together, and
// an owner's home partition changes only after its other partitions (lookups aside), so a head never
// points at events that cannot be read yet. On a replicated store, events count as being in another
// partition wherever they are, and "together" holds within one Get or Scan but not from one to the next.
//
// The timelines of a ShardOwner are exempt, which saves most commits a round trip: whoever reads one
// and finds an event missing below its head must try again.
type Reader interface {
	// Get returns a value for each key, nil where there is none. The caller keeps the values.
	Get(ctx context.Context, keys ...Key) ([][]byte, error)
	// Scan returns the rows of a range. Fewer than its limit means that there are no more.
	Scan(ctx context.Context, r Range) ([]Row, error)
	// Local reports whether the store is in this process, so that reading rows one by one costs little.
	Local() bool
}

// Store is the port that a storage package implements.
type Store interface {
	Reader
	// Sharding changes only while the caller leads no shard.
	Sharding() Sharding
	// Atomic reports whether readers see each commit whole or not at all, which is more than Reader promises.
	Atomic() bool
	// Claim makes the caller the shard's only writer. When it returns, every earlier commit of the
	// shard can be read, and no earlier journal of the shard can commit again.
	Claim(ctx context.Context, shard int) (Journal, error)
	// Spill asks the store to move its latest writes out of memory, in the background.
	Spill()
	// Walk visits every row, one partition's rows together and in order. It starts at the first if from is
	// empty, and otherwise at a partition that an earlier walk of this store visited, even if that is now empty.
	Walk(ctx context.Context, from Partition, visit func(Key, []byte) error) error
}

// Journal commits for one shard, one commit at a time.
type Journal interface {
	// Commit has three outcomes. With nil, all of the writes are durable and readable. With an error
	// that wraps ErrRefused, none ever will be, and the journal can go on. After any other error, all
	// or none may be, and the journal is finished.
	//
	// A commit of no writes proves that the journal is still the shard's writer. No two writes name
	// the same row, and Commit does not keep the slice.
	Commit(ctx context.Context, writes []Write) error
}

// Shareable is a Journal that can give its shard over to one that commits for several.
type Shareable interface {
	Journal
	NewShared() SharedJournal
}

// SharedJournal commits for all the shards that it has admitted. A claim of any one of them finishes it.
// Admit and Release may run beside a commit.
type SharedJournal interface {
	Journal
	// Admit takes over from a shard's journal, which must not be used again.
	Admit(ctx context.Context, shard int, claimed Shareable) error
	// Release lets a shard, whose commits have all been made, be claimed without harm to the others.
	Release(ctx context.Context, shard int) error
	// Close follows the last commit, if that was made.
	Close(ctx context.Context) error
}

var (
	// ErrRefused marks a commit that the store turned down whole, as when the disk is nearly full.
	ErrRefused = errors.New("commit refused")
	// ErrDamaged marks a read of something that the store can never read.
	ErrDamaged = errors.New("the store is damaged")
	// ErrFenced marks a commit by a journal whose shard has since been claimed by another.
	ErrFenced = errors.New("the shard has another writer")
)

// Row is one result of a scan.
type Row struct {
	Row   string
	Value []byte
}

// Write sets a row, or deletes it if Value is nil. An empty value is a value.
// With Until, it deletes the partition's rows in [Key.Row, Until) instead.
type Write struct {
	Key   Key
	Value []byte
	Until string
	// Last makes all of the commit's writes to this owner readable only after those to the owners that have
	// no such write, and a ShardOwner's after all others.
	Last bool
	// Renews says that the commit writes every row of the partition, so a store may drop all that it held before.
	Renews bool
}

// The flags of a stored write.
const (
	deletes = 1 << iota
	comesLast
	renews
)

// AppendWrite adds a write to a stored list of them.
func AppendWrite(list codec.Writer, w Write) codec.Writer {
	var flags uint64
	if w.Value == nil {
		flags |= deletes
	}
	if w.Last {
		flags |= comesLast
	}
	if w.Renews {
		flags |= renews
	}
	return list.Text(string(w.Key.Partition)).Text(w.Key.Row).Text(w.Until).Bytes(w.Value).Uint(flags)
}

// ReadWrites is the inverse of AppendWrite.
func ReadWrites(list codec.Reader) (writes []Write) {
	for len(list) > 0 {
		w := Write{Key: Partition(list.Text()).Key(list.Text()), Until: list.Text(), Value: list.Bytes()}
		flags := list.Uint()
		if flags&deletes != 0 {
			w.Value = nil
		}
		w.Last, w.Renews = flags&comesLast != 0, flags&renews != 0
		writes = append(writes, w)
	}
	return writes
}

// Format is the newest version of all that is stored. Each store and each backup records its own, and
// opens any from 1 up to this.
const Format = 3

// ParseFormat reads the number that a store or a backup has recorded, and refuses one that it does not know.
func ParseFormat(what, recorded string) (int, error) {
	format, err := strconv.Atoi(recorded)
	if err != nil || format < 1 || format > Format {
		return 0, fmt.Errorf("%s is in format %.20q, and this imserver knows only formats 1 to %d: run a newer one", what, recorded, Format)
	}
	return format, nil
}
