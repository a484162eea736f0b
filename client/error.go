package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// A Code tells what to do about an [Error]. Test for one with [errors.Is].
// A later server may send codes that are not listed here.
type Code string

// The server's error codes.
const (
	ErrInvalid       Code = "invalid"
	ErrUnauthorized  Code = "unauthorized"
	ErrTokenExpired  Code = "token_expired"
	ErrForbidden     Code = "forbidden"
	ErrNotFound      Code = "not_found"
	ErrConflict      Code = "conflict"
	ErrCursorExpired Code = "cursor_expired"
	ErrTooLarge      Code = "too_large"
	ErrRateLimited   Code = "rate_limited"
	ErrUnavailable   Code = "unavailable" // the outcome is unknown
)

func (c Code) Error() string { return string(c) }

// ErrClosed is returned by a [Conn] after Close.
var ErrClosed = errors.New("imserver: connection closed")

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Unwrap returns e.Code.
func (e *Error) Unwrap() error { return e.Code }

// A lostError is a failure of the network, after which the request may or may not have run.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func transient(err error) bool {
	_, lost := errors.AsType[lostError](err)
	return lost || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrRateLimited)
}

func tokenRefused(err error) bool {
	return errors.Is(err, ErrUnauthorized) || errors.Is(err, ErrTokenExpired)
}

// backOff waits after the given number of earlier failures, the last of which was err.
// The wait is random, so that clients which failed together do not return together.
func backOff(ctx context.Context, failures int, err error) error {
	ceiling := min(100*time.Millisecond<<min(failures, 10), 10*time.Second)
	wait := ceiling/4 + rand.N(ceiling*3/4)
	if refusal, ok := errors.AsType[*Error](err); ok {
		wait += time.Duration(refusal.RetryAfterMS) * time.Millisecond
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
