package api

import (
	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/timeline/problem"
)

// Vetting is what the application's hook made of a write. A resend of what is stored must come back as a
// duplicate whatever the hook says now, so a Resendable operation is run even when the hook refuses. It
// takes its digest from AsSent, and unless it finds a duplicate, answers with Refusal and stores nothing.
type Vetting struct {
	// Original is the request's JSON as a socket would send it, before the hook replaced any content.
	Original []byte
	Refusal  error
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

// Refusal returns the hook's refusal, in a form that a command can carry, or nil.
func (c Caller) Refusal() *problem.Error {
	if c.Vetting == nil || c.Vetting.Refusal == nil {
		return nil
	}
	return problem.From(c.Vetting.Refusal)
}

// HonoursVetting marks the operation as Resendable.
func (o Operation) HonoursVetting() Operation { o.Resendable = true; return o }
