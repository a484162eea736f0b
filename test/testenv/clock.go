package testenv

import (
	"testing"
	"testing/synctest"
	"time"
)

// OnFakeClock is synctest.Test from the present time, since a writer refuses the one at which that starts.
func OnFakeClock(t *testing.T, test func(*testing.T)) {
	t.Helper()
	now := time.Now()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		test(t)
	})
}
