package files

import (
	"context"
	"io"
	"sync"

	"github.com/imserver/imserver/timeline/problem"
)

// uploaders has an entry for each user with an upload in progress on this node.
type uploaders struct {
	mu     sync.Mutex
	byUser map[string]*uploader
}

// uploader is what one user's uploads in progress share.
type uploader struct {
	turn chan struct{} // full while one of their files is being inspected

	// These are under uploaders.mu.
	uploads  int
	received int64
}

// arrival is the body of one upload. The quota counts a file only once it is whole, so an arrival fails when
// the user's unfinished uploads alone come to more than that.
type arrival struct {
	all      *uploaders
	user     string
	uploader *uploader
	body     io.Reader
	quota    int64 // 0 for none
	received int64
}

// begin returns an arrival, which the caller must end.
func (all *uploaders) begin(user string, body io.Reader, quota int64) *arrival {
	all.mu.Lock()
	defer all.mu.Unlock()
	u := all.byUser[user]
	if u == nil {
		u = &uploader{turn: make(chan struct{}, 1)}
		all.byUser[user] = u
	}
	u.uploads++
	return &arrival{all: all, user: user, uploader: u, body: body, quota: quota}
}

func (a *arrival) end() {
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	a.uploader.received -= a.received
	if a.uploader.uploads--; a.uploader.uploads == 0 {
		delete(a.all.byUser, a.user)
	}
}

func (a *arrival) Read(p []byte) (int, error) {
	n, err := a.body.Read(p)
	if a.quota == 0 {
		return n, err
	}
	a.all.mu.Lock()
	defer a.all.mu.Unlock()
	if a.uploader.received+int64(n) > a.quota {
		a.uploader.received -= a.received // at once, so that the others may fit
		a.received = 0
		return 0, problem.TooLarge.Errorf("a user's files may come to %d bytes, and your uploads in progress have more", a.quota)
	}
	a.received += int64(n)
	a.uploader.received += int64(n)
	return n, err
}

// inTurn runs work when none of the user's other uploads is running any. So a user has one core at most, and
// one place in the queue for the memory of decoding.
func (a *arrival) inTurn(ctx context.Context, work func() error) error {
	select {
	case a.uploader.turn <- struct{}{}:
		defer func() { <-a.uploader.turn }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}
