//go:build unix

package chaos_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/client"
)

const (
	created = "message.created"
	updated = "message.updated"
	read    = "conversation.read"
	noticed = "notice.created"
	// superseded stands in for an update once there is a later one.
	superseded = "superseded"
)

// event is a sync event, cut down to what is checked.
type event struct {
	fixed
	// These show the message as it was when the event was read.
	version int64
	text    string
}

// fixed is the same whenever an event is read.
type fixed struct {
	seq        int64
	kind, conv string
	at         int64  // the message's seq, or the mark
	id         string // of the message or notice, or of the user whose mark it is
}

func summarise(e client.Event) event {
	s := event{fixed: fixed{seq: e.Seq, kind: e.Type}}
	switch {
	case e.Message != nil:
		s.conv, s.at, s.id, s.version, s.text = e.Message.Conv, e.Message.Seq, e.Message.ID, e.Message.Version, e.Message.Text
	case e.Mark != nil:
		s.conv, s.at, s.id = e.Mark.Conv, e.Mark.Seq, e.Mark.User
	case e.Notice != nil:
		s.id = e.Notice.ID
	}
	return s
}

// stopAndCheck lets the load run out, and compares three accounts of it: the acknowledgements, what the
// servers now say, and what each socket received along the way.
func (c *crowd) stopAndCheck() {
	c.quiet.Store(true)
	eventually(c.t, "the last answers", func() bool {
		return !slices.ContainsFunc(c.users, func(u *user) bool { return u.waitingSince(time.Now()) })
	})
	if c.channel != nil {
		c.flushChannel()
	}
	c.d.awaitEmptyLanes()

	histories := c.checkHistories()
	c.awaitLastUpdates(histories)
	timelines := make([][]event, len(c.users))
	forEach(c.t, c.users, func(i int, u *user) (err error) {
		timelines[i], err = c.readSync(i, u.name)
		return err
	})
	total, merged := 0, 0
	for i, u := range c.users {
		eventually(c.t, u.name+"'s socket to catch up", func() bool { return len(u.events()) >= len(timelines[i]) })
		c.checkSocket(u, timelines[i], c.notices)
		for _, conv := range c.convs {
			if slices.Contains(conv.members, u) && !conv.isChannel() {
				c.checkDeliveries(u.name, u.events(), conv, histories[conv])
			} else {
				c.checkNoMessages(u, conv)
			}
		}
		total, merged = total+len(timelines[i]), merged+count(timelines[i], superseded)
	}
	c.checkVisitors(histories[c.large])
	c.checkAbsent(histories[c.large])
	if c.channel != nil {
		c.checkChannel(histories[c.channel.conv])
		c.checkThread(histories)
	}
	c.t.Logf("checked %d acknowledged messages and %d sync events, %d of them superseded: %d broken promises",
		c.acked.Load(), total, merged, c.complaints.Load())
}

func count(events []event, kind string) (n int) {
	for _, e := range events {
		if e.kind == kind {
			n++
		}
	}
	return n
}

// checkHistories returns each conversation's messages, oldest first.
func (c *crowd) checkHistories() map[*conv][]client.Message {
	var ids sync.Map
	read := make([][]client.Message, len(c.convs))
	forEach(c.t, c.convs, func(i int, conv *conv) (err error) {
		read[i], err = readAll(func(p client.Paging) (client.Page[client.Message], error) {
			return c.actAs(i, conv.members[0].name).Messages(c.t.Context(), conv.name, client.MessageQuery{Paging: p})
		})
		if err != nil {
			return err
		}
		slices.Reverse(read[i])
		c.checkHistory(conv, read[i], &ids)
		return c.checkMarks(i, conv)
	})
	histories := map[*conv][]client.Message{}
	for i, conv := range c.convs {
		histories[conv] = read[i]
	}
	return histories
}

func (c *crowd) readSync(turn int, user string) ([]event, error) {
	return readEvents(func(p client.Paging) (client.Page[client.Event], error) {
		return c.actAs(turn, user).Sync(c.t.Context(), p, 0)
	})
}

func readEvents(list func(client.Paging) (client.Page[client.Event], error)) (events []event, err error) {
	items, err := readAll(list)
	for _, item := range items {
		events = append(events, summarise(item))
	}
	return events, err
}

// actAs spreads the reads over the nodes.
func (c *crowd) actAs(turn int, user string) *client.Client {
	return c.d.nodes[turn%len(c.d.nodes)].admin.ActAs(user)
}

func readAll[T any](list func(client.Paging) (client.Page[T], error)) (items []T, err error) {
	for page := (client.Page[T]{HasMore: true}); page.HasMore && err == nil; items = append(items, page.Items...) {
		page, err = list(client.Paging{Cursor: page.NextCursor, Limit: 500})
	}
	return items, err
}

// checkHistory expects each acknowledged message once, where its acknowledgement said, and no other.
func (c *crowd) checkHistory(conv *conv, history []client.Message, ids *sync.Map) {
	conv.mu.Lock()
	defer conv.mu.Unlock()
	found, lastID := map[string]bool{}, ""
	for i, m := range history {
		_, taken := ids.LoadOrStore(m.ID, true)
		if rises := cmp.Or(len(m.ID)-len(lastID), strings.Compare(m.ID, lastID)) > 0; m.Seq != int64(i)+1 || taken || !rises {
			c.complain("%s: message %d has seq %d and ID %s, after ID %s", conv.name, i+1, m.Seq, m.ID, lastID)
		}
		if lastID = m.ID; m.System != nil {
			continue
		}
		acked := conv.sent[m.ClientID]
		if acked == nil || acked.seq != m.Seq || acked.id != m.ID || acked.from != m.From || acked.finalText() != m.Text || m.Streaming {
			c.complain("%s: history has %q at seq %d with ID %s, but the sender was told %+v", conv.name, m.Text, m.Seq, m.ID, acked)
		} else {
			c.checkReactions(acked, m)
		}
		found[m.ClientID] = true
	}
	for clientID, acked := range conv.sent {
		if !found[clientID] {
			c.complain("%s: %s was acknowledged at seq %d, and is lost", conv.name, clientID, acked.seq)
		}
	}
}

func (c *crowd) checkMarks(turn int, conv *conv) error {
	conv.mu.Lock()
	defer conv.mu.Unlock()
	for _, u := range conv.members {
		state, err := c.actAs(turn, u.name).Conversation(c.t.Context(), conv.name)
		if err != nil {
			return fmt.Errorf("%s as %s: %w", conv.name, u.name, err)
		}
		if want := conv.marks[u.name]; state.ReadSeq != want {
			c.complain("%s: %s has read to %d, and was told %d", conv.name, u.name, state.ReadSeq, want)
		}
	}
	return nil
}

// checkSocket expects a user's connections to have received, between them, exactly the sync timeline.
func (c *crowd) checkSocket(u *user, timeline []event, wantNotices int) {
	notices, last := 0, lastUpdates(timeline)
	for i, e := range u.events() {
		if e.seq != int64(i)+1 || i >= len(timeline) || !last.readsAs(e, timeline[i]) {
			c.complain("%s: event %d on the socket was %+v, and sync has %+v", u.name, i+1, e.fixed, timeline[min(i, len(timeline)):min(i+1, len(timeline))])
			return
		}
		if e.kind == noticed {
			notices++
		}
	}
	if notices != wantNotices {
		c.complain("%s: received %d notices, want %d", u.name, notices, wantNotices)
	}
}

// checkDeliveries expects a member to have received a conversation's messages once and in order, their
// last versions, and marks that only rise.
func (c *crowd) checkDeliveries(user string, events []event, conv *conv, history []client.Message) {
	var cache []event // by seq, as a client would keep it
	marks := map[string]int64{}
	for _, e := range events {
		switch {
		case e.conv != conv.name:
		case e.kind == created && e.at == int64(len(cache))+1:
			cache = append(cache, e)
		case e.kind == updated && e.at <= int64(len(cache)):
			if e.version > cache[e.at-1].version {
				cache[e.at-1] = e
			}
		case e.kind == read && e.at > marks[e.id]:
			marks[e.id] = e.at
		default:
			c.complain("%s: %+v is repeated or out of order, after message %d", user, e.fixed, len(cache))
			return
		}
	}
	if len(cache) != len(history) {
		c.complain("%s: received %d of the %d messages of %s", user, len(cache), len(history), conv.name)
		return
	}
	for i, m := range history {
		if e := cache[i]; e.id != m.ID || e.version != m.Version || e.text != m.Text {
			c.complain("%s: is left with %+v, and history has %q, ID %s, version %d", user, e, m.Text, m.ID, m.Version)
		}
	}
}

// checkNoMessages is for a conversation that is not copied to this user: a channel, or a thread that they do not follow.
func (c *crowd) checkNoMessages(u *user, conv *conv) {
	for _, e := range u.events() {
		if e.conv == conv.name && (e.kind == created || e.kind == updated) {
			c.complain("%s: %+v is in their sync", u.name, e.fixed)
			return
		}
	}
}
