package timeline

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/imserver/imserver/timeline/problem"
)

// A writer commits for one shard or, where the store allows, for several at once. It keeps these true:
//
//   - One commit is in flight at a time, so the cache is always the store plus the open commit.
//   - No reply, message or effect leaves before the commit that follows its command. That holds for
//     refusals and duplicates too, or a deposed writer could answer from a stale cache.
//   - After a commit whose outcome is unknown, it runs nothing more: a number that it handed out may
//     or may not be taken. The next writer finds out by claiming the shard.
//
// Each round it takes what is waiting, fetches the rows that those commands need, runs those of each
// slot in order, commits, and then publishes and replies.

const (
	// A commit closes once it is this large; the commands left over open the next.
	maxCommitBytes  = 2 << 20
	maxCommitWrites = 16 << 10

	// storeTimeout bounds a round's reads, and then its commit.
	storeTimeout = 8 * time.Second
	// A commit also closes once its commands have run for this long. Those that read what they did not
	// plan for could otherwise use up storeTimeout in this term and in every later one.
	maxRunTime = 500 * time.Millisecond

	// After a commit with this much background work, while users are writing, background work rests
	// for longer than the commit took. Most requests then find the writer free.
	restAboveWeight = 64
	usersActiveFor  = time.Second
)

type writer struct {
	db      *DB
	journal Journal
	queue   *queue
	aside   *aside
	changes chan func()   // to be made between two rounds; it has room for every term's beginning and end
	ended   chan struct{} // closed once it has failed, or has been stopped
	failure error

	// The rest belongs to the goroutine in serve.
	tx          Tx
	group       []accepted
	outcomes    []outcome
	reads       []Key
	lastRequest time.Time
	restUntil   time.Time
}

type outcome struct {
	err     error
	effects int // where the command's effects end
}

// serve commits until a commit fails or ctx ends, which it does only after every term.
func (w *writer) serve(ctx context.Context) error {
	rested := time.NewTimer(0)
	defer rested.Stop()
	for ctx.Err() == nil {
		rest, more := time.Until(w.restUntil), false
		if len(w.group) == 0 {
			w.group, more = w.queue.take(w.group, rest <= 0)
		}
		if w.group = slices.Insert(w.group, 0, w.aside.takeBack()...); len(w.group) == 0 {
			if more {
				rested.Reset(rest)
			}
			w.idle(ctx, rested.C)
		} else if err := w.round(); err != nil {
			return err
		}
		for len(w.changes) > 0 {
			(<-w.changes)()
		}
	}
	return nil
}

func (w *writer) idle(ctx context.Context, rested <-chan time.Time) {
	select {
	case <-w.queue.arrived:
	case <-rested:
	case <-ctx.Done():
	}
}

// round makes one commit of the front of the group.
func (w *writer) round() error {
	patient, stopReading := context.WithTimeout(context.Background(), storeTimeout)
	defer stopReading()
	reading := context.WithValue(patient, asideKey{}, w.aside)
	tx := &w.tx
	tx.ctx, tx.now = reading, time.Now()
	if err := w.db.CheckClock(tx.now); err != nil {
		failAll(w.group, err)
		w.group = slices.Delete(w.group, 0, len(w.group))
		return nil
	}
	tx.mint.follow(tx.now)
	newest := tx.mint.newest
	w.outcomes = w.outcomes[:0]
	w.prefetch()
	next := w.readAhead(reading)
	ran := w.run(reading, patient)
	if err := w.closeCommit(newest); err != nil {
		return err
	}
	committing, stopCommitting := context.WithTimeout(WithPriority(context.Background(), lowestPriority(ran)), storeTimeout)
	defer stopCommitting()
	finished := len(ran)
	switch err := w.journal.Commit(committing, tx.seal()); {
	case err == nil:
		w.db.metrics.observe(len(ran), time.Since(tx.now))
		tx.cache.noteDeletions(tx.writes)
		w.pace(ran)
		w.db.hub.Gather(func() { w.announce(ran) })
	case errors.Is(err, ErrFull):
		tx.cache = newCache(tx.cache.limit)
		finished = shed(ran, noRoom{problem.Unavailable.Errorf("%v", err)})
	case errors.Is(err, ErrRefused):
		tx.cache = newCache(tx.cache.limit)
		failAll(ran, problem.Unavailable.Errorf("%v", err))
	default:
		return err
	}
	tx.cache.limit = w.db.cacheBytes / int(w.db.writers.running.Load())
	tx.cache.settle(tx.now)
	next.keep(tx.cache, tx.writes)
	tx.reset()
	w.group = slices.Delete(w.group, 0, finished)
	return nil
}

// prefetch only saves time. After a failure each command reads for itself, and only those fail that cannot.
// What bulk work reads is not cached: that meets each row once, and would drive out chat's.
func (w *writer) prefetch() {
	if w.db.Local() {
		w.fetchPlanned()
	} else {
		w.rehearse()
	}
	w.tx.err = nil
}

func (w *writer) fetchPlanned() {
	w.fetch(w.appendReads(w.reads, w.group, false), w.tx.cache.keep)
	w.fetch(w.appendReads(w.reads, w.group, true), w.tx.cache.pass)
}

// appendReads appends what the bulk commands among some will read of their shards, or else what the others do.
func (w *writer) appendReads(keys []Key, tasks []accepted, bulk bool) []Key {
	for _, t := range tasks {
		if (t.plan().Lane == Bulk) != bulk {
			continue
		}
		for _, key := range t.plan().Reads {
			if t.term.holds(key.Partition.Slot()) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// fetch reads rows into the cache, and keeps the list's room for the next.
func (w *writer) fetch(keys []Key, keep func(Key, *cell)) {
	w.tx.fetch(keys, keep)
	clear(keys)
	w.reads = keys[:0]
}

// run runs commands until the commit is full, and returns all that it holds. One that cannot be set aside reads patiently.
func (w *writer) run(reading, patient context.Context) []accepted {
	tx, began := &w.tx, time.Now()
	for _, t := range w.group[len(w.outcomes):] {
		if w.isFull(began) {
			break
		}
		tx.ctx = reading
		if !t.repeatable() {
			tx.ctx = patient
		}
		err := tx.attempt(t.term, t.plan().Lane, t.run)
		w.outcomes = append(w.outcomes, outcome{err, len(tx.effects)})
	}
	return w.group[:len(w.outcomes)]
}

func (w *writer) isFull(began time.Time) bool {
	return w.tx.bytes >= maxCommitBytes || len(w.tx.writes) >= maxCommitWrites || len(w.outcomes) > 0 && time.Since(began) > maxRunTime
}

// closeCommit adds what comes last in each commit. newest is the newest ID from before it.
func (w *writer) closeCommit(newest ID) error {
	tx := &w.tx
	for _, term := range tx.termsWrittenTo() {
		for _, closing := range w.db.closings {
			if err := tx.attempt(term, Live, closing); err != nil { // a lane that is never refused, and whose reads are cached
				return err
			}
		}
	}
	if tx.err = nil; tx.mint.newest != newest {
		tx.Put(NewestIDKey(tx.Shard()), w.db.newestIDRecord(tx.mint.newest))
		w.db.noteIssued(tx.mint.newest)
	}
	return nil
}

func (w *writer) announce(ran []accepted) {
	next := 0
	for i, t := range ran {
		for ; next < w.outcomes[i].effects; next++ {
			if e := &w.tx.effects[next]; e.call != nil {
				e.call()
			} else {
				w.db.hub.Publish(e.message)
			}
		}
		w.aside.finish(t, w.outcomes[i].err)
	}
}

func (w *writer) pace(ran []accepted) {
	now, background := time.Now(), 0
	for _, t := range ran {
		if lane := t.plan().Lane; lane == Request {
			w.lastRequest = now
		} else if lane.background() {
			background += weightOf(t)
		}
	}
	w.queue.quiet = !w.usersActive()
	if background >= restAboveWeight && !w.queue.quiet {
		w.restUntil = now.Add(now.Sub(w.tx.now) * 3 / 2)
	}
}

func (w *writer) usersActive() bool { return time.Since(w.lastRequest) < usersActiveFor }

// abandon fails all that the writer had accepted.
func (w *writer) abandon() {
	w.queue.close()
	for more := true; more; {
		w.group, more = w.queue.take(w.group, true)
	}
	failAll(w.group, errOutcomeUnknown)
}

var errOutcomeUnknown = problem.Unavailable.Errorf("the store did not confirm this write; resend with the same client_id")

func failAll(tasks []accepted, err error) {
	for _, t := range tasks {
		t.finish(err)
	}
}

type commitMetrics struct{ commands, seconds prometheus.Histogram }

func newCommitMetrics(r prometheus.Registerer) commitMetrics {
	return commitMetrics{
		commands: promauto.With(r).NewHistogram(prometheus.HistogramOpts{
			Name: "imserver_commit_commands", Help: "Commands that shared a commit.", Buckets: prometheus.ExponentialBuckets(1, 4, 7),
		}),
		seconds: promauto.With(r).NewHistogram(prometheus.HistogramOpts{
			Name: "imserver_commit_seconds", Help: "Time to run a commit's commands and make it durable.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16),
		}),
	}
}

func (m commitMetrics) observe(commands int, took time.Duration) {
	m.commands.Observe(float64(commands))
	m.seconds.Observe(took.Seconds())
}
