// Package simulated is a cluster's store and network in memory, with faults. It is made to run on the fake
// clock of testing/synctest.
package simulated

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	usualLatency = 2 * time.Millisecond
	timeout      = time.Second
	attempts     = 2
	// longestDelay is how much later a write can land than it was sent.
	longestDelay = 20 * time.Second
)

var errTimeout = errors.New("simulated timeout")

// World is what the machines share.
type World struct {
	shards int

	mu         sync.Mutex
	random     *rand.Rand
	journals   map[journal.RowID]journal.Row
	partitions partitions
	records    map[string]record
	listeners  map[string]*listener // by address
}

// New returns a world with an empty store. The seed fixes its dice, and the scheduler who throws them when.
func New(seed uint64, shards int) *World {
	return &World{
		shards: shards, random: rand.New(rand.NewPCG(seed, 0)), journals: map[journal.RowID]journal.Row{},
		partitions: partitions{}, records: map[string]record{}, listeners: map[string]*listener{},
	}
}

func (w *World) chance(p float64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.Float64() < p
}

func (w *World) upTo(d time.Duration) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Duration(w.random.Int64N(int64(d)))
}

// Faults are what is wrong with one machine.
type Faults struct {
	// Delay is the most that is added to each request, and to each write on a link.
	Delay time.Duration
	// These are the chances that a request is lost, lands and times out, times out and lands long after,
	// or succeeds and lands again long after.
	Drop, LoseAnswer, LandLate, Repeat float64
	// Reset is the chance that a write ends its link, just after it has arrived.
	Reset float64
	// NoLinks loses all that goes to or from other machines. NoRegistry loses only its announcements.
	NoLinks, NoRegistry bool
}

// CutOff is a machine that is dead, as far as the others can tell.
var CutOff = Faults{Drop: 1, NoLinks: true}

// Machine implements hooks.Machine, for one life of one node.
type Machine struct {
	*World
	listener *listener
	all      *journal.Journals
	faults   atomic.Pointer[Faults]
	life     context.Context
	end      context.CancelFunc
}

// Boot returns a machine that other machines reach at an address.
func (w *World) Boot(ctx context.Context, address string) (m *Machine, err error) {
	m = &Machine{World: w}
	m.life, m.end = context.WithCancel(context.Background())
	m.Suffer(Faults{})
	m.listener = w.listen(address, m)
	m.all, err = journal.Open(ctx, m, w.shards)
	return m, err
}

// Suffer replaces the machine's faults.
func (m *Machine) Suffer(f Faults) { m.faults.Store(&f) }

// Kill is the death of the machine's process, whose links the system resets.
func (m *Machine) Kill() {
	m.Suffer(CutOff)
	m.end()
	_ = m.listener.Close() // it never fails
}

func (m *Machine) latency() time.Duration { return m.upTo(usualLatency + m.faults.Load().Delay) }

// read asks the store, which runs look under its lock.
func (m *Machine) read(ctx context.Context, look func()) error {
	return m.request(ctx, look, func() {})
}

// write is read for a change that may also be made when nobody waits for it.
func (m *Machine) write(ctx context.Context, change func()) error {
	return m.request(ctx, change, change)
}

func (m *Machine) request(ctx context.Context, now, later func()) error {
	locked := func(do func()) { m.mu.Lock(); defer m.mu.Unlock(); do() }
	for range attempts {
		f := m.faults.Load()
		if !clock.Sleep(ctx, m.latency()) {
			return ctx.Err()
		}
		late := m.chance(f.LandLate)
		if late || m.chance(f.Repeat) {
			time.AfterFunc(m.upTo(longestDelay), func() { locked(later) })
		}
		if !late && !m.chance(f.Drop) {
			if locked(now); !m.chance(f.LoseAnswer) {
				return nil
			}
		}
		clock.Sleep(ctx, timeout)
	}
	return errTimeout
}
