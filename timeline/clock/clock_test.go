package clock

import (
	"math"
	"testing"
	"time"
)

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for failures, want := range map[int]time.Duration{
		-1: time.Second, 0: time.Second, 1: 2 * time.Second, 11: 2048 * time.Second, 12: time.Hour, 63: time.Hour, math.MaxInt: time.Hour,
	} {
		if got := Backoff(time.Second, time.Hour, failures); got != want {
			t.Errorf("after %d failures the wait is %v, want %v", failures, got, want)
		}
	}
}
