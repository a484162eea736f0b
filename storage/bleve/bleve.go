// Package bleve keeps the search index in a directory, with Bleve's index format, scorch.
//
// It leaves out Bleve's analysers and searchers. Terms come ready made, and nothing is scored.
package bleve

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
)

var checkpointKey = []byte("checkpoint")

// Options say where an index is.
type Options struct {
	Dir    string
	Shards int
	// CheckRoom fails while the disk is too full to write to.
	CheckRoom func() error
	Log       *zap.Logger
}

// Index implements words.Index.
type Index struct {
	parts       []*part
	checkRoom   func() error
	analysis    *index.AnalysisQueue
	searching   chan struct{} // a semaphore, so that searches leave cores to chat
	stopPurging func()
}

// New returns an index whose parts are opened when they are first needed.
func New(o Options) *Index {
	x := &Index{checkRoom: o.CheckRoom, analysis: index.NewAnalysisQueue(1), searching: make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))}
	for shard := range o.Shards {
		x.parts = append(x.parts, &part{dir: filepath.Join(o.Dir, strconv.Itoa(shard)), analysis: x.analysis, log: o.Log})
	}
	ctx, cancel := context.WithCancel(context.Background())
	var purging sync.WaitGroup
	purging.Go(func() { x.keepPurging(ctx) })
	x.stopPurging = func() { cancel(); purging.Wait() }
	return x
}

// Reset implements words.Index.
func (x *Index) Reset(_ context.Context, shard int) error {
	p := x.parts[shard]
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.remove(); err != nil {
		return err
	}
	if err := x.checkRoom(); err != nil {
		return err
	}
	return p.open()
}

// Drop implements words.Index.
func (x *Index) Drop(_ context.Context, shard int) error {
	p := x.parts[shard]
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.remove()
}

func (p *part) remove() error {
	_ = p.close() // what it held is not wanted
	return os.RemoveAll(p.dir)
}

// Apply implements words.Index.
func (x *Index) Apply(_ context.Context, shard int, b words.Batch) error {
	// A batch with a checkpoint follows the log, to which a full store adds only deletions, and an erasure waits for it.
	if err := x.checkRoom(); err != nil && b.Checkpoint == nil {
		return err
	}
	batch := index.NewBatch()
	for _, d := range b.Put {
		batch.Update(newDocument(d))
	}
	if b.Checkpoint != nil {
		batch.SetInternal(checkpointKey, b.Checkpoint)
	}
	return x.parts[shard].use(func(engine index.Index, snapshot *scorch.IndexSnapshot) error {
		for _, key := range b.Delete {
			if err := deleteKey(batch, snapshot, key); err != nil {
				return err
			}
		}
		return engine.Batch(batch)
	})
}

func deleteKey(batch *index.Batch, snapshot *scorch.IndexSnapshot, key string) error {
	ids, err := snapshot.FieldDictPrefix("_id", []byte(key+keyEnd))
	if err != nil {
		return err
	}
	id, err := ids.Next()
	if id != nil {
		batch.Delete(id.Term)
	}
	return errors.Join(err, ids.Close())
}

// Checkpoint implements words.Index.
func (x *Index) Checkpoint(_ context.Context, shard int) (checkpoint []byte, _ error) {
	p := x.parts[shard]
	p.reopenIfNeeded()
	err := p.use(func(_ index.Index, snapshot *scorch.IndexSnapshot) (err error) {
		checkpoint, err = snapshot.GetInternal(checkpointKey)
		return err
	})
	if errors.Is(err, words.ErrMissing) {
		return nil, nil
	}
	return checkpoint, err
}

// Close implements words.Index.
func (x *Index) Close() (err error) {
	x.stopPurging()
	for _, p := range x.parts {
		p.mu.Lock()
		err = errors.Join(err, p.close())
		p.mu.Unlock()
	}
	x.analysis.Close()
	return err
}
