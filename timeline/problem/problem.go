// Package problem holds the errors that clients see. Each code tells a client what to do next.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// Code is the machine-readable half of an error.
type Code string

// The codes of the API.
const (
	Invalid       Code = "invalid"
	Unauthorized  Code = "unauthorized"
	TokenExpired  Code = "token_expired"
	Forbidden     Code = "forbidden"
	NotFound      Code = "not_found"
	Conflict      Code = "conflict"
	CursorExpired Code = "cursor_expired"
	TooLarge      Code = "too_large"
	RateLimited   Code = "rate_limited"
	Unavailable   Code = "unavailable"
)

// Error is a refusal, or an unknown outcome, in the shape that it has on the wire.
type Error struct {
	Code         Code   `json:"code"`
	Message      string `json:"message"`
	Field        string `json:"field,omitzero" doc:"The request's field that is at fault, with dots between its levels, as in audience.tags."`
	RetryAfterMS int64  `json:"retry_after_ms,omitzero"`
	Erased       bool   `json:"erased,omitzero" doc:"The user whom the request names, or whose token it has, has been erased."`
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Is makes errors.Is match any two errors of one code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// Errorf returns an error with this code. The message names the field or the cause.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{Code: c, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "\uFFFD")}
}

// At returns err as the fault of a request's field. It leaves alone nil, an error that clients do not see, and one
// that has its field already.
func At(field string, err error) error {
	known, ok := errors.AsType[*Error](err)
	if !ok || known.Field != "" {
		return err
	}
	located := *known
	located.Field = field
	return &located
}

// Is reports whether a client would see err under this code.
func (c Code) Is(err error) bool { return err != nil && From(err).Code == c }

// From returns what a client is told of err. The text of any other kind of error is for the log alone.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return &Error{Code: Unavailable, Message: "the server could not finish this request; resend it with the same client_id"}
}

// ErrNewerVersion marks what a later version wrote or sent, which no retry on this node can read.
var ErrNewerVersion = errors.New("from a later version")

// FromNewerVersion returns the error for what a newer version wrote or sent. It wraps ErrNewerVersion.
func FromNewerVersion(what string) error {
	return errors.Join(Unavailable.Errorf("this node does not know %s: it must be upgraded, and until then another node may serve", what), ErrNewerVersion)
}
