package gateway

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/user/relation"
)

// A connection's reader starts its ordered writes one after another. A write that waits for the hook must not
// hold the reader up, so it joins conn.waiting, as does any later write to the same conversation. The hook is
// asked about all of them at once, and each starts when the earlier ones have. A part of a streamed message is
// judged by the text so far, so it is asked about only when the earlier parts are stored.

// waitingWrite is an ordered write that has not started yet.
type waitingWrite struct {
	conv    string // empty if it may write to any conversation
	started chan struct{}
}

func (p waitingWrite) hasStarted() bool {
	select {
	case <-p.started:
		return true
	default:
		return false
	}
}

// beginInOrder runs in the reader. data is the request as it was sent.
func (r *request) beginInOrder(data []byte) {
	c := r.conn
	gate := &c.gateway.options.Gate
	continues := r.op.Declaration.SoFar != nil && gate.Judges(r.op, r.caller)
	c.waiting = slices.DeleteFunc(c.waiting, waitingWrite.hasStarted)
	if !continues && !gate.Hook.Asks(r.op, r.caller) && (len(c.waiting) == 0 || !r.op.Writes()) {
		if err := r.vet(&r.meter); err != nil {
			r.answer(nil, err)
		} else {
			r.begin(&r.meter)
		}
		return
	}
	own := waitingWrite{convOf(c.user, data), make(chan struct{})}
	before := c.writesBefore(own.conv)
	c.waiting = append(c.waiting, own)
	c.gateway.tasks.Go(func() {
		defer close(own.started)
		ctx := context.WithoutCancel(&r.meter) // as without the hook, it is made though its client has hung up since
		if continues {
			awaitAll(before)
			r.answered = make(chan struct{})
			defer func() { <-r.answered }()
		}
		err := r.vet(ctx)
		awaitAll(before)
		if err != nil {
			r.answer(nil, err)
			return
		}
		r.begin(ctx)
	})
}

func awaitAll(writes []waitingWrite) {
	for _, write := range writes {
		<-write.started
	}
}

// writesBefore returns the writes that a new one must wait for, leaving out any that those wait for themselves.
func (c *conn) writesBefore(conv string) (before []waitingWrite) {
	for _, earlier := range slices.Backward(c.waiting) {
		switch {
		case earlier.conv == conv || earlier.conv == "":
			return append(before, earlier)
		case conv == "":
			before = append(before, earlier)
		}
	}
	return before
}

// convOf names the conversation that a request writes to. A thread is also reached through its parent's
// name, and an invitation's through none, so for those it returns "".
func convOf(user string, data []byte) string {
	var target struct {
		To   string `json:"to"`
		Conv string `json:"conv"`
	}
	switch {
	case json.Unmarshal(data, &target) != nil || strings.HasPrefix(target.Conv, "thread:"):
		return ""
	case target.To != "":
		return relation.Conv(user, target.To)
	}
	return target.Conv
}
