//go:build unix

package chaos_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

// A group of this size gets a roll, and a backlog of its own from a burst of this many messages.
const largeSize, largeBurst = 48, 7

func (c *crowd) addLargeGroup() {
	for len(c.users)+len(c.absent) < largeSize {
		c.absent = append(c.absent, fmt.Sprint("absent-", len(c.absent)))
	}
	forEach(c.t, c.absent, func(_ int, user string) error {
		_, err := c.d.nodes[0].admin.PutUser(c.t.Context(), user, client.UserEdit{})
		return err
	})
	draft := client.GroupDraft{Name: "large", Members: append(names(c.users[1:]), c.absent...)}
	group, err := c.actAs(0, c.users[0].name).CreateGroup(c.t.Context(), draft)
	testenv.Must(c.t, err)
	c.large = newConv(group.Conv, c.users...)
	c.say(c.large, client.Draft{Conv: group.Conv})
	c.open(c.large)
	c.addVisitors()
}

func names(users []*user) (names []string) {
	for _, u := range users {
		names = append(names, u.name)
	}
	return names
}

// say has a conversation's first member send a message beside the load. A new thread gets its name from it.
func (c *crowd) say(conv *conv, draft client.Draft) *message {
	m := &message{conv: conv, from: conv.members[0].name, clientID: fmt.Sprint("aside/", c.acked.Add(1))}
	draft.ClientID, draft.Text = m.clientID, m.text(false)
	stored, err := c.actAs(0, m.from).Send(c.t.Context(), draft)
	testenv.Must(c.t, err)
	if conv.name == "" {
		conv.name = stored.Conv
	}
	conv.acknowledge(m, stored)
	return m
}

func (c *crowd) checkReactions(acked *message, stored client.Message) {
	want, got := map[string]int{}, map[string]int{}
	for _, r := range acked.reactions {
		want[r.emoji]++
	}
	for emoji, r := range stored.Reactions {
		got[emoji] = r.Count
	}
	if !maps.Equal(got, want) {
		c.complain("%s: message %d has the reactions %v, and %v were acknowledged", stored.Conv, stored.Seq, got, want)
	}
}

// updateIndex holds the last update of each message in a timeline.
type updateIndex map[client.MessageRef]event

func lastUpdates(timeline []event) updateIndex {
	last := updateIndex{}
	for _, e := range timeline {
		if e.kind == updated {
			last[client.MessageRef{Conv: e.conv, Seq: e.at}] = e
		}
	}
	return last
}

// readsAs reports whether an event that was received may now read as it does: the same, or
// superseded if it was an update that a later one follows.
func (last updateIndex) readsAs(received, now event) bool {
	if received.kind == updated && now.kind == superseded {
		return last[client.MessageRef{Conv: received.conv, Seq: received.at}].seq > received.seq
	}
	return received.fixed == now.fixed
}

// cover reports whether the last update of each message that has changed has its final version.
func (last updateIndex) cover(history []client.Message) bool {
	return !slices.ContainsFunc(history, func(m client.Message) bool {
		return m.Version > 1 && last[client.MessageRef{Conv: m.Conv, Seq: m.Seq}].version != m.Version
	})
}

// awaitLastUpdates waits for the updates that are held back to be merged, which no lane counts.
func (c *crowd) awaitLastUpdates(histories map[*conv][]client.Message) {
	for _, u := range c.users {
		eventually(c.t, u.name+" to be told each message's final version", func() bool {
			last := lastUpdates(u.events())
			return !slices.ContainsFunc(u.convs, func(conv *conv) bool { return !conv.isChannel() && !last.cover(histories[conv]) })
		})
	}
	c.d.awaitEmptyLanes()
}

// checkAbsent reads what the large group's members who never connected would find.
func (c *crowd) checkAbsent(history []client.Message) {
	forEach(c.t, c.absent, func(i int, user string) error {
		events, err := c.readSync(i, user)
		if err != nil {
			return err
		}
		c.checkDeliveries(user, events, c.large, history)
		if !lastUpdates(events).cover(history) {
			c.complain("%s: a message of %s has changed, and their sync has no update for it", user, c.large.name)
		}
		return nil
	})
}
