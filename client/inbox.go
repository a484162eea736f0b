package client

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
)

// An Update is what a [Conn] has to tell. Act on whichever fields are set.
type Update struct {
	// Events are the next ones in order, with no gap and no repeat.
	Events []Event
	// Cursor is always set. Store it once Events are handled, and give it to Connect next time.
	Cursor string
	// CaughtUp says that the backlog is over and nothing newer was waiting.
	CaughtUp bool
	// Reset says that events were dropped by retention or replaced by a restore.
	// Discard what is cached and list again; updates go on from the present.
	Reset bool

	// Channel has one channel's next events, which are numbered apart from Events.
	Channel *ChannelUpdate

	// The rest are hints, which are dropped while updates are left unread.

	Offline  error // why the socket was lost or refused; CaughtUp follows once the Conn is back
	Typing   *Typing
	Read     *Mark // in a group of up to 100
	Signal   *Signal
	Presence []Presence
	Feed     string // this feed has something new
	Part     *Part  // of a streamed message
	Call     *CallSignal
}

// Next waits for the next update. It fails only when ctx or the Conn ends.
//
// Requests may be made between calls, and a program that only sends need never call
// it: little is buffered, and whatever did not fit is read from the server later.
func (c *Conn) Next(ctx context.Context) (Update, error) {
	// Every other call looks at the channels first, so that neither side starves the other.
	if c.turns.Add(1)%2 == 0 {
		select {
		case update := <-c.channels.updates:
			return c.inbox.withCursor(update), nil
		default:
		}
	}
	for {
		update, ok, behind := c.inbox.take()
		switch {
		case ok:
			c.channels.noteMembership(update.Events)
			return update, nil
		case behind:
			if err := c.catchUp(ctx); err != nil {
				return Update{}, err
			}
			continue
		}
		select {
		case <-c.inbox.changed:
		case update := <-c.channels.updates:
			return c.inbox.withCursor(update), nil
		case <-ctx.Done():
			return Update{}, ctx.Err()
		case <-c.ctx.Done():
			return Update{}, context.Cause(c.ctx)
		}
	}
}

// catchUp reads one page of the events whose pushes were dropped.
func (c *Conn) catchUp(ctx context.Context) error {
	cursor, drops := c.inbox.position()
	page, err := c.Sync(ctx, Paging{Cursor: cursor, Limit: 500}, 0)
	switch {
	case err == nil:
		c.inbox.pulled(page, cursor, drops)
	case errors.Is(err, ErrCursorExpired):
		// Connecting again resets the inbox and the stream together.
		l, err := c.liveLink(ctx)
		if now, _ := c.inbox.position(); err == nil && now == cursor {
			l.end(ErrCursorExpired)
		}
		return err
	}
	return err
}

const inboxSize = 64 // updates

// An inbox stands between the socket, which must always be read so that replies
// arrive, and the caller of Next, who may be slow.
//
// Events are numbered with no hole. A push is queued only if there is room and it
// continues from lastSeq. Otherwise it is dropped and the inbox is behind: once the
// queue is empty, Next reads on from the cursor until a read ends with no push
// having been dropped meanwhile.
type inbox struct {
	changed chan struct{}

	mu      sync.Mutex
	queue   []Update
	cursor  string // after the last event queued
	lastSeq int64  // of that event; 0 when there is none yet
	taken   string // the cursor after the last event taken
	behind  bool
	drops   int
}

func newInbox(cursor string) *inbox {
	return &inbox{changed: make(chan struct{}, 1), cursor: cursor, taken: cursor}
}

func (in *inbox) position() (cursor string, drops int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.cursor, in.drops
}

// start replaces "" or "now" with the position that the server chose.
func (in *inbox) start(cursor string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cursor, in.taken = cursor, cursor
}

// withCursor wraps a channel's update in an Update, which leaves the user's own cursor where it is.
func (in *inbox) withCursor(channel *ChannelUpdate) Update {
	in.mu.Lock()
	defer in.mu.Unlock()
	return Update{Cursor: in.taken, Channel: channel}
}

// reset starts afresh at cursor, where a new stream begins.
func (in *inbox) reset(cursor string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.queue, in.cursor, in.lastSeq, in.behind = nil, cursor, 0, false
	in.add(Update{Reset: true})
}

func (in *inbox) push(f frame) error {
	var update Update
	var into any
	switch f.Push {
	case "sync":
		var page Page[Event]
		if err := json.Unmarshal(f.Data, &page); err != nil {
			return err
		}
		in.pushed(page)
		return nil
	case "typing":
		into = &update.Typing
	case "call":
		into = &update.Call
	case "read":
		into = &update.Read
	case "signal":
		into = &update.Signal
	case "part":
		into = &update.Part
	case "presence":
		update.Presence = make([]Presence, 1)
		into = &update.Presence[0]
	case "feed":
		into = &struct{ Feed *string }{&update.Feed}
	default:
		return nil
	}
	if err := json.Unmarshal(f.Data, into); err != nil {
		return err
	}
	in.hint(update)
	return nil
}

func (in *inbox) hint(update Update) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.queue) < inboxSize {
		in.add(update)
	}
}

func (in *inbox) pushed(page Page[Event]) {
	in.mu.Lock()
	defer in.mu.Unlock()
	continues := !in.behind
	if in.lastSeq != 0 && len(page.Items) > 0 {
		continues = page.Items[0].Seq <= in.lastSeq+1
	}
	if continues && len(in.queue) < inboxSize {
		in.addEvents(page)
		return
	}
	in.behind = true
	in.drops++
	in.notify()
}

// pulled takes a page that was read from the given position.
func (in *inbox) pulled(page Page[Event], cursor string, drops int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.cursor != cursor {
		return
	}
	in.addEvents(page)
	in.behind = page.HasMore || in.drops != drops
}

func (in *inbox) addEvents(page Page[Event]) {
	events := after(in.lastSeq, page.Items)
	if len(events) > 0 {
		in.cursor, in.lastSeq = page.NextCursor, events[len(events)-1].Seq
	} else if page.HasMore {
		return
	}
	in.add(Update{Events: events, CaughtUp: !page.HasMore})
}

// after leaves out the events up to seq.
func after(seq int64, events []Event) []Event {
	for len(events) > 0 && events[0].Seq <= seq {
		events = events[1:]
	}
	return events
}

func (in *inbox) add(update Update) {
	update.Cursor = in.cursor
	in.queue = append(in.queue, update)
	in.notify()
}

func (in *inbox) notify() {
	select {
	case in.changed <- struct{}{}:
	default:
	}
}

func (in *inbox) take() (update Update, ok, behind bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.queue) == 0 {
		return update, false, in.behind
	}
	update, in.queue[0] = in.queue[0], Update{}
	in.queue, in.taken = in.queue[1:], update.Cursor
	if len(in.queue) > 0 {
		in.notify() // for another caller of Next
	}
	return update, true, false
}

// UnmarshalJSON also decodes Data into the field for its type.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	*e = Event{}
	if err := json.Unmarshal(data, (*plain)(e)); err != nil {
		return err
	}
	if into := e.field(); into != nil {
		return json.Unmarshal(e.Data, into)
	}
	return nil
}
