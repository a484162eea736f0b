package bench

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/imserver/imserver/client"
)

// A room is a conversation whose members all check what they receive: each message
// once, in the order of its seq, with the text that was sent.
type room struct {
	r       *runner
	conv    string
	members []*participant

	mu       sync.Mutex
	sent     int
	underway map[string]*pending // by the start of the text, which is also the client ID
}

// A pending message is one that not every member has received yet.
type pending struct {
	text     string
	missing  int // guarded by the room's lock
	received chan struct{}
}

type participant struct {
	name     string
	http     *client.Client
	conn     *client.Conn
	listener sync.WaitGroup

	// Owned by the listener while there is one.
	cursor  string
	lastSeq int64
}

// roomOf is a room for those members of a conversation who are to be connected.
func (r *runner) roomOf(conv client.Conversation, names []string) *room {
	rm := &room{r: r, conv: conv.Conv, underway: map[string]*pending{}}
	for _, name := range names {
		rm.members = append(rm.members, &participant{name: name, http: r.client(name), cursor: "now", lastSeq: conv.LastSeq})
	}
	return rm
}

// newRoom creates the users numbered from first, and a direct chat or a group for them.
func (r *runner) newRoom(ctx context.Context, first, size int, group bool) (*room, error) {
	names := numbered(r.report.Users, first, first+size)
	if !group {
		return r.pairOf(names[0], names[1]), nil
	}
	err := each(ctx, size, setupWorkers, func(ctx context.Context, i int) error {
		_, err := r.admin.PutUser(ctx, names[i], client.UserEdit{})
		return err
	})
	if err != nil {
		return nil, err
	}
	return r.newGroup(ctx, names, size)
}

// pairOf is the room of a direct chat. Connecting creates its users.
func (r *runner) pairOf(a, b string) *room {
	return r.roomOf(client.Conversation{Conv: client.DirectConv(a, b)}, []string{a, b})
}

// newGroup makes a group of existing users, and a room for the first few, who are to be connected.
func (r *runner) newGroup(ctx context.Context, names []string, connected int) (*room, error) {
	group, err := r.admin.ActAs(names[0]).CreateGroup(ctx, client.GroupDraft{Name: "bench", Members: names[1:]})
	return r.roomOf(group, names[:connected]), err
}

// connect opens a member's connection at their cursor, and waits until it has caught up.
func (rm *room) connect(ctx context.Context, m *participant) error {
	caughtUp := make(chan struct{})
	signal := sync.OnceFunc(func() { close(caughtUp) })
	err := rm.connectWith(ctx, m, func(update client.Update) {
		rm.receivedAll(m, update.Events)
		if update.CaughtUp {
			signal()
		}
	})
	if err != nil {
		return err
	}
	select {
	case <-caughtUp:
		return nil
	case <-time.After(rm.r.Patience):
		return errors.New(m.name + " did not catch up")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// connectWith opens a member's connection at their cursor, and listens to it.
func (rm *room) connectWith(ctx context.Context, m *participant, handle func(client.Update)) error {
	conn, err := m.http.Connect(ctx, m.cursor)
	if err == nil {
		rm.listen(m, conn, handle)
	}
	return err
}

func (rm *room) disconnect() {
	for _, m := range rm.members {
		if m.conn != nil {
			m.conn.Close()
			m.listener.Wait()
			m.conn = nil
		}
	}
}

// listen gives a member a connection, and hands each of its updates to handle until the room disconnects.
func (rm *room) listen(m *participant, conn *client.Conn, handle func(client.Update)) {
	m.conn = conn
	m.listener.Go(func() {
		update, err := conn.Next(context.Background())
		for ; err == nil; update, err = conn.Next(context.Background()) {
			if update.Reset {
				rm.r.fault(faultLost, "the cursor of %s expired", m.name)
			} else if update.Offline != nil {
				rm.r.reconnects.Add(1)
			}
			m.cursor = update.Cursor
			handle(update)
		}
		if !errors.Is(err, client.ErrClosed) {
			rm.r.fault(faultFailed, "the connection of %s ended: %v", m.name, err)
		}
	})
}

// receivedAll checks the new messages among events.
func (rm *room) receivedAll(m *participant, events []client.Event) {
	for _, event := range events {
		if isUsersMessage(event) {
			rm.received(m, event.Message)
		}
	}
}

func isUsersMessage(event client.Event) bool {
	return event.Type == "message.created" && event.Message.System == nil
}

func (rm *room) received(m *participant, message *client.Message) {
	if message.Seq <= m.lastSeq {
		rm.r.fault(faultRepeated, "%s got seq %d after %d", m.name, message.Seq, m.lastSeq)
		return
	}
	if message.Seq > m.lastSeq+1 {
		rm.r.fault(faultDisordered, "%s got seq %d after %d", m.name, message.Seq, m.lastSeq)
	}
	m.lastSeq = message.Seq

	rm.mu.Lock()
	defer rm.mu.Unlock()
	id := textID(message.Text)
	f := rm.underway[id]
	if f == nil || f.text != message.Text || message.Conv != rm.conv {
		rm.r.fault(faultWrong, "%s got seq %d of %s, which was not sent, or is stored twice", m.name, message.Seq, message.Conv)
		return
	}
	f.missing--
	if f.missing == 0 {
		delete(rm.underway, id)
		close(f.received)
	}
}

// send returns once a message is acknowledged, or nil if it was not.
func (rm *room) send(ctx context.Context, from *client.Client, size int) *pending {
	rm.mu.Lock()
	rm.sent++
	f := &pending{text: newText(rm.sent, size), missing: len(rm.members), received: make(chan struct{})}
	id := textID(f.text)
	rm.underway[id] = f
	rm.mu.Unlock()

	limited, cancel := context.WithTimeout(ctx, rm.r.Patience)
	defer cancel()
	_, err := from.Send(limited, client.Draft{Conv: rm.conv, ClientID: id, Text: f.text})
	if !rm.r.succeeded(ctx, err) {
		return nil
	}
	return f
}

// await reports whether every member, the sender too, has received a message by the deadline.
func (rm *room) await(ctx context.Context, f *pending, deadline time.Time) bool {
	select {
	case <-f.received:
	case <-ctx.Done():
		return false
	case <-time.After(time.Until(deadline)):
	}
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if f.missing > 0 {
		rm.r.fault(faultLost, "%d members of %s did not get an acknowledged message within %v", f.missing, rm.conv, rm.r.Patience)
	}
	return f.missing == 0
}

// deliver sends a message and waits for everyone to have it.
func (rm *room) deliver(ctx context.Context, from *client.Client, size int) bool {
	f := rm.send(ctx, from, size)
	return f != nil && rm.await(ctx, f, time.Now().Add(rm.r.Patience))
}

const (
	idLength    = 12
	defaultSize = 128
	maxText     = 32 << 10
)

// newText makes a text that starts with its number. The rest is random, so that no store compresses it away.
func newText(number, size int) string {
	text := strconv.AppendInt(make([]byte, 0, size), int64(number), 10)
	for len(text) < idLength {
		text = append(text, '.')
	}
	for len(text) < size {
		text = append(text, 'a'+byte(rand.IntN(26)))
	}
	return string(text)
}

func textID(text string) string { return text[:min(len(text), idLength)] }

// openRooms makes rooms of users numbered from 0 and connects them, as a phase.
// The rooms that it returns need disconnecting, even after an error.
func (r *runner) openRooms(ctx context.Context, count, size int, group bool) ([]*room, error) {
	rooms := make([]*room, count)
	err := each(ctx, count, setupWorkers, func(ctx context.Context, i int) (err error) {
		rooms[i], err = r.newRoom(ctx, i*size, size, group)
		return err
	})
	if err != nil {
		return nil, err
	}
	return rooms, r.phase(ctx, "connect", "connections", func(m *meter) error {
		return m.each(ctx, count*size, setupWorkers, func(ctx context.Context, i int) error {
			return rooms[i/size].connect(ctx, rooms[i/size].members[i%size])
		})
	})
}

func eachMember(ctx context.Context, rooms []*room, workers int, f func(context.Context, *room, *participant) error) error {
	size := len(rooms[0].members)
	return each(ctx, len(rooms)*size, workers, func(ctx context.Context, i int) error {
		return f(ctx, rooms[i/size], rooms[i/size].members[i%size])
	})
}

func disconnectAll(rooms []*room) {
	for _, rm := range rooms {
		rm.disconnect()
	}
}
