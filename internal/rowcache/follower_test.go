package rowcache_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver/internal/rowcache"
	"github.com/imserver/imserver/test/simulated"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// countedPosts counts the posts that are read from the store.
type countedPosts struct {
	timeline.Store
	reads atomic.Int64
}

func (c *countedPosts) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	for _, key := range keys {
		if key.Row == "post" {
			c.reads.Add(1)
		}
	}
	return c.Store.Get(ctx, keys...)
}

func follow(m *simulated.Machine, store timeline.Store) *rowcache.Follower {
	return rowcache.Follow(store, func(ctx context.Context) (timeline.Sharding, error) {
		state, err := m.Journals().State(ctx)
		return state.Sharding, err
	}, 1<<20, []string{"post"})
}

func postKey(i int) timeline.Key { return timeline.Slot(i % 4).Owner(fmt.Sprint(i)).Key("post") }

func TestAFollowerShowsEveryAcknowledgedChange(t *testing.T) {
	const seed, posts = 1, 8
	testenv.OnFakeClock(t, func(t *testing.T) {
		ctx, world, random := t.Context(), simulated.New(seed, 2), rand.New(rand.NewPCG(seed, 0))
		writing, errA := world.Boot(ctx, "a")
		reading, errB := world.Boot(ctx, "b")
		testenv.Must(t, errors.Join(errA, errB))
		engine, counted := storetest.HeldDB(writing), &countedPosts{Store: reading}
		engine.BeforeCommit(follow(writing, writing).Record)
		stop, cache := storetest.Lead(t, engine), follow(reading, counted)
		read := func(i int) string {
			values, err := cache.Get(ctx, postKey(i))
			testenv.Must(t, err)
			return string(values[0])
		}
		// change writes a post among other changes, while it is being read.
		change := func(i, others int, value string) {
			var beside sync.WaitGroup
			beside.Go(func() {
				for range 8 {
					read(i)
				}
			})
			testenv.Must(t, engine.Do(ctx, timeline.Plan{Slot: postKey(i).Partition.Slot()}, func(tx *timeline.Tx) error {
				if tx.Put(postKey(i), []byte(value)); value == "" {
					tx.Delete(postKey(i))
				}
				for n := range others {
					tx.Put(postKey(i+4*(posts+n)), nil)
				}
				return nil
			}))
			if got := read(i); got != value {
				t.Fatalf("seed %d: post %d reads %q after %q was acknowledged", seed, i, got, value)
			}
			beside.Wait()
		}
		for step := range 200 {
			change(random.IntN(posts), []int{0, 0, 3, 300}[random.IntN(4)], []string{"", fmt.Sprint(step)}[min(random.IntN(5), 1)])
		}
		read(3)
		before := counted.reads.Load()
		if read(3); counted.reads.Load() != before {
			t.Error("a post that had not changed was read again")
		}

		testenv.Must(t, engine.Do(ctx, timeline.Plan{Slot: 3}, func(tx *timeline.Tx) error { tx.Put(postKey(3), []byte("popular")); return nil }))
		var crowd sync.WaitGroup
		for range 64 {
			crowd.Go(func() { read(3) })
		}
		if crowd.Wait(); counted.reads.Load() != before+1 {
			t.Errorf("64 readers of a post that had changed read it %d times", counted.reads.Load()-before)
		}

		stop()
		state, err := writing.Journals().State(ctx)
		testenv.Must(t, err)
		state.Sharding = timeline.NextSharding(state.Sharding, 4, timeline.FirstID(time.Now()))
		state, err = writing.Journals().Advance(ctx, state)
		testenv.Must(t, err)
		writing.Journals().Adopt(state)
		storetest.Lead(t, engine)
		change(3, 0, "in a shard that the reader has not heard of")
		time.Sleep(time.Second) // for the last poll's rest
	})
}
