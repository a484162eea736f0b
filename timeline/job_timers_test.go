package timeline_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestTimersFallDueAfterAClockThatWasAheadIsPutRight(t *testing.T) {
	t.Parallel()
	d := timeline.New(storetest.InMemory(t, 1), timeline.Options{})
	ran := make(chan string, 4)
	job := timeline.NewJob(d, "test", timeline.Bulk, func(_ context.Context, name string) (timeline.Slice, error) {
		ran <- name
		return timeline.Slice{}, nil
	})
	storetest.Lead(t, d)
	testenv.Must(t, d.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error {
		now, wrong := tx.Now().UnixMilli(), tx.Now().AddDate(0, 3, 0).UnixMilli()
		d.LeaveTimers(tx, wrong, map[int64]timeline.StoredJob{
			wrong:           {State: []byte(`"put off"`), Due: now + 50},
			wrong + 100_000: {State: []byte(`"retried"`), Due: wrong, Failures: 7},
			wrong + 200_000: {State: []byte(`"meant for then"`), Due: wrong + 200_000},
		})
		job.StartAt(tx, 0, "new", tx.Now().Add(100*time.Millisecond))
		return nil
	}))
	testenv.Eventually(t, "three jobs", func() bool { return len(ran) >= 3 })
	if got := slices.Sorted(slices.Values([]string{<-ran, <-ran, <-ran})); !slices.Equal(got, []string{"new", "put off", "retried"}) {
		t.Fatalf("ran %q", got)
	}
	testenv.Must(t, d.Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error {
		if left := d.Timers(tx); left != 1 {
			t.Errorf("%d timers are left", left)
		}
		return nil
	}))
}
