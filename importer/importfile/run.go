package importfile

import (
	"context"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// Holds says which lines must wait for one that has failed. History only grows at its end, so storing them
// would shut the mended line out for good. It is safe for concurrent use.
type Holds struct {
	// Off holds nothing.
	Off bool

	mu sync.Mutex
	// after has the Order of each chain's first failure.
	after map[string]int
	// all follows an unreadable line, which may belong to any chain.
	all bool
}

// Fail notes a line that has failed.
func (h *Holds) Fail(l Line) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.after == nil {
		h.after = map[string]int{}
	}
	if first, failed := h.after[l.Chain]; !failed || l.Order < first {
		h.after[l.Chain] = l.Order
	}
	h.all = h.all || l.Kind == Unreadable
}

// Has reports whether a line is held back. A user's never is.
func (h *Holds) Has(l Line) bool {
	if h.Off || l.Kind <= User {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	first, failed := h.after[l.Chain]
	return h.all || failed && l.Order > first
}

// Mode is how a feature is to take some lines.
type Mode struct {
	// SkipFailed goes on past a line that is refused. Otherwise a feature stops there, since the next may be held.
	SkipFailed bool `json:"skip_failed,omitzero"`
	// DryRun is nil unless nothing is to be stored.
	DryRun *DryRun `json:"-"`
}

// Each takes up to n lines in turn, and answers for as many as it took.
func (m Mode) Each(n int, take func(i int) error) (refusals []*problem.Error) {
	for i := range n {
		err := take(i)
		refusals = append(refusals, Refusal(err))
		if err != nil && !m.SkipFailed {
			break
		}
	}
	return refusals
}

// Refusal is the answer for a line, which is nil if it was taken.
func Refusal(err error) *problem.Error {
	if err == nil {
		return nil
	}
	return problem.From(err)
}

// Try is Each for a dry run, and fetches some rows first.
func (m Mode) Try(ctx context.Context, reads []timeline.Key, n int, take func(i int) error) ([]*problem.Error, error) {
	m.DryRun.mu.Lock()
	defer m.DryRun.mu.Unlock()
	return timeline.Read(ctx, m.DryRun.store, func(v *timeline.View) ([]*problem.Error, error) {
		m.DryRun.Source = v
		v.Prefetch(reads...)
		return m.Each(n, take), nil
	})
}

// DryRun is the store, overlaid in memory with the few rows by which later lines know of earlier ones.
// It may be used only within Mode.Try.
type DryRun struct {
	timeline.Source
	store timeline.Reader
	mu    sync.Mutex
	// rows goes by a hash of the key, which takes a fraction of the memory.
	rows map[uint64][]byte
}

// NewDryRun starts with the store as it is.
func NewDryRun(store timeline.Reader) *DryRun {
	return &DryRun{store: store, rows: map[uint64][]byte{}}
}

func hashOf(key timeline.Key) uint64 {
	return xxhash.Sum64String(string(key.Partition) + "\xff" + key.Row)
}

// Get implements timeline.Source.
func (d *DryRun) Get(key timeline.Key) []byte {
	if value, found := d.rows[hashOf(key)]; found {
		return value
	}
	return d.Source.Get(key)
}

// Put pretends to store a row.
func (d *DryRun) Put(key timeline.Key, value []byte) { d.rows[hashOf(key)] = value }
