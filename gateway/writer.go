package gateway

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/coder/websocket"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/buffer"
)

const (
	// With this much unwritten, a connection starts no more requests and drops pushes that are never stored.
	pauseAtBytes = 1 << 20
	// frameBytes is about what a place in the queue takes, which for a short push is most of its cost.
	frameBytes = 96
	// closeTimeout is how long a client has to answer a close frame.
	closeTimeout = 5 * time.Second
)

// outgoing is a frame that waits to be written. Sync frames are not queued: the writer takes them from
// the stream, so a slow client's events wait in the store.
type outgoing struct {
	id      []byte
	field   string // "data" or "error", or empty if body is the whole frame
	body    []byte
	charge  int  // to its user's share, until it is written
	answers bool // it frees a place among the requests in flight
}

func (o *outgoing) size() int { return frameBytes + len(o.body) }

func (o *outgoing) appendFrame(dst []byte) []byte {
	if o.field == "" {
		return append(dst, o.body...)
	}
	dst = append(dst, '{')
	if o.id != nil {
		dst = append(append(append(dst, `"id":`...), o.id...), ',')
	}
	dst = append(append(append(dst, '"'), o.field...), `":`...)
	return append(append(dst, o.body...), '}')
}

func (c *conn) errorFrame(id []byte, op *api.Operation, err error) outgoing {
	body, _ := api.Encode(c.gateway.explain(op, err)) // a problem's message is always valid text
	return outgoing{id: id, field: "error", body: body}
}

// reject answers a request that was read and could not start.
func (c *conn) reject(id []byte, op *api.Operation, err error) {
	frame := c.errorFrame(id, op, err)
	frame.answers = true
	c.enqueue(frame)
}

// Push implements api.Connection.
func (c *conn) Push(frame []byte) bool {
	if c.withholds(frame) {
		return true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	room := c.queuedBytes < pauseAtBytes
	if room && c.greeted.Load() {
		c.add(outgoing{body: frame})
	}
	return room
}

// withholds reports whether a push is beyond the token's rights. All but presence go with the right to sync.
func (c *conn) withholds(frame []byte) bool {
	if bytes.HasPrefix(frame, []byte(`{"push":"presence",`)) {
		return c.withoutPresence.Load()
	}
	return c.withoutSync.Load()
}

func (c *conn) enqueue(frame outgoing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(frame)
}

// add queues a frame. The caller holds mu.
func (c *conn) add(frame outgoing) {
	if c.finished {
		return
	}
	c.queue, c.queuedBytes = append(c.queue, frame), c.queuedBytes+frame.size()
	c.charge(frame.charge)
	c.startWriter()
}

// charge counts bytes of the queue against the user. The caller holds mu.
func (c *conn) charge(size int) {
	if size != 0 { // only then is the share sure to be set
		c.charged += size
		c.share.charge(size)
	}
}

// Wake implements imsync.Host.
func (c *conn) Wake() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.startWriter()
}

// startWriter makes sure that a writer will look at the connection again. The caller holds mu.
// Once a writer has closed the connection, writing stays set and no other starts.
func (c *conn) startWriter() {
	c.woken = true
	if !c.writing {
		c.writing = true
		c.gateway.options.Hub.Go(c.writeAll)
	}
}

// writeAll writes until there is nothing left, and closes the connection if that has been asked for.
func (c *conn) writeAll() {
	var written []outgoing
	for {
		greeted := c.greeted.Load() // before the queue is taken, or a sync push could overtake the reply to connect
		frames, how, more := c.nextFrames(written)
		if !greeted && more && c.greeted.Load() {
			c.Wake() // the stream's first waking may have been used up just now
		}
		if !more {
			return
		}
		began := time.Now()
		err := c.write(frames, greeted && how == nil && !c.withoutSync.Load())
		switch {
		case err != nil:
			c.abort(closeByClient)
			c.finish(closeByClient)
			return
		case how != nil && (how != closeRestarting || c.answeredAll(frames)):
			c.finish(how)
			return
		case time.Since(began) > c.gateway.options.Timing.SlowWrite:
			c.close(closeTooSlow)
		}
		written = frames
	}
}

// nextFrames accounts for what was written and takes the queue. If nothing has happened since the last
// call, it retires the writer instead.
func (c *conn) nextFrames(written []outgoing) (frames []outgoing, how *closeReason, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, frame := range written {
		c.queuedBytes -= frame.size()
		c.charge(-frame.charge)
		if frame.answers {
			c.inFlight--
		}
	}
	c.batches++
	c.room.Broadcast()
	frames, more = c.queue, c.woken
	c.queue, c.woken, c.writing = nil, false, more
	return frames, c.closing, more
}

func (c *conn) answeredAll(written []outgoing) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := c.inFlight
	for _, frame := range written {
		if frame.answers {
			left--
		}
	}
	return left == 0 || c.ctx.Err() != nil
}

// write sends the frames, and the stream's next one, in one system call unless they are large.
func (c *conn) write(frames []outgoing, withSync bool) (err error) {
	text, wire := buffer.Borrow(), buffer.Borrow()
	defer buffer.GiveBack(text)
	defer buffer.GiveBack(wire)
	c.socket.cork(wire)
	for i := 0; i < len(frames) && err == nil; i++ {
		*text = frames[i].appendFrame((*text)[:0])
		err = c.ws.Write(context.Background(), websocket.MessageText, *text)
	}
	if stream := c.stream.Load(); stream != nil && withSync && err == nil {
		*text = stream.Take((*text)[:0])
		if len(*text) > 0 {
			err = c.writeSync(*text)
		}
	}
	return errors.Join(err, c.socket.uncork())
}

func (c *conn) writeSync(frame []byte) error {
	if tracer := c.gateway.options.Tracer; tracer != nil {
		defer tracer.Pushed(c.user, time.Now(), frame)
	}
	if len(frame) > maxCorked {
		share := c.gateway.shares.hold(c.user)
		defer share.letGo()
		share.charge(len(frame))
		defer share.charge(-len(frame))
	}
	return c.ws.Write(context.Background(), websocket.MessageText, frame)
}

// awaitRoom waits until the connection is not behind with its writing.
func (c *conn) awaitRoom() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.closing == nil && c.queuedBytes >= pauseAtBytes {
		c.room.Wait()
	}
}

// awaitBatch waits until what is being written now has been.
func (c *conn) awaitBatch() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for batch := c.batches; c.closing == nil && c.writing && c.batches == batch; {
		c.room.Wait()
	}
}

// finish closes the WebSocket. Errors here say only that the client has gone first.
func (c *conn) finish(how *closeReason) {
	c.mu.Lock()
	c.finished, c.queue = true, nil
	c.charge(-c.charged)
	c.mu.Unlock()
	if how.code != 0 {
		// Close has a timeout of its own, but not while it skips the rest of a frame.
		_ = c.socket.SetReadDeadline(time.Now().Add(closeTimeout))
		_ = c.ws.Close(how.code, how.cause)
	}
	_ = c.ws.CloseNow()
	c.leave()
}
