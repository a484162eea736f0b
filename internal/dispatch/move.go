package dispatch

import (
	"context"
	"slices"
	"strconv"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/core"
)

// A change of sharding waits until every delivery queue is empty, and moves nothing. Jobs, of which there may be
// millions, stay where they are until they are due. One whose slot is then another shard's is sent there.

// Drained reports whether no shard has a delivery queued.
func (d *Dispatcher) Drained(ctx context.Context) (bool, error) {
	return core.Read(ctx, d.engine, func(v *core.View) (bool, error) {
		return !slices.ContainsFunc(d.queueHeads(v, Lanes()), func(h core.Head) bool { return h.Seq > h.Floor }), nil
	})
}

// moving is a job on its way to its slot.
type moving struct {
	record []byte
	parked core.ID
}

func moveOwner(slot string) core.Owner {
	number, _ := strconv.Atoi(slot) // move wrote it
	return core.Slot(number).Owner("job")
}

func (d *Dispatcher) move(tx *core.Tx, p Pending) {
	d.moves.Send(tx, []string{strconv.Itoa(int(p.Slot()))}, codec.Encode(moving{core.EncodeJSON(tx, p.record), p.parked}), nil)
}

func (d *Dispatcher) landMove(tx *core.Tx, _ string, payload, _ []byte) {
	m := codec.Decode[moving](payload)
	d.Refile(tx, Pending{record: decodeParked(m.record), parked: m.parked})
}

// moveParked sends on the parked jobs, which never fall due.
func (d *Dispatcher) moveParked(ctx context.Context, term *core.Term) {
	for _, shard := range term.HeldShards() {
		rows, _ := read(ctx, d, core.Bulk, func(v *core.View) []core.Row { return v.Scan(parkedJobs(shard).Prefix("", len(Lanes())*maxParked)) })
		rows = slices.DeleteFunc(rows, func(row core.Row) bool { return core.RowID(row.Row).Slot().Shard(term.Sharding.Shards) == shard })
		for some := range slices.Chunk(rows, maxPromoted) {
			d.persist(ctx, core.Bulk, "moving parked jobs", func() error {
				return term.Do(ctx, core.Plan{Lane: core.Bulk, Weight: len(some)}, func(tx *core.Tx) error {
					d.moveStillParked(tx, shard, some)
					return nil
				})
			})
		}
	}
}

func (d *Dispatcher) moveStillParked(tx *core.Tx, shard int, rows []core.Row) {
	for _, row := range rows {
		if stored := tx.Get(parkedJobs(shard).Key(row.Row)); stored != nil {
			p := Pending{record: decodeParked(stored), parked: core.RowID(row.Row)}
			d.jobsOf(tx, jobQueue{shard, p.record.Lane}).unpark(p.parked)
			d.move(tx, p)
		}
	}
}
