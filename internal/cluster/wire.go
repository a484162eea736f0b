package cluster

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A frame is four bytes of length, a kind, the number of the request that it makes or answers, and a body.
// A kind that a node does not know is ignored.

const protocol = "imserver-cluster/1"

type kind uint64

const (
	// pingFrame keeps an idle connection from being taken for dead.
	pingFrame kind = iota
	// nudgeFrame says that the sender has announced a change.
	nudgeFrame
	// callFrame is a call for a writer: see callBody.
	callFrame
	// reportFrame asks for Options.Report.
	reportFrame

	// outputFrame answers with the result.
	outputFrame
	// problemFrame answers with a problem.Error: code, message, field and retry time, and then the call's reply.
	problemFrame
	// failureFrame answers with the text of any other error.
	failureFrame
	// bounceFrame answers that the call was not run, since this node does not lead its shard.
	bounceFrame

	// subscribeFrame asks for a topicFrame for each topic that is published on.
	subscribeFrame
	topicFrame
)

const (
	pingEvery = 250 * time.Millisecond
	// silenceLimit is how long a connection may be silent.
	silenceLimit = 2 * time.Second
	// deadAfter is how long a connection may take over one write or its handshake.
	deadAfter      = 4 * time.Second
	maxFrameBytes  = 32 << 20
	maxQueuedBytes = 64 << 20
)

// errBounced is no problem.Error, since errors.Is would then take every other unavailable for it, and a call
// that was refused, or may have committed, would be run again.
var errBounced = errors.New("the node does not lead the shard")

func callBody(shard int, run uint64, name string, input []byte) []byte {
	return append(codec.New(16+len(name)+len(input)).Uint(uint64(shard)).Uint(run).Text(name), input...)
}

func encodeAnswer(output []byte, err error) (kind, []byte) {
	if err == nil {
		return outputFrame, output
	}
	if p, ok := errors.AsType[*problem.Error](err); ok {
		return problemFrame, append(codec.New(64).Text(string(p.Code)).Text(p.Message).Text(p.Field).Uint(uint64(p.RetryAfterMS)), output...)
	}
	return failureFrame, []byte(err.Error())
}

func decodeAnswer(k kind, body codec.Reader) ([]byte, error) {
	switch k {
	case outputFrame:
		return body, nil
	case problemFrame:
		refusal := &problem.Error{Code: problem.Code(body.Text()), Message: body.Text(), Field: body.Text(), RetryAfterMS: int64(body.Uint())}
		return body, refusal
	case bounceFrame:
		return nil, errBounced
	default:
		return nil, fmt.Errorf("on another node: %s", []byte(body))
	}
}

// wire is one connection between nodes. Anyone may send on it, and all that is waiting goes in one write.
type wire struct {
	conn    net.Conn
	arrived bus.Bell

	mu     sync.Mutex
	queued []byte
}

func newWire(conn net.Conn) *wire { return &wire{conn: conn, arrived: bus.NewBell()} }

// send reports false if the peer is too far behind to take the frame.
func (w *wire) send(k kind, request uint64, body []byte) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queued) > maxQueuedBytes {
		return false
	}
	start := len(w.queued)
	w.queued = append(codec.Writer(append(w.queued, 0, 0, 0, 0)).Uint(uint64(k)).Uint(request), body...)
	binary.BigEndian.PutUint32(w.queued[start:], uint32(len(w.queued)-start-4))
	w.arrived.Ring()
	return true
}

// run hands over each frame until the connection fails or stop closes, and then closes the connection.
func (w *wire) run(stop <-chan struct{}, receive func(k kind, request uint64, body codec.Reader)) error {
	failed := make(chan error, 1)
	go func() { failed <- w.read(receive) }()
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	for stopping := false; ; {
		select {
		case <-w.arrived:
		case <-ticker.C:
			w.send(pingFrame, 0, nil)
		case <-stop:
			stopping = true
		case err := <-failed:
			w.abort()
			return err
		}
		if err := w.flush(); err != nil || stopping {
			w.abort()
			return errors.Join(err, <-failed)
		}
	}
}

func (w *wire) abort() { _ = w.conn.Close() } // whatever was wrong with it no longer matters

func (w *wire) flush() error {
	w.mu.Lock()
	frames := w.queued
	w.queued = nil
	w.mu.Unlock()
	if len(frames) == 0 {
		return nil
	}
	if err := w.conn.SetWriteDeadline(time.Now().Add(deadAfter)); err != nil {
		return err
	}
	_, err := w.conn.Write(frames)
	return err
}

// Read gives each read its own deadline.
func (w *wire) Read(p []byte) (int, error) {
	if err := w.conn.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return w.conn.Read(p)
}

func (w *wire) read(receive func(kind, uint64, codec.Reader)) error {
	in, length := bufio.NewReaderSize(w, 32<<10), make([]byte, 4)
	for {
		if _, err := io.ReadFull(in, length); err != nil {
			return err
		}
		size := binary.BigEndian.Uint32(length)
		if size > maxFrameBytes {
			return fmt.Errorf("a frame of %d bytes is too large", size)
		}
		frame := make(codec.Reader, size)
		if _, err := io.ReadFull(in, frame); err != nil {
			return err
		}
		k, request := kind(frame.Uint()), frame.Uint()
		receive(k, request, frame)
	}
}
