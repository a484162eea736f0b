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
	// Hidden and Unwelcome are what Caller.Hides and Caller.Unwelcome answer from.
	Hidden    map[string]bool
	Unwelcome *problem.Error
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

// Hides reports whether a user, in a field declared with Lists, must be treated as an ID that nobody has.
func (c Caller) Hides(user string) bool { return c.Vetting != nil && c.Vetting.Hidden[user] }

// Unwelcome returns the refusal, if there is one, for adding the user in a field declared with Invites. The gate
// lets such a request through only for a user who is a member already, and they may leave before its command runs.
func (c Caller) Unwelcome() *problem.Error {
	if c.Vetting == nil {
		return nil
	}
	return c.Vetting.Unwelcome
}
