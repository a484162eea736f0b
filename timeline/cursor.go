package timeline

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// A cursor is a version byte, a position, and a checksum that binds both to one list of one user.
// It needs no secret, since permission is checked on every read.
const (
	cursorVersion = 1
	checksumSize  = 8
)

// CursorList names a list and whoever reads it, such as "sync\x00alice".
type CursorList string

// Cursor wraps a position in the list.
func (l CursorList) Cursor(position []byte) string { return string(l.AppendCursor(nil, position)) }

// AppendCursor is Cursor into a buffer.
func (l CursorList) AppendCursor(dst, position []byte) []byte {
	raw := append(append(make([]byte, 0, 64), cursorVersion), position...)
	return base64.RawURLEncoding.AppendEncode(dst, binary.BigEndian.AppendUint64(raw, l.checksum(raw)))
}

// Position unwraps a cursor. No cursor gives no position.
func (l CursorList) Position(cursor string) (codec.Reader, error) {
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

func (l CursorList) checksum(raw []byte) uint64 {
	var digest xxhash.Digest
	digest.ResetWithSeed(xxhash.Sum64String(string(l)))
	_, _ = digest.Write(raw) // a hash cannot fail
	return digest.Sum64()
}

// Position is a place in a timeline: at the event of this Seq. The event's ID says which history the
// position came from, so it stays good across a move between stores but not across a restore that lost it.
type Position struct {
	Seq uint64
	ID  ID
}

// Holds reports whether the timeline, at this head, still has all that follows a position in its history.
func (t RawTimeline) Holds(s Source, head Head, p Position) bool {
	switch {
	case p.Seq < head.Floor || p.Seq > head.Seq:
		return false
	case p.Seq == head.Floor:
		return p.ID == head.FloorID
	case p.Seq == head.Seq:
		return p.ID == head.ID
	}
	return p.ID == t.Event(s, p.Seq).ID
}
