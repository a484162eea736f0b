package testenv

import (
	"testing"
	"time"
)

// Patience is how long a test waits for a condition. It is generous, since only a failure uses it up.
const Patience = time.Minute

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a condition.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Within(t, Patience, what, holds)
}

// Within is Eventually, for what may rightly take longer than Patience.
func Within(t testing.TB, patience time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(patience), time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
