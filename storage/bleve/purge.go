package bleve

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/blevesearch/bleve/v2/document"
	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
	segment "github.com/blevesearch/scorch_segment_api/v2"
	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline/clock"
)

// Scorch only marks a document as deleted. Its words stay in their segment's file until a merge, which a large
// segment or a quiet index may never have. A deletion is younger than its segment, so merging the segments of
// some age that have any bounds how long the words stay, across restarts too.

const (
	purgeAge  = 12 * time.Hour
	purgePoll = 10 * time.Minute
	// roomPoll is how often a merge looks at the disk.
	roomPoll = 100 * time.Millisecond
)

func (x *Index) keepPurging(ctx context.Context) {
	for wait := time.Minute; clock.Sleep(ctx, wait); wait = purgePoll {
		for _, p := range x.parts {
			if err := x.purge(ctx, p); err != nil && !errors.Is(err, words.ErrMissing) && ctx.Err() == nil {
				p.log.Warn("deleted words may still be in the search index's files, and the purge will be tried again", zap.Error(err))
			}
		}
	}
}

func (x *Index) purge(ctx context.Context, p *part) error {
	if err := x.checkRoom(); err != nil {
		return err
	}
	err := p.use(func(engine index.Index, snapshot *scorch.IndexSnapshot) error {
		if !slices.ContainsFunc(snapshot.Segments(), isOverdue) {
			return nil
		}
		return x.merge(ctx, engine.(*scorch.Scorch))
	})
	if err != nil {
		return err
	}
	// Scorch removes the files that it no longer needs only after a write.
	return p.use(func(engine index.Index, _ *scorch.IndexSnapshot) error { return engine.Batch(index.NewBatch()) })
}

func isOverdue(s *scorch.SegmentSnapshot) bool {
	file, persisted := s.Segment().(segment.PersistedSegment)
	if !persisted || s.LiveSize() == s.FullSize() {
		return false
	}
	info, err := os.Stat(file.Path())
	return err == nil && time.Since(info.ModTime()).Abs() >= purgeAge
}

// merge rewrites all of the segments, and gives up before it takes the room that the store needs.
func (x *Index) merge(ctx context.Context, engine *scorch.Scorch) error {
	// Scorch never merges a lone segment. This document, which has no words, makes a second.
	filler := index.NewBatch()
	filler.Update(document.NewDocument("filler"))
	if err := engine.Batch(filler); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var full error
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for full == nil && clock.Sleep(ctx, roomPoll) {
			full = x.checkRoom()
		}
	})
	err := engine.ForceMerge(ctx, nil)
	cancel()
	watching.Wait()
	return errors.Join(err, full)
}
