package control

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
)

// Filter judges the texts that users write, after the request is validated and before the hook is asked.
// It also judges what the backend writes as a user. Its methods are called concurrently.
type Filter interface {
	// Active reports whether there is anything to judge by. It is asked for every write, so it must cost little.
	Active() bool
	// Judge refuses a write with an error, or replaces its texts in place. If it returns stored, that is called
	// once the write has succeeded and before it is answered, and may block. It is given the whole answer, which
	// is nil for a Raw route. Its error is the answer, so that the client resends.
	// A resend is judged again, but comes back as a duplicate even if it is refused.
	Judge(ctx context.Context, w Writing) (stored func(ctx context.Context, answer jsontext.Value) error, _ error)
}

// Writing is a write with at least one text.
type Writing struct {
	// Op is the operation's name, as a token's rights have it.
	Op     string
	Caller api.Caller
	// Request is a pointer to the operation's own type of request.
	Request any
	Texts   []Text
}

// Text is one string of a field that an operation declares with Texts. It is never empty.
type Text struct {
	// Field is as it was declared, such as "text" or "attachments.name".
	Field string
	// SoFar is what Value continues, for a part of a streamed message. It may be only the end of that.
	SoFar string
	// MaskSoFar is set by Judge to the number of characters at the end of SoFar that must become stars.
	MaskSoFar int
	Value     string
}
