package redis

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
)

// Pub/sub loses messages silently, and a lost last message leaves no gap to notice. So:
//
//   - Each node sends a heartbeat behind its messages, with a token that changes whenever any of them
//     may have been lost.
//   - A node that sees a new token, has had to subscribe again, or hears nothing from a peer (or from
//     itself) tells its listeners to look in the store.
//   - While a peer's silence lasts, it names its topics by a fallback, and only their listeners look. Without
//     that, all of them do so again and again.

const (
	beatEvery = time.Second
	// silence is how long a node may go unheard.
	silence = 3 * time.Second
	// Catch-ups are put off by up to jitter, so that nodes do not all read at once, and then rest.
	catchUpJitter = 400 * time.Millisecond
	catchUpRest   = time.Second
)

// Peers is the other nodes, and the fallback that reaches them without Redis.
type Peers interface {
	// Peers lists the IDs of those that are alive.
	Peers() []string
	// SubscribeTo has a peer send this node its topics for the next few seconds. Two calls return the same epoch
	// only if no topic was lost between them, and "" means that the peer cannot be reached.
	SubscribeTo(ctx context.Context, peer string) (epoch string)
	// SendTopic tells subscribers that a topic has changed, and never blocks. The empty topic stands for all.
	SendTopic(topic string)
	// OnTopic sets what is done with the topics that peers send.
	OnTopic(func(topic string))
}

// relay implements bus.Relay.
type relay struct {
	client *Client
	peers  Peers
	parts  []*partRelay
}

type partRelay struct {
	*publisher
	*subscriber
	usingFallback atomic.Bool
}

// Relay joins hub to those of the other nodes until stop. node is this node's ID.
func (c *Client) Relay(hub *bus.Hub, node string, peers Peers) (stop func()) {
	r := &relay{client: c, peers: peers}
	ctx, cancel := context.WithCancel(context.Background())
	var all sync.WaitGroup
	for i, part := range c.parts {
		p := &partRelay{publisher: newPublisher(part, node), subscriber: newSubscriber(part, hub, node)}
		r.parts = append(r.parts, p)
		all.Go(func() { p.publisher.run(ctx) })
		all.Go(func() { p.subscriber.run(ctx) })
		all.Go(func() { p.watchSilence(ctx, peers) })
		all.Go(func() {
			catchUp(ctx, p.missed, func() { hub.MissedAmong(func(topic string) bool { return c.partOf(topic) == i }) })
		})
	}
	peers.OnTopic(r.topicChanged)
	hub.Join(r)
	return func() { cancel(); all.Wait() }
}

func (r *relay) of(topic string) *partRelay { return r.parts[r.client.partOf(topic)] }

func (r *relay) Subscribe(ctx context.Context, topic string) { r.of(topic).Subscribe(ctx, topic) }

func (r *relay) Unsubscribe(topic string) { r.of(topic).Unsubscribe(topic) }

func (r *relay) Publish(m bus.Message) {
	r.of(m.Topic).Publish(m)
	if m.Kind != bus.Frame { // of which the store has nothing
		r.peers.SendTopic(m.Topic)
	}
}

func (r *relay) Interrupt() {
	for _, part := range r.parts {
		part.Interrupt()
	}
	r.peers.SendTopic("")
}

func (r *relay) topicChanged(topic string) {
	if topic == "" {
		for _, part := range r.parts {
			part.missed.Ring()
		}
	} else if part := r.of(topic); part.usingFallback.Load() {
		part.hub.MissedOn(topic)
	}
}

func (p *partRelay) watchSilence(ctx context.Context, peers Peers) {
	var epochs map[string]string // by peer
	for clock.Sleep(ctx, silence*2/3) {
		unheard, earlier := p.unheard(peers.Peers()), epochs
		p.usingFallback.Store(len(unheard) > 0)
		epochs = map[string]string{}
		asking, stop := context.WithTimeout(ctx, beatEvery)
		for _, peer := range unheard {
			epochs[peer] = peers.SubscribeTo(asking, peer)
			if epochs[peer] == "" || epochs[peer] != earlier[peer] {
				p.missed.Ring()
			}
		}
		stop()
	}
}

func (c *Client) beatChannel() string { return c.prefix + "beat" }

func (c *Client) topicChannel(topic string) string { return c.prefix + "topic:" + topic }

func catchUp(ctx context.Context, missed bus.Bell, tell func()) {
	for {
		select {
		case <-missed:
		case <-ctx.Done():
			return
		}
		if !clock.Sleep(ctx, rand.N(catchUpJitter)) {
			return
		}
		select {
		case <-missed: // this catch-up serves for that too
		default:
		}
		tell()
		clock.Sleep(ctx, catchUpRest)
	}
}
