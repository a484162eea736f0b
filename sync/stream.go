package sync

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
)

// maxWaitingBytes is how much a stream holds for a slow connection before it lets the store hold the rest.
const maxWaitingBytes = 256 << 10

// Host is the connection that a stream feeds. Its methods do not block.
type Host interface {
	// Wake says that Take has something.
	Wake()
	// Go runs a function in the background, with a context that ends with the connection.
	Go(func(context.Context))
	// Expired says that the stream can give nothing more: retention overtook it, or its next event is from a later version.
	Expired(error)
}

// Stream gives one connection every event of its user, in order, once. It follows them with a
// [timeline.Tail], and reads the store only when the connection has taken what is waiting.
type Stream struct {
	service *Service
	user    string
	host    Host
	cursors cursors

	mu      sync.Mutex
	tail    timeline.Tail
	waiting page // it ends at the tail's position
}

// debtState is how far a stream is with what its user is owed. Other events flow meanwhile, but its backlog
// ends only with noDebt.
type debtState uint8

const (
	noDebt debtState = iota // or none that can be settled now
	settling
	settledUnread
)

// NewStream returns a stream, which should hear the user's topic before Seek so that it misses nothing.
func (s *Service) NewStream(user string, host Host) *Stream {
	return &Stream{service: s, user: user, cursors: cursorsOf(user), host: host, tail: timeline.NewTail(0)}
}

// Seek puts the stream at a client's cursor, and returns the cursor that it will start from.
func (st *Stream) Seek(ctx context.Context, cursor string) (string, error) {
	s := st.service
	locate := func(v *timeline.View) (page, error) {
		owed := s.settler.owing(v, st.user) != nil
		from, err := s.locate(v, st.user, cursor)
		return page{end: from, more: owed || from.Seq < s.timelines.Of(st.user).Head(v).Seq}, err
	}
	var start page
	var err error
	if cursor == "" || cursor == timeline.Now { // settling moves both ends
		start, err = s.settler.readSettled(ctx, st.user, cursor == timeline.Now, locate)
	} else {
		start, err = timeline.Read(ctx, s.db, locate)
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.waiting.end = start.end
	if start.more {
		st.tail.Missed()
	}
	return st.cursors.At(start.end), err
}

// Start lets events flow.
func (st *Stream) Start() {
	st.mu.Lock()
	st.waiting.due = true
	st.tail.EndRead(st.waiting.end.Seq, false)
	st.mu.Unlock()
	st.host.Wake()
}

// Receive takes a hint of kind bus.Event.
func (st *Stream) Receive(m bus.Message) {
	st.mu.Lock()
	if end := st.waiting.end; m.Seq == end.Seq && timeline.ID(m.ID) != end.ID && st.service.db.Incarnation() != 0 {
		st.tail.Missed() // it is no repeat, so the store may have lost the stream's last event
	}
	st.tail.Hint(m.Seq-1, m.Seq, func() bool {
		usable := m.Type != "" && st.waiting.bytes < maxWaitingBytes
		if usable {
			st.waiting.add(timeline.Position{Seq: m.Seq, ID: timeline.ID(m.ID)}, m.Type, m.Data)
		}
		return usable
	})
	st.mu.Unlock()
	st.host.Wake()
}

// Missed says that hints may have been lost.
func (st *Stream) Missed() {
	st.mu.Lock()
	st.tail.Missed()
	st.mu.Unlock()
	st.host.Wake()
}

// Take appends the next sync frame to dst, if there is one. The connection calls it when it has room.
func (st *Stream) Take(dst []byte) []byte {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.tail.Reading() {
		return dst
	}
	isOwed := st.waiting.debt != noDebt
	if len(st.waiting.items) > 0 || st.waiting.due && !st.tail.Behind() && !isOwed {
		st.waiting.more = st.waiting.more || st.waiting.due && isOwed
		dst = append(st.waiting.appendJSON(append(dst, `{"push":"sync","data":`...), st.cursors), '}')
		st.waiting = page{end: st.waiting.end, due: st.waiting.more, debt: st.waiting.debt}
	}
	if st.tail.BeginRead() {
		st.host.Go(st.catchUp)
	}
	return dst
}

// catchUp reads the next page, and leaves it waiting. At the end of the timeline it settles what the user is owed.
func (st *Stream) catchUp(ctx context.Context) {
	st.mu.Lock()
	from := st.waiting.end // it stays until EndRead
	st.mu.Unlock()
	var p page
	var owing []*Debtor
	var err error
	done := st.tail.Read(ctx, st.service.catchUps, &st.mu, func(uint64) bool {
		p, err = timeline.Read(ctx, st.service.db, func(v *timeline.View) (page, error) {
			owing = st.service.settler.owing(v, st.user)
			if st.service.db.Incarnation() != 0 && !st.service.timelines.Of(st.user).Holds(v, from) {
				return page{}, errExpired
			}
			return st.service.read(v, st.user, from, api.MaxLimit)
		})
		if err == nil || problem.CursorExpired.Is(err) {
			return true
		}
		if ctx.Err() == nil {
			st.service.db.Log().Warn("a connection cannot read its user's events", zap.Error(err))
		}
		return errors.Is(err, problem.ErrNewerVersion)
	})
	if !done {
		return
	}
	if err != nil {
		st.host.Expired(err)
		return
	}
	st.mu.Lock()
	settles := owing != nil && !p.more && st.waiting.debt != settling
	if settles || st.waiting.debt == settling {
		p.debt = settling
	}
	p.due = st.waiting.due
	st.waiting = p
	st.tail.EndRead(p.end.Seq, p.more)
	st.mu.Unlock()
	st.host.Wake()
	if settles {
		st.settle(ctx, owing)
	}
}

// settle settles one run, and has the stream read again. After a failure, a reminder does that.
func (st *Stream) settle(ctx context.Context, owing []*Debtor) {
	succeeded := st.service.settler.settle(ctx, st.user, owing, false)
	st.mu.Lock()
	st.waiting.debt = noDebt
	if succeeded {
		st.waiting.debt = settledUnread
		st.tail.Missed()
	}
	st.mu.Unlock()
	st.host.Wake()
}
