package search

import (
	"context"
	"time"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

// termsPerBatch bounds an engine's memory, however long the texts are.
const termsPerBatch = 32 << 10

// batcher sends any number of changes to a follower's part, a batch at a time.
type batcher struct {
	follower *follower
	words.Batch
	terms int
}

func (b *batcher) put(ctx context.Context, d words.Document) error {
	b.Put, b.terms = append(b.Put, d), b.terms+len(d.Terms)
	if b.terms < termsPerBatch {
		return nil
	}
	return b.flush(ctx)
}

func (b *batcher) finish(ctx context.Context, at checkpoint) error {
	b.Checkpoint = codec.Encode(at)
	return b.flush(ctx)
}

func (b *batcher) flush(ctx context.Context) error {
	full := b.Batch
	b.Batch, b.terms = words.Batch{Version: full.Version}, 0
	return b.follower.options.Index.Apply(ctx, b.follower.number, full)
}

// pace slows a follower that is catching up, so that it leaves the processor to chat.
type pace struct {
	service *Service
	began   time.Time
	writes  uint64
}

func (s *Service) startPace() pace { return pace{s, time.Now(), s.writes.Load()} }

// yield waits as long as the work took, if users wrote during it.
func (p pace) yield(ctx context.Context) {
	if p.service.writes.Load() != p.writes {
		clock.Sleep(ctx, min(time.Since(p.began), gatherTime))
	}
}
