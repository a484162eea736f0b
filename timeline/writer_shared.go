package timeline

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/bus"
)

// On a cluster a commit costs round trips however little it holds. So a node's shards share a few writers,
// whatever their number, and a command can land its news in any shard of its own writer.

const (
	// coresPerWriter leaves the others to sockets and to the store's driver.
	coresPerWriter = 4
	// releaseTimeout is short: a shard that is not released is only claimed the hard way.
	releaseTimeout = 2 * time.Second
)

// writers are those of one DB.
type writers struct {
	running atomic.Int64

	mu     sync.Mutex
	shared []*sharedWriter
}

type sharedWriter struct {
	*writer
	journal SharedJournal
	stop    func()
	terms   int // under writers.mu
}

// writerFor returns the writer that is to commit for a claimed shard. letGo is called when the term is over.
func (db *DB) writerFor(ctx context.Context, shard int, claimed Journal) (_ *writer, letGo func(), _ error) {
	shareable, isShareable := claimed.(Shareable)
	if !isShareable {
		w, stop := db.startWriter(claimed)
		return w, stop, nil
	}
	s := db.joinShared(shareable)
	if err := s.journal.Admit(ctx, shard, shareable); err != nil {
		db.leaveShared(s)
		return nil, nil, err
	}
	return s.writer, func() {
		s.unlessFailed(func(ctx context.Context) error { return s.journal.Release(ctx, shard) })
		db.leaveShared(s)
	}, nil
}

// joinShared starts a writer while there are cores for one, and then picks the one with the fewest shards.
func (db *DB) joinShared(claimed Shareable) (s *sharedWriter) {
	db.writers.mu.Lock()
	defer db.writers.mu.Unlock()
	working := 0
	for _, candidate := range db.writers.shared {
		if candidate.failed() {
			continue
		}
		if working++; s == nil || candidate.terms < s.terms {
			s = candidate
		}
	}
	if working < max(runtime.GOMAXPROCS(0)/coresPerWriter, 1) {
		s = &sharedWriter{journal: claimed.NewShared()}
		s.writer, s.stop = db.startWriter(s.journal)
		db.writers.shared = append(db.writers.shared, s)
	}
	s.terms++
	return s
}

func (db *DB) leaveShared(s *sharedWriter) {
	db.writers.mu.Lock()
	s.terms--
	last := s.terms == 0
	db.writers.shared = slices.DeleteFunc(db.writers.shared, func(other *sharedWriter) bool { return other.terms == 0 })
	db.writers.mu.Unlock()
	if last {
		s.unlessFailed(s.journal.Close)
		s.stop()
	}
}

// unlessFailed tidies the journal. After a failure its last commit may not be applied, which is left to the next claim.
func (s *sharedWriter) unlessFailed(tidy func(context.Context) error) {
	if s.failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if err := tidy(ctx); err != nil {
		s.db.log.Debug("left a journal to the next claim", zap.Error(err))
	}
}

func (db *DB) startWriter(journal Journal) (_ *writer, stop func()) {
	life, end := context.WithCancel(context.Background())
	arrived := bus.NewBell()
	w := &writer{
		db: db, journal: journal, queue: &queue{arrived: arrived, local: db.Local()}, aside: &aside{life: life, fetched: arrived},
		changes: make(chan func(), 2*Slots), ended: make(chan struct{}),
		tx: Tx{db: db, terms: map[int]*Term{}, cache: newCache(db.cacheBytes), mint: newMint(db.clockBehind)},
	}
	db.writers.running.Add(1)
	var serving sync.WaitGroup
	serving.Go(func() {
		defer db.writers.running.Add(-1)
		w.failure = w.serve(life)
		close(w.ended)
		w.abandon()
		end()
		w.aside.close()
	})
	return w, func() { end(); serving.Wait() }
}

// failed is for a writer that has not been stopped.
func (w *writer) failed() bool {
	select {
	case <-w.ended:
		return true
	default:
		return false
	}
}

// between makes a change on the writer's goroutine while no commit is open, or returns why the writer has failed.
func (w *writer) between(change func()) error {
	made := make(chan struct{})
	w.changes <- func() { change(); close(made) }
	w.queue.arrived.Ring()
	select {
	case <-made:
		return nil
	case <-w.ended:
		return w.failure
	}
}

func (w *writer) begin(term *Term, newest ID) {
	w.tx.terms[term.Shard], w.tx.mint.newest = term, max(w.tx.mint.newest, newest)
}

// end empties the cache, since the shard may come back after others have written to it.
func (w *writer) end(term *Term) {
	delete(w.tx.terms, term.Shard)
	w.tx.cache = newCache(w.tx.cache.limit)
}
