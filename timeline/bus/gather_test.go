package bus

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestGoWaitsForTheNextGatherToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ran atomic.Int32
		h, count := NewHub(), func() { ran.Add(1) }
		expect := func(want int32, when string) {
			t.Helper()
			if synctest.Wait(); ran.Load() != want {
				t.Fatalf("%s, %d have run, not %d", when, ran.Load(), want)
			}
		}
		h.Gather(func() {
			h.Go(count)
			expect(0, "while gathering")
			h.Gather(func() { h.Go(count) })
			expect(2, "after another writer's gathering")
			h.Go(count)
			expect(2, "while the first goes on")
		})
		expect(3, "after it")
		h.Go(count)
		expect(4, "with nobody gathering")
	})
}
