package timeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	jobsPerRead   = 64
	turnTimeout   = time.Minute
	timerTick     = 100 * time.Millisecond
	maxFailures   = 12 // a little over half an hour of retries
	maxRetryWait  = time.Hour
	webhookMaxAge = 24 * time.Hour

	// worryingFailures of one job are logged, once a minute for each shard and lane.
	worryingFailures = 3

	// outageRetryFactor keeps retries 4 s apart while a store is away, so that work resumes soon after its return.
	outageRetryFactor = 4
	// fullDiskRetryFactor keeps them a minute apart while the disk is nearly full, since recording each takes room.
	fullDiskRetryFactor = 64
)

// workersOf is how many of a lane's jobs one node runs at once, over the shards that it leads.
func workersOf(lane Lane) int {
	switch lane {
	case Webhook, Notify, Preview:
		return 64
	case Live, Feed:
		return 16
	}
	return 4
}

// runner runs one shard's jobs for one lane. A finished job's entry is blanked in the commit that holds
// its effects, so the runner of a later term passes over it.
type runner struct {
	db   *DB
	term *Term
	jobQueue
	ready RawTimeline
	grown bus.Bell
	timed bus.Bell

	failing atomic.Bool // the last turn to end failed
	worried rate.Sometimes

	mu      sync.Mutex
	head    uint64
	taken   uint64               // the last entry handed to a worker or passed over
	running map[uint64]time.Time // by seq: when the job was first due
	counts  *ledger              // nil until known
	loaded  bool
}

func newRunner(db *DB, term *Term, queue jobQueue) *runner {
	return &runner{
		db: db, term: term, jobQueue: queue, ready: readyQueue(queue.shard, queue.lane),
		grown: bus.NewBell(), timed: bus.NewBell(), running: map[uint64]time.Time{}, worried: rate.Sometimes{Interval: time.Minute},
	}
}

func (r *runner) run(ctx context.Context) {
	var counts ledger
	var head Head
	countsKey := ledgerKey(r.shard, r.lane)
	ok := r.db.readAtStart(ctx, r.term, r.lane, func(s Source) {
		counts, head = codec.Decode[ledger](s.Get(countsKey)), r.ready.Head(s)
	})
	if !ok {
		return
	}
	r.mu.Lock()
	r.head, r.taken, r.loaded = max(r.head, head.Seq), head.Floor, true
	if r.counts == nil {
		r.counts = &counts
	}
	r.mu.Unlock()

	var all sync.WaitGroup
	all.Go(func() { r.watchTimers(ctx) })
	all.Go(func() { r.db.dropFinished(ctx, r.term, r.lane, r.ready, head.Floor, r.done) })
	r.handOut(ctx, &all, head.Floor)
	all.Wait()
}

func (r *runner) grew(seq uint64) {
	r.mu.Lock()
	r.head = max(r.head, seq)
	r.mu.Unlock()
	r.grown.Ring()
}

func (r *runner) recorded(counts ledger) {
	r.mu.Lock()
	r.counts = &counts
	r.mu.Unlock()
	r.timed.Ring()
}

func (r *runner) handOut(ctx context.Context, all *sync.WaitGroup, taken uint64) {
	busy := r.db.workerSlots[r.lane]
	for ctx.Err() == nil {
		r.mu.Lock()
		r.taken = taken
		last := min(r.head, taken+jobsPerRead)
		r.mu.Unlock()
		if last == taken {
			select {
			case <-r.grown:
			case <-ctx.Done():
			}
			continue
		}
		entries, ok := mustRead(ctx, r.db, r.lane, func(v *View) []RawEvent {
			entries := r.ready.Events(v, taken+1, last)
			if uint64(len(entries)) != last-taken {
				v.Fail(fmt.Errorf("shard %d has a hole after job %d", r.shard, taken))
			}
			return entries
		})
		if !ok {
			return
		}
		for _, entry := range entries {
			if len(entry.Body) == 0 {
				continue
			}
			job := r.take(entry)
			select {
			case busy <- struct{}{}:
			case <-ctx.Done():
				return
			}
			all.Go(func() {
				r.work(ctx, entry, job)
				<-busy
			})
		}
		taken = last
	}
}

func (r *runner) take(entry RawEvent) storedJob {
	job := decodeJob(entry.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.taken, r.running[entry.Seq] = entry.Seq, time.UnixMilli(job.Due)
	return job
}

// work gives a job its turn, and commits either the slice or what follows from the failure.
func (r *runner) work(ctx context.Context, entry RawEvent, job storedJob) {
	slice, err := r.turn(ctx, job)
	r.failing.Store(err != nil)
	if err == nil {
		err = r.finish(ctx, entry, slice)
	}
	if err != nil && !r.db.persist(ctx, r.lane, "recording a failure", func() error {
		// A job that found no room must give up its worker to those that free some. None of those calls out.
		return r.finish(ctx, entry, Slice{Frees: !callsOut(r.lane), Commit: func(tx *Tx) error { r.failed(tx, job, err); return nil }})
	}) {
		return
	}
	r.mu.Lock()
	delete(r.running, entry.Seq)
	r.mu.Unlock()
}

func (r *runner) turn(ctx context.Context, job storedJob) (_ Slice, err error) {
	if ctx.Err() != nil {
		return Slice{}, ctx.Err()
	}
	if job.Slot.Shard(r.term.Sharding.Shards) != r.term.Shard && r.term.Sharding.Changed() {
		return Slice{Commit: func(tx *Tx) error {
			r.db.move(tx, PendingJob{record: parkedRecord{storedJob: job, Lane: r.lane}})
			return nil
		}}, nil
	}
	// A receiver that hangs takes a few attempts a second. If each old event had one, the queue would never shrink.
	if callsOut(r.lane) && r.failing.Load() && time.Since(time.UnixMilli(job.Due)) > webhookMaxAge {
		return Slice{}, errors.New("past its day")
	}
	defer func() {
		if cause := recover(); cause != nil {
			r.db.log.Error("a job panicked", zap.String("job", job.Name), zap.Any("cause", cause), zap.Stack("stack"))
			err = Permanent(fmt.Errorf("panic: %v", cause))
		}
	}()
	kind := r.db.jobs[job.Name]
	if kind == nil {
		return Slice{}, fmt.Errorf("this version has no job %q", job.Name)
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	return kind.turn(ctx, job.State)
}

func (r *runner) finish(ctx context.Context, entry RawEvent, slice Slice) error {
	if ctx.Err() != nil {
		return ctx.Err() // the next term gives the job its turn again
	}
	return r.term.Do(ctx, slice.plan(r.lane), func(tx *Tx) error {
		r.ready.Put(tx, RawEvent{Seq: entry.Seq, ID: entry.ID})
		if slice.Commit == nil {
			return nil
		}
		return slice.Commit(tx)
	})
}

// failed retries, parks or drops a job.
func (r *runner) failed(tx *Tx, job storedJob, cause error) {
	lane := r.db.jobLane(tx, r.lane)
	job.Failures++
	outage := errors.Is(cause, ErrUnavailable) || r.lane == Live // chat is never parked for failing often
	longest := maxRetryWait
	switch {
	case callsOut(r.lane):
	case errors.Is(cause, ErrFull):
		longest = fullDiskRetryFactor * r.db.firstRetry
	case outage:
		longest = outageRetryFactor * r.db.firstRetry
	}
	next := tx.Now().Add(clock.Backoff(r.db.firstRetry, min(longest, maxRetryWait), job.Failures-1))
	hopeless := errors.Is(cause, errPermanent) || job.Failures >= maxFailures && !outage && !callsOut(r.lane)
	counter := r.db.laneMetrics.retries
	switch {
	case hopeless && lane.park(job, cause):
		counter = r.db.laneMetrics.parkings
		tx.After(func() { r.db.log.Error("parked a job", zap.String("job", job.Name), zap.Error(cause)) })
	case callsOut(r.lane) && next.Sub(time.UnixMilli(job.Due)) > webhookMaxAge:
		counter = r.db.laneMetrics.drops
	default:
		lane.file(job, next.UnixMilli())
		if job.Failures >= worryingFailures {
			tx.After(func() {
				r.worried.Do(func() { r.db.log.Warn("a job keeps failing", zap.String("job", job.Name), zap.Error(cause)) })
			})
		}
	}
	tx.After(counter.WithLabelValues(r.lane.String()).Inc)
}

// watchTimers looks before it asks the writer, since on a cluster even an empty commit costs.
func (r *runner) watchTimers(ctx context.Context) {
	for clock.Sleep(ctx, min(timerTick, r.db.firstRetry)) {
		for r.timersDue(ctx) {
			err := r.term.Do(ctx, Plan{Lane: r.lane, Weight: maxPromoted / 8, Frees: !callsOut(r.lane)}, func(tx *Tx) error {
				r.db.jobsOf(tx, r.jobQueue).promote()
				return nil
			})
			if err != nil {
				break
			}
		}
	}
}

// timersDue blocks while there are no timers at all.
func (r *runner) timersDue(ctx context.Context) bool {
	r.mu.Lock()
	counts := *r.counts
	r.mu.Unlock()
	if counts.timers() == 0 {
		select {
		case <-r.timed:
		case <-ctx.Done():
		}
		return false
	}
	now := time.Now().UnixMilli()
	if counts.Through > now {
		return counts.Through > now+timerBucketMillis // the clock was set back, so they must be rewound
	}
	due, until := counts.dueTimers(r.shard, r.lane, now, 1)
	rows, _ := r.db.Scan(ctx, due) // after a failure the next tick looks again
	return len(rows) > 0 || until <= now
}

// done returns the last entry with nothing unfinished at or before it.
func (r *runner) done() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	through := r.taken
	for seq := range r.running {
		through = min(through, seq-1)
	}
	return through
}

func (r *runner) report(status *LaneStatus) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.loaded {
		status.Backlog++ // unknown, which must not read as idle
		return
	}
	status.Backlog += r.head - r.taken + uint64(len(r.running)) + r.counts.Retrying
	if r.lane == Live { // whose timers are changes held back for a moment
		status.Backlog += r.counts.Scheduled
	}
	status.Parked += r.counts.Parked
	for _, since := range r.running {
		status.sawWaitingSince(since)
	}
	if r.counts.Retrying > 0 {
		status.sawWaitingSince(time.UnixMilli(r.counts.FailingSince))
	}
}
