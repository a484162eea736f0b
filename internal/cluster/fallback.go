package cluster

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// While Redis does not carry one node's hints to another, the second subscribes to the first over their link, and is
// sent only the name of each topic that changes. Its connections to that topic then read the store, so the
// load on the store goes by the events, and not by the connections.

// subscriptionLife is how long a subscription lasts unless it is renewed.
const subscriptionLife = 6 * time.Second

// fallback implements the rest of redis.Peers.
type fallback struct {
	onTopic func(topic string) // fixed before Join

	subscribersMu sync.Mutex
	subscribers   map[*wire]subscription
}

type subscription struct {
	epoch string
	until time.Time
}

// OnTopic sets what is done with the topics that other nodes send to this one.
func (d *fallback) OnTopic(f func(topic string)) { d.onTopic = f }

// SendTopic tells the nodes that subscribe to this one that a topic has changed.
func (d *fallback) SendTopic(topic string) {
	d.subscribersMu.Lock()
	defer d.subscribersMu.Unlock()
	for w, h := range d.subscribers {
		if time.Now().After(h.until) || !w.send(topicFrame, 0, []byte(topic)) {
			delete(d.subscribers, w) // so its next renewal starts a new epoch
		}
	}
}

func (d *fallback) addSubscriber(w *wire) (epoch string) {
	d.subscribersMu.Lock()
	defer d.subscribersMu.Unlock()
	h, known := d.subscribers[w]
	if !known {
		h.epoch = rand.Text()
	}
	h.until = time.Now().Add(subscriptionLife)
	d.subscribers[w] = h
	return h.epoch
}

// SubscribeTo starts or renews a subscription to a member. Two calls return the same epoch only if no topic
// was lost between them. It is empty after a failure.
func (n *Node) SubscribeTo(ctx context.Context, peer string) (epoch string) {
	return string(n.askPeer(ctx, peer, subscribeFrame))
}
