package simulated

import (
	"bytes"
	"context"
	"errors"
	"net"
	"time"
)

// inFlight is the writes that a link holds, which must be enough that nobody waits with a lock held:
// the fake clock would stop.
const inFlight = 1 << 12

var errRefused = errors.New("simulated refusal to connect")

type listener struct {
	machine *Machine // nil if it is for clients
	arrived chan net.Conn
	open    context.Context
	close   context.CancelFunc
}

// Listen opens a port for clients, whose connections suffer no faults.
func (w *World) Listen(address string) net.Listener { return w.listen(address, nil) }

// Dial connects a client.
func (w *World) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	return w.connect(ctx, nil, address)
}

// Listener implements hooks.Machine.
func (m *Machine) Listener() net.Listener { return m.listener }

// DialContext implements cluster.Dialer.
func (m *Machine) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	return m.connect(ctx, m, address)
}

func (w *World) listen(address string, m *Machine) *listener {
	l := &listener{machine: m, arrived: make(chan net.Conn)}
	l.open, l.close = context.WithCancel(context.Background())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners[address] = l
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrived:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error { l.close(); return nil }

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }

func (w *World) connect(ctx context.Context, from *Machine, address string) (net.Conn, error) {
	w.mu.Lock()
	l := w.listeners[address]
	w.mu.Unlock()
	if l == nil {
		return nil, errRefused
	}
	caller, callerSide := net.Pipe()
	answerer, answererSide := net.Pipe()
	select {
	case l.arrived <- answerer:
	case <-l.open.Done():
		return nil, errRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	var ends []*Machine
	if from != nil {
		ends = []*Machine{from, l.machine}
	}
	for _, m := range ends {
		context.AfterFunc(m.life, func() { _, _ = callerSide.Close(), answererSide.Close() }) // a pipe's never fails
	}
	go w.carry(callerSide, answererSide, ends)
	go w.carry(answererSide, callerSide, ends)
	return caller, nil
}

type piece struct {
	data []byte
	due  time.Time
}

// carry moves one direction of a link. Once it has lost anything it loses all that follows, as TCP would.
func (w *World) carry(from, to net.Conn, ends []*Machine) {
	pieces := make(chan piece, inFlight)
	defer close(pieces)
	go func() {
		defer to.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // after a failure the rest is only thrown away
		}
	}()
	buffer, losing := make([]byte, 16<<10), false
	for reset := false; !reset; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		due := time.Now()
		for _, m := range ends {
			f := m.faults.Load()
			due, losing, reset = due.Add(m.latency()/2), losing || f.NoLinks, reset || w.chance(f.Reset)
		}
		if !losing {
			pieces <- piece{bytes.Clone(buffer[:n]), due}
		}
	}
	_ = from.Close() // a pipe's never fails
}
