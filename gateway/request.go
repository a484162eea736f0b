package gateway

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// maxHandlers bounds the requests that run at once, and so the pages that one connection has in memory.
const maxHandlers = 8

// request is one of a socket's, from when it is admitted until its one answer.
type request struct {
	conn   *conn
	id     []byte
	op     *api.Operation
	caller api.Caller
	data   any
	claim  claim
	meter  timeline.Meter // its context, within the connection's
	began  int64          // from traceBegins
	// answered, if set, is closed once the request has been.
	answered chan struct{}
}

// start runs in the reader. Unless it returns an error, the request will be answered.
func (c *conn) start(frame requestFrame, op *api.Operation) (err error) {
	g := c.gateway
	defer g.contain(&err)
	if frame.Op == "connect" {
		return problem.Invalid.Errorf("already connected; token.refresh changes the token")
	} else if op == nil {
		return problem.Invalid.Errorf("unknown op %s", api.Quote(frame.Op))
	}
	r := &request{conn: c, id: frame.ID, op: op, caller: api.Caller{User: c.user, Connection: c}, data: op.NewRequest(), began: g.traceBegins()}
	r.meter.Context = c.ctx
	if err := g.admit(op, r.caller, c.rights.Load()); err != nil {
		return err
	}
	if err := api.Decode(frame.Data, r.data); err != nil {
		return err
	}
	if op.Name == "ping" { // it must get through, however much else is waiting
		r.answer(g.call(c.ctx, op, r.caller, r.data))
		return nil
	}
	if c.share == nil {
		c.share = g.shares.hold(c.user)
	}
	r.claim, err = c.share.claim(r.data, len(frame.Data))
	if err != nil {
		return err
	}
	c.requestBytes.Add(int32(r.claim.bytes))
	if op.Begin != nil {
		r.beginInOrder(frame.Data)
		return nil
	}
	if c.handlers == nil {
		c.handlers = make(chan struct{}, maxHandlers)
	}
	g.tasks.Go(r.run)
	return nil
}

func (r *request) vet(ctx context.Context) (err error) {
	r.caller, err = r.conn.gateway.vetInTurn(ctx, r.claim, r.op, r.caller, r.conn.rights.Load(), r.data)
	return err
}

// begin starts an ordered write, and does not wait for its end.
func (r *request) begin(ctx context.Context) {
	write, err := r.prepare(ctx)
	if err != nil {
		r.answer(nil, err)
		return
	}
	if !awaitsStored(r.caller) {
		write(ctx, r.answer)
		return
	}
	write(ctx, func(response any, err error) {
		go func() { r.answer(response, r.conn.gateway.tellStored(ctx, r.caller, response, err)) }()
	})
}

func (r *request) prepare(ctx context.Context) (_ api.Pending, err error) {
	defer r.conn.gateway.contain(&err)
	r.claim, err = r.claim.withTurn(ctx, r.op)
	if err != nil {
		return nil, err
	}
	core, err := r.claim.share.takeCore(ctx, false)
	if err != nil {
		return nil, err
	}
	defer core.end()
	return r.op.Begin(ctx, r.caller, r.data)
}

// run waits for its connection before it takes its user's turn, so that a slow device holds up no other.
func (r *request) run() {
	c := r.conn
	if err := r.vet(&r.meter); err != nil {
		r.answer(nil, err)
		return
	}
	if !r.claim.poll {
		c.handlers <- struct{}{}
		defer func() { <-c.handlers }()
		c.awaitRoom()
	}
	var response any
	var err error
	r.claim, err = c.gateway.awaitTurn(c.ctx, r.claim, r.op, r.caller)
	if r.op.SignsOut {
		c.signingOut.Lock()
		defer c.signingOut.Unlock()
	}
	if err == nil {
		response, err = c.gateway.call(&r.meter, r.op, r.caller, r.data)
	}
	r.answer(response, err)
}

// answer never blocks, since shard writers call it.
func (r *request) answer(response any, err error) {
	c, frame := r.conn, outgoing{id: r.id, field: "data"}
	if r.op != nil { // connect has no row in the table
		c.gateway.limiterOf(r.op, r.caller).charge(c.user, &r.meter)
	}
	if err == nil && r.op != nil {
		response, err = c.gateway.options.Gate.Withhold(r.op, r.caller, c.rights.Load(), response)
	}
	if err == nil {
		frame.body, frame.charge, err = r.claim.encode(r.op, response)
		c.gateway.traceAnswer(r.op, r.began, frame.body)
	}
	if err != nil {
		frame = c.errorFrame(r.id, r.op, err)
	}
	frame.answers = true
	c.requestBytes.Add(-int32(r.claim.bytes))
	r.claim.release()
	c.enqueue(frame)
	if r.answered != nil {
		close(r.answered)
	}
}

// traceBegins returns the time for traceAnswer, at no cost while tracing is off.
func (g *Gateway) traceBegins() (began int64) {
	if g.options.Tracer == nil {
		return 0
	}
	return time.Now().UnixNano()
}

func (g *Gateway) traceAnswer(op *api.Operation, began int64, reply []byte) {
	if began != 0 {
		g.options.Tracer.Answered(op.Name, time.Unix(0, began), reply)
	}
}
