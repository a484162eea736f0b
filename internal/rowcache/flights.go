package rowcache

import (
	"context"
	"sync"

	"github.com/imserver/imserver/timeline"
)

// flights has those who miss the same row at the same stamp share one read of it. One look releases
// many readers at once, and they would otherwise each read a popular row that had changed.
type flights struct {
	store timeline.Reader

	mu       sync.Mutex
	underWay map[stampedKey]*flight
}

type stampedKey struct {
	timeline.Key
	stamp uint64
}

type flight struct {
	landed chan struct{}
	value  []byte
	err    error
}

func (all *flights) fetch(ctx context.Context, wanted []stampedKey) ([][]byte, error) {
	boarded, own := all.board(wanted)
	keys := make([]timeline.Key, len(own))
	for n, i := range own {
		keys[n] = wanted[i].Key
	}
	read, err := all.store.Get(context.WithoutCancel(ctx), keys...) // others may be waiting for it
	all.mu.Lock()
	for n, i := range own {
		if boarded[i].err = err; err == nil {
			boarded[i].value = read[n]
		}
		delete(all.underWay, wanted[i])
		close(boarded[i].landed)
	}
	all.mu.Unlock()

	values := make([][]byte, len(wanted))
	for i, f := range boarded {
		if <-f.landed; f.err != nil {
			return nil, f.err
		}
		values[i] = f.value
	}
	return values, nil
}

// board returns a flight for each row, and the positions of those that the caller must read.
func (all *flights) board(wanted []stampedKey) (boarded []*flight, own []int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, key := range wanted {
		f := all.underWay[key]
		if f == nil {
			f, own = &flight{landed: make(chan struct{})}, append(own, i)
		}
		if key.stamp&writesUnsure == 0 {
			all.underWay[key] = f
		}
		boarded = append(boarded, f)
	}
	return boarded, own
}
