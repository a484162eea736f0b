package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"sync"
)

const (
	maxHeldPushes   = 32 // for each channel
	maxChannelReads = 8  // at once
)

// A channelSet turns the pushes of a user's channels, which may have gaps, into updates that have none.
//
// A push is first held, so that the socket is always read. A channel that has anything to do has one
// worker, which delivers the pushes that continue from its last event, and reads from its cursor when one
// does not, or when it may be stale: after a push that found no room, and on every new link.
type channelSet struct {
	conn    *Conn
	updates chan *ChannelUpdate
	reads   chan struct{}

	mu     sync.Mutex
	byConv map[string]*followedChannel
}

type followedChannel struct {
	conv string

	// Under the set's lock.
	held    []Page[Event]
	stale   bool // events may have been missed, so the worker must read
	working bool

	// The worker's.
	cursor  string // empty until there is somewhere to start
	lastSeq int64  // of the event before cursor; 0 until one has been delivered
	fromNow bool   // cursor was taken while pushes flowed, so the first of them may be from before it
	lost    bool   // the next update must say Reset
}

func newChannelSet(conn *Conn, cursors map[string]string) *channelSet {
	s := &channelSet{
		conn:    conn,
		updates: make(chan *ChannelUpdate, inboxSize),
		reads:   make(chan struct{}, maxChannelReads),
		byConv:  map[string]*followedChannel{},
	}
	for conv, cursor := range cursors {
		s.byConv[conv] = &followedChannel{conv: conv, cursor: cursor}
	}
	return s
}

func (s *channelSet) push(data json.RawMessage) error {
	var push struct {
		Conv string `json:"conv"`
		Page[Event]
	}
	if err := json.Unmarshal(data, &push); err != nil {
		return err
	}
	s.hold(push.Conv, push.Page)
	return nil
}

// hold takes a push, or an empty page that gives a channel somewhere to start.
func (s *channelSet) hold(conv string, page Page[Event]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ch := s.wake(conv)
	if len(ch.held) < maxHeldPushes {
		ch.held = append(ch.held, page)
	} else {
		ch.stale = true
	}
}

func (s *channelSet) markAllStale() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conv := range s.byConv {
		s.wake(conv).stale = true
	}
}

// noteMembership has a channel read when the user seems to have joined or left it.
// The answer decides, since the event may be an old one.
func (s *channelSet) noteMembership(events []Event) {
	for _, event := range events {
		if event.Conversation == nil || !isChannel(event.Conversation.Conv) {
			continue
		}
		s.mu.Lock()
		s.wake(event.Conversation.Conv).stale = true
		s.mu.Unlock()
	}
}

// wake returns a channel, with its worker running. The caller holds the lock.
func (s *channelSet) wake(conv string) *followedChannel {
	ch := s.byConv[conv]
	if ch == nil {
		ch = &followedChannel{conv: conv}
		s.byConv[conv] = ch
	}
	if !ch.working {
		ch.working = true
		s.conn.startWorker(func() { s.work(ch) })
	}
	return ch
}

func (s *channelSet) work(ch *followedChannel) {
	for s.conn.ctx.Err() == nil {
		s.mu.Lock()
		switch {
		case len(ch.held) > 0 && ch.continuesWith(ch.held[0]):
			page := ch.takeHeld()
			s.mu.Unlock()
			s.deliver(ch, page)
		case len(ch.held) > 0 || ch.stale:
			covered := len(ch.held)
			ch.stale = false
			s.mu.Unlock()
			s.catchUp(ch, covered)
		default:
			ch.working = false
			if ch.cursor == "" {
				delete(s.byConv, ch.conv)
			}
			s.mu.Unlock()
			return
		}
	}
}

func (ch *followedChannel) continuesWith(page Page[Event]) bool {
	return ch.cursor == "" || len(page.Items) == 0 || ch.lastSeq > 0 && page.Items[0].Seq <= ch.lastSeq+1
}

func (ch *followedChannel) takeHeld() Page[Event] {
	page := ch.held[0]
	ch.held[0] = Page[Event]{}
	ch.held = ch.held[1:]
	return page
}

// deliver gives Next what is new in a page, and waits for room.
func (s *channelSet) deliver(ch *followedChannel, page Page[Event]) {
	events := after(ch.lastSeq, page.Items)
	switch {
	case len(events) > 0:
		ch.lastSeq, ch.fromNow = events[len(events)-1].Seq, false
	case ch.cursor == "":
		ch.fromNow = true
	default:
		return
	}
	ch.cursor = page.NextCursor
	select {
	case s.updates <- &ChannelUpdate{Conv: ch.conv, Events: events, Cursor: ch.cursor, Reset: ch.lost}:
		ch.lost = false
	case <-s.conn.ctx.Done():
	}
}

// catchUp reads one page. If that is the last, it covers the pushes that were held before it was asked for.
func (s *channelSet) catchUp(ch *followedChannel, covered int) {
	page, err := s.read(ch)
	s.mu.Lock()
	switch {
	case ch.cursor != "" && (errors.Is(err, ErrCursorExpired) || errors.Is(err, ErrInvalid)):
		ch.cursor, ch.lastSeq, ch.lost = "", 0, true
		ch.held, ch.stale = ch.held[covered:], true
	case err != nil: // the user is out of the channel, or may not read it
		ch.cursor, ch.lastSeq = "", 0
		ch.held = ch.held[covered:]
	case ch.cursor == "" && len(ch.held) > 0: // a push that came meanwhile is the earlier cursor to start from
		page = ch.takeHeld()
	case ch.fromNow && len(ch.held) > 0 && startsBefore(ch.held[0], page, covered > 0):
		page, ch.stale = ch.takeHeld(), true
	case page.HasMore:
		ch.stale = true
	default:
		ch.held = ch.held[covered:]
	}
	s.mu.Unlock()
	if err == nil {
		s.deliver(ch, page)
	}
}

// startsBefore reports whether a push is from before the cursor that a page was read from.
func startsBefore(push, page Page[Event], pushCameFirst bool) bool {
	if len(push.Items) == 0 {
		return false
	}
	if len(page.Items) == 0 {
		return pushCameFirst
	}
	return push.Items[0].Seq < page.Items[0].Seq
}

// read tries until it has an answer. It gives up its slot in s.reads while it backs off,
// so that a channel in trouble delays no other.
func (s *channelSet) read(ch *followedChannel) (Page[Event], error) {
	ctx := s.conn.ctx
	for failures := 0; ; failures++ {
		l, err := s.conn.liveLink(ctx)
		if err != nil {
			return Page[Event]{}, err
		}
		s.reads <- struct{}{}
		page, err := (&Client{transport: l}).SyncChannel(ctx, ch.conv, Paging{Cursor: cmp.Or(ch.cursor, "now"), Limit: 200}, 0)
		<-s.reads
		if !transient(err) && !tokenRefused(err) {
			return page, err
		}
		_ = backOff(l.ctx, failures, err) // if the link ends, the wait for the next one takes over
	}
}
