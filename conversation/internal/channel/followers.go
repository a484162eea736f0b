package channel

import (
	"context"
	"runtime"
	"sync"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// maxReaders bounds the connections that read the store at once, as all do after hints were lost.
const maxReaders = 32

// Followers pushes each connection the changes of its user's channels. One with no channels costs nothing.
type Followers struct {
	channels *Service
	life     context.Context
	end      context.CancelFunc
	tasks    sync.WaitGroup
	turns    timeline.Turns

	mu     sync.Mutex
	live   map[string]*liveChannel
	byConn map[api.Connection]*follower
}

// follower is one connection. What can change is under Followers.mu.
type follower struct {
	user        string
	conn        api.Connection
	subscribers map[string]*subscriber
	refreshing  bool
	stale       bool
}

func NewFollowers(cs *Service) *Followers {
	readers := maxReaders
	if cs.db.Local() { // where a read does not wait, and one connection's hundreds of channels would take every core
		readers = min(max(runtime.GOMAXPROCS(0)/2, 1), maxReaders)
	}
	f := &Followers{channels: cs, turns: make(timeline.Turns, readers), live: map[string]*liveChannel{}, byConn: map[api.Connection]*follower{}}
	f.life, f.end = context.WithCancel(context.Background())
	return f
}

// Close waits for the background work, once every connection has been dropped.
func (f *Followers) Close() error {
	f.end()
	f.tasks.Wait()
	return nil
}

// Prepare implements gateway.Follower.
func (f *Followers) Prepare(ctx context.Context, user string) (func(api.Connection), error) {
	starts, err := timeline.Read(ctx, f.channels.db, func(v *timeline.View) (map[conv.Conv]uint64, error) {
		joined := chatlist.JoinedChannels(v, user)
		starts := make(map[conv.Conv]uint64, len(joined))
		for i, head := range timeline.Map(v, joined, func(c conv.Conv) timeline.Head { return c.Changes().Head(v) }) {
			starts[joined[i]] = head.Seq
		}
		return starts, nil
	})
	return func(conn api.Connection) {
		if len(starts) == 0 {
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		one := f.followerOf(user, conn)
		for c, at := range starts {
			f.subscribe(one, c, at)
		}
	}, err
}

// followerOf needs mu.
func (f *Followers) followerOf(user string, conn api.Connection) *follower {
	if f.byConn[conn] == nil {
		f.byConn[conn] = &follower{user: user, conn: conn, subscribers: map[string]*subscriber{}}
	}
	return f.byConn[conn]
}

// subscribe needs mu. The subscriber reads the store once the channel's topic is heard, so it misses nothing.
func (f *Followers) subscribe(one *follower, c conv.Conv, at uint64) {
	ch := f.live[c.Name]
	if ch == nil {
		ch = &liveChannel{followers: f, conv: c, subscribers: map[*subscriber]struct{}{}}
		f.live[c.Name] = ch
	}
	sub := &subscriber{channel: ch, user: one.user, hash: membership.HashOf(one.user), slot: account.Slot(one.user), conn: one.conn, tail: timeline.NewTail(at)}
	ch.users++
	one.subscribers[c.Name] = sub
	ch.mu.Lock()
	ch.subscribers[sub] = struct{}{}
	ch.mu.Unlock()
	f.tasks.Go(func() {
		ch.listening.Do(func() { f.channels.db.Hub().Subscribe(f.life, topicOf(c), ch) })
		sub.readStore()
	})
}

// unsubscribe needs mu.
func (f *Followers) unsubscribe(one *follower, name string) {
	sub := one.subscribers[name]
	ch := sub.channel
	delete(one.subscribers, name)
	ch.mu.Lock()
	delete(ch.subscribers, sub)
	ch.mu.Unlock()
	ch.users--
	if ch.users == 0 {
		delete(f.live, name)
		f.tasks.Go(func() {
			ch.listening.Do(func() {})
			f.channels.db.Hub().Unsubscribe(topicOf(ch.conv), ch)
		})
	}
}

// Refollow implements gateway.Follower.
func (f *Followers) Refollow(user string, conn api.Connection) {
	f.mu.Lock()
	defer f.mu.Unlock()
	one := f.followerOf(user, conn)
	one.stale = true
	if !one.refreshing {
		one.refreshing = true
		f.tasks.Go(func() { f.refresh(one) })
	}
}

func (f *Followers) refresh(one *follower) {
	for f.nextRefresh(one) {
		var joined []conv.Conv
		done := f.turns.Do(f.life, func() bool {
			var err error
			joined, err = timeline.Read(f.life, f.channels.db, func(v *timeline.View) ([]conv.Conv, error) { return chatlist.JoinedChannels(v, one.user), nil })
			return err == nil
		})
		if !done {
			return
		}
		f.follow(one, joined)
	}
}

// nextRefresh reports whether the connection's channels must be read again.
func (f *Followers) nextRefresh(one *follower) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	current := f.byConn[one.conn] == one
	one.refreshing, one.stale = one.stale && current, false
	if current && !one.refreshing && len(one.subscribers) == 0 {
		delete(f.byConn, one.conn)
	}
	return one.refreshing
}

// follow leaves a connection subscribed to exactly these channels. A new one starts from where the user joined.
func (f *Followers) follow(one *follower, joined []conv.Conv) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.byConn[one.conn] != one {
		return
	}
	kept := map[string]bool{}
	for _, c := range joined {
		kept[c.Name] = true
		if sub := one.subscribers[c.Name]; sub == nil {
			f.subscribe(one, c, 0)
		} else {
			sub.recheckIfOut()
		}
	}
	for name := range one.subscribers {
		if !kept[name] {
			f.unsubscribe(one, name)
		}
	}
}

// recheckIfOut is for a user who may have left and come back.
func (sub *subscriber) recheckIfOut() {
	sub.channel.mu.Lock()
	defer sub.channel.mu.Unlock()
	if sub.tail.Reading() || !sub.isMember {
		sub.catchUp()
	}
}

// Drop implements gateway.Follower.
func (f *Followers) Drop(conn api.Connection) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if one := f.byConn[conn]; one != nil {
		for name := range one.subscribers {
			f.unsubscribe(one, name)
		}
		delete(f.byConn, conn)
	}
}
