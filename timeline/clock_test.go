package timeline

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

func TestWhichClocksAreBelieved(t *testing.T) {
	stored := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	type step struct {
		uptime, ahead time.Duration // the clock reads stored + uptime + ahead
		refusal       string
	}
	const year = 365 * day
	for name, steps := range map[string][]step{
		"1970, and then set":       {{0, -57 * year, "cannot be right"}, {time.Hour, -57 * year, "cannot be right"}, {time.Hour, 3 * day, ""}},
		"past the last ID":         {{0, 70 * year, "cannot be right"}},
		"a year out at the start":  {{0, year, "--accept-clock"}, {day, year, "--accept-clock"}, {day, 0, ""}},
		"a year out while running": {{0, 0, ""}, {1, year, "--accept-clock"}, {day, year, "--accept-clock"}, {day, 0, ""}},
		"stopped for months":       {{0, 100 * day, ""}, {1, 100 * day, ""}},
		"idle for years":           {{0, 0, ""}, {2 * year, 0, ""}},
		"a night's sleep":          {{0, 0, ""}, {1, 12 * time.Hour, ""}},
		"a passing leap":           {{0, 0, ""}, {time.Hour, 9 * day, "restart"}, {time.Hour, 0, ""}, {2 * time.Hour, 9 * day, "restart"}},
		"a lasting leap":           {{0, 0, ""}, {time.Hour, 9 * day, "restart"}, {time.Hour + leapLasts, 9 * day, ""}},
		"set back, and put right":  {{0, 0, ""}, {1, -year, ""}, {2, 0, ""}},
	} {
		var g clockGuard
		g.learn(stored, reading{})
		for i, s := range steps {
			_, err := g.judge(reading{stored.Add(s.uptime + s.ahead), s.uptime})
			if (err == nil) != (s.refusal == "") || err != nil && !strings.Contains(err.Error(), s.refusal) {
				t.Errorf("%s, step %d: got %v, want %q", name, i, err, s.refusal)
			}
		}
	}
}

func TestNothingExpiresJustAfterALongGap(t *testing.T) {
	now := time.Now()
	for gap, paused := range map[time.Duration]bool{time.Hour: false, 40 * day: true} {
		e := &DB{born: now, log: zap.NewNop()}
		e.clock.learn(now.Round(0).Add(-gap), reading{})
		if e.MayExpire(now) == paused || !e.MayExpire(now.Add(expiryPause)) {
			t.Errorf("after %s, the pause should be %v", gap, paused)
		}
	}
}

func TestAPauseOfExpiryCountsTheTimeThatServersHaveRun(t *testing.T) {
	right := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	newest, last := right, storedClock{}
	// run is a server that writes as it starts and as it stops.
	run := func(start time.Time, length time.Duration) (pausedAtStart, pausedAtEnd bool) {
		var g clockGuard
		g.resume(last, reading{})
		g.learn(newest, reading{})
		first, _ := g.judge(reading{start, 0})
		final, _ := g.judge(reading{start.Add(length), length})
		newest, last = g.known.wall, g.stored()
		return first.pausing, final.pausing
	}
	wrong := right.Add(100 * day)
	for _, step := range []struct {
		name           string
		start          time.Time
		atStart, atEnd bool
	}{
		{"the leap", wrong, true, true},
		{"a restart, hours later", wrong.Add(5 * time.Hour), true, true},
		{"put right", right.Add(6 * time.Hour), false, false},
		{"wrong again, though not past the newest ID", wrong, true, true},
		{"the second third of the hour", wrong.Add(time.Hour), true, true},
		{"the last third", wrong.Add(2 * time.Hour), true, false},
		{"believed", wrong.Add(3 * time.Hour), false, false},
	} {
		if atStart, atEnd := run(step.start, expiryPause/3); atStart != step.atStart || atEnd != step.atEnd {
			t.Fatalf("%s: paused at the start %v, and at the end %v", step.name, atStart, atEnd)
		}
	}
}
