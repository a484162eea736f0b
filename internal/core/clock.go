package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/clock"
	"github.com/imserver/imserver/internal/problem"
)

// IDs never go back, and what retention deletes stays deleted, so a commit made while the clock is far
// ahead cannot be undone by putting the clock right. Writers therefore hold the clock against the latest
// time that is known to have come, and refuse to write while it is too far past that.
// A clock that is behind does no such harm: IDs count on from the newest.

const (
	day = 24 * time.Hour
	// maxLeap is how far the clock may jump while a server runs, as it does when a machine wakes.
	maxLeap = day
	// maxAbsence is how long a server may have been stopped. It is less than a mistyped year.
	maxAbsence = 180 * day
	// A leap between those two is believed once it has lasted for leapLasts.
	leapLasts = 15 * time.Minute
	// After any gap longer than maxLeap, nothing is deleted for its age until expiryPause has passed.
	expiryPause = time.Hour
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

// clockGuard decides whether the wall clock can be believed.
type clockGuard struct {
	mu sync.Mutex
	// known is the latest time that has come, and the uptime then. It is zero for a new store.
	known       reading
	running     bool // a reading has been believed
	trusting    bool
	refusing    bool
	refusedFrom time.Duration // uptimes
	expireFrom  time.Duration
}

func (g *clockGuard) expected(now reading) time.Time {
	return g.known.wall.Add(now.uptime - g.known.uptime)
}

// learn takes the time of something that the store holds.
func (g *clockGuard) learn(stored time.Time, now reading) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if stored.After(g.expected(now)) {
		g.known = reading{stored, now.uptime}
	}
}

// judge returns why nothing may be written now, and whether that differs from the last verdict.
func (g *clockGuard) judge(now reading) (changed bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.refusing {
		g.refusedFrom = now.uptime
	}
	var leap time.Duration
	if !g.known.wall.IsZero() && !g.trusting {
		leap = now.wall.Sub(g.expected(now))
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
	changed, g.refusing = g.refusing != (err != nil), err != nil
	if err != nil {
		err = problem.Unavailable.Errorf("the server's clock reads %s, %v", now.wall.UTC().Format(time.RFC3339), err)
	}
	return changed, err
}

func (g *clockGuard) believe(now reading, leap time.Duration) {
	g.running = true
	if leap >= 0 {
		g.known = now
	}
	if leap > maxLeap {
		g.expireFrom = now.uptime + expiryPause
	}
}

func (e *Engine) readClock(now time.Time) reading {
	return reading{now.Round(0).Add(-e.clockBehind), now.Sub(e.born)}
}

// CheckClock returns the refusal that a write would get at this time, if the clock cannot be believed.
func (e *Engine) CheckClock(now time.Time) error {
	changed, err := e.clock.judge(e.readClock(now))
	if changed && err != nil {
		e.log.Error("writes are refused", zap.Error(err))
	} else if changed {
		e.log.Info("the clock is believed again, and writes resume")
	}
	return err
}

// MayExpire reports whether the clock is sure enough, at this time, for data to be deleted for its age.
func (e *Engine) MayExpire(now time.Time) bool {
	if e.CheckClock(now) != nil {
		return false
	}
	e.clock.mu.Lock()
	defer e.clock.mu.Unlock()
	return now.Sub(e.born) >= e.clock.expireFrom
}

// TrustClock believes any time that is possible. It is called before the engine leads any shard.
func (e *Engine) TrustClock() { e.clock.trusting = true }

// RecordTime stores the present time as one that has come. The engine must lead every shard.
func (e *Engine) RecordTime(ctx context.Context) error {
	for shard := range e.Shards() {
		if err := e.Do(ctx, Plan{Slot: Slot(shard)}, recordTime); err != nil {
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

// learnTime tells the guard of the store's newest ID.
func (e *Engine) learnTime(newest ID) {
	if newest != 0 {
		e.clock.learn(newest.Time(), e.readClock(time.Now()))
	}
}
