// Package bus carries hints to the connections that want them. Nothing on it is the truth: a message
// may be lost, as long as its listeners are told afterwards that they may have missed something.
package bus

import (
	"context"
	"slices"
	"strings"
	"sync"
)

// Kind says what a listener should make of a message.
type Kind uint8

const (
	// Event says that the topic's timeline has reached Seq. With a Type, it is that event whole.
	Event Kind = iota + 1
	// Frame is a whole push frame in Data, which is never stored.
	Frame
	// Recheck says that the user's standing (a ban, a revocation) has changed.
	Recheck
	// Refollow says that the user's channels have changed.
	Refollow
	// Owed says that the user is owed events, which reading their sync brings about.
	Owed
)

// Message is one hint. Nobody changes Data after publishing it.
type Message struct {
	Topic string
	Kind  Kind
	Seq   uint64
	ID    uint64
	Type  string
	Data  []byte
}

// Listener hears a topic. Neither method may block or call back into the hub.
type Listener interface {
	Receive(Message)
	// Missed says that messages may have been lost, so the listener should look in the store.
	Missed()
}

// Relay joins the hubs of several nodes. It passes what other nodes publish to Hub.Deliver, and calls
// Hub.Missed whenever any of that may have been lost.
type Relay interface {
	// Publish sends a message to the other nodes, in order, without blocking.
	Publish(Message)
	// Subscribe returns once the topic is being relayed, or promptly if the relay is down.
	// Calls are counted: the topic is relayed until as many calls of Unsubscribe.
	Subscribe(ctx context.Context, topic string)
	Unsubscribe(topic string)
	// Interrupt makes every other node call Hub.Missed.
	Interrupt()
}

// Hub is one node's end of the bus.
type Hub struct {
	relay     Relay // fixed before use; nil on a single node
	gathering gathering

	mu     sync.RWMutex
	topics map[string][]Listener
}

// NewHub returns a hub that reaches this process alone.
func NewHub() *Hub { return &Hub{topics: map[string][]Listener{}} }

// Join connects the hub to other nodes. It must come before any other use.
func (h *Hub) Join(relay Relay) { h.relay = relay }

// Subscribe adds a listener, which hears all that is published after it returns.
func (h *Hub) Subscribe(ctx context.Context, topic string, l Listener) {
	h.mu.Lock()
	h.topics[topic] = append(h.topics[topic], l)
	h.mu.Unlock()
	if h.relay != nil {
		h.relay.Subscribe(ctx, topic)
	}
}

// Unsubscribe undoes one Subscribe.
func (h *Hub) Unsubscribe(topic string, l Listener) {
	h.mu.Lock()
	listeners := h.topics[topic]
	i := slices.Index(listeners, l)
	if i >= 0 && len(listeners) == 1 {
		delete(h.topics, topic)
	} else if i >= 0 {
		h.topics[topic] = slices.Delete(listeners, i, i+1)
	}
	h.mu.Unlock()
	if i >= 0 && h.relay != nil {
		h.relay.Unsubscribe(topic)
	}
}

// Heard returns the topics with this prefix that have listeners on this node, less the prefix, in no order.
func (h *Hub) Heard(prefix string) (names []string) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for topic := range h.topics {
		if name, ok := strings.CutPrefix(topic, prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// Publish sends a message to the topic's listeners on every node. It never blocks.
func (h *Hub) Publish(m Message) {
	h.Deliver(m)
	if h.relay != nil {
		h.relay.Publish(m)
	}
}

// Deliver hands a message to the topic's listeners on this node.
func (h *Hub) Deliver(m Message) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, l := range h.topics[m.Topic] {
		l.Receive(m)
	}
}

// Missed tells every listener on this node that messages may have been lost.
func (h *Hub) Missed() { h.MissedAmong(func(string) bool { return true }) }

// MissedAmong is Missed for some of the topics.
func (h *Hub) MissedAmong(affected func(topic string) bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for topic, listeners := range h.topics {
		if affected(topic) {
			tellMissed(listeners)
		}
	}
}

// MissedOn is Missed for one topic.
func (h *Hub) MissedOn(topic string) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	tellMissed(h.topics[topic])
}

func tellMissed(listeners []Listener) {
	for _, l := range listeners {
		l.Missed()
	}
}

// Interrupt tells every listener on every node that messages may have been lost.
func (h *Hub) Interrupt() {
	h.Missed()
	if h.relay != nil {
		h.relay.Interrupt()
	}
}

// Bell is a listener for one goroutine that only needs to know that something happened.
type Bell chan struct{}

// NewBell returns a bell that remembers one ring.
func NewBell() Bell { return make(Bell, 1) }

// Ring wakes whoever waits on the bell, now or next.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Receive implements Listener.
func (b Bell) Receive(Message) { b.Ring() }

// Missed implements Listener.
func (b Bell) Missed() { b.Ring() }
