package gateway

import (
	"bufio"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/imserver/imserver/gateway/anonymous"
)

const (
	// These replace net/http's two 4 KiB buffers, which an idle connection would keep for life.
	// Writes are gathered by the cork, so theirs need only hold a frame's header.
	readBuffer, writeBuffer = 512, 64
	// maxCorked is the most that is held back. A copy of a page would double what a slow client costs.
	maxCorked = 32 << 10
	// writeTimeout is when a connection that takes no bytes at all is cut without a word.
	writeTimeout = time.Minute
)

// socket can hold writes back, so that many frames cost one system call.
// The WebSocket library itself flushes after every frame.
type socket struct {
	net.Conn
	charged *anonymous.Conn // which is Conn, or lies beneath it

	mu   sync.Mutex // held while writing, which keeps frames whole and in order
	held *[]byte    // nil unless corked
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.held == nil {
		return s.send(p)
	}
	if len(*s.held)+len(p) > maxCorked {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	if len(p) > maxCorked {
		return s.send(p)
	}
	*s.held = append(*s.held, p...)
	return len(p), nil
}

func (s *socket) send(p []byte) (int, error) {
	if err := s.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

func (s *socket) cork(into *[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = into
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.flush()
	s.held = nil
	return err
}

func (s *socket) flush() error {
	held := *s.held
	*s.held = held[:0]
	if len(held) == 0 {
		return nil
	}
	_, err := s.send(held)
	return err
}

// hijacker gives the WebSocket library a socket with small buffers.
type hijacker struct {
	http.ResponseWriter
	charged *anonymous.Conn   // nil on a port that a Go program opened
	budget  *anonymous.Budget // for that case
	socket  *socket
}

func (h *hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffers, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	if h.charged == nil {
		h.charged = h.budget.Add(raw)
		raw = h.charged
	}
	h.socket = &socket{Conn: raw, charged: h.charged}
	reader := buffers.Reader
	if reader.Buffered() == 0 {
		reader = bufio.NewReaderSize(h.socket, readBuffer)
	}
	return h.socket, bufio.NewReadWriter(reader, bufio.NewWriterSize(h.socket, writeBuffer)), nil
}
