package timeline

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"strconv"
	"time"

	"github.com/bwmarrin/snowflake"

	"github.com/imserver/imserver/timeline/codec"
)

// ID is a snowflake: 41 bits of milliseconds, 10 of slot and 12 of step.
// In JSON it is a string, because JavaScript would round the number.
type ID uint64

const (
	stepBits  = 12
	stepMask  = 1<<stepBits - 1
	slotBits  = 10
	timeShift = stepBits + slotBits
)

// Slot returns the slot that the ID was issued in.
func (id ID) Slot() Slot { return Slot(id >> stepBits % Slots) }

// Compare orders one shard's IDs as they were issued. As numbers, those of one millisecond sort by slot.
func (id ID) Compare(other ID) int { return cmp.Compare(id.Rank(), other.Rank()) }

// Rank returns a number that sorts as Compare does: the ID with its slot and its step exchanged.
func (id ID) Rank() ID { return id>>timeShift<<timeShift | (id&stepMask)<<slotBits | ID(id.Slot()) }

// firstOfRank returns the lowest ID of a slot whose Rank is at least this.
func firstOfRank(rank ID, slot Slot) ID {
	id := rank>>timeShift<<timeShift | ID(slot)<<stepBits | rank>>slotBits&stepMask
	if ID(slot) < rank%Slots {
		id++
	}
	return id
}

// Row returns the ID as eight bytes that sort as the IDs do.
func (id ID) Row() string { return string(binary.BigEndian.AppendUint64(nil, uint64(id))) }

// RowID reads the ID that a row's name ends with.
func RowID(row string) ID {
	if len(row) < 8 {
		return 0
	}
	return ID(binary.BigEndian.Uint64([]byte(row[len(row)-8:])))
}

func (id ID) String() string { return strconv.FormatUint(uint64(id), 10) }

// MarshalText implements encoding.TextMarshaler.
func (id ID) MarshalText() ([]byte, error) { return id.AppendText(nil) }

// AppendText implements encoding.TextAppender.
func (id ID) AppendText(b []byte) ([]byte, error) { return strconv.AppendUint(b, uint64(id), 10), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 64) // a clock that read 1970 once made the release issue such IDs
	if err != nil {
		return errors.New("must be an ID that the server issued")
	}
	*id = ID(n)
	return nil
}

// NewestIDKey names a record that ends with the newest ID that a writer has issued, as eight big-endian bytes.
// The writer's storedClock may come before that. A writer keeps the record of any one of its shards.
func NewestIDKey(shard int) Key { return ShardOwner(shard).Key("newest-id") }

// NewestID returns the newest that any writer has issued, with its slot bits clear.
func NewestID(ctx context.Context, store Reader, sharding Sharding) (ID, error) {
	newest, _, err := readNewest(ctx, store, sharding)
	return newest, err
}

// readNewest also returns what the writer of that ID knew of the clock.
func readNewest(ctx context.Context, store Reader, sharding Sharding) (_ ID, clock storedClock, _ error) {
	keys, newest := make([]Key, sharding.Shards), sharding.Since
	for shard := range keys {
		keys[shard] = NewestIDKey(shard)
	}
	values, err := store.Get(ctx, keys...)
	for _, stored := range values {
		if id := RowID(string(stored)); id > newest {
			newest, clock = id, codec.Decode[storedClock](stored[:len(stored)-8])
		}
	}
	return newest, clock, err
}

// SkipLostIDs is for a store that may have lost its latest commits, and has no writer. A writer whose clock was behind
// counted their IDs on from the newest, and the next would issue the same. The write that is returned prevents that.
func SkipLostIDs(ctx context.Context, store Reader) (Write, error) {
	const skipped = 1000 << timeShift // a second's worth, which is four million
	skip := Write{Key: NewestIDKey(0)}
	newest, clock, err := readNewest(ctx, store, Sharding{Shards: Slots})
	if newest != 0 {
		skip.Value = binary.BigEndian.AppendUint64(codec.Encode(clock), uint64(newest+skipped))
	}
	return skip, err
}

func (db *DB) newestIDRecord(newest ID) []byte {
	return binary.BigEndian.AppendUint64(codec.Encode(db.clock.stored()), uint64(newest))
}

func (db *DB) noteIssued(id ID) {
	for known := db.newestID.Load(); uint64(id) > known && !db.newestID.CompareAndSwap(known, uint64(id)); {
		known = db.newestID.Load()
	}
}

// mint issues one writer's IDs. The snowflake library remembers nothing across a restart, so each
// commit stores the newest ID, and a mint whose clock is behind steps on from there.
type mint struct {
	node   *snowflake.Node
	behind time.Duration
	newest ID // with its slot bits clear
}

func newMint(behind time.Duration) *mint {
	m := &mint{behind: behind}
	m.resetNode()
	return m
}

func (m *mint) resetNode() { m.node, _ = snowflake.NewNode(0) } // node 0 is always in range

// follow keeps IDs near the wall clock. The library counts monotonic time, which stops during a suspend.
func (m *mint) follow(now time.Time) {
	if now.Sub(ID(m.node.Generate()).Time()).Abs() > time.Second {
		m.resetNode()
	}
}

func (m *mint) next(slot Slot) ID {
	id := ID(m.node.Generate()) - ID(m.behind.Milliseconds())<<timeShift
	switch {
	case id > m.newest:
		m.newest = id
	case m.newest&stepMask < stepMask:
		m.newest++
	default:
		m.newest += 1<<timeShift - stepMask // carry into the millisecond, not into the slot
	}
	return m.newest | ID(slot)<<stepBits
}
