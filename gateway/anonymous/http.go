package anonymous

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"
)

// maxUnaccounted is how many bytes a connection may stay charged for between requests before it is asked to close.
// They are the framing of HTTP and TLS, which adds up, but could as well be the start of a pipelined request.
const maxUnaccounted = 8 << 10

// Listen charges the connections of a port. Any TLS goes on top of it, so that handshakes are charged too.
func (b *Budget) Listen(port net.Listener) net.Listener { return listener{port, b} }

type listener struct {
	net.Listener
	budget *Budget
}

// Accept pauses during a burst, for a second at most, or each connection would be evicted by the later ones
// before it could authenticate.
func (l listener) Accept() (net.Conn, error) {
	for l.budget.fullOfNewcomers() {
		time.Sleep(5 * time.Millisecond)
	}
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.budget.Add(raw), nil
}

// CloseWrite lets net/http end its answer before it hangs up on a client that is still sending.
func (c *Conn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

type connKey struct{}

// From returns the connection that a request came on, or nil if Watch was not given its server.
func From(ctx context.Context) *Conn {
	c, _ := ctx.Value(connKey{}).(*Conn)
	return c
}

func beneath(conn net.Conn) *Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	return conn.(*Conn)
}

// Watch has a server tell its connections where each request begins and ends. It must speak only HTTP/1, on ports from Listen.
func Watch(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, beneath(conn))
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateIdle {
			beneath(conn).endRequest()
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if worn := From(r.Context()).beginRequest(r); worn {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
		r.Header = nil // net/http may keep the request for half a second more, even if its connection is evicted
	})
}

func (c *Conn) beginRequest(r *http.Request) (worn bool) {
	// This must never be more than was sent, or the refund would pay for what follows the request.
	size := len(r.Method) + len(r.RequestURI) + len(r.Proto)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	c.update(func() {
		c.wake()
		c.requestBytes, worn = int64(size)+max(r.ContentLength, 0), c.worn
	})
	return worn
}

func (c *Conn) endRequest() {
	c.update(func() {
		c.unanswered = max(c.unanswered-c.requestBytes, 0)
		c.wake() // net/http may have answered a request by itself, from bytes that it had read before
		if c.authenticated.Swap(false) {
			c.unanswered = 0
			c.trust()
		}
		c.worn = c.unanswered > maxUnaccounted
		c.requestBytes, c.downloading, c.idle, c.used = 0, false, true, 0
	})
}
