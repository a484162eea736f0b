package search

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/search/words"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
)

const (
	changesPerStep = 2048
	// trimEvery is how many changes are dropped from the log at a time.
	trimEvery = 1024
	// gatherTime lets changes pile up, since a batch costs far more than a document in it.
	gatherTime = 250 * time.Millisecond
	// retryTime is the first wait after a failure.
	retryTime = time.Second
	// pollsPerSecond bounds what all the quiet shards together ask of the engine.
	pollsPerSecond = 16
)

var errStale = errors.New("the index does not follow from this store")

// checkpoint says what a part of the index holds: all that a build found, and the log up to a position.
type checkpoint struct {
	wordsVersion uint64
	build        timeline.ID
	at           timeline.Position
}

// follower applies one shard's log to its part of the index, for one term. It cannot be a timeline.Consumer,
// since its checkpoint is in the index.
type follower struct {
	*Service
	shard
	term *timeline.Term
	bell bus.Bell
	// logged is the last change that is wholly committed. The log's head may show before its message does.
	logged atomic.Uint64

	mu      sync.Mutex
	applied uint64
	state   Status // without its Backlog, which status works out
}

// follow is called before a term's first command. It returns the work to do until the term ends.
func (s *Service) follow(term *timeline.Term) func(context.Context) {
	f := &follower{Service: s, shard: s.possible[term.Shard], term: term, bell: bus.NewBell()}
	s.followers[term.Shard].Store(f)
	return func(ctx context.Context) {
		defer s.followers[term.Shard].CompareAndSwap(f, nil)
		for f.findEnd(ctx) != nil {
			if !clock.Sleep(ctx, gatherTime) {
				return
			}
		}
		f.run(ctx)
	}
}

func (f *follower) findEnd(ctx context.Context) error {
	return f.term.Do(ctx, f.plan(), func(tx *timeline.Tx) error {
		head := f.log.Head(tx)
		tx.After(func() { f.grew(head.Seq) })
		f.note(func() { f.applied = head.Floor })
		return nil
	})
}

// grew is called by the shard's writer alone.
func (f *follower) grew(seq uint64) {
	f.logged.Store(seq)
	f.writes.Add(1)
	f.bell.Ring()
}

func (f *follower) note(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *follower) status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	status := f.state
	status.Backlog = max(f.logged.Load(), f.applied) - f.applied
	return status
}

// idleTime is how soon a quiet shard notices that its part is gone, or its engine back.
func idleTime(shards int) time.Duration {
	return max(retryTime, time.Duration(shards)*time.Second/pollsPerSecond)
}

func (f *follower) run(ctx context.Context) {
	for retry := retryTime; ctx.Err() == nil; {
		pace := f.startPace()
		more, err := f.step(ctx)
		switch {
		case errors.Is(err, errStale):
			err = f.rebuild(ctx)
		case err != nil:
		case more:
			pace.yield(ctx)
		default:
			f.awaitChanges(ctx)
		}
		if err == nil {
			retry = retryTime
		} else if ctx.Err() == nil {
			f.fail(err)
			clock.Sleep(ctx, retry)
			retry = min(2*retry, idleTime(f.db.Shards()))
		}
	}
}

func (f *follower) awaitChanges(ctx context.Context) {
	clock.Sleep(ctx, gatherTime)
	select {
	case <-f.bell:
	case <-time.After(idleTime(f.db.Shards())):
	case <-ctx.Done():
	}
}

func (f *follower) fail(err error) {
	if f.status().Error == "" {
		f.options.DB.Log().Warn("the search index is not being kept up", zap.Int("shard", f.number), zap.Error(err))
	}
	f.note(func() { f.state.Error = err.Error() })
}

// step applies some changes, from wherever the part says that it is.
func (f *follower) step(ctx context.Context) (more bool, _ error) {
	stored, err := f.options.Index.Checkpoint(ctx, f.number)
	if err != nil {
		return false, err
	}
	from, logged := codec.Decode[checkpoint](stored), f.logged.Load()
	next, err := timeline.Read(ctx, f.options.DB, func(v *timeline.View) (changes, error) { return f.changesAfter(v, from, logged) })
	if err == nil && len(next.subjects) > 0 {
		err = f.apply(ctx, next)
	}
	if err != nil {
		return false, err
	}
	applied := next.end.at.Seq
	f.note(func() { f.applied, f.state = applied, Status{Ready: 1} })
	if next.needsTrim {
		plan := f.plan()
		plan.Frees = true
		err = f.term.Do(ctx, plan, func(tx *timeline.Tx) error { f.log.Trim(tx, applied); return nil })
	}
	return applied < logged, err
}

// changes is a batch of the log.
type changes struct {
	subjects  []subject
	contents  []content // beside subjects
	end       checkpoint
	needsTrim bool
}

func (f *follower) changesAfter(s timeline.Source, from checkpoint, logged uint64) (changes, error) {
	s.Prefetch(f.buildKey, f.log.HeadKey())
	b := f.build(s)
	if !b.done || from.build != b.id || from.wordsVersion != words.Version || !f.log.Holds(s, from.at) {
		return changes{}, errStale
	}
	committed := timeline.Span{First: from.at.Seq + 1, Last: logged}
	events, covered := f.log.EventsAfter(s, from.at.Seq, min(committed.Len(), changesPerStep))
	next := changes{end: from, needsTrim: f.log.NeedsTrim(s, covered.Last, trimEvery)}
	if uint64(len(events)) < covered.Len() || slices.ContainsFunc(events, func(e timeline.Event[subject]) bool { return e.Empty }) {
		return changes{}, errStale
	}
	seen := map[subject]bool{}
	for _, e := range events {
		if !seen[e.Value] {
			seen[e.Value], next.subjects = true, append(next.subjects, e.Value)
		}
		next.end.at = timeline.Position{Seq: e.Seq, ID: e.ID}
	}
	next.contents = timeline.Map(s, next.subjects, func(sub subject) content { return sub.content(s) })
	return next, nil
}

func (f *follower) apply(ctx context.Context, next changes) error {
	b := batcher{follower: f, Batch: words.Batch{Version: next.end.at.Seq}}
	for i, c := range next.contents {
		d, hasWords := c.document()
		if !hasWords {
			b.Delete = append(b.Delete, next.subjects[i].key())
		} else if err := b.put(ctx, d); err != nil {
			return err
		}
	}
	return b.finish(ctx, next.end)
}
