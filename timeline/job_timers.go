package timeline

import (
	"fmt"
	"math"

	"github.com/imserver/imserver/timeline/codec"
)

// A job that is due waits in its lane's ready queue, a timeline. One that is not is a timer: a row in
// order of time, in a partition for about a minute. Only the writer moves timers to the ready queue, and
// the ledger says how far it has got, so none is missed and no scan crosses rows that were deleted.
const (
	timerBucketMillis = 1 << 16
	maxPromoted       = 256 // timers in one command
	maxTimerBuckets   = 64  // buckets in one command
	maxRewound        = 4096
)

// ledger counts the jobs of one shard's lane that are not in its ready queue.
type ledger struct {
	Scheduled, Retrying, Parked uint64
	Through                     int64 // no timer is due before this
	FailingSince                int64 // the oldest job's Due since Retrying was last zero
	unknownFields               codec.Rest
}

func ledgerKey(shard int, lane Lane) Key {
	return ShardOwner(shard).Key("ledger/" + lane.String())
}

func (l ledger) timers() uint64 { return l.Scheduled + l.Retrying }

// dueTimers is the range of the timers that are due by now, within the bucket that Through is in.
func (l ledger) dueTimers(shard int, lane Lane, now int64, limit int) (_ Range, until int64) {
	until = min(now+1, (l.Through/timerBucketMillis+1)*timerBucketMillis)
	return Range{Partition: timerBucket(shard, lane, l.Through), From: timerRow(l.Through), Until: timerRow(until), Limit: limit}, until
}

func timerBucket(shard int, lane Lane, due int64) Partition {
	return ShardOwner(shard).Part(fmt.Sprintf("timers/%s/%d", lane, due/timerBucketMillis))
}

func timerRow(due int64) string { return ID(due).Row() }

func readyQueue(shard int, lane Lane) RawTimeline {
	return RawTimeline{Owner: ShardOwner(shard), Name: lane.String() + "jobs"}
}

// jobQueue names one shard's jobs on one lane. The shard may have been retired.
type jobQueue struct {
	shard int
	lane  Lane
}

// jobLane changes the stored jobs of a queue within a command.
type jobLane struct {
	jobQueue
	tx     *Tx
	ready  RawTimeline
	runner *runner // nil while the term winds up
}

func (db *DB) jobLane(tx *Tx, lane Lane) jobLane {
	return db.jobsOf(tx, jobQueue{tx.Shard(), lane})
}

func (db *DB) jobsOf(tx *Tx, queue jobQueue) jobLane {
	l := jobLane{jobQueue: queue, tx: tx, ready: readyQueue(queue.shard, queue.lane)}
	if lanes := db.lanesOf(tx); lanes != nil {
		l.runner = lanes.runners[queue]
	}
	return l
}

func (l jobLane) ledger() ledger {
	return codec.Decode[ledger](l.tx.Get(ledgerKey(l.shard, l.lane)))
}

func (l jobLane) record(counts ledger) {
	l.tx.Put(ledgerKey(l.shard, l.lane), codec.Encode(counts))
	if l.runner != nil {
		l.tx.After(func() { l.runner.recorded(counts) })
	}
}

// file stores a job to be run at a time in Unix milliseconds.
func (l jobLane) file(job storedJob, at int64) {
	stored, now := EncodeJSON(l.tx, job), l.tx.Now().UnixMilli()
	if at <= now {
		l.makeReady(stored)
		return
	}
	l.rewind()
	counts := l.ledger()
	if counts.timers() == 0 {
		counts.Through = now
	}
	switch {
	case job.Failures == 0:
		counts.Scheduled++
	case counts.Retrying == 0:
		counts.Retrying, counts.FailingSince = 1, job.Due
	default:
		counts.Retrying, counts.FailingSince = counts.Retrying+1, min(counts.FailingSince, job.Due)
	}
	at = max(at, counts.Through+1) // after every timer that has been taken, so outside of what dropTombstones covers
	l.tx.Put(timerBucket(l.shard, l.lane, at).Key(timerRow(at)+l.tx.NewID(job.Slot).Row()), stored)
	l.record(counts)
}

func (l jobLane) makeReady(stored []byte) {
	if seq := l.ready.Append(l.tx, stored).Seq; l.runner != nil {
		l.tx.After(func() { l.runner.grew(seq) })
	}
}

// rewind brings Through back after the clock was ahead and has been put right, or no timer would fall
// due until that time came. The waits that were counted from the wrong time, or put off to it, are
// filed again. They lie within maxRetryWait of Through, which maxTimerBuckets covers.
func (l jobLane) rewind() {
	counts, now := l.ledger(), l.tx.Now().UnixMilli()
	if counts.timers() == 0 || counts.Through <= now+timerBucketMillis { // nodes' clocks differ a little
		return
	}
	room := maxRewound
	var jobs []storedJob
	for buckets := 0; buckets < maxTimerBuckets && room > 0; buckets++ {
		due, until := counts.dueTimers(l.shard, l.lane, math.MaxInt64-1, room)
		for _, row := range l.tx.Scan(due) {
			jobs, room = append(jobs, l.takeTimer(&counts, due.Partition, row)), room-1
		}
		counts.Through = until
	}
	counts.Through = now
	l.record(counts)
	for _, job := range jobs {
		// Only a first turn outside the live lane is at a time that somebody chose.
		if l.lane == Live || job.Failures > 0 {
			job.Due = min(job.Due, now)
		}
		l.file(job, job.Due)
	}
}

func (l jobLane) takeTimer(counts *ledger, bucket Partition, row Row) storedJob {
	job := DecodeJSON[storedJob](l.tx, row.Value)
	if job.Failures > 0 {
		counts.Retrying--
	} else {
		counts.Scheduled--
	}
	l.tx.Delete(bucket.Key(row.Row))
	return job
}

// dropTombstones covers the deleted timers before a row with one deletion of a range. Cassandra would otherwise
// step over each, and fail any read of a bucket that has had 100,000.
func (l jobLane) dropTombstones(bucket Partition, before string) {
	if !l.tx.db.store.Local() {
		l.tx.DeleteRange(bucket, "\x00", before)
	}
}

// promote moves due timers to the ready queue.
func (l jobLane) promote() {
	l.rewind()
	counts, now := l.ledger(), l.tx.Now().UnixMilli()
	for buckets, room := 0, maxPromoted; buckets < maxTimerBuckets && room > 0 && counts.Through <= now; buckets++ {
		due, until := counts.dueTimers(l.shard, l.lane, now, room)
		rows := l.tx.Scan(due)
		for _, row := range rows {
			l.takeTimer(&counts, due.Partition, row)
			l.makeReady(row.Value)
		}
		if len(rows) > 0 {
			l.dropTombstones(due.Partition, rows[0].Row)
		}
		room -= len(rows)
		if room == 0 {
			until = int64(RowID(rows[len(rows)-1].Row[:8]))
		}
		counts.Through = until
	}
	l.record(counts)
}
