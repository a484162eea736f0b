package api

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/timeline/problem"
)

// Vetting is what the gate made of a write. A resend of what is stored must come back as a duplicate whatever
// the gate says now, so a Resendable operation is run even when it is refused. It takes its digest from AsSent,
// and unless it finds a duplicate, answers with Refusal and stores nothing.
type Vetting struct {
	// Original is the request's JSON as a socket would send it, if a filter or the hook replaced any content.
	Original []byte
	Refusal  error
	// Unwelcome is what Caller.Unwelcome returns.
	Unwelcome *problem.Error
	// Stored, if set, is called by the gateway with the answer to a write that has succeeded.
	Stored func(ctx context.Context, answer jsontext.Value) error
	// MaskSoFar is what Caller.MaskSoFar returns.
	MaskSoFar int
}

// AsSent returns a request as the client sent it.
func AsSent[Request any](c Caller, vetted *Request) *Request {
	if c.Vetting == nil || c.Vetting.Original == nil {
		return vetted
	}
	original := new(Request)
	if json.Unmarshal(c.Vetting.Original, original) != nil { // it was decoded once already
		return vetted
	}
	return original
}

// Refusal returns the gate's refusal, in a form that a command can carry, or nil.
func (c Caller) Refusal() *problem.Error {
	if c.Vetting == nil || c.Vetting.Refusal == nil {
		return nil
	}
	return problem.From(c.Vetting.Refusal)
}

// MaskSoFar returns how many characters, at the end of the text that the request continues, must become stars.
func (c Caller) MaskSoFar() int {
	if c.Vetting == nil {
		return 0
	}
	return c.Vetting.MaskSoFar
}

// HonoursVetting marks the operation as Resendable.
func (o Operation) HonoursVetting() Operation { o.Resendable = true; return o }

// Unwelcome returns the refusal, if there is one, for adding the user in a field declared with Invites. The gate
// lets such a request through only for a user who is a member already, and they may leave before its command runs.
func (c Caller) Unwelcome() *problem.Error {
	if c.Vetting == nil {
		return nil
	}
	return c.Vetting.Unwelcome
}
