package cluster

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// While Redis does not carry a node's hints to another, that one overhears it: it is sent the name of each
// topic over their link. The load on the store then goes by the events, and not by the connections.

// overhearFor is how long one request to overhear lasts.
const overhearFor = 6 * time.Second

// detour implements the rest of redis.Peers.
type detour struct {
	onName func(topic string) // fixed before Join

	hearersMu sync.Mutex
	hearers   map[*wire]hearer
}

type hearer struct {
	spell string
	until time.Time
}

// OnName sets what is done with the names that this node overhears.
func (d *detour) OnName(f func(topic string)) { d.onName = f }

// Name sends a topic's name to the nodes that overhear this one.
func (d *detour) Name(topic string) {
	d.hearersMu.Lock()
	defer d.hearersMu.Unlock()
	for w, h := range d.hearers {
		if time.Now().After(h.until) || !w.send(nameFrame, 0, []byte(topic)) {
			delete(d.hearers, w) // which ends its spell
		}
	}
}

func (d *detour) admitHearer(w *wire) (spell string) {
	d.hearersMu.Lock()
	defer d.hearersMu.Unlock()
	h, known := d.hearers[w]
	if !known {
		h.spell = rand.Text()
	}
	h.until = time.Now().Add(overhearFor)
	d.hearers[w] = h
	return h.spell
}

// Overhear asks a member for its names. The spell stays the same while none is lost, and is empty after a failure.
func (n *Node) Overhear(ctx context.Context, peer string) (spell string) {
	n.mu.Lock()
	l := n.links[peer]
	n.mu.Unlock()
	answer := make(chan []byte, 1)
	if l == nil || !l.ask(overhearFrame, nil, func(body []byte, _ error) { answer <- body }) {
		return ""
	}
	select {
	case body := <-answer:
		return string(body)
	case <-ctx.Done():
		return ""
	}
}
