package timeline

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/timeline/problem"
)

const (
	// One delivery closes once it has this many targets or bytes, or has looked at this many duties.
	maxDeliveryTargets = 256
	maxDeliveryBytes   = 1 << 20
	maxDeliveryDuties  = 2048
	// maxLiveTargets is for chat, which has the largest share of a commit and need not give way to itself.
	maxLiveTargets = 1024

	// maxRecentBytes bounds the duties kept in memory. A stream that falls behind them reads the store.
	maxRecentBytes = 4 << 20

	// previewLife is shorter than any takeover, so a paused writer that wakes up deposed cannot push
	// what its successor has since hidden.
	previewLife = time.Second
)

// deliverer empties one shard's delivery queue for one lane. A target shard with duties waiting has a stream, with
// its own position and one delivery in flight. So a stalled target holds up no other, and an idle one costs nothing.
type deliverer struct {
	db          *DB
	term        *Term
	lane        Lane
	queue       RawTimeline
	retractions *atomic.Uint64
	// lastQueued belongs to the writer. It is kept for the fan-outs that may pass the queue by.
	lastQueued map[route]uint64

	mu          sync.Mutex
	head        uint64
	inherited   uint64  // the head when it was loaded
	recent      []*duty // the newest duties, ending at head
	recentBytes int
	streams     map[int]*stream  // by target shard; nil until loaded
	start       func(target int) // runs a stream, until the term ends
	moved       chan struct{}    // closed when a stream changes; nil if nobody waits
}

type route struct {
	fanout *Fanout
	target int
}

type stream struct {
	sent    uint64    // the last duty that the target has confirmed or had no part in
	last    uint64    // no later duty is for the target
	since   time.Time // when the first duty of the delivery in flight was queued
	failing bool      // that delivery has failed
}

func newDeliverer(db *DB, term *Term, lane Lane, retractions *atomic.Uint64) *deliverer {
	return &deliverer{db: db, term: term, lane: lane, queue: deliveryQueue(term.Shard, lane), retractions: retractions, lastQueued: map[route]uint64{}}
}

func (o *deliverer) run(ctx context.Context) {
	var head Head
	if !o.db.readAtStart(ctx, o.term, o.lane, func(s Source) { head = o.queue.Head(s) }) {
		return
	}
	var running sync.WaitGroup
	o.load(head, func(target int) { running.Go(func() { o.stream(ctx, target) }) })
	o.db.dropFinished(ctx, o.term, o.lane, o.queue, head.Floor, o.done)
	o.mu.Lock()
	o.start = func(int) {}
	o.mu.Unlock()
	running.Wait()
}

// load offers all that is queued to every target, since only they know what they have taken.
func (o *deliverer) load(head Head, start func(target int)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if head.Seq > o.head {
		o.head, o.recent, o.recentBytes = head.Seq, nil, 0
	}
	o.inherited, o.streams, o.start = o.head, map[int]*stream{}, start
	for target := 0; target < o.term.Sharding.Shards && o.head > head.Floor; target++ {
		o.streams[target] = &stream{sent: head.Floor, last: o.head}
		start(target)
	}
	o.signal()
}

func (p *dutyPart) size() int { return 200 + len(p.Payload) + len(p.Preview) + 32*len(p.Targets) }

// add takes a duty that has just been committed.
func (o *deliverer) add(committed *duty) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if committed.Seq <= o.head {
		return
	}
	o.head, o.recent = committed.Seq, append(o.recent, committed)
	for o.recentBytes += committed.size(); o.recentBytes > maxRecentBytes; {
		o.forgetOldest()
	}
	if o.streams == nil {
		return
	}
	for _, target := range committed.shards {
		if o.streams[target] == nil {
			o.streams[target] = &stream{sent: o.head - 1}
			o.start(target)
		}
		o.streams[target].last = o.head
	}
}

func (o *deliverer) forgetOldest() {
	o.recentBytes -= o.recent[0].size()
	o.recent[0], o.recent = nil, o.recent[1:]
}

func (o *deliverer) stream(ctx context.Context, target int) {
	for sent, more := o.sentTo(target), true; more; more = o.advance(target, sent) {
		duties, ok := o.after(ctx, sent)
		if !ok {
			return
		}
		var parts []dutyPart
		if parts, sent = o.pack(duties, target); len(parts) > 0 && !o.send(ctx, target, parts) {
			return
		}
	}
}

// after returns the next duties, from memory if it can.
func (o *deliverer) after(ctx context.Context, seq uint64) (_ []*duty, ok bool) {
	o.mu.Lock()
	forgotten := o.head - uint64(len(o.recent))
	if seq >= forgotten {
		next := o.recent[seq-forgotten:]
		next = slices.Clone(next[:min(len(next), maxDeliveryDuties)])
		o.mu.Unlock()
		return next, true
	}
	o.mu.Unlock()

	last := min(forgotten, seq+maxDeliveryTargets)
	duties, ok := mustRead(ctx, o.db, o.lane, func(v *View) (duties []*duty) {
		for _, e := range o.queue.Events(v, seq+1, last) {
			duties = append(duties, o.db.place(decodeDuty(e), o.term.Sharding))
		}
		if uint64(len(duties)) != last-seq {
			v.Fail(fmt.Errorf("shard %d has a hole after duty %d", o.term.Shard, seq))
		}
		return duties
	})
	return duties, ok
}

// pack takes the target shard's part of the first duties. This is the moment at which they leave the queue.
func (o *deliverer) pack(duties []*duty, target int) (parts []dutyPart, through uint64) {
	retractions, now := o.retractions.Load(), time.Now()
	targets, bytes, maxTargets := 0, 0, maxDeliveryTargets
	if o.lane == Live {
		maxTargets = maxLiveTargets
	}
	for _, whole := range duties {
		if targets >= maxTargets || bytes >= maxDeliveryBytes {
			break
		}
		through = whole.Seq
		part := whole.dutyPart
		part.Targets = whole.targetsIn(target)
		if len(part.Targets) == 0 {
			continue
		}
		if whole.retractions != retractions || now.Sub(whole.queued) > previewLife {
			part.Preview = nil
		}
		parts, targets, bytes = append(parts, part), targets+len(part.Targets), bytes+part.size()
	}
	return parts, through
}

// send waits as long as it takes: order matters, so nothing is skipped or parked.
func (o *deliverer) send(ctx context.Context, target int, parts []dutyPart) bool {
	o.mu.Lock()
	o.streams[target].since = parts[0].queued
	o.mu.Unlock()
	return o.db.persist(ctx, o.lane, "delivering", func() error {
		_, err := o.db.deliver.Do(ctx, &delivery{Source: o.term.Shard, Target: target, Lane: o.lane, Parts: parts, Incarnation: o.term.incarnation})
		if err != nil {
			if o.term.incarnation != o.db.Incarnation() {
				_ = o.term.Do(ctx, Plan{Lane: Live}, func(*Tx) error { return nil }) // the commit is fenced, which ends the term
			}
			o.noteFailing(target)
			parts = slices.Clone(parts) // the failed call may still be reading them
			for i := range parts {
				parts[i].Preview = nil
			}
		}
		return err
	})
}

// advance ends a stream that has no more to send.
func (o *deliverer) advance(target int, sent uint64) (more bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s := o.streams[target]
	*s = stream{sent: sent, last: s.last}
	if sent >= s.last {
		delete(o.streams, target)
	}
	o.signal()
	for done := o.slowest(); len(o.recent) > 0 && o.recent[0].Seq <= done; {
		o.forgetOldest()
	}
	return sent < s.last
}

func (o *deliverer) noteFailing(target int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.streams[target].failing = true
	o.signal()
}

// signal needs mu.
func (o *deliverer) signal() {
	if o.moved != nil {
		close(o.moved)
		o.moved = nil
	}
}

// awaitDelivered returns once all that a slot's shard has queued on a lane so far has landed, except in
// other shards that are failing. A job that feeds the lane slice after slice calls it before each.
func (db *DB) awaitDelivered(ctx context.Context, slot Slot, lane Lane) error {
	lanes := db.shards[slot.Shard(db.Shards())].Load()
	if lanes == nil {
		return problem.Unavailable.Errorf("the term is over")
	}
	through := uint64(math.MaxUint64)
	for {
		moved := lanes.deliverers[lane].behind(&through)
		if moved == nil {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return problem.Unavailable.Errorf("the %s lane is too far behind", lane)
		}
	}
}

// behind returns what to wait on while a stream has not passed a duty. That is the head, once it is first known.
func (o *deliverer) behind(through *uint64) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	waiting := o.streams == nil
	if !waiting {
		*through = min(*through, o.head)
	}
	for target, s := range o.streams {
		waiting = waiting || s.sent < *through && (!s.failing || target == o.term.Shard)
	}
	if !waiting {
		return nil
	}
	if o.moved == nil {
		o.moved = make(chan struct{})
	}
	return o.moved
}

// sentTo returns the last duty that a target does not wait for.
func (o *deliverer) sentTo(target int) uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.position(target)
}

// position needs mu.
func (o *deliverer) position(target int) uint64 {
	if o.streams == nil {
		return 0
	}
	if s := o.streams[target]; s != nil {
		return s.sent
	}
	return o.head
}

// isClear reports whether nothing is on its way along a route, counting the open commit.
func (o *deliverer) isClear(r route) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.streams != nil && o.position(r.target) >= max(o.inherited, o.lastQueued[r])
}

// done returns the last duty that every target has.
func (o *deliverer) done() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.slowest()
}

// slowest needs mu.
func (o *deliverer) slowest() uint64 {
	if o.streams == nil {
		return 0
	}
	done := o.head
	for _, s := range o.streams {
		done = min(done, s.sent)
	}
	return done
}

func (o *deliverer) report(status *LaneStatus) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.streams == nil {
		status.Backlog++ // unknown, which must not read as idle
		return
	}
	status.Backlog += o.head - o.slowest()
	for _, s := range o.streams {
		status.sawWaitingSince(s.since)
	}
}
