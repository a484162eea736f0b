package gateway

import (
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// What one user may take of a node's memory, over all of their sockets and HTTP requests.
const (
	maxUserRequests = 512
	// All of a user's long polls may wake at once, and each make a page.
	maxUserPolls = 32
	// With this much in requests that are unanswered and replies that are unread, no more are taken.
	maxUserBytes = 16 << 20
	// Requests that were taken can add more. Past this their replies are dropped.
	maxUserBytesWithReplies = 24 << 20
	// The rest wait for a turn, since a reply's size is not known until it is made.
	maxUserReads, maxUserWrites = 8, maxInFlight

	// smallBytes is the size of a request or a reply below which their number is bound enough.
	smallBytes = 1 << 10
	shareRetry = 250 * time.Millisecond
)

var (
	errManyRequests = overShare("a user may have %d requests unanswered", maxUserRequests)
	errManyPolls    = overShare("a user may have %d long polls waiting", maxUserPolls)
	errManyBytes    = overShare("a user may have %d MiB in unanswered requests and unread replies", maxUserBytes>>20)
	errReplyDropped = problem.Unavailable.Errorf("the reply was dropped, since too many others are unread; resend with the same client_id")
)

func overShare(format string, limit int) error {
	return &problem.Error{Code: problem.RateLimited, Message: fmt.Sprintf(format, limit), RetryAfterMS: shareRetry.Milliseconds()}
}

// shares has an entry for each user who is using one, so an idle connection has none.
type shares struct {
	cores    int // as Options.UserCores
	coreTurn time.Duration

	mu     sync.Mutex
	byUser map[string]*share
}

// share bounds one user's part of this node's memory and handlers. A nil share, which the admin has, is without limit.
type share struct {
	all           *shares
	user          string
	reads, writes chan struct{} // the turns that are taken
	cores         chan struct{} // the same, or nil if there is no bound

	holders, requests, polls atomic.Int32
	bytes                    atomic.Int64
}

// hold returns a user's share, which the caller lets go of.
func (all *shares) hold(user string) *share {
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.byUser[user]
	if s == nil {
		s = &share{all: all, user: user, reads: make(chan struct{}, maxUserReads), writes: make(chan struct{}, maxUserWrites)}
		if all.cores > 0 {
			s.cores = make(chan struct{}, all.cores)
		}
		all.byUser[user] = s
	}
	s.holders.Add(1)
	return s
}

func (s *share) letGo() {
	if s == nil || s.holders.Add(-1) > 0 {
		return
	}
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	if s.holders.Load() == 0 && s.all.byUser[s.user] == s {
		delete(s.all.byUser, s.user)
	}
}

func (s *share) full() bool { return s.bytes.Load() >= maxUserBytes }

// charge counts bytes that the user has yet to read, or with a negative number takes them off.
func (s *share) charge(bytes int) {
	if s != nil && bytes != 0 {
		s.bytes.Add(int64(bytes))
	}
}

// claim is one request's part of a share. The zero claim has nothing.
type claim struct {
	share      *share
	bytes      int
	poll       bool
	turn, core turn
}

// claim admits a request that took this many bytes to send. request is nil until it is decoded.
func (s *share) claim(request any, sent int) (claim, error) {
	if s == nil {
		return claim{}, nil
	}
	if s.full() {
		return claim{}, errManyBytes
	}
	cl := claim{share: s, bytes: weigh(request, sent), poll: waits(request)}
	s.holders.Add(1)
	s.charge(cl.bytes)
	var refusal error
	if s.requests.Add(1) > maxUserRequests {
		refusal = errManyRequests
	}
	if cl.poll && s.polls.Add(1) > maxUserPolls {
		refusal = errManyPolls
	}
	if refusal != nil {
		cl.release()
		return claim{}, refusal
	}
	return cl, nil
}

// weigh adds a request's lists to its size, since an item of three bytes may take a hundred once decoded.
func weigh(request any, sent int) int {
	if request == nil || sent <= smallBytes {
		return sent
	}
	return sent + listBytes(request)
}

func listBytes(request any) (bytes int) {
	for _, field := range reflect.ValueOf(request).Elem().Fields() {
		if field.Kind() == reflect.Slice {
			bytes += field.Cap() * int(field.Type().Elem().Size())
		}
	}
	return bytes
}

// encode returns a reply, and how many bytes to charge for it until it is written.
func (cl claim) encode(op *api.Operation, response any) (body []byte, charge int, err error) {
	body, err = api.Encode(response)
	switch {
	case err != nil || cl.share == nil || len(body) <= smallBytes:
		return body, 0, err
	case cl.share.bytes.Load() < maxUserBytesWithReplies:
		return body, len(body), nil
	case op.Writes():
		return nil, 0, errReplyDropped
	}
	return nil, 0, errManyBytes
}

func (cl claim) release() {
	s := cl.share
	if s == nil {
		return
	}
	cl.core.end()
	cl.turn.end()
	if cl.poll {
		s.polls.Add(-1)
	}
	s.requests.Add(-1)
	s.charge(-cl.bytes)
	s.letGo()
}
