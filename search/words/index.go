package words

import (
	"cmp"
	"context"
	"errors"
)

// Index is the port that a search engine implements. It has a part for each shard of the store, and may be
// used concurrently.
type Index interface {
	// Reset makes a shard's part anew, with no documents and no checkpoint.
	Reset(ctx context.Context, shard int) error
	// Drop removes a shard's part, if there is one.
	Drop(ctx context.Context, shard int) error
	// Apply changes a part that Reset has made. After an error any of the batch may be there but its checkpoint.
	Apply(ctx context.Context, shard int, b Batch) error
	// Checkpoint returns the last one that a part was given. A part that is missing or damaged has none.
	Checkpoint(ctx context.Context, shard int) ([]byte, error)
	// Find returns the newest matches of all the parts, newest first.
	Find(ctx context.Context, q Query) ([]Hit, error)
	Close() error
}

// ErrMissing is the answer of Find or Apply when a part is not there.
var ErrMissing = errors.New("a part of the index is missing")

// Batch is some changes, no two of them to one key.
type Batch struct {
	Put    []Document
	Delete []string
	// Version never falls. An engine that several nodes write to ignores a change that a higher one has overtaken.
	Version uint64
	// Checkpoint may be nil. Once it is stored, all that was applied is durable and can be found.
	Checkpoint []byte
}

// Document is what is indexed of one text. From one Reset to the next, only its Terms change.
type Document struct {
	Hit
	// Scope and Seq say who may find it.
	Scope string
	Seq   uint64
	Terms []string
}

// Hit names a document.
type Hit struct {
	// Key has no NUL.
	Key     string
	SortKey SortKey
}

// SortKey orders documents, and no two share one. Neither number is negative.
type SortKey struct{ Time, Tie int64 }

// Compare puts the older first.
func (p SortKey) Compare(other SortKey) int {
	return cmp.Or(cmp.Compare(p.Time, other.Time), cmp.Compare(p.Tie, other.Tie))
}

// Query asks for the documents that meet all of its conditions.
type Query struct {
	// Terms has at least one.
	Terms []string
	// Scopes has each scope that is asked about, with the lowest Seq to find in it.
	Scopes map[string]uint64
	// OrTerm, unless empty, also puts each document that has this term in scope, from the Seq in Scopes if there is one.
	OrTerm string
	// Since is the earliest Time, and Before is above every SortKey.
	Since  int64
	Before SortKey
	Limit  int
}
