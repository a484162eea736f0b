//go:build unix

package chaos_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/imserver/imserver/client"
)

// The functions here run under user.mu. Each request checks what its own answer can show.

// pick passes over the conversations that have everyone, so that a request costs the same in a crowd of any size.
func (u *user) pick() *conv {
	for {
		c := u.convs[u.random.IntN(len(u.convs))]
		odds := max(len(c.members)/defaultUsers, 1)
		if c == u.crowd.large {
			odds *= 4 // a message there costs as much as twenty others
		}
		if u.random.IntN(odds) == 0 {
			return c
		}
	}
}

func (u *user) invent() []*request {
	c := u.pick()
	switch roll := u.random.IntN(100); {
	case roll < 4 && u.editable != nil:
		return []*request{u.edit()}
	case roll < 8 && c.newestSeq() > 0:
		return []*request{u.markRead(c)}
	case roll < 10:
		return []*request{u.readBack(c)}
	case roll < 25 && c == u.crowd.large:
		return u.pipeline(c, largeBurst)
	case roll < 25:
		return u.pipeline(c, 3)
	case roll < 28 && u.streams:
		return []*request{u.stream(c)}
	case roll >= 60 && len(c.members) > groupSize:
		return []*request{u.react(c.favouriteMessage())}
	default:
		return []*request{u.send(c)}
	}
}

func (u *user) pipeline(c *conv, messages int) (sends []*request) {
	for range messages {
		sends = append(sends, u.send(c))
	}
	return sends
}

func (u *user) send(c *conv) *request {
	return u.sendThen(c, func(m *message) { u.editable = m })
}

func (u *user) sendThen(c *conv, then func(*message)) *request {
	u.made++
	m, earlier := &message{conv: c, clientID: fmt.Sprint(u.name, "/", u.made), from: u.name}, c.newestSeq()
	answered := func(answer json.RawMessage, s *socket, frame int) error {
		var stored client.Message
		if err := json.Unmarshal(answer, &stored); err != nil {
			return err
		}
		c.acknowledge(m, stored)
		then(m)
		u.crowd.acked.Add(1)
		if m.seq <= earlier {
			return fmt.Errorf("%s got seq %d, though %d was acknowledged before it was sent", m.clientID, m.seq, earlier)
		} else if stored.Duplicate {
			return nil
		}
		return s.checkOrder(c, frame, m.seq)
	}
	return &request{op: "message.send", data: map[string]any{"conv": c.name, "client_id": m.clientID, "text": m.text(false)}, answered: answered}
}

// checkOrder holds a connection's successful sends to the order in which they were sent.
func (s *socket) checkOrder(c *conv, frame int, seq int64) error {
	stored := s.stored[c]
	i, _ := slices.BinarySearchFunc(stored, int64(frame), func(made [2]int64, frame int64) int { return cmp.Compare(made[0], frame) })
	if i > 0 && stored[i-1][1] >= seq || i < len(stored) && stored[i][1] <= seq {
		return fmt.Errorf("%s: frame %d made seq %d, out of the order sent", c.name, frame, seq)
	}
	s.stored[c] = slices.Insert(stored, i, [2]int64{int64(frame), seq})
	return nil
}

func (u *user) edit() *request {
	m := u.editable
	u.editable = nil
	answered := func(json.RawMessage, *socket, int) error {
		m.conv.mu.Lock()
		defer m.conv.mu.Unlock()
		m.edited = true
		return nil
	}
	return &request{op: "message.edit", data: map[string]any{"conv": m.conv.name, "seq": m.seq, "text": m.text(true)}, answered: answered}
}

var emojis = []string{"👍", "🎉", "❤️"}

// react only adds: a request from a connection that has died may still run, and would undo a later removal.
func (u *user) react(m *message) *request {
	emoji := emojis[u.random.IntN(len(emojis))]
	answered := func(json.RawMessage, *socket, int) error {
		m.conv.mu.Lock()
		defer m.conv.mu.Unlock()
		if !slices.Contains(m.reactions, reaction{u.name, emoji}) {
			m.reactions = append(m.reactions, reaction{u.name, emoji})
		}
		return nil
	}
	return &request{op: "reaction.add", data: map[string]any{"conv": m.conv.name, "seq": m.seq, "emoji": emoji}, answered: answered}
}

const streamParts = 3

func partText(part int) string { return fmt.Sprint(" 续", part) }

func (u *user) stream(c *conv) *request {
	start := u.sendThen(c, func(m *message) { u.queuePart(m, 1) })
	start.data["streaming"] = true
	return start
}

func (u *user) queuePart(m *message, part int) {
	answered := func(json.RawMessage, *socket, int) error {
		m.conv.mu.Lock()
		defer m.conv.mu.Unlock()
		m.parts = part
		if part < streamParts {
			u.queuePart(m, part+1)
		}
		return nil
	}
	data := map[string]any{"conv": m.conv.name, "seq": m.seq, "part": part, "text": partText(part), "done": part == streamParts}
	u.pending = append(u.pending, &request{op: "message.append", data: data, answered: answered, made: time.Now()})
}

func (u *user) markRead(c *conv) *request {
	seq := c.newestSeq()
	answered := func(json.RawMessage, *socket, int) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.marks[u.name] = max(c.marks[u.name], seq)
		return nil
	}
	return &request{op: "conversation.read", data: map[string]any{"conv": c.name, "seq": seq}, answered: answered}
}

// readBack expects to see, on this user's node, what any member was told on theirs.
func (u *user) readBack(c *conv) *request {
	acknowledged := c.newestSeq()
	answered := func(answer json.RawMessage, _ *socket, _ int) error {
		var page client.Page[client.Message]
		if err := json.Unmarshal(answer, &page); err != nil {
			return err
		}
		if acknowledged > 0 && (len(page.Items) == 0 || page.Items[0].Seq < acknowledged) {
			return fmt.Errorf("%s: a read lacks seq %d, which was acknowledged before it", c.name, acknowledged)
		}
		for i, m := range page.Items {
			if m.Seq != page.Items[0].Seq-int64(i) {
				return fmt.Errorf("%s: a read has a hole above seq %d", c.name, m.Seq)
			}
		}
		return nil
	}
	return &request{op: "message.list", data: map[string]any{"conv": c.name, "limit": 5}, answered: answered}
}
