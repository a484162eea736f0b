package cluster

import (
	"context"
	"crypto/tls"
	"net"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

func (n *Node) accept() {
	for n.life.Err() == nil {
		conn, err := n.Listener.Accept()
		if err != nil {
			clock.Sleep(n.life, redialWait) // out of descriptors, or closed
			continue
		}
		n.running.Go(func() { n.serve(conn) })
	}
}

// serve answers one other node.
func (n *Node) serve(plain net.Conn) {
	conn := tls.Server(plain, n.identities.answering())
	ctx, cancel := context.WithTimeout(n.life, deadAfter)
	defer cancel()
	w := newWire(conn)
	if err := conn.HandshakeContext(ctx); err != nil {
		n.Log.Debug("refused a caller on the cluster port", zap.Stringer("from", plain.RemoteAddr()), zap.Error(err))
		w.abort()
		return
	}
	bouncing := map[uint64]uint64{} // by shard: 1 + the run that was last bounced
	// The caller sees the connection end, and dials again.
	_ = w.run(n.life.Done(), func(k kind, request uint64, body codec.Reader) {
		answer := func(k kind, body []byte) {
			if !w.send(k, request, body) {
				_ = plain.Close() // or the caller would wait for ever
			}
		}
		switch k {
		case nudgeFrame:
			n.wake.Ring()
		case reportFrame:
			answer(outputFrame, n.Report())
		case subscribeFrame:
			answer(outputFrame, []byte(n.addSubscriber(w)))
		case callFrame:
			shard, run, name := body.Uint(), body.Uint(), body.Text()
			call, err := n.DB.Decode(name, body, func(output []byte, err error) { answer(encodeAnswer(output, err)) })
			if err != nil {
				answer(encodeAnswer(nil, err))
			} else if bouncing[shard] == 1+run || !n.DB.Accept(call) {
				bouncing[shard] = 1 + run
				answer(bounceFrame, nil)
			}
		}
	})
}
