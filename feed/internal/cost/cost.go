// Package cost measures what pushing and pulling cost as the server runs, to choose between them for each author.
package cost

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline/bus"
)

const (
	// pass is what a fan-out costs before its first follower: a job's two commits, which it cannot time itself.
	pass = 100 * time.Microsecond
	// MaxBurst caps the work of pushing one post.
	MaxBurst = 250 * time.Millisecond
	// margin is how many times dearer an author's side must be than the other before they change.
	margin = 1.5
	// minBatch is the fewest units whose time says more of them than of the call.
	minBatch = 16
)

// A Gauge follows the median time of one unit of work, so a pause or a cold read barely moves it.
type Gauge struct{ nanos atomic.Int64 }

// Observe takes the time of a batch. Of two at once, one may be lost.
func (g *Gauge) Observe(took time.Duration, units int) {
	if units < minBatch {
		return
	}
	now := g.nanos.Load()
	step := now/32 + 1
	if int64(took)/int64(units) < now {
		step = -step
	}
	g.nanos.Store(max(now+step, 1))
}

func (g *Gauge) times(units float64) time.Duration {
	return time.Duration(units * float64(g.nanos.Load()))
}

// Prices are the costs of finding one follower, of writing to one inbox and of merging one outbox.
type Prices struct{ Find, Write, Merge Gauge }

// NewPrices starts from about those of an embedded server.
func NewPrices() *Prices {
	p := &Prices{}
	p.Find.nanos.Store(300)
	p.Write.nanos.Store(500)
	p.Merge.nanos.Store(150)
	return p
}

// Push returns what it costs to push one post.
func (p *Prices) Push(followers, active uint64) time.Duration {
	return pass + p.Find.times(float64(followers)) + p.Write.times(float64(active))
}

// Pull returns what it costs to pull an author, for the reads between two of their posts.
func (p *Prices) Pull(reads float64) time.Duration { return p.Merge.times(reads) }

// Pushes chooses the cheaper side, and leans to the one that the author is on.
func Pushes(push, pull time.Duration, pushed bool) bool {
	if pushed {
		return float64(push) <= margin*float64(pull)
	}
	return margin*float64(push) < float64(pull)
}

// Topic is where every node tells the others of a sample of its reads.
const Topic = "feed:read"

const (
	sampleEvery = 10 * time.Millisecond
	// Reads are counted in two generations, each of which ends at an age or at a number of authors.
	generationLife    = time.Minute
	generationAuthors = 1 << 18
)

// Authors names a reader's authors as every node does. Two who share a name only add up their reads.
type Authors []byte

func nameOf(author string) uint32 { return uint32(xxhash.Sum64String(author)) }

// With adds an author.
func (a Authors) With(author string) Authors {
	return binary.LittleEndian.AppendUint32(a, nameOf(author))
}

// Demand estimates how often each author's followers read their feeds, on all nodes together.
type Demand struct {
	hub       *bus.Hub
	began     time.Time
	unsampled atomic.Uint64
	sampledAt atomic.Int64 // since began

	mu         sync.RWMutex
	young, old generation
}

type generation struct {
	born  time.Time
	reads map[uint32]uint64
}

// NewDemand returns a Demand, which the caller must subscribe to Topic.
func NewDemand(hub *bus.Hub) *Demand {
	now := time.Now()
	return &Demand{hub: hub, began: now, young: generation{now, map[uint32]uint64{}}, old: generation{born: now}}
}

// Read counts a read of a feed. One now and then is published, to stand for all since the last.
func (d *Demand) Read(authors Authors) {
	d.unsampled.Add(1)
	now, last := int64(time.Since(d.began)), d.sampledAt.Load()
	if now-last >= int64(sampleEvery) && d.sampledAt.CompareAndSwap(last, now) {
		d.hub.Publish(bus.Message{Topic: Topic, Kind: bus.Event, Seq: d.unsampled.Swap(0), Data: authors})
	}
}

// Receive implements bus.Listener.
func (d *Demand) Receive(m bus.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); now.Sub(d.young.born) > generationLife || len(d.young.reads) > generationAuthors {
		d.young, d.old = generation{now, map[uint32]uint64{}}, d.young
	}
	for names := m.Data; len(names) >= 4; names = names[4:] {
		d.young.reads[binary.LittleEndian.Uint32(names)] += m.Seq
	}
}

// Missed implements bus.Listener. A lost sample only makes an estimate low for a while.
func (d *Demand) Missed() {}

// Rate returns how many reads a second have lately had an author among theirs.
func (d *Demand) Rate(author string) float64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	name := nameOf(author)
	return float64(d.young.reads[name]+d.old.reads[name]) / max(time.Since(d.old.born), sampleEvery).Seconds()
}
