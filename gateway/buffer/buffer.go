// Package buffer lends byte slices for one frame or one response, so that an idle connection holds none.
package buffer

import (
	"bytes"
	"io"
	"sync"
)

// maxKept lets the rare large one go.
const maxKept = 64 << 10

var pool = sync.Pool{New: func() any { return new([]byte) }}

// Borrow returns an empty slice, probably with room.
func Borrow() *[]byte { return pool.Get().(*[]byte) }

// GiveBack takes a slice that nothing uses any more.
func GiveBack(b *[]byte) {
	if cap(*b) <= maxKept {
		*b = (*b)[:0]
		pool.Put(b)
	}
}

// Fill appends all that r has to b.
func Fill(b *[]byte, r io.Reader) error {
	grown := bytes.NewBuffer(*b)
	_, err := grown.ReadFrom(r)
	*b = grown.Bytes()
	return err
}
