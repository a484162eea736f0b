package bleve

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/blevesearch/bleve/v2/index/scorch"
	index "github.com/blevesearch/bleve_index_api"
	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
)

// part is one shard's scorch index. After any failure it is opened afresh, which checks its files.
type part struct {
	dir      string
	analysis *index.AnalysisQueue
	log      *zap.Logger
	failed   atomic.Bool

	mu     sync.RWMutex // held for reading while engine is in use
	engine index.Index  // nil while there is none
}

// use runs f on the part as it is now.
func (p *part) use(f func(index.Index, *scorch.IndexSnapshot) error) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.engine == nil {
		return words.ErrMissing
	}
	err := recovering(func() error {
		reader, err := p.engine.Reader()
		if err != nil {
			return err
		}
		return errors.Join(f(p.engine, reader.(*scorch.IndexSnapshot)), reader.Close())
	})
	if err != nil {
		p.failed.Store(true)
	}
	return err
}

// recovering turns a panic into an error. Scorch trusts its files, and maps them into memory.
func recovering(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the index is damaged: %v", cause)
		}
	}()
	return f()
}

// reopenIfNeeded opens a part that is closed, or has failed. One that cannot be opened stays missing.
func (p *part) reopenIfNeeded() {
	p.mu.RLock()
	healthy := p.isHealthy()
	p.mu.RUnlock()
	if healthy {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isHealthy() {
		return
	}
	_ = p.close() // it has failed already
	err := p.dropDamagedSegments()
	if err == nil {
		err = p.open()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.log.Warn("the search index cannot be opened", zap.String("dir", p.dir), zap.Error(err))
	}
}

func (p *part) isHealthy() bool {
	if p.engine == nil || p.failed.Load() {
		return false
	}
	_, err := os.Stat(p.dir)
	inBackground := &p.engine.(*scorch.Scorch).Stats().(*scorch.Stats).TotOnErrors
	return err == nil && atomic.LoadUint64(inBackground) == 0
}

func (p *part) open() error {
	return recovering(func() error {
		engine, err := scorch.NewScorch(scorch.Name, map[string]any{"path": p.dir, "bolt_timeout": "1s"}, p.analysis)
		if err == nil {
			err = engine.Open()
		}
		if err == nil {
			p.engine = engine
			p.failed.Store(false)
		}
		return err
	})
}

func (p *part) close() error {
	engine := p.engine
	if engine == nil {
		return nil
	}
	p.engine = nil
	return recovering(engine.Close)
}

// dropDamagedSegments removes the files whose checksums, which scorch writes and never reads, are wrong.
// One that a crash cut short was not in use yet. Without any other, the part opens with no checkpoint.
func (p *part) dropDamagedSegments() error {
	files, err := os.ReadDir(p.dir)
	for _, file := range files {
		path := filepath.Join(p.dir, file.Name())
		if strings.HasSuffix(path, ".zap") && !isIntact(path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func isIntact(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false
	}
	sum := crc32.NewIEEE()
	var stored uint32
	_, err = io.CopyN(sum, file, info.Size()-crc32.Size)
	return err == nil && binary.Read(file, binary.BigEndian, &stored) == nil && stored == sum.Sum32()
}
