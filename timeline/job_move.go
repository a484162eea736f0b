package timeline

import (
	"context"
	"slices"
	"strconv"

	"github.com/imserver/imserver/timeline/codec"
)

// A change of sharding waits until every delivery queue is empty, and moves nothing. Jobs, of which there may be
// millions, stay where they are until they are due. One whose slot is then another shard's is sent there.

// Drained reports whether no shard has a delivery queued.
func (db *DB) Drained(ctx context.Context) (bool, error) {
	return Read(ctx, db, func(v *View) (bool, error) {
		return !slices.ContainsFunc(db.queueHeads(v, Lanes()), func(h Head) bool { return h.Seq > h.Floor }), nil
	})
}

// moving is a job on its way to its slot.
type moving struct {
	record []byte
	parked ID
}

func moveOwner(slot string) Owner {
	number, _ := strconv.Atoi(slot) // move wrote it
	return Slot(number).Owner("job")
}

func (db *DB) move(tx *Tx, p PendingJob) {
	db.moves.Send(tx, []string{strconv.Itoa(int(p.Slot()))}, codec.Encode(moving{EncodeJSON(tx, p.record), p.parked}), nil)
}

func (db *DB) landMove(tx *Tx, _ string, payload, _ []byte) {
	m := codec.Decode[moving](payload)
	db.Refile(tx, PendingJob{record: decodeParked(m.record), parked: m.parked})
}

// moveParked sends on the parked jobs, which never fall due.
func (db *DB) moveParked(ctx context.Context, term *Term) {
	for _, shard := range term.HeldShards() {
		rows, _ := mustRead(ctx, db, Bulk, func(v *View) []Row { return v.Scan(parkedJobs(shard).Prefix("", len(Lanes())*maxParked)) })
		rows = slices.DeleteFunc(rows, func(row Row) bool { return RowID(row.Row).Slot().Shard(term.Sharding.Shards) == shard })
		for some := range slices.Chunk(rows, maxPromoted) {
			db.persist(ctx, Bulk, "moving parked jobs", func() error {
				return term.Do(ctx, Plan{Lane: Bulk, Weight: len(some)}, func(tx *Tx) error {
					db.moveStillParked(tx, shard, some)
					return nil
				})
			})
		}
	}
}

func (db *DB) moveStillParked(tx *Tx, shard int, rows []Row) {
	for _, row := range rows {
		if stored := tx.Get(parkedJobs(shard).Key(row.Row)); stored != nil {
			p := PendingJob{record: decodeParked(stored), parked: RowID(row.Row)}
			db.jobsOf(tx, jobQueue{shard, p.record.Lane}).unpark(p.parked)
			db.move(tx, p)
		}
	}
}
