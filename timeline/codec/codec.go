// Package codec packs the small records that every message touches, where JSON would cost too much.
//
// A record is its fields in order, with no names. Reading past the end gives zero values, so an
// absent record decodes as the zero record, and a format grows by adding fields at its end.
package codec

import "encoding/binary"

// Writer appends fields to a record.
type Writer []byte

// New returns an empty record with room for size bytes.
func New(size int) Writer { return make(Writer, 0, size) }

// Uint appends a number.
func (w Writer) Uint(n uint64) Writer { return binary.AppendUvarint(w, n) }

// Bool appends a flag.
func (w Writer) Bool(b bool) Writer {
	if b {
		return append(w, 1)
	}
	return append(w, 0)
}

// Text appends a string.
func (w Writer) Text(s string) Writer { return append(w.Uint(uint64(len(s))), s...) }

// Bytes appends a byte string.
func (w Writer) Bytes(b []byte) Writer { return append(w.Uint(uint64(len(b))), b...) }

// Reader is the unread rest of a record.
type Reader []byte

// Uint takes a number.
func (r *Reader) Uint() uint64 {
	n, size := binary.Uvarint(*r)
	if size <= 0 {
		*r = nil
		return 0
	}
	*r = (*r)[size:]
	return n
}

// Bool takes a flag.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Text takes a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Bytes takes a byte string, which shares the record's memory.
func (r *Reader) Bytes() []byte {
	size := r.Uint()
	size = min(size, uint64(len(*r)))
	field := (*r)[:size:size]
	*r = (*r)[size:]
	return field
}
