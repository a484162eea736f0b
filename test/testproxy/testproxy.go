// Package testproxy is a TCP proxy on loopback, with which tests break a connection in chosen ways.
package testproxy

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Verdict is what becomes of one piece of a stream.
type Verdict int

// The verdicts of a Filter.
const (
	Pass Verdict = iota
	// Swallow loses the piece and all that follows it in that direction, and leaves the connection open.
	Swallow
	// Reset closes the connection.
	Reset
	// LoseAnswer passes a piece to the target, and loses all that comes back from then on.
	LoseAnswer
)

// Filter judges what one read brought from either side. Calls never overlap.
type Filter func(toTarget bool, piece []byte) Verdict

// Proxy forwards connections to one address until its test ends.
type Proxy struct {
	listener net.Listener
	target   string
	running  sync.WaitGroup
	delay    atomic.Int64

	mu     sync.Mutex
	filter Filter
	pairs  map[*pair]bool // nil once closed
}

type pair struct {
	caller, target net.Conn
	losing         map[bool]bool // by direction, under Proxy.mu
}

func (c *pair) close() {
	_ = c.caller.Close()
	_ = c.target.Close()
}

// Start listens on a free port.
func Start(t testing.TB, target string) *Proxy { return StartAt(t, "127.0.0.1:0", target) }

// StartAt listens on an address.
func StartAt(t testing.TB, address, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{listener: listener, target: target, pairs: map[*pair]bool{}}
	p.running.Go(p.accept)
	t.Cleanup(p.close)
	return p
}

// Address is where callers connect.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// SetFilter starts to judge all that passes.
func (p *Proxy) SetFilter(f Filter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.filter = f
}

// Delay holds back all that passes, in each direction.
func (p *Proxy) Delay(by time.Duration) { p.delay.Store(int64(by)) }

// Cut gives everything the same verdict.
func (p *Proxy) Cut(v Verdict) { p.SetFilter(func(bool, []byte) Verdict { return v }) }

// Mend removes the filter, and closes the connections that have lost something.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.filter = nil
	for c := range p.pairs {
		if len(c.losing) > 0 {
			c.close()
		}
	}
}

func (p *Proxy) close() {
	_ = p.listener.Close()
	p.mu.Lock()
	for c := range p.pairs {
		c.close()
	}
	p.pairs = nil
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		caller, err := p.listener.Accept()
		if err != nil {
			return
		}
		target, err := net.Dial("tcp", p.target)
		if err != nil {
			_ = caller.Close()
			continue
		}
		c := &pair{caller: caller, target: target, losing: map[bool]bool{}}
		p.mu.Lock()
		if p.pairs == nil {
			c.close()
		} else {
			p.pairs[c] = true
		}
		p.mu.Unlock()
		p.running.Go(func() { p.carry(c, caller, target, true) })
		p.running.Go(func() { p.carry(c, target, caller, false) })
	}
}

// transit is a piece that has passed, and is due at the other side.
type transit struct {
	piece []byte
	due   time.Time
}

func (p *Proxy) carry(c *pair, from, to net.Conn, toTarget bool) {
	passed := make(chan transit, 256)
	p.running.Go(func() {
		defer close(passed)
		buffer := make([]byte, 64<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			if p.judge(c, toTarget, buffer[:n]) {
				passed <- transit{bytes.Clone(buffer[:n]), time.Now().Add(time.Duration(p.delay.Load()))}
			}
		}
	})
	for next := range passed {
		time.Sleep(time.Until(next.due))
		if _, err := to.Write(next.piece); err != nil {
			c.close()
		}
	}
	c.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.pairs, c)
}

func (p *Proxy) judge(c *pair, toTarget bool, piece []byte) (pass bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.filter != nil {
		switch p.filter(toTarget, piece) {
		case Swallow:
			c.losing[toTarget] = true
		case LoseAnswer:
			c.losing[false] = true
		case Reset:
			c.close()
		case Pass:
		}
	}
	return !c.losing[toTarget]
}
