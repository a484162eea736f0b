package dispatch

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/internal/core"
	"github.com/imserver/imserver/internal/problem"
)

// maxParked bounds one shard's parked jobs on one lane. Past it, hopeless jobs go on being retried.
const maxParked = 10_000

// ParkedJob is a job that was given up on, until an operator retries it.
type ParkedJob struct {
	ID    core.ID `json:"id"`
	Lane  string  `json:"lane"`
	Job   string  `json:"job"`
	Cause string  `json:"cause"`
}

// parkedKey goes by the ID's slot, which is the job's.
func (d *Dispatcher) parkedKey(id core.ID) core.Key {
	return parkedJobs(id.Slot().Shard(d.engine.Shards())).Key(id.Row())
}

func parkedJobs(shard int) core.Partition { return core.ShardOwner(shard).Part("parked") }

type parkedRecord struct {
	storedJob
	Lane  core.Lane `json:"lane"`
	Cause string    `json:"cause"`
}

// decodeParked is as forgiving as decodeJob.
func decodeParked(stored []byte) (record parkedRecord) {
	if json.Unmarshal(stored, &record) != nil {
		return parkedRecord{storedJob: decodeJob(nil), Lane: core.Bulk}
	}
	return record
}

func (l jobLane) park(job storedJob, cause error) bool {
	counts := l.ledger()
	if counts.Parked >= maxParked {
		return false
	}
	if !l.tx.Holds(job.Slot) {
		job.Slot = core.Slot(l.tx.Shard())
	}
	record := parkedRecord{job, l.lane, strings.ToValidUTF8(cause.Error(), "?")}
	core.PutJSON(l.tx, parkedJobs(l.tx.Shard()).Key(l.tx.NewID(job.Slot).Row()), record)
	counts.Parked++
	l.record(counts)
	return true
}

func (l jobLane) unpark(id core.ID) {
	l.tx.Delete(parkedJobs(l.shard).Key(id.Row()))
	counts := l.ledger()
	counts.Parked--
	l.record(counts)
}

// Parked returns up to limit parked jobs of all shards, starting after the one with this ID, if any.
func (d *Dispatcher) Parked(ctx context.Context, after core.ID, limit int) ([]ParkedJob, error) {
	return core.Read(ctx, d.engine, func(v *core.View) (jobs []ParkedJob, _ error) {
		for shard := after.Slot().Shard(d.engine.Shards()); shard < d.engine.Shards() && len(jobs) < limit; shard++ {
			for _, row := range v.Scan(parkedJobs(shard).Prefix("", limit-len(jobs)).After(after.Row())) {
				record := decodeParked(row.Value)
				jobs = append(jobs, ParkedJob{core.RowID(row.Row), record.Lane.String(), record.Name, record.Cause})
			}
			after = 0
		}
		return jobs, nil
	})
}

// Retry puts a parked job back in its queue.
func (d *Dispatcher) Retry(ctx context.Context, id core.ID) error {
	_, err := d.retry.Do(ctx, &parkedRef{id})
	return err
}

type parkedRef struct {
	ID core.ID `json:"id"`
}

func planRetry(in *parkedRef) core.Plan { return core.Plan{Slot: in.ID.Slot()} }

func (d *Dispatcher) retryParked(tx *core.Tx, in *parkedRef) (struct{}, error) {
	record, found := core.GetJSON[parkedRecord](tx, d.parkedKey(in.ID))
	if !found {
		return struct{}{}, problem.NotFound.Errorf("no parked event has the ID %s", in.ID)
	}
	lane := d.jobLane(tx, record.Lane)
	lane.unpark(in.ID)
	record.Failures, record.Due = 0, tx.Now().UnixMilli()
	lane.file(record.storedJob, record.Due)
	return struct{}{}, nil
}
