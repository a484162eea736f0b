package timeline

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/timeline/problem"
)

// maxParked bounds one shard's parked jobs on one lane. Past it, hopeless jobs go on being retried.
const maxParked = 10_000

// ParkedJob is a job that was given up on, until an operator retries it.
type ParkedJob struct {
	ID    ID     `json:"id"`
	Lane  string `json:"lane"`
	Job   string `json:"job"`
	Cause string `json:"cause"`
}

// parkedKey goes by the ID's slot, which is the job's.
func (db *DB) parkedKey(id ID) Key {
	return parkedJobs(id.Slot().Shard(db.Shards())).Key(id.Row())
}

func parkedJobs(shard int) Partition { return ShardOwner(shard).Part("parked") }

type parkedRecord struct {
	storedJob
	Lane  Lane   `json:"lane"`
	Cause string `json:"cause"`
}

// decodeParked is as forgiving as decodeJob.
func decodeParked(stored []byte) (record parkedRecord) {
	if json.Unmarshal(stored, &record) != nil {
		return parkedRecord{storedJob: decodeJob(nil), Lane: Bulk}
	}
	return record
}

func (l jobLane) park(job storedJob, cause error) bool {
	counts := l.ledger()
	if counts.Parked >= maxParked {
		return false
	}
	if !l.tx.Holds(job.Slot) {
		job.Slot = Slot(l.tx.Shard())
	}
	record := parkedRecord{job, l.lane, strings.ToValidUTF8(cause.Error(), "?")}
	PutJSON(l.tx, parkedJobs(l.tx.Shard()).Key(l.tx.NewID(job.Slot).Row()), record)
	counts.Parked++
	l.record(counts)
	return true
}

func (l jobLane) unpark(id ID) {
	l.tx.Delete(parkedJobs(l.shard).Key(id.Row()))
	counts := l.ledger()
	counts.Parked--
	l.record(counts)
}

// Parked returns up to limit parked jobs of all shards, starting after the one with this ID, if any.
func (db *DB) Parked(ctx context.Context, after ID, limit int) ([]ParkedJob, error) {
	return Read(ctx, db, func(v *View) (jobs []ParkedJob, _ error) {
		for shard := after.Slot().Shard(db.Shards()); shard < db.Shards() && len(jobs) < limit; shard++ {
			for _, row := range v.Scan(parkedJobs(shard).Prefix("", limit-len(jobs)).After(after.Row())) {
				record := decodeParked(row.Value)
				jobs = append(jobs, ParkedJob{RowID(row.Row), record.Lane.String(), record.Name, record.Cause})
			}
			after = 0
		}
		return jobs, nil
	})
}

// RetryParked puts a parked job back in its queue.
func (db *DB) RetryParked(ctx context.Context, id ID) error {
	_, err := db.retry.Do(ctx, &parkedRef{id})
	return err
}

type parkedRef struct {
	ID ID `json:"id"`
}

func planRetry(in *parkedRef) Plan { return Plan{Slot: in.ID.Slot()} }

func (db *DB) runRetry(tx *Tx, in *parkedRef) (struct{}, error) {
	record, found := GetJSON[parkedRecord](tx, db.parkedKey(in.ID))
	if !found {
		return struct{}{}, problem.NotFound.Errorf("no parked event has the ID %s", in.ID)
	}
	lane := db.jobLane(tx, record.Lane)
	lane.unpark(in.ID)
	record.Failures, record.Due = 0, tx.Now().UnixMilli()
	lane.file(record.storedJob, record.Due)
	return struct{}{}, nil
}
