package redis

import (
	"context"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	// maxQueuedBytes bounds what waits for Redis. The rest is dropped, and the token says so.
	maxQueuedBytes  = 8 << 20
	messageOverhead = 96
	reconnectWait   = 250 * time.Millisecond
)

// publisher sends this node's messages and heartbeats, one pipeline at a time.
type publisher struct {
	client  *Client
	node    string
	arrived bus.Bell

	mu     sync.Mutex
	queued []publication
	bodies sentBodies
	bytes  int
	token  uint64
}

type publication struct {
	channel string
	payload []byte
}

// envelope is a bus.Message on its way. With a digest its type is in sharedType, which only a node that has
// the body passes on.
type envelope struct {
	node      string
	seq       uint64
	kind      bus.Kind
	id        uint64
	eventType string
	data      []byte

	digest, sharedType string
}

func newPublisher(c *Client, node string) *publisher {
	return &publisher{client: c, node: node, arrived: bus.NewBell(), token: 1}
}

// Publish implements bus.Relay.
func (p *publisher) Publish(m bus.Message) {
	p.mu.Lock()
	if p.bytes < maxQueuedBytes {
		p.enqueue(m)
	} else {
		p.token++
	}
	p.mu.Unlock()
	p.arrived.Ring()
}

// enqueue needs mu.
func (p *publisher) enqueue(m bus.Message) {
	add := func(channel string, e envelope) {
		payload := codec.Encode(e)
		p.queued, p.bytes = append(p.queued, publication{channel, payload}), p.bytes+messageOverhead+len(channel)+len(payload)
	}
	e := envelope{node: p.node, seq: m.Seq, kind: m.Kind, id: m.ID, eventType: m.Type, data: m.Data}
	if m.Type != "" {
		digest, first := p.bodies.share(m.Data)
		if first {
			add(p.client.bodyChannel(), envelope{node: p.node, data: m.Data})
		}
		if digest != "" {
			e.eventType, e.data, e.digest, e.sharedType = "", nil, digest, m.Type
		}
	}
	add(p.client.topicChannel(m.Topic), e)
}

// Interrupt implements bus.Relay.
func (p *publisher) Interrupt() {
	p.mu.Lock()
	p.token++
	p.mu.Unlock()
	p.arrived.Ring()
}

func (p *publisher) run(ctx context.Context) {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for told, beat := uint64(0), true; ; {
		stopping := ctx.Err() != nil
		p.mu.Lock()
		messages, token := p.queued, p.token
		p.queued, p.bytes = nil, 0
		p.mu.Unlock()
		err := p.send(context.WithoutCancel(ctx), messages, token, beat || token != told)
		if stopping {
			return
		}
		told, beat = token, false
		if err != nil {
			p.Interrupt()
			clock.Sleep(ctx, reconnectWait)
		}
		select {
		case <-p.arrived:
		case <-ticker.C:
			beat = true
		case <-ctx.Done():
		}
	}
}

func (p *publisher) send(ctx context.Context, messages []publication, token uint64, beat bool) error {
	pipeline := p.client.rdb.Pipeline()
	for _, m := range messages {
		p.client.publish(ctx, pipeline, m.channel, m.payload)
	}
	if beat {
		p.client.publish(ctx, pipeline, p.client.beatChannel(), []byte(codec.New(32).Text(p.node).Uint(token)))
	}
	_, err := pipeline.Exec(ctx)
	return err
}
