// Package httpd puts a server on a port, as the imserver command does.
package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

const shutdownTimeout = 15 * time.Second

// Settings say where to listen. The two files are PEM, and turn on HTTPS.
type Settings struct {
	Listen          string
	TLSCert, TLSKey string
}

// Listener is an open port.
type Listener struct {
	net.Listener
	// URL is such as http://127.0.0.1:8080.
	URL string
}

// Listen opens the port. The caller goes on to Serve.
func Listen(s Settings) (*Listener, error) {
	listener, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if s.TLSCert == "" && s.TLSKey == "" {
		return &Listener{listener, "http://" + listener.Addr().String()}, nil
	}
	certificate, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--tls-cert and --tls-key: %w", err), listener.Close())
	}
	secure := tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
	return &Listener{secure, "https://" + listener.Addr().String()}, nil
}

// Server is an imserver.Server.
type Server interface {
	http.Handler
	Drain(context.Context)
	Close() error
}

// Serve answers probes while start runs, and then serves until stop, which lets the requests in flight
// finish and closes the server. If start fails, Serve closes the port.
func (l *Listener) Serve(start func() (Server, error), log *zap.Logger) (stop func() error, _ error) {
	front := &starting{started: make(chan struct{})}
	web := &http.Server{
		Handler: front, ErrorLog: zap.NewStdLog(log),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := web.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			log.Error("stopped listening", zap.Error(err))
		}
	})
	server, err := start()
	if err != nil {
		defer running.Wait()
		return nil, errors.Join(err, web.Close())
	}
	front.server = server
	close(front.started)
	return sync.OnceValue(func() error {
		defer running.Wait()
		server.Drain(context.Background())
		portClosed := make(chan struct{})
		web.RegisterOnShutdown(func() { close(portClosed) })
		running.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), shutdownTimeout)
			defer cancel()
			_ = web.Shutdown(ctx) // whatever outlasts the timeout is cut off next
			_ = web.Close()
		})
		<-portClosed
		return server.Close()
	}), nil
}

// startTimeout is how long a request waits for a server that is starting.
const startTimeout = 10 * time.Second

// starting stands in for a server until that has started. A start can take long, as when it waits for the
// nodes of an earlier format to stop, and the process must then count as alive but not ready.
type starting struct {
	started chan struct{}
	server  http.Handler // set before started is closed
}

func (s *starting) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.await(r) {
		s.server.ServeHTTP(w, r)
		return
	}
	status, answer := http.StatusOK, map[string]any{}
	if r.URL.Path != "/healthz" {
		status, answer["error"] = http.StatusServiceUnavailable, problem.From(problem.Unavailable.Errorf("the server is starting; its log says what it waits for"))
	}
	_ = api.Respond(w, status, answer) // these always encode
}

// await reports whether the server has started. Only probes do not wait for that.
func (s *starting) await(r *http.Request) bool {
	select {
	case <-s.started:
		return true
	default:
	}
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return false
	}
	select {
	case <-s.started:
		return true
	case <-r.Context().Done():
	case <-time.After(startTimeout):
	}
	return false
}
