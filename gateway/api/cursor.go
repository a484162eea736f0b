package api

import (
	"strings"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/codec"
)

// Cursors are those of one list for one reader. P is a position in the list, as codec.Encode takes it.
type Cursors[P any] struct{ list timeline.CursorList }

// CursorsOf names a list, and then whatever tells it from others of that name, such as its reader.
func CursorsOf[P any](names ...string) Cursors[P] {
	return Cursors[P]{timeline.CursorList(strings.Join(names, "\x00"))}
}

// At returns the cursor of a position.
func (c Cursors[P]) At(position P) string { return c.list.Cursor(codec.Encode(position)) }

// AppendAt is At into a buffer.
func (c Cursors[P]) AppendAt(dst []byte, position P) []byte {
	return c.list.AppendCursor(dst, codec.Encode(position))
}

// Parse is the inverse of At. No cursor gives the zero position.
func (c Cursors[P]) Parse(cursor string) (P, error) {
	position, err := c.list.Position(cursor)
	return codec.Decode[P](position), err
}
