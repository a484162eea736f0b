package timeline

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/problem"
)

// This file is for a host, which decides what this node leads and carries commands between nodes.

// SetForwarder sends every command through a forwarder, which a cluster needs. Without one, a command for a
// shard that this node does not lead is unavailable.
func (db *DB) SetForwarder(f Forwarder) { db.forwarder = f }

// Accept gives a call to its shard's writer. If this node does not lead the shard it reports false, and
// the call is still the caller's.
func (db *DB) Accept(c Call) bool {
	term := db.terms[c.Shard()].Load()
	return term != nil && term.add(c)
}

// Decode rebuilds a call that another node encoded. reply is called once, and must not block.
func (db *DB) Decode(name string, input []byte, reply func(output []byte, err error)) (Call, error) {
	receive := db.commands[name]
	if receive == nil {
		db.log.Warn("refused a command that this version does not have", zap.String("command", name))
		return nil, problem.FromNewerVersion("the command " + name)
	}
	return receive(input, reply)
}

// Leads reports whether this node has the shard's writer.
func (db *DB) Leads(shard int) bool { return db.terms[shard].Load() != nil }

// WhileLeading adds background work for each shard that this node leads. begin is called before the
// term's first command; the function that it returns then runs until its context ends with the term.
func (db *DB) WhileLeading(begin func(*Term) func(context.Context)) {
	db.whileLed = append(db.whileLed, begin)
}

// BeforeCommit adds to what runs last in each commit, for each shard that it writes to. If it fails, so does the writer.
func (db *DB) BeforeCommit(closing func(*Tx) error) { db.closings = append(db.closings, closing) }

// Do runs a function as a command, and fails unless this node leads the plan's slot. It is for offline
// tools, which lead every shard.
func (db *DB) Do(ctx context.Context, plan Plan, run func(*Tx) error) error {
	term := db.terms[plan.Slot.Shard(db.Shards())].Load()
	if term == nil {
		return errNoWriter
	}
	return term.do(ctx, &localTask{planned: plan, body: run})
}

// Lead claims a shard, calls ready once it accepts calls, and writes for it. When ctx ends it finishes
// the calls that it accepted and returns nil. After a commit that was fenced or has an unknown outcome
// it fails them and returns the cause. One node must not lead a shard twice at once.
func (db *DB) Lead(ctx context.Context, shard int, ready func()) error {
	sharding := db.Sharding()
	journal, err := db.store.Claim(ctx, shard)
	if err != nil {
		return fmt.Errorf("claim shard %d: %w", shard, err)
	}
	incarnation, err := db.CheckIncarnation(ctx)
	if err != nil {
		return fmt.Errorf("claim shard %d: %w", shard, err)
	}
	newest, clockState, err := readNewest(ctx, db.store, sharding)
	if err != nil {
		return fmt.Errorf("read shard %d: %w", shard, err)
	}
	db.learnTime(newest, clockState)
	w, letGo, err := db.writerFor(ctx, shard, journal)
	if err != nil {
		return fmt.Errorf("claim shard %d: %w", shard, err)
	}
	defer letGo()
	term := &Term{Shard: shard, Sharding: sharding, incarnation: incarnation, writer: w}
	if err := db.serveTerm(ctx, term, max(newest, ID(db.newestID.Load())), ready); err != nil {
		return fmt.Errorf("write shard %d: %w", shard, err)
	}
	return nil
}

func (db *DB) serveTerm(ctx context.Context, term *Term, newest ID, ready func()) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, end := context.WithCancel(ctx)
	defer end()
	var works []func(context.Context)
	for _, begin := range db.whileLed {
		works = append(works, begin(term))
	}
	w := term.writer
	_ = w.between(func() { w.begin(term, newest) }) // a writer that has failed says so below
	for _, work := range works {
		background.Go(func() { work(ctx) })
	}
	background.Go(func() { recordTimeDaily(ctx, term) })
	db.terms[term.Shard].Store(term)
	defer db.terms[term.Shard].Store(nil)
	db.hub.Interrupt() // the last writer may have committed without publishing
	ready()
	select {
	case <-ctx.Done():
	case <-w.ended:
	}
	term.close()
	return w.between(func() { w.end(term) })
}

// LeadAll leads every shard, as a node with no peers does, and returns once all accept calls.
// A writer that fails is replaced. stop ends them all and waits.
func (db *DB) LeadAll(ctx context.Context) (stop func(), err error) {
	leading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var leaders sync.WaitGroup
	stop = func() { cancel(); leaders.Wait() }
	for shard := range db.Shards() {
		ready, damaged := bus.NewBell(), make(chan error, 1)
		leaders.Go(func() {
			for leading.Err() == nil {
				err := db.Lead(leading, shard, ready.Ring)
				if errors.Is(err, ErrDamaged) && len(damaged) == 0 {
					damaged <- err
				}
				if err != nil && leading.Err() == nil {
					db.log.Error("replacing a writer", zap.Error(err))
					clock.Sleep(leading, 50*time.Millisecond)
				}
			}
		})
		select {
		case <-ready:
		case err := <-damaged:
			stop()
			return nil, err
		case <-ctx.Done():
			stop()
			return nil, ctx.Err()
		}
	}
	return stop, nil
}
