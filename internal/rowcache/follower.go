package rowcache

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// Polls begin pollEvery apart, which bounds what they cost the store however many reads there are. Where they are
	// cheap they come sooner, and take one part in pollShare of the time.
	pollEvery   = 10 * time.Millisecond
	pollShare   = 10
	pollTimeout = 5 * time.Second
)

// Follower is the cache of a node in a cluster, and a timeline.Reader. A read first waits for a poll of the shards'
// changes that began after it did. One poll serves all who are waiting.
type Follower struct {
	*cache
	store timeline.Store
	// sharding reads the stored sharding, which this node may not have adopted yet.
	sharding func(context.Context) (timeline.Sharding, error)
	names    []string
	// Incarnation asks a timeline.Restartable store for its own. It may be set before the first read.
	Incarnation func(context.Context) (uint64, error)

	// These belong to the poll that is under way.
	followed    timeline.Sharding
	incarnation uint64
	counts      []uint64 // by shard

	mu      sync.Mutex
	next    *poll
	polling bool
}

type poll struct {
	done chan struct{}
	err  error
}

// Follow keeps about this many bytes at most, of the rows that have one of some names.
func Follow(store timeline.Store, sharding func(context.Context) (timeline.Sharding, error), bytes int, names []string) *Follower {
	f := &Follower{cache: newCache(store, bytes), store: store, sharding: sharding, names: names}
	f.sharedReads = &sharedReads{store: store, running: map[stampedKey]*sharedRead{}}
	f.stamp = func(key timeline.Key) uint64 {
		if !f.keeps(key) {
			return pendingWrites
		}
		return f.stamps[stripeOf(key)].Load()
	}
	return f
}

func (f *Follower) keeps(key timeline.Key) bool { return slices.Contains(f.names, key.Row) }

// Get implements timeline.Reader.
func (f *Follower) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	return f.Begin().Get(ctx, keys...)
}

// Begin returns the reader of one timeline.View, which needs only one poll.
func (f *Follower) Begin() timeline.Reader { return &reading{Follower: f} }

type reading struct {
	*Follower
	current bool
}

func (r *reading) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if !r.current {
		if !slices.ContainsFunc(keys, r.keeps) {
			return r.store.Get(ctx, keys...)
		}
		if err := r.awaitPoll(ctx); err != nil {
			return nil, err
		}
		r.current = true
	}
	return r.cache.Get(ctx, keys...)
}

func (f *Follower) awaitPoll(ctx context.Context) error {
	f.mu.Lock()
	if f.next == nil {
		f.next = &poll{done: make(chan struct{})}
	}
	next := f.next
	if !f.polling {
		f.polling = true
		go f.pollWhileAwaited()
	}
	f.mu.Unlock()
	select {
	case <-next.done:
		return next.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *Follower) pollWhileAwaited() {
	for {
		f.mu.Lock()
		next := f.next
		f.next, f.polling = nil, next != nil
		f.mu.Unlock()
		if next == nil {
			return
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
		for next.err = errStartedOver; errors.Is(next.err, errStartedOver); {
			next.err = f.poll(ctx)
		}
		cancel()
		close(next.done)
		took := time.Since(began)
		time.Sleep(min(pollEvery, pollShare*took) - took)
	}
}

var errStartedOver = errors.New("the sharding or the incarnation has changed")

func (f *Follower) poll(ctx context.Context) error {
	var sharding timeline.Sharding
	var incarnation uint64
	var beside errgroup.Group
	beside.Go(func() (err error) { sharding, err = f.sharding(ctx); return err })
	if f.Incarnation != nil {
		beside.Go(func() (err error) { incarnation, err = f.Incarnation(ctx); return err })
	}
	moved, err := f.movedShards(ctx)
	if err := errors.Join(err, beside.Wait()); err != nil {
		return err
	}
	if sharding != f.followed || incarnation != f.incarnation {
		f.followed, f.incarnation, f.counts = sharding, incarnation, make([]uint64, sharding.Shards)
		f.forget(0, 1)
		return errStartedOver
	}
	latest, err := f.store.Get(ctx, keysOf(moved, changesKey)...)
	for i, stored := range latest {
		f.apply(moved[i], codec.Decode[changes](stored))
	}
	return err
}

func (f *Follower) movedShards(ctx context.Context) (moved []int, _ error) {
	all := make([]int, len(f.counts))
	for shard := range all {
		all[shard] = shard
	}
	counts, err := f.store.Get(ctx, keysOf(all, countKey)...)
	for shard, count := range counts {
		if codec.Decode[uint64](count) != f.counts[shard] {
			moved = append(moved, shard)
		}
	}
	return moved, err
}

func keysOf(shards []int, key func(int) timeline.Key) (keys []timeline.Key) {
	for _, shard := range shards {
		keys = append(keys, key(shard))
	}
	return keys
}

func (f *Follower) apply(shard int, c changes) {
	changed, listed := c.after(f.counts[shard])
	if !listed {
		f.forget(shard, len(f.counts))
	}
	for _, stripe := range changed {
		f.stamps[stripe].Add(writeBegun + writeEnded)
	}
	f.counts[shard] = c.count
}

// forget outdates every row of one shard among so many.
func (f *Follower) forget(shard, shards int) {
	for slot := shard; slot < timeline.Slots; slot += shards {
		for i := range stripesPerSlot {
			f.stamps[slot*stripesPerSlot+i].Add(writeBegun + writeEnded)
		}
	}
}
