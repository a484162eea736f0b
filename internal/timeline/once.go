package timeline

import (
	"crypto/sha256"
	"slices"

	"github.com/imserver/imserver/internal/codec"
	"github.com/imserver/imserver/internal/problem"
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

// Needs adds the record to the rows that a command plans to read.
func (o Once) Needs(others ...Key) []Key {
	if o == (Once{}) {
		return others
	}
	return append(slices.Clip(others), o.key)
}

// Made returns what an earlier request made, or 0. It is a conflict if that request had other content.
func (o Once) Made(s Source, content Digest) (uint64, error) {
	if o == (Once{}) {
		return 0, nil
	}
	record := codec.Reader(s.Get(o.key))
	made, first := record.Uint(), Digest(record.Uint())
	if made != 0 && first != content {
		return 0, problem.Conflict.Errorf("client_id was already used for different content")
	}
	return made, nil
}

// Remember records what this request made: a seq or an ID.
func (o Once) Remember(tx *Tx, content Digest, made uint64) {
	if o != (Once{}) {
		tx.Put(o.key, codec.New(20).Uint(made).Uint(uint64(content)))
	}
}

// Forget frees the client_id, when what it made is gone.
func (o Once) Forget(tx *Tx) {
	if o != (Once{}) {
		tx.Delete(o.key)
	}
}
