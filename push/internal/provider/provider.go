// Package provider speaks the protocols of APNs, FCM and Web Push. It sends one push once, and says what
// the provider's documents ask for next.
package provider

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
)

// Sender is one provider. It may be used concurrently.
type Sender interface {
	Send(context.Context, Address, Push) Answer
	// Close drops the connections that are idle.
	Close()
}

// Address is where a provider finds a device.
type Address struct {
	// Token is a device's token, or for Web Push its endpoint.
	Token string
	// P256DH and Auth are a browser's keys.
	P256DH, Auth string
	Registered   time.Time
}

// Push is what a device is told. Its tags make Web Push's payload.
type Push struct {
	Title  string `json:"title"`
	Body   string `json:"body"`
	Badge  uint64 `json:"badge"`
	Conv   string `json:"conv,omitzero"`
	Seq    uint64 `json:"seq,omitzero"`
	Notice string `json:"notice,omitzero"`
	// Activity is a kind of it, with the User who acted and any Post.
	Activity string `json:"activity,omitzero"`
	User     string `json:"user,omitzero"`
	Post     string `json:"post,omitzero"`
	// BadgeOnly shows no alert.
	BadgeOnly bool      `json:"-"`
	Expires   time.Time `json:"-"`
	Ring      *Ring     `json:"-"`
}

// subject returns the fields that say what to open, unless that is a message.
func (p Push) subject() map[string]string {
	fields := map[string]string{"notice": p.Notice, "activity": p.Activity, "user": p.User, "post": p.Post}
	maps.DeleteFunc(fields, func(_, value string) bool { return value == "" })
	return fields
}

// thread is the same for all the pushes of a conversation, or of one kind of activity on a post.
func (p Push) thread() string { return collapseKey(p.Conv + p.Notice + p.Activity + p.Post) }

// identity is the same for a push and its repeats, so that a device shows it once.
func (p Push) identity() string {
	if p.BadgeOnly {
		return "badge"
	}
	return collapseKey(p.Conv + p.Notice + p.Activity + p.Post + "/" + p.User + strconv.FormatUint(p.Seq, 10))
}

// collapseKey fits the strictest rule, RFC 8030's 32 characters of URL-safe base64.
func collapseKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:24])
}

func (p Push) secondsLeft() int { return max(int(time.Until(p.Expires).Seconds()), 0) }

// Outcome is what is to be done after an answer.
type Outcome string

// The outcomes.
const (
	Sent Outcome = "sent"
	// Retry is a failure that time, or an operator, may cure.
	Retry Outcome = "retry"
	// Refused is a push that must not be repeated.
	Refused Outcome = "refused"
	// Gone is a device that must not be pushed to again.
	Gone Outcome = "gone"
)

// Answer is what came of one attempt.
type Answer struct {
	Outcome Outcome
	// Status is HTTP's, or 0 if there was no response.
	Status int
	// Reason is why it failed, in the provider's words if it has any.
	Reason string
	// DeviceWait is the least time before any push to this device, and PushWait before this push again.
	DeviceWait, PushWait time.Duration
}

const (
	attemptTimeout   = 15 * time.Second
	maxResponseBytes = 16 << 10
	maxReasonBytes   = 500
)

// unreached leaves out the URL, which holds a device's token.
func unreached(err error) Answer {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return Answer{Outcome: Retry, Reason: reason(err.Error())}
}

func reason(text string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "")), " ")
}

func newClient(transport *http.Transport) *http.Client {
	transport.ForceAttemptHTTP2, transport.IdleConnTimeout, transport.TLSHandshakeTimeout = true, time.Hour, attemptTimeout
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.MaxResponseHeaderBytes = 256, 64, maxResponseBytes
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Minute}
	return &http.Client{
		Transport: transport, Timeout: attemptTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// drain returns what came of a response's body. The status alone decides if that is cut short.
func drain(response *http.Response) []byte {
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	return body
}

func retryAfter(response *http.Response, otherwise time.Duration) time.Duration {
	if wait, asked := api.RetryAfter(response); asked {
		return wait
	}
	return otherwise
}
