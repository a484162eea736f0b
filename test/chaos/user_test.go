//go:build unix

package chaos_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/timeline/clock"
)

const (
	maxPending = 16
	resendWait = 100 * time.Millisecond
)

// user speaks the protocol itself: the client library would hide a repeat, and never pipelines sends.
// It resends every request until it is answered, so at the end no outcome is unknown.
type user struct {
	crowd       *crowd
	name, token string

	mu       sync.Mutex
	convs    []*conv
	streams  bool // the set-up is over
	random   *rand.Rand
	cursor   string
	made     int
	pending  []*request // oldest first
	editable *message
	received []event
	newest   map[string]int64 // by conversation: the last message received
	pushed   []event          // of the channel, on all connections; there may be gaps
}

type request struct {
	op       string
	data     map[string]any
	answered func(answer json.RawMessage, s *socket, frame int) error
	made     time.Time
	frame    int       // that awaits an answer, or 0
	resend   time.Time // not before this
}

// socket is what is known of one connection.
type socket struct {
	node   *node
	frames int
	// stored holds, for each conversation, the seq that each frame made.
	stored map[*conv][][2]int64
	// channelSeq is that of the channel's last event pushed.
	channelSeq int64
}

type frame struct {
	ID    int
	Push  string
	Data  json.RawMessage
	Error *client.Error
}

func (u *user) run(ctx context.Context) {
	for clock.Sleep(ctx, 20*time.Millisecond) {
		nodes := u.crowd.d.everyNode()
		u.mu.Lock()
		n := nodes[u.random.IntN(len(nodes))]
		u.mu.Unlock()
		if n.listed.Load() {
			u.connect(ctx, n)
		}
	}
}

// connect returns when the connection ends.
func (u *user) connect(ctx context.Context, n *node) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, _, err := websocket.Dial(ctx, n.url+"/v1/ws", &websocket.DialOptions{HTTPClient: n.web})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(16 << 20)
	var greeting frame
	hello := map[string]any{"id": 1, "op": "connect", "data": map[string]any{"token": u.token, "cursor": u.cursor}}
	if wsjson.Write(ctx, conn, hello) != nil || wsjson.Read(ctx, conn, &greeting) != nil || u.refused("connect", greeting) {
		return
	}

	s := &socket{node: n, frames: 1, stored: map[*conv][][2]int64{}}
	var writing sync.WaitGroup
	writing.Go(func() {
		ticker := time.NewTicker(time.Second * time.Duration(u.crowd.d.users) / time.Duration(u.crowd.d.rate))
		defer ticker.Stop()
		for isTick := true; ctx.Err() == nil; {
			for _, out := range u.due(s, isTick) {
				_ = wsjson.Write(ctx, conn, out) // the reader sees the same failure
			}
			select {
			case <-ticker.C:
				isTick = true
			case <-time.After(resendWait): // or a wait would be as much this user's pace as the server's
				isTick = false
			}
			if u == u.crowd.users[0] && !n.listed.Load() { // or the working nodes might have no client at all
				hangUp()
			}
		}
	})
	for f := (frame{}); wsjson.Read(ctx, conn, &f) == nil; f = (frame{}) {
		if err := u.receive(s, f); err != nil {
			u.crowd.complain("%s: %v", u.name, err)
		}
	}
	hangUp()
	writing.Wait()
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range u.pending {
		r.frame = 0
	}
}

// refused complains of any error but unavailable, since every request here is a proper one.
func (u *user) refused(op string, f frame) bool {
	if f.Error != nil && !errors.Is(f.Error, client.ErrUnavailable) {
		u.crowd.complain("%s: %s was refused: %v", u.name, op, f.Error)
	}
	return f.Error != nil
}

// due returns the frames to send, with one more request if it is asked to.
func (u *user) due(s *socket, oneMore bool) (frames []map[string]any) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if oneMore && len(u.convs) > 0 && len(u.pending) < maxPending && !u.crowd.isPaused() {
		u.pending = append(u.pending, u.invent()...)
	}
	for _, r := range u.pending {
		if r.made.IsZero() {
			r.made = time.Now()
		}
		if r.frame == 0 && time.Now().After(r.resend) {
			s.frames++
			r.frame, frames = s.frames, append(frames, map[string]any{"id": s.frames, "op": r.op, "data": r.data})
		}
	}
	return frames
}

func (u *user) receive(s *socket, f frame) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch f.Push {
	case "sync":
		return u.record(f.Data)
	case "channel":
		return u.recordChannel(s, f.Data)
	case "part":
		return checkPart(f.Data)
	}
	i := slices.IndexFunc(u.pending, func(r *request) bool { return r.frame == f.ID })
	if f.ID == 0 {
		u.refused("the connection", f)
		return nil
	} else if i < 0 {
		return fmt.Errorf("frame %d was answered twice", f.ID)
	}
	r := u.pending[i]
	if u.refused(r.op, f) {
		u.crowd.unavailable.Add(1)
		r.frame, r.resend = 0, time.Now().Add(resendWait)
		return nil
	}
	u.pending = slices.Delete(u.pending, i, i+1)
	if r.made.UnixNano() > s.node.woke.Load() {
		u.crowd.noteWait(time.Since(r.made))
	}
	return r.answered(f.Data, s, f.ID)
}

func (u *user) record(push json.RawMessage) error {
	var page client.Page[client.Event]
	err := json.Unmarshal(push, &page)
	u.cursor = page.NextCursor
	if u.newest == nil {
		u.newest = map[string]int64{}
	}
	for _, item := range page.Items {
		e := summarise(item)
		if u.received = append(u.received, e); e.kind == created {
			u.newest[e.conv] = e.at
		}
	}
	return err
}

func checkPart(push json.RawMessage) error {
	var p client.Part
	if err := json.Unmarshal(push, &p); err != nil {
		return err
	}
	if p.Part > streamParts || p.Text != partText(p.Part) {
		return fmt.Errorf("the part %s was never sent", push)
	}
	return nil
}

func (u *user) waitingSince(t time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.pending) > 0 && u.pending[0].made.Before(t)
}

func (u *user) hasReceived(conv string, seq int64) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.newest[conv] >= seq
}

func (u *user) events() []event {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.received
}
