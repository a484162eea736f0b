package timeline_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestBulkWorkMakesLargerRemoteCommitsOnlyWhileNoUserWrites(t *testing.T) {
	testenv.OnFakeClock(t, func(t *testing.T) {
		var commits atomic.Int64
		counted := storetest.Faulty{Store: storetest.InMemory(t, 1), Next: func(int, []timeline.Write) storetest.Fault {
			commits.Add(1)
			return storetest.NoFault
		}}
		engine, bulk := storetest.HeldDB(storetest.Remote{Store: counted}), timeline.Plan{Lane: timeline.Bulk, Weight: 512}
		put := timeline.Define(engine, "put", func(*int) timeline.Plan { return bulk }, func(tx *timeline.Tx, row *int) (struct{}, error) {
			tx.Put(timeline.Slot(0).Owner("test").Key(fmt.Sprint(*row)), nil)
			return struct{}{}, nil
		})
		storetest.Lead(t, engine)
		// commitsForEight queues eight commands from within a commit of the given plan, so that all wait for the next.
		commitsForEight := func(first timeline.Plan) int64 {
			var done sync.WaitGroup
			done.Add(8)
			testenv.Must(t, engine.Do(t.Context(), first, func(tx *timeline.Tx) error {
				tx.After(func() {
					commits.Store(0)
					for row := range 8 {
						put.Start(&row, func(struct{}, error) { done.Done() })
					}
				})
				return nil
			}))
			done.Wait()
			return commits.Load()
		}

		if got := commitsForEight(timeline.Plan{}); got != 8 {
			t.Errorf("just after a request, eight commands took %d commits", got)
		}
		time.Sleep(2 * time.Second)
		if got := commitsForEight(bulk); got != 2 {
			t.Errorf("two seconds later, they took %d", got)
		}
	})
}
