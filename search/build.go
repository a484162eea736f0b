package search

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// joinTime is how long a walk waits for one more shard to share it.
const joinTime = 20 * time.Millisecond

var errAllEnded = errors.New("no shard needs the rest of the walk")

// building is one part's share in a walk of the store.
type building struct {
	ctx   context.Context // the term's
	ended chan error

	// The rest belongs to the goroutine in buildParts.
	batcher
	start checkpoint
}

// rebuild waits for the part to be built anew.
func (f *follower) rebuild(ctx context.Context) error {
	f.note(func() { f.state.Ready = 0 })
	b := &building{ctx: ctx, ended: make(chan error, 1), batcher: batcher{follower: f}}
	select {
	case f.builds <- b:
	case <-ctx.Done():
	}
	select {
	case err := <-b.ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// buildParts builds the parts that need it, until ctx ends. A store can only be walked whole, so they share a walk.
func (s *Service) buildParts(ctx context.Context) {
	for ctx.Err() == nil {
		w := walk{Service: s, parts: map[int]*building{}}
		w.gather(ctx)
		if len(w.parts) == 0 {
			continue
		}
		err := timeline.WalkBatches(ctx, s.options.Store, "", w.indexRows)
		for _, b := range w.parts {
			if err != nil {
				w.end(b, err)
			} else {
				w.end(b, b.complete())
			}
		}
	}
}

// walk is one pass over the store.
type walk struct {
	*Service
	parts map[int]*building // by shard, until each ends
}

func (w *walk) end(b *building, err error) {
	delete(w.parts, b.follower.number)
	b.ended <- err
}

func (w *walk) gather(ctx context.Context) {
	var enough <-chan time.Time
	for {
		select {
		case b := <-w.builds:
			w.parts[b.follower.number] = b // in place of any from a term that is over
			if err := b.begin(); err != nil {
				w.end(b, err)
			}
			enough = time.After(joinTime)
		case <-enough:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *walk) partOf(key timeline.Key) *building {
	return w.parts[key.Partition.Slot().Shard(w.options.DB.Shards())]
}

func (w *walk) indexRows(ctx context.Context, rows []timeline.Write) error {
	rows = slices.DeleteFunc(rows, func(row timeline.Write) bool { return w.partOf(row.Key) == nil })
	pace := w.startPace()
	contents, err := timeline.Read(ctx, w.options.DB, func(v *timeline.View) ([]content, error) {
		return timeline.Map(v, rows, func(row timeline.Write) content { return contentAt(v, row) }), nil
	})
	if err != nil {
		return err
	}
	for i, c := range contents {
		b := w.partOf(rows[i].Key)
		d, hasWords := c.document()
		if b == nil || !hasWords {
			continue
		}
		b.follower.note(func() { b.follower.state.Indexed++ })
		if err := errors.Join(b.ctx.Err(), b.put(b.ctx, d)); err != nil {
			w.end(b, err)
		}
	}
	if len(w.parts) == 0 {
		return errAllEnded
	}
	pace.yield(ctx)
	return nil
}

// begin has the shard log its changes from here on, and empties its part.
func (b *building) begin() error {
	f := b.follower
	var start checkpoint
	err := f.term.Do(b.ctx, f.plan(), func(tx *timeline.Tx) error {
		start = checkpoint{words.Version, tx.NewID(f.plan().Slot), f.log.Newest(tx)}
		tx.Put(f.buildKey, codec.Encode(build{id: start.build, from: start.at.Seq}))
		return nil
	})
	if err == nil {
		err = f.options.Index.Reset(b.ctx, f.number)
	}
	for _, retired := range f.options.DB.Sharding().Retired(f.number) {
		err = errors.Join(err, f.options.Index.Drop(b.ctx, retired))
	}
	if err != nil {
		return err
	}
	b.start, b.Version = start, start.at.Seq
	f.note(func() { f.applied, f.state = start.at.Seq, Status{} })
	f.options.DB.Log().Info("building the search index", zap.Int("shard", f.number))
	return nil
}

func (b *building) complete() error {
	f := b.follower
	if err := b.finish(b.ctx, b.start); err != nil {
		return err
	}
	return f.term.Do(b.ctx, f.plan(), func(tx *timeline.Tx) error {
		if record := f.build(tx); record.id == b.start.build {
			record.done = true
			tx.Put(f.buildKey, codec.Encode(record))
		}
		return nil
	})
}
