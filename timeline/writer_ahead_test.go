package timeline_test

import (
	"sync"
	"testing"

	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func TestBulkRowsAreReadACommitAheadAndNeverStale(t *testing.T) {
	counted, commits := &storetest.Counting{Store: storetest.InMemory(t, 1)}, make(chan struct{})
	engine := storetest.HeldDB(storetest.Faulty{Store: counted, Next: func(int, []timeline.Write) storetest.Fault {
		<-commits
		return storetest.NoFault
	}})
	keyIn := func(slot timeline.Slot) timeline.Key { return slot.Owner("test").Key("count") }
	grow := timeline.Define(engine, "grow", func(slot *timeline.Slot) timeline.Plan {
		return timeline.Plan{Lane: timeline.Bulk, Weight: 512, Reads: []timeline.Key{keyIn(*slot)}} // a commit each
	}, func(tx *timeline.Tx, slot *timeline.Slot) (int, error) {
		tx.Put(keyIn(*slot), make([]byte, len(tx.Get(keyIn(*slot)))+1))
		return len(tx.Get(keyIn(*slot))), nil
	})
	storetest.Lead(t, engine)
	release := sync.OnceFunc(func() { close(commits) })
	defer release()

	var done sync.WaitGroup
	sizes, before := map[timeline.Slot]int{}, counted.Gets.Load()
	for _, slot := range []timeline.Slot{0, 1, 1, 2, 1, 2, 0} {
		sizes[slot]++
		want := sizes[slot]
		done.Add(1)
		grow.Start(&slot, func(size int, err error) {
			if size != want || err != nil {
				t.Errorf("slot %d grew to %d, %v; want %d", slot, size, err, want)
			}
			done.Done()
		})
	}
	commits <- struct{}{}
	testenv.Eventually(t, "the third command's row to be read before the second commits", func() bool { return counted.Gets.Load()-before >= 3 })
	release()
	done.Wait()
}
