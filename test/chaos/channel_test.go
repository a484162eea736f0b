//go:build unix

package chaos_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
)

// channel has every user as a member. Their sockets may miss pushes, so the Go client, which fills gaps, also follows it.
type channel struct {
	conv *conv

	mu       sync.Mutex
	followed []event
}

func (c *conv) isChannel() bool { return strings.HasPrefix(c.name, "channel:") }

// addChannelAndThread adds a channel, a thread in the large group, and streams.
func (c *crowd) addChannelAndThread() {
	made, err := c.actAs(0, c.users[0].name).CreateChannel(c.t.Context(), client.GroupDraft{Name: "channel", Members: names(c.users[1:])})
	testenv.Must(c.t, err)
	c.channel = &channel{conv: newConv(made.Conv, c.users...)}
	c.followChannel()
	c.say(c.channel.conv, client.Draft{Conv: made.Conv})
	c.open(c.channel.conv)

	parent := c.say(c.large, client.Draft{Conv: c.large.name})
	c.thread = newConv("", c.users[:groupSize]...)
	c.say(c.thread, client.Draft{Conv: c.large.name, Thread: parent.seq, Mentions: names(c.thread.members[1:])})
	c.open(c.thread)

	for _, u := range c.users {
		u.mu.Lock()
		u.streams = true
		u.mu.Unlock()
	}
}

func (c *crowd) followChannel() {
	ch, follower := c.channel, client.New(c.d.nodes[0].url, client.StaticToken(c.users[0].token), client.WithHTTPClient(c.d.web))
	conn, err := follower.ConnectWithChannels(c.t.Context(), "now", nil)
	testenv.Must(c.t, err)
	var following sync.WaitGroup
	c.t.Cleanup(func() { conn.Close(); following.Wait() })
	following.Go(func() {
		update, err := conn.Next(context.Background())
		for ; err == nil; update, err = conn.Next(context.Background()) {
			if update.Channel == nil {
				continue
			}
			ch.mu.Lock()
			for _, item := range update.Channel.Events {
				ch.followed = append(ch.followed, summarise(item))
			}
			ch.mu.Unlock()
		}
	})
}

func (ch *channel) events() []event {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	return ch.followed
}

// recordChannel runs under user.mu. One connection may miss events, but none comes twice or late.
func (u *user) recordChannel(s *socket, push json.RawMessage) error {
	var page client.Page[client.Event]
	err := json.Unmarshal(push, &page)
	for _, item := range page.Items {
		if item.Seq <= s.channelSeq {
			return fmt.Errorf("the channel's event %d was pushed after %d", item.Seq, s.channelSeq)
		}
		s.channelSeq, u.pushed = item.Seq, append(u.pushed, summarise(item))
	}
	return err
}

func (u *user) channelPushes() []event {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.pushed
}

// flushChannel shows that, with the faults over, the channel reaches every socket again.
func (c *crowd) flushChannel() {
	conv := c.channel.conv
	before := conv.newestSeq()
	eventually(c.t, "the channel to reach every socket", func() bool {
		c.say(conv, client.Draft{Conv: conv.name})
		return !slices.ContainsFunc(c.users, func(u *user) bool {
			return !slices.ContainsFunc(u.channelPushes(), func(e event) bool { return e.kind == created && e.at > before })
		})
	})
}

// checkChannel compares the channel's own events with its history, with what the Go client made of them, and with each push.
func (c *crowd) checkChannel(history []client.Message) {
	ch := c.channel
	eventually(c.t, "the channel's follower to have each message's final version", func() bool {
		events := ch.events()
		newest := slices.ContainsFunc(events, func(e event) bool { return e.kind == created && e.at == int64(len(history)) })
		return newest && lastUpdates(events).cover(history)
	})
	followed := ch.events()
	timeline, err := readEvents(func(p client.Paging) (client.Page[client.Event], error) {
		return c.actAs(1, c.users[1].name).SyncChannel(c.t.Context(), ch.conv.name, p, 0)
	})
	testenv.Must(c.t, err)
	c.checkDeliveries("the channel's sync", timeline, ch.conv, history)
	c.checkDeliveries("the channel's follower", slices.Concat(timeline[:followed[0].seq-1], followed), ch.conv, history)

	last := lastUpdates(timeline)
	inTimeline := func(e event) bool { return e.seq <= int64(len(timeline)) && last.readsAs(e, timeline[e.seq-1]) }
	for i, e := range followed {
		if e.seq != followed[0].seq+int64(i) || !inTimeline(e) {
			c.complain("the channel's follower: event %d was %+v, unlike the channel's sync", i+1, e.fixed)
			break
		}
	}
	for _, u := range c.users {
		pushed := u.channelPushes()
		if i := slices.IndexFunc(pushed, func(e event) bool { return !inTimeline(e) }); i >= 0 {
			c.complain("%s: was pushed %+v, which the channel's sync does not have", u.name, pushed[i].fixed)
		}
	}
}

// checkThread expects the parent message to count the replies.
func (c *crowd) checkThread(histories map[*conv][]client.Message) {
	replies := histories[c.thread]
	parent := histories[c.large][replies[0].Parent.Seq-1]
	if parent.Thread == nil || parent.Thread.Conv != c.thread.name || parent.Thread.Replies != len(replies) {
		c.complain("%s has %d replies, and its parent says %+v", c.thread.name, len(replies), parent.Thread)
	}
}
