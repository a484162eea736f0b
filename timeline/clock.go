package timeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

// IDs never go back, and what retention deletes stays deleted, so a commit made while the clock is far
// ahead cannot be undone by putting the clock right. Writers therefore hold the clock against the latest
// time that is known to have come, and refuse to write while it is too far past that.
// A clock that is behind does no such harm: IDs count on from the newest.
//
// A smaller leap is written under, but deletion for age pauses. The IDs cannot show such a leap to the next
// start, since the first write moves them past it, so each commit also stores the time from before the leap.

const (
	day = 24 * time.Hour
	// maxLeap is how far the clock may jump while a server runs, as it does when a machine wakes.
	maxLeap = day
	// maxAbsence is how long a server may have been stopped. It is less than a mistyped year.
	maxAbsence = 180 * day
	// A leap between those two is believed once it has lasted for leapLasts.
	leapLasts = 15 * time.Minute
	// After any gap longer than maxLeap, nothing is deleted for its age until a server has run for expiryPause.
	expiryPause = time.Hour
	// A clock that is behind by more than maxLag is logged. Nodes' clocks differ by less.
	maxLag = time.Minute
)

var (
	earliestTime = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC) // before any imserver ran
	latestTime   = ID(1<<63 - 1).Time().Add(-day)
)

// reading is one look at both of a machine's clocks.
type reading struct {
	wall   time.Time     // with no monotonic part
	uptime time.Duration // which no setting of the clock changes
}

// leapTo returns how far the wall clock has moved by a later reading, beyond the time that has passed.
func (r reading) leapTo(now reading) time.Duration {
	return now.wall.Sub(r.wall.Add(now.uptime - r.uptime))
}

// storedClock carries a pause of expiry over a restart.
type storedClock struct {
	steady int64 // clockGuard.steady, in Unix milliseconds
	paused time.Duration
}

// verdict is what a reading of the clock leads to.
type verdict struct {
	refusing bool // writes
	pausing  bool // deletion for age
	behind   bool // a time that has come
}

// clockGuard decides whether the wall clock can be believed.
type clockGuard struct {
	mu sync.Mutex
	// known is the latest time that has come, and the uptime then. It is zero for a new store.
	known reading
	// steady is the last reading under which data could expire, and paused how long expiry has waited since.
	steady reading
	paused time.Duration

	verdict
	running                 bool // a reading has been believed
	trusting                bool
	refusedFrom, pausedFrom time.Duration // uptimes
}

func (g *clockGuard) stored() storedClock {
	g.mu.Lock()
	defer g.mu.Unlock()
	return storedClock{g.steady.wall.UnixMilli(), g.paused}
}

// resume takes over from the last writer, unless the guard has been watching the clock itself.
func (g *clockGuard) resume(last storedClock, now reading) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.steady.wall.IsZero() && last.steady > 0 {
		g.steady, g.paused = reading{time.UnixMilli(last.steady), now.uptime}, last.paused
	}
}

// learn takes the time of something that the store holds.
func (g *clockGuard) learn(stored time.Time, now reading) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.known.leapTo(reading{stored, now.uptime}) > 0 {
		g.known = reading{stored, now.uptime}
	}
	if g.steady.wall.IsZero() {
		g.steady = g.known
	}
}

// judgement is a verdict beside the one before, and the times that explain it.
type judgement struct {
	verdict
	was           verdict
	known, steady time.Time
}

// judge also returns why nothing may be written now.
func (g *clockGuard) judge(now reading) (_ judgement, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	was := g.verdict
	if !g.refusing {
		g.refusedFrom = now.uptime
	}
	var leap time.Duration
	if !g.known.wall.IsZero() && !g.trusting {
		leap = g.known.leapTo(now)
	}
	switch {
	case now.wall.Before(earliestTime) || now.wall.After(latestTime):
		err, g.refusedFrom = errors.New("which cannot be right: set it"), now.uptime
	case leap > maxAbsence:
		err = fmt.Errorf("%d days after its data was last in use: set it, or if it is right, stop the server and run imserver check --accept-clock", leap/day)
		g.refusedFrom = now.uptime
	case leap > maxLeap && g.running && now.uptime-g.refusedFrom < leapLasts:
		err = fmt.Errorf("a jump of %.0f hours: set it, or if it is right, restart the server or wait %.0f minutes", leap.Hours(), leapLasts.Minutes())
	default:
		g.believe(now, leap)
	}
	g.refusing = err != nil
	if err != nil {
		err = problem.Unavailable.Errorf("the server's clock reads %s, %v", now.wall.UTC().Format(time.RFC3339), err)
	}
	return judgement{g.verdict, was, g.known.wall, g.steady.wall}, err
}

func (g *clockGuard) believe(now reading, leap time.Duration) {
	g.running, g.behind = true, leap < -maxLag
	if leap >= 0 {
		g.known = now
	}
	switch {
	case leap > maxLeap:
		g.pausedFrom = now.uptime
	case !g.pausing:
		g.pausedFrom = now.uptime - g.paused
	}
	g.paused = now.uptime - g.pausedFrom
	g.pausing = !g.trusting && !g.steady.wall.IsZero() && g.steady.leapTo(now) > maxLeap && g.paused < expiryPause
	if !g.pausing {
		g.steady, g.paused = now, 0
	}
}

func (db *DB) readClock(now time.Time) reading {
	return reading{now.Round(0).Add(-db.clockBehind), now.Sub(db.born)}
}

// CheckClock returns the refusal that a write would get at this time, if the clock cannot be believed.
func (db *DB) CheckClock(now time.Time) error {
	_, err := db.judgeClock(now)
	return err
}

// judgeClock logs each change of the verdict.
func (db *DB) judgeClock(at time.Time) (verdict, error) {
	now := db.readClock(at)
	j, err := db.clock.judge(now)
	if j.refusing && !j.was.refusing {
		db.log.Error("writes are refused", zap.Error(err))
	} else if j.was.refusing && !j.refusing {
		db.log.Info("the clock is believed again, and writes resume")
	}
	if j.pausing && !j.was.pausing {
		db.log.Warn("the clock is over a day past the data's last use, so deletion for age waits for an hour of running: if the clock is wrong, set it now",
			zap.Time("clock", now.wall), zap.Time("last_use", j.steady))
	} else if j.was.pausing && !j.pausing {
		db.log.Info("deletion for age resumes")
	}
	if j.behind && !j.was.behind {
		db.log.Warn("the clock is behind a time that it has shown before, so IDs stay ahead of it until it catches up: if the clock is wrong, set it",
			zap.Time("clock", now.wall), zap.Time("latest", j.known))
	}
	return j.verdict, err
}

// MayExpire reports whether the clock is sure enough, at this time, for data to be deleted for its age.
func (db *DB) MayExpire(now time.Time) bool {
	v, err := db.judgeClock(now)
	return err == nil && !v.pausing
}

// TrustClock believes any time that is possible. It is called before the DB starts.
func (db *DB) TrustClock() { db.clock.trusting = true }

// RecordTime stores the present time as one that has come. The DB must lead every shard.
func (db *DB) RecordTime(ctx context.Context) error {
	for shard := range db.Shards() {
		if err := db.Do(ctx, Plan{Slot: Slot(shard)}, recordTime); err != nil {
			return err
		}
	}
	return nil
}

// recordTime needs only to issue an ID, since each commit stores the newest.
func recordTime(tx *Tx) error {
	tx.NewID(Slot(tx.Shard()))
	return nil
}

// recordTimeDaily keeps a server that nobody writes to from looking, at its next start, as if it had been away.
func recordTimeDaily(ctx context.Context, term *Term) {
	for clock.Sleep(ctx, day) {
		_ = term.Do(ctx, Plan{Lane: Bulk}, recordTime) // tomorrow's will do
	}
}

// learnTime tells the guard of the store's newest ID, and of what its writer knew.
func (db *DB) learnTime(newest ID, last storedClock) {
	if newest == 0 {
		return
	}
	now := time.Now()
	db.clock.resume(last, db.readClock(now))
	db.clock.learn(newest.Time(), db.readClock(now))
	_ = db.CheckClock(now) // so that a doubt is logged at the start, and not at the first write
}
