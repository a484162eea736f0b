package storetest

import (
	"context"
	"errors"

	"github.com/imserver/imserver/timeline"
)

// Fault is what goes wrong with one commit.
type Fault int

// The faults of a commit.
const (
	NoFault Fault = iota
	// Lost is a commit that never lands, and reports a timeout.
	Lost
	// LandsButTimesOut is a commit that lands, and reports a timeout.
	LandsButTimesOut
	// Refused is a commit that the store turns down whole.
	Refused
)

var errTimeout = errors.New("injected timeout")

// Faulty is a store whose commits go wrong when Next says so. Writers of all shards call Next, which
// may block to hold a commit back.
type Faulty struct {
	timeline.Store
	Next func(shard int, writes []timeline.Write) Fault
}

// Claim implements timeline.Store.
func (f Faulty) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	journal, err := f.Store.Claim(ctx, shard)
	return faultyJournal{journal, f, shard}, err
}

type faultyJournal struct {
	timeline.Journal
	store Faulty
	shard int
}

func (j faultyJournal) Commit(ctx context.Context, writes []timeline.Write) error {
	switch j.store.Next(j.shard, writes) {
	case Lost:
		return errTimeout
	case LandsButTimesOut:
		return errors.Join(errTimeout, j.Journal.Commit(ctx, writes))
	case Refused:
		return timeline.ErrRefused
	default:
		return j.Journal.Commit(ctx, writes)
	}
}
