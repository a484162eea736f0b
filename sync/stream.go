package sync

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	// maxWaitingBytes is how much a stream holds for a slow connection before it lets the store hold the rest.
	maxWaitingBytes = 256 << 10
	catchUpRetry    = 500 * time.Millisecond
)

// Host is the connection that a stream feeds. Its methods do not block.
type Host interface {
	// Wake says that Take has something.
	Wake()
	// Go runs a function in the background, with a context that ends with the connection.
	Go(func(context.Context))
	// Expired says that the stream can give nothing more: retention overtook it, or its next event is from a later version.
	Expired(error)
}

// Stream gives one connection every event of its user, in order, once.
//
// A push is only a hint. It is used if it is the very next event and there is room for it; in every
// other case the stream is behind, and reads the store once the connection has taken what is waiting.
// Catching up, a slow reader and a lost push are thus one case.
type Stream struct {
	service *Service
	user    string
	cursors cursors
	host    Host

	mu      sync.Mutex
	waiting page // its end is the stream's position
	owed    bool // the end of the backlog must be announced, even if it is empty
	behind  bool
	reading bool // the position belongs to a read of the store; true until Start
}

// NewStream returns a stream, which should hear the user's topic before Seek so that it misses nothing.
func (s *Service) NewStream(user string, host Host) *Stream {
	return &Stream{service: s, user: user, cursors: cursorsOf(user), host: host, reading: true}
}

// Seek places the stream at a client's cursor, and returns the cursor that it will start from.
func (st *Stream) Seek(ctx context.Context, cursor string) (string, error) {
	var head timeline.Head
	from, err := timeline.Read(ctx, st.service.db, func(v *timeline.View) (timeline.Position, error) {
		head = st.service.timelines.Of(st.user).Head(v)
		return st.service.locate(v, st.user, cursor)
	})
	st.mu.Lock()
	defer st.mu.Unlock()
	st.waiting.end, st.behind = from, st.behind || from.Seq < head.Seq
	return st.cursors.At(from), err
}

// Start lets events flow.
func (st *Stream) Start() {
	st.mu.Lock()
	st.reading, st.owed = false, true
	st.mu.Unlock()
	st.host.Wake()
}

// Receive takes a hint of kind bus.Event.
func (st *Stream) Receive(m bus.Message) {
	st.mu.Lock()
	switch next := st.waiting.end.Seq + 1; {
	case m.Seq < next:
	case m.Seq == next && m.Type != "" && !st.behind && !st.reading && st.waiting.bytes < maxWaitingBytes:
		st.waiting.add(timeline.Position{Seq: m.Seq, ID: timeline.ID(m.ID)}, m.Type, m.Data)
	default:
		st.behind = true
	}
	st.mu.Unlock()
	st.host.Wake()
}

// Missed says that hints may have been lost.
func (st *Stream) Missed() {
	st.mu.Lock()
	st.behind = true
	st.mu.Unlock()
	st.host.Wake()
}

// Take appends the next sync frame to dst, if there is one. The connection calls it when it has room.
func (st *Stream) Take(dst []byte) []byte {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.reading {
		return dst
	}
	if len(st.waiting.items) > 0 || st.owed && !st.behind {
		dst = append(st.waiting.appendJSON(append(dst, `{"push":"sync","data":`...), st.cursors), '}')
		st.waiting, st.owed = page{end: st.waiting.end}, st.waiting.more
	}
	if st.behind {
		st.behind, st.reading = false, true
		st.host.Go(st.catchUp)
	}
	return dst
}

func (st *Stream) catchUp(ctx context.Context) {
	p, err := st.readNext(ctx)
	for ; err != nil; p, err = st.readNext(ctx) {
		if ctx.Err() == nil && !problem.CursorExpired.Is(err) {
			st.service.log.Warn("a connection cannot read its user's events", zap.Error(err))
		}
		if problem.CursorExpired.Is(err) || errors.Is(err, problem.ErrNewerVersion) {
			st.host.Expired(err)
			return
		}
		if !clock.Sleep(ctx, catchUpRetry) {
			return
		}
	}
	st.mu.Lock()
	st.waiting, st.reading, st.behind = p, false, st.behind || p.more
	st.mu.Unlock()
	st.host.Wake()
}

func (st *Stream) readNext(ctx context.Context) (page, error) {
	select {
	case st.service.catchUps <- struct{}{}:
		defer func() { <-st.service.catchUps }()
	case <-ctx.Done():
		return page{}, ctx.Err()
	}
	st.mu.Lock()
	from := st.waiting.end
	st.behind = false // whatever was hinted at so far is in the store
	st.mu.Unlock()
	return timeline.Read(ctx, st.service.db, func(v *timeline.View) (page, error) {
		return st.service.read(v, st.user, from, api.MaxLimit)
	})
}
