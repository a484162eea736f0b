package api

import (
	"errors"
	"io"
	"net/http"

	"github.com/imserver/imserver/timeline/problem"
)

// Upload returns the body of a Raw route, bounded in size. Its errors are fit for the client; what names
// the body in them, as in "a file".
func Upload(r *http.Request, what string, limit int64) (io.Reader, error) {
	u := &upload{body: r.Body, what: what, limit: limit}
	if r.ContentLength > limit {
		return nil, u.tooLarge()
	}
	return u, nil
}

type upload struct {
	body        io.Reader
	what        string
	limit, read int64
}

func (u *upload) tooLarge() error {
	return problem.TooLarge.Errorf("%s may be at most %d MiB", u.what, u.limit>>20)
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	u.read += int64(n)
	switch {
	case u.read > u.limit:
		return 0, u.tooLarge()
	case err != nil && !errors.Is(err, io.EOF) && !problem.Invalid.Is(err):
		return n, problem.Invalid.Errorf("%s did not arrive whole", u.what)
	}
	return n, err
}
