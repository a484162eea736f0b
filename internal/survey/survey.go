// Package survey passes over the whole store now and then, to find what has grown old. It needs no list of
// timelines, so it finds those of any stored format, and costs nothing while nobody asks for it.
package survey

import (
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// A survey rests after each run of rows for as long as that took.
	rowsPerRun = 4096
	workers    = 16
	retryAfter = 10 * time.Second
	// leadPoll is how often a survey looks whether its shard has begun to take commands.
	leadPoll = 100 * time.Millisecond
	// longestSleep bounds what a change of the clock can cost.
	longestSleep = time.Minute
)

// Survey is one reason to pass over the store.
type Survey struct {
	// Name is stored, and never changes.
	Name string
	// Age is what counts as old. A change of it starts a pass at once.
	Age   time.Duration
	Every time.Duration
	Find  Finder
}

// Finder is shown each row, and returns what to do about it, or nil. That must be safe to repeat.
type Finder func(key timeline.Key, value []byte) func(context.Context) error

// pass is the record of the last pass that was completed.
type pass struct {
	age   time.Duration
	began int64 // in Unix milliseconds
}

type surveyor struct {
	Survey
	engine *timeline.Engine
	store  timeline.Store
	term   *timeline.Term
}

// Keep has the leader of the first shard make the passes.
func Keep(engine *timeline.Engine, store timeline.Store, s Survey) {
	engine.WhileLeading(func(term *timeline.Term) func(context.Context) {
		return func(ctx context.Context) {
			for wait := time.Duration(0); term.Shard == 0 && clock.Sleep(ctx, min(wait, longestSleep)); {
				var err error
				wait, err = surveyor{s, engine, store, term}.passIfDue(ctx)
				if err != nil && ctx.Err() == nil {
					engine.Log().Warn("a pass over the store failed, and will be made again", zap.String("for", s.Name), zap.Error(err))
				}
			}
		}
	})
}

// passIfDue returns how long to wait before the next call.
func (s surveyor) passIfDue(ctx context.Context) (time.Duration, error) {
	if !s.engine.Leads(s.term.Shard) {
		return leadPoll, nil
	}
	key, now := timeline.ShardOwner(0).Key("survey/"+s.Name), time.Now()
	stored, err := s.store.Get(ctx, key)
	if err != nil {
		return retryAfter, err
	}
	last := codec.Decode[pass](stored[0])
	if since := now.Sub(time.UnixMilli(last.began)); last.age == s.Age && since >= 0 && since < s.Every {
		return s.Every - since, nil
	}
	if err := walk(ctx, s.store, "", s.Find, func(timeline.Partition) error { return nil }); err != nil {
		return max(retryAfter, time.Since(now)), err
	}
	return time.Second, s.term.Do(ctx, timeline.Plan{Lane: timeline.Bulk, Frees: true}, func(tx *timeline.Tx) error {
		tx.Put(key, codec.Encode(pass{s.Age, now.UnixMilli()}))
		return nil
	})
}

// walk does the work that find returns, a run of rows at a time. After each run it tells reached of the
// partition that it is in: all work for the partitions before that one is done.
func walk(ctx context.Context, store timeline.Store, from timeline.Partition, find Finder, reached func(timeline.Partition) error) error {
	var works []func(context.Context) error
	rows, runBegan := 0, time.Now()
	err := store.WalkFrom(ctx, from, func(key timeline.Key, value []byte) error {
		if work := find(key, value); work != nil {
			works = append(works, work)
		}
		rows++
		if rows%rowsPerRun != 0 {
			return ctx.Err()
		}
		if err := doAll(ctx, works); err != nil {
			return err
		}
		if err := reached(key.Partition); err != nil {
			return err
		}
		clock.Sleep(ctx, time.Since(runBegan))
		works, runBegan = nil, time.Now()
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	return doAll(ctx, works)
}

func doAll(ctx context.Context, works []func(context.Context) error) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(workers)
	for _, work := range works {
		all.Go(func() error { return work(ctx) })
	}
	return all.Wait()
}
