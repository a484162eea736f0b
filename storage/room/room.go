// Package room stops uploads and imports while a disk still has room for messages.
package room

import (
	"io"
	"sync/atomic"

	"github.com/imserver/imserver/timeline/problem"
)

// checkEvery is how many bytes, of all uploads together, pass between two looks at the disks.
const checkEvery = 256 << 10

// Disk is one that uploads may fill, down to Floor bytes.
type Disk struct {
	Free  func() uint64
	Floor uint64
}

// Guard watches some disks. A nil Guard refuses nothing.
type Guard struct {
	// Disks is fixed before the first use.
	Disks []Disk

	allowance atomic.Int64 // bytes until the next look
}

// Check returns the refusal of size more bytes, if they do not fit. An unknown size is negative.
func (g *Guard) Check(size int64) error {
	if g == nil {
		return nil
	}
	for _, disk := range g.Disks {
		if disk.Free() < disk.Floor+uint64(max(size, 0)) {
			g.allowance.Store(0)
			return problem.Unavailable.Errorf("the server's disk is nearly full, and its last %d MiB are not for uploads or imports", disk.Floor>>20)
		}
	}
	return nil
}

// Reader fails once there is no room for what it reads. It is for a caller who writes those bytes to a disk at once.
func (g *Guard) Reader(r io.Reader) io.Reader {
	if g == nil {
		return r
	}
	return reader{r, g}
}

type reader struct {
	io.Reader
	guard *Guard
}

// Read looks after it has read, since the room may go while it waits for a slow client.
func (r reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.guard.allowance.Add(-int64(n)) < 0 {
		if refusal := r.guard.Check(int64(n)); refusal != nil {
			return 0, refusal
		}
		r.guard.allowance.Store(checkEvery)
	}
	return n, err
}
