package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/imserver/imserver/timeline/problem"
)

// paceBytes is how much of a body must move within Timing.SlowHTTP. A limit on the whole would cut
// off a large upload, and one on silence would let a client hold on with a byte at a time.
const paceBytes = 32 << 10

// pace holds a request's body and its response to a least speed. Setting a deadline fails only on a
// connection that is already closed, so those errors are dropped here.
func pace(w http.ResponseWriter, r *http.Request, timeout time.Duration) (*pacedResponse, *http.Request) {
	deadlines := http.NewResponseController(w)
	if r.ContentLength != 0 {
		_ = deadlines.SetReadDeadline(time.Now().Add(timeout)) // net/http drains a body that no handler reads
		r = r.WithContext(r.Context())                         // and must still find its own there
		r.Body = &pacedBody{ReadCloser: r.Body, deadlines: deadlines, timeout: timeout}
	}
	return &pacedResponse{ResponseWriter: w, deadlines: deadlines, timeout: timeout}, r
}

type pacedBody struct {
	io.ReadCloser
	deadlines *http.ResponseController
	timeout   time.Duration

	got    int           // bytes since the deadline was last renewed
	waited time.Duration // for those bytes; the handler's own time between reads does not count
	err    error
}

func (b *pacedBody) Read(p []byte) (n int, _ error) {
	if b.err != nil {
		return 0, b.err // a deadline after the body's end would cancel a long poll
	}
	start := time.Now()
	_ = b.deadlines.SetReadDeadline(start.Add(b.timeout - b.waited))
	n, b.err = b.ReadCloser.Read(p)
	b.got, b.waited = b.got+n, b.waited+time.Since(start)
	if b.got >= paceBytes {
		b.got, b.waited = 0, 0
	}
	if errors.Is(b.err, os.ErrDeadlineExceeded) {
		b.err = problem.Invalid.Errorf("the body came too slowly: each %d KiB must arrive within %s", paceBytes>>10, b.timeout)
	}
	return n, b.err
}

// pacedResponse also notes whether it is too late to send an error.
type pacedResponse struct {
	http.ResponseWriter
	deadlines *http.ResponseController
	timeout   time.Duration
	begun     bool
}

func (w *pacedResponse) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *pacedResponse) WriteHeader(status int) {
	w.begin()
	w.ResponseWriter.WriteHeader(status)
}

func (w *pacedResponse) begin() {
	w.begun = true
	_ = w.deadlines.SetWriteDeadline(time.Now().Add(w.timeout))
}

func (w *pacedResponse) Write(p []byte) (written int, err error) {
	for more := true; more && err == nil; more = written < len(p) {
		var n int
		w.begin()
		n, err = w.ResponseWriter.Write(p[written:min(len(p), written+paceBytes)])
		written += n
	}
	return written, err
}
