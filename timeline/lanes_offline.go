package timeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

// This file is for tools that have a stopped deployment to themselves.

// drainPatience is how long Drain waits while no queue moves.
const drainPatience = time.Minute

// Hold leaves every queue as it is until Drain. It is called before the DB starts.
func (db *DB) Hold() { db.held = true }

// Drain lands every delivery of a held DB, and runs only the live lane's jobs, which feed them. The DB must lead every shard.
func (db *DB) Drain(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var before []Head
	for moved := time.Now(); time.Since(moved) < drainPatience; clock.Sleep(ctx, 100*time.Millisecond) {
		heads, err := Read(ctx, db, func(v *View) ([]Head, error) { return db.deliveryHeads(v), ctx.Err() })
		empty := !slices.ContainsFunc(heads, func(h Head) bool { return h.Seq > h.Floor })
		// The heads are not read at one moment, so a landing that sends on could hide from a single look.
		if err != nil || empty && (before == nil || slices.Equal(heads, before)) {
			return err
		}
		if before == nil {
			db.startDeliverers(ctx, &running)
		}
		if !slices.Equal(heads, before) {
			before, moved = heads, time.Now()
		}
	}
	return errors.New("the waiting deliveries do not land: run imserver check --repair")
}

func (db *DB) deliveryHeads(s Source) (heads []Head) {
	heads = db.queueHeads(s, Lanes())
	for shard := range db.Sharding().Widest {
		timers := codec.Decode[ledger](s.Get(ledgerKey(shard, Live))).timers()
		heads = append(heads, readyQueue(shard, Live).Head(s), Head{Seq: timers})
	}
	return heads
}

func (db *DB) startDeliverers(ctx context.Context, running *sync.WaitGroup) {
	for shard := range db.shards {
		if lanes := db.shards[shard].Load(); lanes != nil {
			for _, o := range lanes.deliverers {
				running.Go(func() { o.run(ctx) })
			}
			for queue, r := range lanes.runners {
				if queue.lane == Live {
					running.Go(func() { r.run(ctx) })
				}
			}
		}
	}
}

func laneNamed(name string) (Lane, bool) {
	i := slices.IndexFunc(Lanes(), func(lane Lane) bool { return lane.String() == name })
	return Lanes()[max(i, 0)], i >= 0
}

// Overrun finds, in a row, a target that has taken more than its source has sent, which snapshots of different
// moments bring about. It would skip that many of the source's next deliveries.
func Overrun(s Source, key Key, value []byte) (fault string, mend func(*Tx)) {
	owner := key.Partition.Owner()
	rest, isCheckpoint := strings.CutPrefix(key.Row, "mark/")
	if !isCheckpoint || !owner.IsShard() {
		return "", nil
	}
	name, digits, _ := strings.Cut(rest, "/")
	lane, _ := laneNamed(name)
	source, _ := strconv.Atoi(digits) // checkpointKey wrote it
	sent := deliveryQueue(source, lane).Head(s).Seq
	if codec.Decode[uint64](value) <= sent {
		return "", nil
	}
	return fmt.Sprintf("shard %d would skip the next %s deliveries from shard %d", owner.Slot(), lane, source),
		func(tx *Tx) { tx.Put(key, codec.New(8).Uint(sent)) }
}

// PendingJob is a job that is ready, waiting for its time or parked, apart from the shard that held it.
type PendingJob struct {
	record parkedRecord // with no cause unless parked
	at     int64
	parked ID
}

// PendingJobIn returns the job that a row holds, if it holds one.
func PendingJobIn(key Key, value []byte) (p PendingJob, found bool) {
	owner := key.Partition.Owner()
	if !owner.IsShard() {
		return p, false
	}
	if key.Partition == parkedJobs(int(owner.Slot())) {
		p.record, p.parked = decodeParked(value), RowID(key.Row)
		return p, true
	}
	if rest, isTimer := strings.CutPrefix(string(key.Partition), string(owner.Part("timers/"))); isTimer {
		name, _, _ := strings.Cut(rest, "/")
		p.record.Lane, found = laneNamed(name)
		p.record.storedJob, p.at = decodeJob(value), int64(RowID(key.Row[:min(8, len(key.Row))]))
		return p, found
	}
	queue, e, isEvent := EventOf(key, value)
	if name, isReady := strings.CutSuffix(queue.Name, "jobs"); isEvent && isReady && len(e.Body) > 0 {
		p.record.Lane, found = laneNamed(name)
		p.record.storedJob = decodeJob(e.Body)
	}
	return p, found
}

// Slot returns the slot whose writer must Refile the job.
func (p PendingJob) Slot() Slot {
	if p.parked != 0 {
		return p.parked.Slot()
	}
	return p.record.Slot
}

// String says all that Refile keeps, which leaves out whether a timer has since fallen due.
func (p PendingJob) String() string {
	r := p.record
	return fmt.Sprintf("%s %s %d %s %d %d %s", r.Lane, r.Name, r.Slot, r.State, r.Due, r.Failures, p.parked)
}

// Refile stores a job that came from a store with any number of shards.
func (db *DB) Refile(tx *Tx, p PendingJob) {
	lane := db.jobLane(tx, p.record.Lane)
	if p.parked == 0 {
		lane.file(p.record.storedJob, p.at)
		return
	}
	PutJSON(tx, db.parkedKey(p.parked), p.record)
	counts := lane.ledger()
	counts.Parked++
	lane.record(counts)
}
