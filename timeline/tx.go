package timeline

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

// Tx is a command's view of its shard: what is committed, plus what the commands before it in the same
// commit wrote. If the command fails, all that it wrote is undone.
type Tx struct {
	ctx   context.Context
	db    *DB
	terms map[int]*Term // by shard: all that the writer commits for
	cache *cache
	mint  *mint
	// unspilled counts the owners that bulk work has written to since the last spill.
	unspilled int

	// The open commit.
	now     time.Time
	writes  []Write // their values are in cells until seal
	cells   []*cell // beside writes; nil for a range
	bytes   int
	effects []effect

	// rehearsal is set while a command runs on the cache alone, to show what it reads.
	rehearsal *rehearsal

	// The running command.
	term   *Term
	joined bool // it is writing to a shard that it has joined
	lane   Lane
	undo   []undo
	err    error
	issued ID   // last
	work   int  // as a Meter counts it, whether or not the rows were cached
	urgent bool // as in its Plan
}

// effect is a message to publish or a function to call once the commit is made.
type effect struct {
	message bus.Message
	call    func()
}

type undo struct {
	cell *cell
	was  cell
}

// Shard returns the shard that the command runs in.
func (tx *Tx) Shard() int { return tx.term.Shard }

// Holds reports whether the command may read and write a slot.
func (tx *Tx) Holds(slot Slot) bool { return tx.term.holds(slot) }

// Join runs part of a command in the shard of a slot, which must have the same writer. Those writes are Last.
func Join(tx *Tx, slot Slot, part func()) {
	term, joined := tx.term, tx.joined
	tx.term, tx.joined = tx.terms[slot.Shard(term.Sharding.Shards)], true
	part()
	tx.term, tx.joined = term, joined
}

// Now returns the commit's time.
func (tx *Tx) Now() time.Time { return tx.now }

// NewID issues an ID that routes to slot and is later than all that the shard issued before.
func (tx *Tx) NewID(slot Slot) ID {
	tx.issued = tx.mint.next(slot)
	return tx.issued
}

// Fail implements Source.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Failed implements Source.
func (tx *Tx) Failed() bool { return tx.err != nil }

func (tx *Tx) check(p Partition) bool {
	if !tx.Holds(p.Slot()) {
		tx.Fail(notHeld(tx, string(p.Owner())))
	}
	return tx.err == nil
}

// notHeld is the error of a command that reaches outside its shard. It may have been made up under an earlier sharding.
func notHeld(tx *Tx, what string) error {
	if tx.term.Sharding.Changed() {
		return problem.Unavailable.Errorf("the number of shards has changed; resend with the same client_id")
	}
	return fmt.Errorf("shard %d does not hold %q", tx.Shard(), what)
}

// Get implements Source.
func (tx *Tx) Get(key Key) []byte {
	found := tx.cache.find(key)
	if found == nil {
		tx.Prefetch(key)
		found = tx.cache.find(key)
		if found == nil {
			return nil
		}
	}
	tx.work += workOf(found.value)
	return found.value
}

// Prefetch implements Source.
func (tx *Tx) Prefetch(keys ...Key) {
	switch {
	case tx.rehearsal != nil:
		tx.noteMissing(keys)
	case slices.ContainsFunc(keys, func(key Key) bool { return !tx.check(key.Partition) }):
	case tx.lane == Bulk: // which meets each row once, and would drive out chat's
		tx.fetch(keys, tx.cache.pass)
	default:
		tx.fetch(keys, tx.cache.keep)
	}
}

func (tx *Tx) fetch(keys []Key, keep func(Key, *cell)) {
	var missing []Key
	for _, key := range keys {
		if tx.cache.find(key) == nil {
			missing = append(missing, key)
		}
	}
	if len(missing) == 0 || tx.err != nil {
		return
	}
	values, err := tx.db.store.Get(tx.ctx, missing...)
	if err != nil {
		tx.Fail(err)
		return
	}
	for i, value := range values {
		keep(missing[i], &cell{value: value}) // a key that repeats is only kept again
	}
}

// Scan implements Source. It waits for the store, and so does the whole shard: keep it off hot paths.
func (tx *Tx) Scan(r Range) []Row {
	if tx.rehearsal != nil {
		tx.Fail(errUnread)
	}
	if !tx.check(r.Partition) {
		return nil
	}
	written := map[string][]byte{}
	for i, w := range tx.writes {
		if w.Until == "" && r.holds(w.Key) {
			written[w.Key.Row] = tx.cells[i].value
		}
	}
	wider := r
	wider.Limit += len(written) // any of them may hide a stored row
	rows, err := tx.db.store.Scan(tx.ctx, wider)
	tx.Fail(err)
	tx.work += scanWork(rows)
	if len(written) == 0 {
		return rows
	}
	rows = slices.DeleteFunc(rows, func(row Row) bool { _, replaced := written[row.Row]; return replaced })
	for row, value := range written {
		if value != nil {
			rows = append(rows, Row{row, value})
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.Row, b.Row) })
	if r.Reverse {
		slices.Reverse(rows)
	}
	return rows[:min(len(rows), r.Limit)]
}

// Put sets a row. The caller must not change the value afterwards.
func (tx *Tx) Put(key Key, value []byte) {
	if value == nil {
		value = []byte{}
	}
	tx.set(key, value)
}

// Delete removes a row.
func (tx *Tx) Delete(key Key) { tx.set(key, nil) }

func (tx *Tx) set(key Key, value []byte) {
	if !tx.check(key.Partition) {
		return
	}
	target := tx.cache.find(key)
	if target == nil {
		target = &cell{write: unknown}
		tx.cache.pass(key, target)
	} else if len(value) > len(target.value) && !key.IsLookup() {
		tx.cache.youngBytes += len(value) - len(target.value)
	}
	tx.undo = append(tx.undo, undo{target, *target})
	if target.write <= 0 {
		tx.writes, tx.cells = append(tx.writes, Write{Key: key}), append(tx.cells, target)
		target.write = len(tx.writes)
		tx.bytes += len(key.Partition) + len(key.Row)
	}
	if tx.joined {
		tx.writes[target.write-1].Last = true
	}
	tx.bytes, tx.work = tx.bytes+len(value), tx.work+workOf(value)
	target.value, target.offloaded = value, false
}

// unknown is the write of a cell that was made without reading its row.
const unknown = -1

// DeleteRange removes the committed rows of a partition in [from, until). The commands of the same
// commit go on seeing those rows, and should not write them.
func (tx *Tx) DeleteRange(p Partition, from, until string) {
	if tx.check(p) {
		tx.writes, tx.cells = append(tx.writes, Write{Key: p.Key(from), Until: until}), append(tx.cells, nil)
	}
}

// Renew writes every row of a partition again, unless that would be too much for the commit. Scans then no longer
// step over what was deleted from it, as on Cassandra they do for days.
func (tx *Tx) Renew(p Partition) {
	room := maxCommitWrites - len(tx.writes)
	rows, bytes := tx.Scan(Range{Partition: p, Limit: max(room, 0)}), tx.bytes
	for _, row := range rows {
		bytes += len(p) + len(row.Row) + len(row.Value)
	}
	if len(rows) >= room || bytes > maxCommitBytes || tx.Failed() {
		return
	}
	for _, row := range rows {
		tx.Put(p.Key(row.Row), row.Value)
	}
	tx.Delete(p.Key(""))
	tx.writes[tx.cache.find(p.Key("")).write-1].Renews = true
}

// Publish sends a message once the commit is made.
func (tx *Tx) Publish(m bus.Message) {
	tx.effects, tx.work = append(tx.effects, effect{message: m}), tx.work+1
}

// After calls f once the commit is made, on the writer's goroutine and before the command's reply.
// It must not block.
func (tx *Tx) After(f func()) { tx.effects = append(tx.effects, effect{call: f}) }

// spillEvery is the owners whose few small rows come to some 10 MiB in a store's memory.
const spillEvery = 24 << 10

// countBulkWrites says that the command writes to this many owners as part of one pass over them in slot order.
// Such rows gain nothing by waiting in the store's memory, which would otherwise fill with them.
func (tx *Tx) countBulkWrites(owners int) {
	tx.After(func() {
		if tx.unspilled += owners; tx.unspilled >= spillEvery {
			tx.unspilled = 0
			tx.db.store.Spill()
		}
	})
}

// attempt runs one command, and undoes it if it fails.
func (tx *Tx) attempt(term *Term, lane Lane, run func(*Tx) error) (err error) {
	writes, effects, bytes := len(tx.writes), len(tx.effects), tx.bytes
	tx.term, tx.joined, tx.lane, tx.undo, tx.err, tx.issued = term, false, lane, tx.undo[:0], nil, 0
	tx.work, tx.urgent = 0, false
	defer func() {
		cause := recover()
		if r := tx.rehearsal; r != nil && (r.undone || cause != nil) {
			tx.err = errUnread
		} else if cause != nil {
			tx.db.log.Error("a command panicked", zap.Any("cause", cause), zap.Stack("stack"))
			tx.Fail(fmt.Errorf("command panicked: %v", cause))
		}
		if tx.err != nil {
			err = tx.err
		}
		if err != nil {
			tx.rollBack(writes)
			tx.effects, tx.bytes = tx.effects[:effects], bytes
		}
	}()
	return run(tx)
}

func (tx *Tx) rollBack(writes int) {
	for _, u := range slices.Backward(tx.undo) {
		*u.cell = u.was
	}
	for i, undone := range tx.cells[writes:] {
		if undone != nil && undone.write == unknown {
			tx.cache.unpass(tx.writes[writes+i].Key)
		}
	}
	tx.writes, tx.cells = tx.writes[:writes], tx.cells[:writes]
}

// WritesOf yields what the open commit holds for the command's shard so far, each row with its last value.
func WritesOf(tx *Tx) iter.Seq[Write] {
	return func(yield func(Write) bool) {
		for i, w := range tx.writes {
			if !tx.Holds(w.Key.Partition.Slot()) {
				continue
			}
			if tx.cells[i] != nil {
				w.Value = tx.cells[i].stored()
			}
			if !yield(w) {
				return
			}
		}
	}
}

func (tx *Tx) termsWrittenTo() (terms []*Term) {
	var seen [Slots]bool
	for i := 0; i < len(tx.writes) && len(terms) < len(tx.terms); i++ {
		if shard := tx.writes[i].Key.Partition.Slot().Shard(tx.term.Sharding.Shards); !seen[shard] {
			seen[shard], terms = true, append(terms, tx.terms[shard])
		}
	}
	return terms
}

// seal returns the open commit's writes, each row with its last value.
func (tx *Tx) seal() []Write {
	for i, written := range tx.cells {
		if written != nil {
			tx.writes[i].Value, written.write = written.stored(), 0
		}
	}
	return tx.writes
}

// reset opens the next commit.
func (tx *Tx) reset() {
	clear(tx.writes)
	clear(tx.cells)
	clear(tx.effects)
	tx.writes, tx.cells, tx.effects, tx.bytes, tx.err = tx.writes[:0], tx.cells[:0], tx.effects[:0], 0, nil
}
