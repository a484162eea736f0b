package timeline

import (
	"crypto/sha256"

	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

// Digest sums up a request, to tell a resend from another request under the same client_id.
// It is too short to give back what a recall erased, unless that can be guessed whole.
type Digest uint64

// DigestOf sums up the content of a request.
func DigestOf(content []byte) Digest {
	sum := sha256.Sum256(content)
	return Digest(RowID(string(sum[:8])))
}

// Once is the idempotency record of one client_id: a reference to what its first request made.
// The zero Once, of a request with no client_id, remembers nothing.
type Once struct{ key Key }

// Once returns the record of a client_id within a scope, such as the kind of thing made and its maker.
func (o Owner) Once(scope, clientID string) Once {
	if clientID == "" {
		return Once{}
	}
	return Once{Key{Partition: Partition(string(o) + "\x00!" + scope + "\x00" + clientID)}}
}

// Keys returns the rows that Do reads, for a Plan.
func (o Once) Keys() []Key {
	if o == (Once{}) {
		return nil
	}
	return []Key{o.key}
}

type onceRecord struct {
	made    uint64
	content Digest
}

// Do calls create unless an earlier request has, and returns the seq or ID of what was made then.
// It is a conflict if that request had other content.
func (o Once) Do(tx *Tx, content Digest, create func() (uint64, error)) (made uint64, duplicate bool, err error) {
	if o == (Once{}) {
		made, err = create()
		return made, false, err
	}
	switch first := codec.Decode[onceRecord](tx.Get(o.key)); {
	case first.made != 0 && first.content != content:
		return 0, false, problem.Conflict.Errorf("client_id was already used for different content")
	case first.made != 0:
		return first.made, true, nil
	}
	made, err = create()
	if err == nil {
		o.Record(tx.Put, made, content)
	}
	return made, false, err
}

// Made returns what the first request made, which is zero if there has been none, and its content.
// With Record it is Do in two steps, for a caller that decides in between. Neither is for the zero Once.
func (o Once) Made(s Source) (made uint64, content Digest) {
	first := codec.Decode[onceRecord](s.Get(o.key))
	return first.made, first.content
}

// Record stores what a request made, through Tx.Put or the like.
func (o Once) Record(put func(Key, []byte), made uint64, content Digest) {
	put(o.key, codec.Encode(onceRecord{made, content}))
}

// Forget frees the client_id, when what it made is gone.
func (o Once) Forget(tx *Tx) {
	if o != (Once{}) {
		tx.Delete(o.key)
	}
}
