package api

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/imserver/imserver/internal/problem"
)

// A streamed body may take as long as it needs, while each StreamStep bytes come within StreamPatience.
const (
	StreamStep     = 32 << 10
	StreamPatience = 30 * time.Second
)

// Upload returns the body of a Raw route, bounded in size and against a sender that stalls. Its errors
// are fit for the client; what names the body in them, as in "a file".
func Upload(w http.ResponseWriter, r *http.Request, what string, limit int64) (io.Reader, error) {
	u := &upload{body: r.Body, control: http.NewResponseController(w), what: what, limit: limit}
	if r.ContentLength > limit {
		return nil, u.tooLarge()
	}
	return u, nil
}

type upload struct {
	body    io.Reader
	control *http.ResponseController
	what    string
	limit   int64

	read, renewAt int64
	err           error
}

func (u *upload) tooLarge() error {
	return problem.TooLarge.Errorf("%s may be at most %d MiB", u.what, u.limit>>20)
}

// Read ignores a failure to set a deadline, which happens only on a connection that is already closed.
func (u *upload) Read(p []byte) (n int, err error) {
	if u.err != nil {
		return 0, u.err
	}
	if u.read >= u.renewAt {
		u.renewAt = u.read + StreamStep
		_ = u.control.SetReadDeadline(time.Now().Add(StreamPatience))
	}
	n, u.err = u.body.Read(p)
	switch u.read += int64(n); {
	case u.read > u.limit:
		n, u.err = 0, u.tooLarge()
	case errors.Is(u.err, io.EOF):
		_ = u.control.SetReadDeadline(time.Time{}) // or it would cancel the request's context
	case u.err != nil:
		u.err = problem.Invalid.Errorf("%s must arrive whole, and no slower than %d KiB in %s", u.what, StreamStep>>10, StreamPatience)
	}
	return n, u.err
}
