package timeline

import (
	"context"
	"fmt"
	"iter"
	"runtime/debug"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Source is what rules read from, inside a command (Tx) or outside one (View).
//
// Its methods return no errors. After a failed read they return nothing, and whatever the command or
// the read went on to conclude is thrown away in favour of that failure.
type Source interface {
	// Get returns a row's value, or nil. The caller must not change it.
	Get(Key) []byte
	// Prefetch reads many rows at once, so that Get need not wait for each in turn.
	Prefetch(...Key)
	Scan(Range) []Row
	// Fail records a failure, such as a value that cannot be decoded.
	Fail(error)
	// Failed reports whether there has been a failure, so that nothing that was read may be kept.
	Failed() bool
}

// View reads the store for one request on one goroutine, and remembers what it has read.
type View struct {
	ctx    context.Context
	reader Reader
	seen   map[Key][]byte
	err    error
	work   int // as a Meter counts it
	// rehearsal is set while Map runs a function only to learn what it reads.
	rehearsal *rehearsal
}

// Read runs read against the store. Reads need no writer, so any node can serve them.
// A panic becomes its error: many reads run in the background, where one damaged row would end the process.
func Read[T any](ctx context.Context, reader Reader, read func(*View) (T, error)) (_ T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a read panicked: %v\n%s", cause, debug.Stack())
		}
	}()
	if cached, isCache := reader.(interface{ Begin() Reader }); isCache {
		reader = cached.Begin()
	}
	v := &View{ctx: ctx, reader: reader, seen: map[Key][]byte{}}
	result, err := read(v)
	AddWork(ctx, v.work)
	if v.err != nil {
		var none T
		return none, v.err
	}
	return result, err
}

// Get implements Source.
func (v *View) Get(key Key) []byte {
	if value, ok := v.seen[key]; ok {
		return value
	}
	v.Prefetch(key)
	return v.seen[key]
}

// Prefetch implements Source.
func (v *View) Prefetch(keys ...Key) {
	if v.rehearsal != nil {
		v.noteMissing(keys)
		return
	}
	missing := make([]Key, 0, len(keys))
	for _, key := range keys {
		if _, ok := v.seen[key]; !ok {
			v.seen[key] = nil
			missing = append(missing, key)
		}
	}
	for i, value := range v.GetAll(missing) {
		v.seen[missing[i]] = value
	}
}

// GetAll reads many rows at once and does not remember them, for rows that are needed only once.
// After a failure it returns none.
func (v *View) GetAll(keys []Key) [][]byte {
	if len(keys) == 0 || v.err != nil {
		return nil
	}
	values, err := v.reader.Get(v.ctx, keys...)
	v.Fail(err)
	for _, value := range values {
		v.work += workOf(value)
	}
	return values
}

// Failed implements Source.
func (v *View) Failed() bool { return v.err != nil }

// Scan implements Source.
func (v *View) Scan(r Range) []Row {
	if v.err != nil {
		return nil
	}
	rows, err := v.reader.Scan(v.ctx, r)
	v.Fail(err)
	v.work += scanWork(rows)
	return rows
}

// Fail implements Source.
func (v *View) Fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

// All yields every row of a range, reading its Limit at a time.
func All(s Source, r Range) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for rest, more := r, true; more; {
			rows := s.Scan(rest)
			for _, row := range rows {
				rest = rest.After(row.Row)
				if !yield(row) {
					return
				}
			}
			more = len(rows) == r.Limit
		}
	}
}

// UnknownFields keeps the fields that a later version added to a JSON record, so that rewriting it loses none.
// A record that is ever rewritten has a field of it, tagged `json:",embed"`.
type UnknownFields = jsontext.Value

// GetJSON returns the record at key, and whether there is one.
func GetJSON[T any](s Source, key Key) (T, bool) {
	value := s.Get(key)
	return DecodeJSON[T](s, value), value != nil
}

// DecodeJSON decodes a stored value. No value gives the zero record.
func DecodeJSON[T any](s Source, value []byte) (record T) {
	if len(value) > 0 && json.Unmarshal(value, &record) != nil {
		s.Fail(fmt.Errorf("a stored %T is damaged", record)) // the parser's own words could quote a user's text
	}
	return record
}

// EncodeJSON encodes a value for storing or sending.
func EncodeJSON(s Source, record any) []byte {
	value, err := json.Marshal(record)
	s.Fail(err)
	return value
}

// PutJSON stores a record at key.
func PutJSON(tx *Tx, key Key, record any) { tx.Put(key, EncodeJSON(tx, record)) }
