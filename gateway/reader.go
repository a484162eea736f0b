package gateway

import (
	"context"
	"io"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/buffer"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// maxInFlight is the requests that may await their replies before the server stops reading.
	maxInFlight  = 256
	maxRequestID = 256
)

// requestFrame is all that a client sends: {"id": 2, "op": "message.send", "data": {…}}.
// The reply carries the same id, a number or a string.
type requestFrame struct {
	ID   jsontext.Value `json:"id"`
	Op   string         `json:"op"`
	Data jsontext.Value `json:"data"`
}

// readFrame reads and starts one request, and reports whether to go on.
func (c *conn) readFrame() bool {
	// A context that can end would kill the socket with no close frame, and costs on every read.
	kind, r, err := c.ws.Reader(context.Background())
	if err != nil {
		c.abort(closeByClient)
		return false
	}
	text := buffer.Borrow()
	defer buffer.GiveBack(text)
	switch err := buffer.Fill(text, io.LimitReader(r, api.MaxJSONBytes+1)); { // one more shows that the limit was passed
	case err != nil:
		c.abort(closeByClient)
		return false
	case len(*text) > api.MaxJSONBytes:
		c.refuse(nil, problem.TooLarge.Errorf("a frame may be at most %d KiB", api.MaxJSONBytes>>10), closeTooLarge)
		return false
	case !c.admit():
		return false
	case kind != websocket.MessageText:
		c.reject(nil, nil, problem.Invalid.Errorf("a frame must be text, not binary"))
	default:
		c.handle(*text)
	}
	return true
}

// admit waits until the connection has room for another request. It reports false once it is closing.
func (c *conn) admit() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.closing == nil && (c.paused() || c.queuedBytes >= pauseAtBytes) {
		c.room.Wait()
	}
	if c.closing != nil {
		return false
	}
	c.inFlight++
	return true
}

// paused reports whether too much awaits its answer for another request to be read. The caller holds mu.
func (c *conn) paused() bool {
	return c.inFlight >= maxInFlight || c.requestBytes.Load() >= pauseAtBytes
}

func parseFrame(text []byte) (frame requestFrame, err error) {
	if err = api.Decode(text, &frame); err != nil {
		// The id may follow the fault, or sit beside bad text. Answer under it if it can be read at all.
		var lenient struct {
			ID jsontext.Value `json:"id"`
		}
		_ = json.Unmarshal(text, &lenient, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		frame = requestFrame{ID: lenient.ID}
	}
	if kind := frame.ID.Kind(); kind == 'n' {
		frame.ID = nil
	} else if frame.ID != nil && (kind != '0' && kind != '"' || len(frame.ID) > maxRequestID || err != nil && !frame.ID.IsValid()) {
		return requestFrame{}, problem.Invalid.Errorf("id must be a number or a short string")
	}
	if err == nil && frame.Op == "" {
		err = problem.Invalid.Errorf("op is required")
	}
	return frame, err
}

// handle leads to exactly one reply.
func (c *conn) handle(text []byte) {
	frame, err := parseFrame(text)
	switch {
	case err != nil:
		c.reject(frame.ID, nil, err)
	case c.user != "":
		op := c.gateway.byName[frame.Op]
		if err := c.start(frame, op); err != nil {
			c.reject(frame.ID, op, err)
		}
	case frame.Op == "connect":
		c.connect(frame)
	default:
		c.reject(frame.ID, nil, problem.Unauthorized.Errorf("connect must succeed before any other op"))
		if !c.mayConnectAgain {
			c.close(closeUnauthorized)
		}
	}
}
