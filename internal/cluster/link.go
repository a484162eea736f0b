package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	redialWait = 200 * time.Millisecond
	// brokenAfter is how long a link must be down before the other nodes are told.
	brokenAfter = 2 * time.Second
)

var errLinkLost = problem.Unavailable.Errorf("the node that writes this data did not answer; resend with the same client_id")

// link is this node's connection to one other, on which it asks and that one answers.
type link struct {
	end     context.CancelFunc
	onTopic func(topic string)

	mu        sync.Mutex
	wire      *wire // nil while down
	downSince time.Time
	heard     time.Time // the last frame
	asked     uint64
	waiting   map[uint64]func([]byte, error) // by request
}

func (n *Node) connect(address string, as *identity) *link {
	ctx, end := context.WithCancel(n.life)
	l := &link{end: end, onTopic: n.onTopic, downSince: time.Now(), heard: time.Now()}
	n.running.Go(func() {
		for told := false; ctx.Err() == nil; clock.Sleep(ctx, redialWait) {
			conn, err := n.dial(ctx, address, as)
			if err == nil {
				told = false
				_ = l.use(ctx, newWire(conn)) // a node that has left closes it too; the next dial tells
				n.wake.Ring()
			} else if !l.broken() {
				n.wake.Ring() // to see soon whether the member has died
			} else if !told && ctx.Err() == nil {
				told = true
				n.Log.Warn("cannot reach a node", zap.String("address", address), zap.Error(err))
			}
		}
	})
	return l
}

func (n *Node) dial(ctx context.Context, address string, as *identity) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, deadAfter)
	defer cancel()
	plain, err := n.Network.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(plain, as.tls)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, plain.Close())
	}
	return conn, nil
}

func (l *link) use(ctx context.Context, w *wire) error {
	l.mu.Lock()
	l.wire, l.waiting = w, map[uint64]func([]byte, error){}
	l.mu.Unlock()
	l.nudge()
	err := w.run(ctx.Done(), l.receive)
	l.mu.Lock()
	unanswered := l.waiting
	l.wire, l.waiting, l.downSince = nil, nil, time.Now()
	l.mu.Unlock()
	for _, done := range unanswered {
		done(nil, errLinkLost)
	}
	return err
}

func (l *link) receive(k kind, request uint64, body codec.Reader) {
	l.mu.Lock()
	l.heard = time.Now()
	done := l.waiting[request]
	delete(l.waiting, request)
	l.mu.Unlock()
	if done != nil {
		done(decodeAnswer(k, body))
	} else if k == topicFrame {
		l.onTopic(string(body))
	}
}

// ask calls done once, later, unless it reports false: then nothing was sent.
func (l *link) ask(k kind, body []byte, done func([]byte, error)) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked++
	if l.wire == nil || !l.wire.send(k, l.asked, body) {
		return false
	}
	l.waiting[l.asked] = done
	return true
}

func (l *link) nudge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.wire != nil {
		l.wire.send(nudgeFrame, 0, nil)
	}
}

func (l *link) broken() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wire == nil && time.Since(l.downSince) > brokenAfter
}

// silent reports whether the link is down, and has carried nothing for as long as a takeover must wait.
func (l *link) silent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wire == nil && time.Since(l.heard) > silentFor
}

// Report is what one member says of itself.
type Report struct {
	ID, Address string
	Version     string
	// Body is what its Options.Report returned, or nil if it did not answer.
	Body []byte
}

// Reports asks every member, this node first.
func (n *Node) Reports(ctx context.Context) []Report {
	ctx, cancel := context.WithTimeout(ctx, brokenAfter)
	defer cancel()
	reports := []Report{{ID: n.id, Address: n.Address, Version: n.Version, Body: n.Report()}}
	for _, m := range n.currentView() {
		if m.ID != n.id {
			reports = append(reports, Report{ID: m.ID, Address: m.Address, Version: m.Version})
		}
	}
	var all sync.WaitGroup
	for i := 1; i < len(reports); i++ {
		all.Go(func() { reports[i].Body = n.askPeer(ctx, reports[i].ID, reportFrame) })
	}
	all.Wait()
	return reports
}

// askPeer returns a member's answer to a frame with no body, or nil if none comes before ctx ends.
func (n *Node) askPeer(ctx context.Context, peer string, k kind) []byte {
	n.mu.Lock()
	l := n.links[peer]
	n.mu.Unlock()
	answer := make(chan []byte, 1)
	if l == nil || !l.ask(k, nil, func(body []byte, _ error) { answer <- body }) {
		return nil
	}
	select {
	case body := <-answer:
		return body
	case <-ctx.Done():
		return nil
	}
}
