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

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/anonymous"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

const shutdownTimeout = 15 * time.Second

// Settings say where to listen. The two files are PEM, and turn on HTTPS.
type Settings struct {
	// AdminListen, if set, serves everything, and leaves Listen to serve only users.
	Listen, AdminListen string
	TLSCert, TLSKey     string
}

// Listener is an open port, and the admin's if that is another.
type Listener struct {
	net.Listener
	// URL is such as http://127.0.0.1:8080. AdminURL is the same unless the admin has a port of their own.
	URL, AdminURL string

	admin       net.Listener // nil if there is one port
	certificate *certificate // nil without TLS
	log         *zap.Logger  // set by Serve
}

// Listen opens the ports. The caller goes on to Serve.
func Listen(s Settings) (_ *Listener, err error) {
	l := &Listener{}
	if s.TLSCert != "" || s.TLSKey != "" {
		l.certificate = &certificate{certFile: s.TLSCert, keyFile: s.TLSKey}
		if _, _, err := l.certificate.load(); err != nil {
			return nil, err
		}
	}
	if l.Listener, l.URL, err = l.open(s.Listen); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if l.AdminURL = l.URL; s.AdminListen == "" {
		return l, nil
	}
	if l.admin, l.AdminURL, err = l.open(s.AdminListen); err != nil {
		return nil, errors.Join(fmt.Errorf("--admin-listen: %w", err), l.Close())
	}
	return l, nil
}

func (l *Listener) open(address string) (_ net.Listener, url string, _ error) {
	port, err := net.Listen("tcp", address)
	if err != nil {
		return nil, "", err
	}
	if l.certificate == nil {
		return port, "http://" + port.Addr().String(), nil
	}
	return port, "https://" + port.Addr().String(), nil
}

// secure adds TLS to a port, if there is a certificate.
func (l *Listener) secure(port net.Listener) net.Listener {
	if l.certificate == nil {
		return port
	}
	present := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return l.ReloadCertificate(), nil }
	return tls.NewListener(port, &tls.Config{GetCertificate: present, MinVersion: tls.VersionTLS12})
}

// ReloadCertificate reads the certificate's files, as each handshake does, and logs any change. It returns the
// certificate in use, which without TLS is nil. It is called after Serve.
func (l *Listener) ReloadCertificate() *tls.Certificate {
	if l.certificate == nil {
		return nil
	}
	current, changed, err := l.certificate.load()
	if changed && err != nil {
		l.log.Error("the TLS certificate's files have changed and cannot be used, so the former one stays", zap.Error(err))
	} else if changed {
		l.log.Info("the TLS certificate was reloaded", zap.Time("expires", current.Leaf.NotAfter))
	}
	return current
}

// baseContext keeps the admin's routes off the users' port, if there are two.
func (l *Listener) baseContext(port net.Listener) context.Context {
	if l.admin == nil || port.Addr() == l.admin.Addr() {
		return context.Background()
	}
	return gateway.WithoutAdmin(context.Background())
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
	l.log = log
	front := &starting{started: make(chan struct{})}
	web := &http.Server{
		Handler: front, ErrorLog: zap.NewStdLog(log), BaseContext: l.baseContext,
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
	}
	anonymous.Watch(web)
	budget := anonymous.NewBudget(log)
	var running sync.WaitGroup
	for _, port := range []net.Listener{l.Listener, l.admin} {
		if port == nil {
			continue
		}
		running.Go(func() {
			if err := web.Serve(l.secure(budget.Listen(port))); !errors.Is(err, http.ErrServerClosed) {
				log.Error("stopped listening", zap.Error(err))
			}
		})
	}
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
