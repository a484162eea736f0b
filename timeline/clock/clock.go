// Package clock waits for time to pass.
package clock

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Backoff returns how long to wait after a failure that follows so many others in a row: first, then twice
// as long each time, up to longest.
func Backoff(first, longest time.Duration, earlierFailures int) time.Duration {
	doublings := max(earlierFailures, 0)
	if first > longest>>doublings { // which, unlike doubling first, cannot overflow
		return longest
	}
	return first << doublings
}
