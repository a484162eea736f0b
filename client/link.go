package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	maxFrameOut = 256 << 10 // the server closes the connection past this
	maxFrameIn  = 16 << 20
	maxInFlight = 250 // below the 256 at which the server stops reading, pings included

	closeUnauthorized = 4401
	closeBanned       = 4403
)

// A frame is anything that the server sends: a reply, an error or a push.
type frame struct {
	ID    uint64          `json:"id"`
	Push  string          `json:"push"`
	Data  json.RawMessage `json:"data"`
	Error *Error          `json:"error"`
}

// A link is one WebSocket. It matches replies to requests and is never reopened.
type link struct {
	ws    *websocket.Conn
	ctx   context.Context // ends with the link; its cause says why
	end   context.CancelCauseFunc
	token token // what the server last accepted; owned by the goroutine that renews it

	outgoing chan []byte
	inFlight chan struct{}
	lastID   atomic.Uint64
	heard    atomic.Bool // a frame has arrived since the last heartbeat

	mu      sync.Mutex
	waiting map[uint64]chan frame
}

func newLink(ctx context.Context, ws *websocket.Conn, t token) *link {
	ws.SetReadLimit(maxFrameIn)
	l := &link{
		ws:       ws,
		token:    t,
		outgoing: make(chan []byte),
		inFlight: make(chan struct{}, maxInFlight),
		waiting:  map[uint64]chan frame{},
	}
	l.ctx, l.end = context.WithCancelCause(ctx)
	return l
}

func (l *link) encode(op string, data []byte) (id uint64, request []byte) {
	id = l.lastID.Add(1)
	return id, fmt.Appendf(nil, `{"id":%d,"op":%q,"data":%s}`, id, op, data)
}

// handshake is the transport for "connect", which runs before the link's goroutines do.
type handshake struct{ *link }

func (h handshake) roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error) {
	_, request := h.encode(op.name, data)
	if err := h.ws.Write(ctx, websocket.MessageText, request); err != nil {
		return nil, lostError{err}
	}
	reply, err := h.read(ctx)
	if err != nil {
		return nil, err
	}
	return reply.result()
}

func (f frame) result() ([]byte, error) {
	if f.Error != nil {
		return nil, f.Error
	}
	return f.Data, nil
}

func (l *link) roundTrip(ctx context.Context, op operation, data []byte) ([]byte, error) {
	id, request := l.encode(op.name, data)
	if len(request) > maxFrameOut {
		return nil, &Error{Code: ErrTooLarge, Message: "the request is over the limit of 256 KiB"}
	}
	if err := offer(ctx, l, l.inFlight, struct{}{}); err != nil {
		return nil, err
	}
	reply := make(chan frame, 1)
	l.mu.Lock()
	l.waiting[id] = reply
	l.mu.Unlock()
	defer func() {
		l.claim(id)
		<-l.inFlight
	}()
	if err := offer(ctx, l, l.outgoing, request); err != nil {
		return nil, err
	}
	select {
	case f := <-reply:
		return f.result()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-l.ctx.Done():
		return nil, l.lost()
	}
}

// offer sends on a channel unless ctx or the link ends first.
func offer[T any](ctx context.Context, l *link, to chan<- T, value T) error {
	select {
	case to <- value:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-l.ctx.Done():
		return l.lost()
	}
}

func (l *link) lost() error { return lostError{context.Cause(l.ctx)} }

// claim removes and returns where a request's reply goes, or nil if nobody waits for it.
func (l *link) claim(id uint64) chan<- frame {
	l.mu.Lock()
	defer l.mu.Unlock()
	reply := l.waiting[id]
	delete(l.waiting, id)
	return reply
}

func (l *link) read(ctx context.Context) (f frame, err error) {
	_, data, err := l.ws.Read(ctx)
	switch websocket.CloseStatus(err) {
	case closeUnauthorized:
		return f, &Error{Code: ErrUnauthorized, Message: "the server no longer accepts the token"}
	case closeBanned:
		return f, &Error{Code: ErrForbidden, Message: "the user is banned"}
	}
	if err != nil {
		return f, lostError{err}
	}
	l.heard.Store(true)
	err = json.Unmarshal(data, &f)
	return f, err
}

// readFrames hands out replies and pushes until the link fails. onPush must not block.
func (l *link) readFrames(onPush func(frame) error) error {
	for {
		f, err := l.read(context.Background()) // closing the socket ends it
		switch {
		case err != nil:
		case f.Push != "":
			err = onPush(f)
		case f.ID != 0:
			if reply := l.claim(f.ID); reply != nil {
				reply <- f
			}
		case f.Error != nil && f.Error.Code == ErrCursorExpired:
			err = f.Error
		}
		if err != nil {
			return err
		}
	}
}

// writeFrames runs apart from the callers, since a context that ends during a write kills the socket.
func (l *link) writeFrames() {
	for {
		select {
		case request := <-l.outgoing:
			if l.ws.Write(context.Background(), websocket.MessageText, request) != nil {
				return // the reader learns why
			}
		case <-l.ctx.Done():
			return
		}
	}
}

var errSilent = errors.New("imserver: the server does not answer pings")

// watchSilence returns when the link has ended or has been silent through a ping.
func (l *link) watchSilence(heartbeat time.Duration) error {
	for {
		select {
		case <-time.After(heartbeat):
		case <-l.ctx.Done():
			return nil
		}
		if l.heard.Swap(false) {
			continue
		}
		ctx, cancel := context.WithTimeout(l.ctx, heartbeat)
		err := l.ws.Ping(ctx)
		cancel()
		if err != nil && !l.heard.Load() {
			return errSilent
		}
	}
}
