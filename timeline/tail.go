package timeline

import (
	"context"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline/clock"
)

// Tail is one listener's position in a timeline that it follows live. It keeps these invariants:
//
//   - The listener gets every event after its position, in order and once.
//   - The store is the truth. A hint from the bus is used only if it is the very next, the listener has
//     room for it, and no read is due or running. Otherwise the tail is behind, and reads the store from
//     its position. Catching up, a lost hint and a slow listener are thus one case.
//   - One read runs at a time, and one begins after every hint that was not used. A hint is published
//     after its commit, so that read finds its event.
//
// The listener subscribes to the bus before its first read, and passes on what it hears to Hint and
// Missed. When it has room and BeginRead agrees, it calls Read, and then EndRead.
//
// A Tail has no goroutine, buffer or lock, so an idle one costs two words. The listener's own lock guards
// it, together with whatever waits to be sent: every method but Read needs that lock held.
type Tail struct {
	seq     uint64 // the last event that the listener was given
	behind  bool   // a read must begin
	reading bool   // between BeginRead and EndRead
}

// NewTail returns a tail at seq whose first read has begun, so it uses no hint before EndRead.
func NewTail(seq uint64) Tail { return Tail{seq: seq, reading: true} }

// Hint offers the events in (after, last], and ignores them if they are a repeat. If they are the next,
// it calls take, which gives them to the listener or reports that it cannot.
// With after equal to last, it offers something that is not stored and belongs just after that event.
func (t *Tail) Hint(after, last uint64, take func() bool) {
	repeat := after < last && last <= t.seq
	switch {
	case repeat:
	case after == t.seq && !t.behind && !t.reading && take():
		t.seq = last
	default:
		t.behind = true
	}
}

// Missed says that the store may have events which no hint will bring.
func (t *Tail) Missed() { t.behind = true }

// Seq returns the last event that the listener was given.
func (t *Tail) Seq() uint64 { return t.seq }

// Behind reports whether a read is due.
func (t *Tail) Behind() bool { return t.behind }

// Reading reports whether a read has begun and not ended.
func (t *Tail) Reading() bool { return t.reading }

// BeginRead reports whether a read is due and none is running. If so, the caller must Read.
func (t *Tail) BeginRead() bool {
	if !t.behind || t.reading {
		return false
	}
	t.reading = true
	return true
}

// Read calls read with the tail's position, as [Turns.Do] would. mu is the listener's lock, which must
// not be held, and is not held during read.
func (t *Tail) Read(ctx context.Context, turns Turns, mu sync.Locker, read func(after uint64) (done bool)) bool {
	return turns.Do(ctx, func() bool {
		mu.Lock()
		after := t.seq
		t.behind = false // every event that was hinted at so far is in the store
		mu.Unlock()
		return read(after)
	})
}

// EndRead moves the tail to the last event that was read. more says that the store has further ones.
func (t *Tail) EndRead(seq uint64, more bool) {
	t.seq, t.behind, t.reading = seq, t.behind || more, false
}

// Turns bounds how many tails read the store at once, as all want to after a restart or a loss of hints.
// Its capacity is that number.
type Turns chan struct{}

const tailRetry = 500 * time.Millisecond

// Do calls read when its turn comes, and again after a pause for as long as it is not done. The pause
// holds no turn. Do reports false if ctx ended first.
func (turns Turns) Do(ctx context.Context, read func() (done bool)) bool {
	for !turns.try(ctx, read) {
		if !clock.Sleep(ctx, tailRetry) {
			return false
		}
	}
	return true
}

func (turns Turns) try(ctx context.Context, read func() bool) bool {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return ctx.Err() == nil && read()
	case <-ctx.Done():
		return false
	}
}
