package rowcache

import (
	"context"
	"sync"

	"github.com/imserver/imserver/timeline"
)

// sharedReads lets all who miss the same row at the same stamp share one read of it. One poll releases
// many readers at once, who would otherwise each read a popular row that had changed. Unlike singleflight,
// it keeps the rest of each caller's rows in one Get.
type sharedReads struct {
	store timeline.Reader

	mu      sync.Mutex
	running map[stampedKey]*sharedRead
}

type stampedKey struct {
	timeline.Key
	stamp uint64
}

type sharedRead struct {
	done  chan struct{}
	value []byte
	err   error
}

func (all *sharedReads) fetch(ctx context.Context, wanted []stampedKey) ([][]byte, error) {
	reads, own := all.join(wanted)
	keys := make([]timeline.Key, len(own))
	for n, i := range own {
		keys[n] = wanted[i].Key
	}
	read, err := all.store.Get(context.WithoutCancel(ctx), keys...) // others may be waiting for it
	all.mu.Lock()
	for n, i := range own {
		if reads[i].err = err; err == nil {
			reads[i].value = read[n]
		}
		delete(all.running, wanted[i])
		close(reads[i].done)
	}
	all.mu.Unlock()

	values := make([][]byte, len(wanted))
	for i, f := range reads {
		if <-f.done; f.err != nil {
			return nil, f.err
		}
		values[i] = f.value
	}
	return values, nil
}

// join returns a read for each row, and the positions of those that the caller must read.
func (all *sharedReads) join(wanted []stampedKey) (reads []*sharedRead, own []int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, key := range wanted {
		f := all.running[key]
		if f == nil {
			f, own = &sharedRead{done: make(chan struct{})}, append(own, i)
		}
		if key.stamp&pendingWrites == 0 {
			all.running[key] = f
		}
		reads = append(reads, f)
	}
	return reads, own
}
