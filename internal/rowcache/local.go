package rowcache

import (
	"context"
	"hash/maphash"
	"sync/atomic"

	"github.com/imserver/imserver/timeline"
)

// Store wraps a store that only this process writes, and outdates cached rows as it commits.
// Only reads through its Reader are cached.
type Store struct {
	timeline.Store
	cache *cache
}

// New wraps a store, to keep about this many bytes of it at most.
func New(store timeline.Store, bytes int) *Store {
	s := &Store{store, newCache(store, bytes)}
	s.cache.stamp = func(key timeline.Key) uint64 { return s.stamp(key.Partition).Load() }
	return s
}

// Reader returns a reader that goes through the cache.
func (s *Store) Reader() timeline.Reader { return s.cache }

func (s *Store) stamp(p timeline.Partition) *atomic.Uint64 {
	return &s.cache.stamps[maphash.String(s.cache.seed, string(p))%stripes]
}

// Claim implements timeline.Store.
func (s *Store) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	inner, err := s.Store.Claim(ctx, shard)
	return &journal{inner: inner, store: s}, err
}

type journal struct {
	inner   timeline.Journal
	store   *Store
	touched []*atomic.Uint64
}

func (j *journal) Commit(ctx context.Context, writes []timeline.Write) error {
	j.touched = j.touched[:0]
	for i := range writes {
		if p := writes[i].Key.Partition; i == 0 || p != writes[i-1].Key.Partition {
			stamp := j.store.stamp(p)
			stamp.Add(writeBegun)
			j.touched = append(j.touched, stamp)
		}
	}
	err := j.inner.Commit(ctx, writes)
	for _, stamp := range j.touched {
		stamp.Add(writeEnded)
	}
	return err
}
