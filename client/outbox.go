package client

import "context"

// A Pending is a message that [Conn.Enqueue] has taken.
type Pending struct {
	done    chan struct{}
	message Message // set before done is closed, as err is
	err     error
}

// Wait returns the message as stored, or the reason that it was refused.
// If ctx ends first, the message stays queued.
func (p *Pending) Wait(ctx context.Context) (Message, error) {
	select {
	case <-p.done:
		return p.message, p.err
	case <-ctx.Done():
		return Message{}, ctx.Err()
	}
}

// Enqueue sends a message in the background, connected or not, and returns at once.
// The messages queued for one conversation are stored once each and in that order.
// The queue is in memory: to carry it over a restart, keep the drafts with a ClientID
// of your own and enqueue them again.
func (c *Conn) Enqueue(draft Draft) *Pending {
	conv := draft.Conv
	if conv == "" {
		conv = DirectConv(c.user, draft.To)
	}
	p := &Pending{done: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.err = context.Cause(c.ctx)
	if p.err != nil {
		close(p.done)
		return p
	}
	previous := c.outbox[conv]
	c.outbox[conv] = p
	c.workers.Go(func() {
		// One at a time: a message sent early would overtake one that was rate limited.
		if previous != nil {
			<-previous.done
		}
		p.message, p.err = c.Send(c.ctx, draft)
		close(p.done)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.outbox[conv] == p {
			delete(c.outbox, conv)
		}
	})
	return p
}
