package timeline

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
)

// A cursor is a version byte, a position, and a checksum that binds both to one list of one user.
// It needs no secret, since permission is checked on every read.
const (
	cursorVersion = 1
	checksumSize  = 8
)

// List names a list and whoever reads it, such as "sync\x00alice".
type List string

// Cursor wraps a position in the list.
func (l List) Cursor(position []byte) string { return string(l.AppendCursor(nil, position)) }

// AppendCursor is Cursor into a buffer.
func (l List) AppendCursor(dst, position []byte) []byte {
	raw := append(append(make([]byte, 0, 64), cursorVersion), position...)
	return base64.RawURLEncoding.AppendEncode(dst, binary.BigEndian.AppendUint64(raw, l.checksum(raw)))
}

// Position unwraps a cursor. No cursor gives no position.
func (l List) Position(cursor string) (codec.Reader, error) {
	if cursor == "" {
		return nil, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	end := len(raw) - checksumSize
	if err != nil || end < 1 || raw[0] != cursorVersion || binary.BigEndian.Uint64(raw[end:]) != l.checksum(raw[:end]) {
		return nil, problem.Invalid.Errorf("cursor is not one that this list gave to this user")
	}
	return raw[1:end], nil
}

func (l List) checksum(raw []byte) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(xxhash.Sum64String(string(l)))
	_, _ = digest.Write(raw) // a hash cannot fail
	return digest.Sum64()
}

// Mark is a place in a timeline: just after the event at Seq. The event's ID says which history the
// mark came from, so it stays good across a move between stores but not across a restore that lost it.
type Mark struct {
	Seq uint64
	ID  ID
}

// Append adds the mark to a cursor's position.
func (m Mark) Append(w codec.Writer) codec.Writer { return w.Uint(m.Seq).Uint(uint64(m.ID)) }

// ReadMark takes a mark from a cursor's position.
func ReadMark(r *codec.Reader) Mark { return Mark{r.Uint(), ID(r.Uint())} }

// Holds reports whether the timeline, at this head, still has all that follows the mark in its history.
func (t Timeline) Holds(s Source, head Head, m Mark) bool {
	switch {
	case m.Seq < head.Floor || m.Seq > head.Seq:
		return false
	case m.Seq == head.Floor:
		return m.ID == head.FloorID
	case m.Seq == head.Seq:
		return m.ID == head.ID
	}
	return m.ID == t.Event(s, m.Seq).ID
}
