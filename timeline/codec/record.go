package codec

import (
	"fmt"
	"reflect"
	"sync/atomic"
	"unsafe"
)

// Rest, as a struct's last field, holds the fields that a later version added, so that rewriting the
// record keeps them.
type Rest string

// Encode packs a struct. Its declaration is the stored layout, so fields may be added only at its end.
// They may be unexported, and be booleans, uint8s, uint16s, 64-bit integers, strings, byte slices or
// structs of those. T may also be one such field alone.
func Encode[T any](record T) []byte { return EncodeWith(record, nil) }

// EncodeWith packs a struct, and puts some bytes after it.
func EncodeWith[T any](record T, tail []byte) []byte {
	return layoutOf(reflect.TypeFor[T]()).encode(unsafe.Pointer(&record), tail)
}

// Decode is the inverse of Encode. A byte slice shares the record's memory.
func Decode[T any](stored []byte) T {
	record, _ := DecodeFront[T](stored)
	return record
}

// DecodeFront is the inverse of EncodeWith.
func DecodeFront[T any](stored []byte) (record T, tail []byte) {
	if len(stored) == 0 {
		return record, nil
	}
	tail = layoutOf(reflect.TypeFor[T]()).decode(unsafe.Pointer(&record), stored)
	return record, tail
}

// field is reached by its offset: with reflect.Value, each record would cost an allocation.
type field struct {
	offset uintptr
	kind   reflect.Kind
}

const restKind = reflect.Invalid

// A layout is the fields of one type, in order.
type layout struct {
	address uintptr // of the type
	fields  []field
	next    *layout
}

// layouts is a hash table that only grows. A map would cost more than most decodings.
var layouts [1021]atomic.Pointer[layout]

func layoutOf(t reflect.Type) *layout {
	address := reflect.ValueOf(t).Pointer()
	bucket := &layouts[address%uintptr(len(layouts))]
	first := bucket.Load()
	for l := first; l != nil; l = l.next {
		if l.address == address {
			return l
		}
	}
	made := &layout{address, appendFields(nil, t, 0), first}
	bucket.Store(made) // one that a race loses is made again
	return made
}

func appendFields(fields []field, t reflect.Type, offset uintptr) []field {
	if len(fields) > 0 && fields[len(fields)-1].kind == restKind {
		panic(fmt.Sprintf("codec: a %s follows the Rest", t))
	}
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Rest]():
		return append(fields, field{offset, restKind})
	case kind == reflect.Struct:
		for f := range t.Fields() {
			fields = appendFields(fields, f.Type, offset+f.Offset)
		}
		return fields
	case kind == reflect.Int64:
		return append(fields, field{offset, reflect.Uint64})
	case kind == reflect.Bool, kind == reflect.Uint8, kind == reflect.Uint16, kind == reflect.Uint64, kind == reflect.String,
		kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return append(fields, field{offset, kind})
	}
	panic(fmt.Sprintf("codec: a record cannot hold a %s", t))
}

func (l *layout) encode(record unsafe.Pointer, tail []byte) []byte {
	var room [256]byte
	w := Writer(room[:0])
	for _, f := range l.fields {
		switch p := unsafe.Add(record, f.offset); f.kind {
		case reflect.Bool, reflect.Uint8:
			w = w.Uint(uint64(*(*uint8)(p)))
		case reflect.Uint16:
			w = w.Uint(uint64(*(*uint16)(p)))
		case reflect.Uint64:
			w = w.Uint(*(*uint64)(p))
		case reflect.String:
			w = w.Text(*(*string)(p))
		case reflect.Slice:
			w = w.Bytes(*(*[]byte)(p))
		default:
			w = append(w, *(*string)(p)...)
		}
	}
	return append(append(New(len(w)+len(tail)), w...), tail...)
}

func (l *layout) decode(record unsafe.Pointer, r Reader) (tail []byte) {
	for _, f := range l.fields {
		if len(r) == 0 {
			return nil
		}
		if r[0] == 0 && f.kind != restKind { // most fields of most records
			r = r[1:]
			continue
		}
		switch p := unsafe.Add(record, f.offset); f.kind {
		case reflect.Bool:
			*(*bool)(p) = r.Bool()
		case reflect.Uint8:
			*(*uint8)(p) = uint8(r.Uint())
		case reflect.Uint16:
			*(*uint16)(p) = uint16(r.Uint())
		case reflect.Uint64:
			*(*uint64)(p) = r.Uint()
		case reflect.String:
			*(*string)(p) = r.Text()
		case reflect.Slice:
			*(*[]byte)(p) = r.Bytes()
		default:
			*(*string)(p) = string(r)
		}
	}
	return r
}
