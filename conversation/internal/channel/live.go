package channel

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/user/account"
)

// A node hears each change of a channel once, and builds one frame for all of its connections to it.
//
//   - A subscriber's membership is read from the store after the changes up to its position.
//   - Each change names those whose membership changed since the one before. So a subscriber who is at the
//     change before, and is not named, may have the shared frame.
//   - A removal from a team changes nothing in the channel at first. removals.go sees to that.
//   - Hints that the node knows it may have lost are made again from the store. missed.go does that.
//   - In any other case its [timeline.Tail] is behind, and it reads the store for itself. A removal, a gap
//     and a slow connection are thus one case, and none can show anything that is hidden.

const (
	maxQueuedHints = 8 << 20 // bytes for one channel, past which they count as lost
	maxFrameBytes  = 64 << 10
	maxHeldChunks  = 256
	// A connection that takes no frame is offered it this often, and then left to fill the gap itself.
	maxOffers = 5
)

// liveChannel is one node's subscribers to one channel.
type liveChannel struct {
	followers *Followers
	conv      conv.Conv
	listening sync.Once
	users     int // under Followers.mu
	hasTeam   atomic.Bool

	hintsMu  sync.Mutex
	hints    []bus.Message
	bytes    int
	missed   bool
	draining bool

	mu          sync.Mutex
	subscribers map[*subscriber]struct{}
}

// subscriber is one connection's subscription to one channel.
type subscriber struct {
	channel *liveChannel
	user    string
	conn    api.Connection
	hash    uint32
	slot    timeline.Slot // the user's

	// Under the channel's mu, except that the first two belong to the tail's read while one runs.
	isMember   bool
	membership membership.Member
	team, mark string // as in removals.go
	tail       timeline.Tail
	chunks     []hint // of streamed messages, held until the next read has checked them
}

// Receive implements bus.Listener. The channel's writer calls it, and must not wait for ten thousand pushes.
func (ch *liveChannel) Receive(m bus.Message) {
	ch.hintsMu.Lock()
	defer ch.hintsMu.Unlock()
	if ch.bytes < maxQueuedHints {
		ch.hints, ch.bytes = append(ch.hints, m), ch.bytes+len(m.Data)
	} else {
		ch.missed = true
	}
	ch.startDraining()
}

// Missed implements bus.Listener.
func (ch *liveChannel) Missed() {
	ch.hintsMu.Lock()
	defer ch.hintsMu.Unlock()
	ch.missed = true
	ch.startDraining()
}

func (ch *liveChannel) startDraining() {
	if !ch.draining {
		ch.draining = true
		ch.followers.tasks.Go(ch.drain)
	}
}

func (ch *liveChannel) drain() {
	for {
		ch.hintsMu.Lock()
		hints, missed := ch.hints, ch.missed
		ch.hints, ch.bytes, ch.missed, ch.draining = nil, 0, false, len(hints) > 0 || missed
		ch.hintsMu.Unlock()
		if len(hints) == 0 && !missed {
			return
		}
		ch.offerAll(hints, func(*batch) {})
		if missed {
			ch.offerMissed()
		}
	}
}

// offerAll offers hints to every subscriber, in batches that amend has seen first.
func (ch *liveChannel) offerAll(hints []bus.Message, amend func(*batch)) {
	if len(hints) == 0 {
		return
	}
	for marks := ch.readMarks(); len(hints) > 0; {
		b := ch.nextBatch(hints)
		b.marks = marks
		amend(b)
		ch.each(b.offer)
		hints = hints[b.hints:]
	}
}

func (ch *liveChannel) each(f func(*subscriber)) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for sub := range ch.subscribers {
		f(sub)
	}
}

// batch is a frame for every subscriber who is at after: some changes in a row, or one chunk.
type batch struct {
	hints       int
	after, last uint64
	frame       []byte // nil if the changes must be read
	chunk       *hint
	lowestSeq   uint64 // of its messages
	hasUpdates  bool
	marks       map[removals]string
	names       func(hash uint32) bool // whether its first change names a user, whose membership has changed
}

func (ch *liveChannel) nextBatch(hints []bus.Message) *batch {
	first := codec.Decode[hint](hints[0].Data)
	b := &batch{hints: 1, after: hints[0].Seq, last: hints[0].Seq, lowestSeq: first.Seq, names: membership.UserSet(first.Stale).Test()}
	if hints[0].Kind == bus.Frame {
		b.frame, b.chunk = first.body, &first
		return b
	}
	b.after--
	page, bytes := Page{Conv: ch.conv}, 0
	for i, m := range hints {
		hint := codec.Decode[hint](m.Data)
		if i > 0 && (m.Kind != bus.Event || m.Seq != b.last+1 || hint.Stale != "" || len(hint.body) == 0 || bytes > maxFrameBytes) {
			break
		}
		page.Items, bytes = append(page.Items, event{m.Seq, eventType(hint.Change), hint.body}), bytes+len(hint.body)
		b.hints, b.last, b.lowestSeq, b.hasUpdates = i+1, m.Seq, min(b.lowestSeq, hint.Seq), b.hasUpdates || hint.Version != 0
	}
	if len(first.body) > 0 {
		page.NextCursor = cursorsOf(ch.conv).At(timeline.Position{Seq: b.last, ID: timeline.ID(hints[b.hints-1].ID)})
		b.frame, _ = Push.Frame(page) // without one, subscribers read the store
	}
	return b
}

// suits reports whether a member may have the shared frame.
func (b *batch) suits(m *membership.Member) bool {
	// What a member has hidden or reacted to looks different to them, and only an earlier message can be that.
	personal := m.LastHidden >= b.lowestSeq || m.Reacted && b.hasUpdates
	return b.frame != nil && b.lowestSeq > m.Floor() && !personal
}

// offer needs the channel's mu.
func (b *batch) offer(sub *subscriber) {
	if !sub.tail.Reading() && !sub.isMember {
		return
	}
	sub.tail.Hint(b.after, b.last, func() bool {
		if b.names(sub.hash) || !sub.isStillInTeam(b.marks) || !b.suits(&sub.membership) {
			return false
		}
		return sub.conn.Push(b.frame) || b.chunk != nil // a chunk that finds no room is dropped
	})
	if b.chunk != nil && sub.tail.Behind() && len(sub.chunks) < maxHeldChunks {
		sub.chunks = append(sub.chunks, *b.chunk)
	}
	sub.readIfBehind()
}

// catchUp needs the channel's mu.
func (sub *subscriber) catchUp() {
	sub.tail.Missed()
	sub.readIfBehind()
}

func (sub *subscriber) readIfBehind() {
	if sub.tail.BeginRead() {
		sub.channel.followers.tasks.Go(sub.readStore)
	}
}

// readStore makes the read that the tail has begun.
func (sub *subscriber) readStore() {
	ch, offers := sub.channel, 0
	sub.tail.Read(ch.followers.life, ch.followers.turns, &ch.mu, func(after uint64) bool {
		ch.mu.Lock()
		_, subscribed := ch.subscribers[sub]
		chunks := sub.chunks
		sub.chunks = nil
		ch.mu.Unlock()
		offers++
		return !subscribed || sub.pushNext(after, chunks, offers > maxOffers)
	})
}

// pushNext reads and pushes the changes after a position, or with skip, passes over them. Then it pushes
// the chunks that came meanwhile, and ends the tail's read. It reports false if it must be tried again.
func (sub *subscriber) pushNext(after uint64, chunks []hint, skip bool) bool {
	f, who := sub.channel.followers, membership.Actor{Conv: sub.channel.conv, User: sub.user}
	var end timeline.Position
	var team, mark string
	page, err := timeline.Read(f.life, f.channels.db, func(v *timeline.View) (page Page, _ error) {
		head := who.Conv.Changes().Head(v)
		team = who.Conv.Team(v)
		mark = sub.removals(team).mark(v) // before the account, which Find reads
		sub.membership, sub.isMember = membership.Find(v, who.Conv, sub.user)
		end = timeline.Position{Seq: max(after, sub.membership.JoinedAt, head.Floor)}
		if skip || !sub.isMember {
			end.Seq, chunks = head.Seq, nil
			return page, nil
		}
		page, end = f.channels.read(v, who, end, api.MaxLimit)
		chunks = slices.DeleteFunc(chunks, func(chunk hint) bool { return !who.Shows(v, sub.membership, chunk.Seq) })
		return page, nil
	})
	if err != nil {
		return false
	}
	if len(page.Items) > 0 {
		frame, err := Push.Frame(page)
		if err != nil || !sub.conn.Push(frame) {
			return false
		}
	}
	for _, chunk := range chunks {
		sub.conn.Push(chunk.body)
	}
	sub.channel.mu.Lock()
	defer sub.channel.mu.Unlock()
	sub.team, sub.mark = team, mark
	sub.channel.hasTeam.Store(team != account.Pool)
	sub.tail.EndRead(end.Seq, page.HasMore)
	sub.readIfBehind()
	return true
}
