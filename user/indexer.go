package user

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
)

// The index follows each shard's namings.
// Any node may prepare a step. It commits only if no other has since, so steps have one order.

const (
	stepUsers = 512
	// indexEvery is lazy, since a search catches up for itself.
	indexEvery = 5 * time.Second
)

type indexProgress struct {
	Steps uint64 `json:"steps"`
	// Passed has the last naming taken from each shard.
	Passed []uint64 `json:"passed"`
}

func progressKey() timeline.Key { return indexOwner.Key("progress") }

type indexStep struct {
	Namings []account.Naming `json:"namings"`
	To      indexProgress    `json:"to"`
}

type namingsThrough struct {
	Shard int    `json:"shard"`
	Seq   uint64 `json:"seq"`
}

type indexer struct {
	db    *timeline.DB
	apply *timeline.Command[indexStep, bool]
	trim  *timeline.Command[namingsThrough, api.Empty]
}

func newIndexer(db *timeline.DB) *indexer {
	return &indexer{
		db: db,
		apply: timeline.Define(db, "user.index", func(step *indexStep) timeline.Plan {
			return timeline.Plan{Slot: indexOwner.Slot(), Lane: timeline.Bulk, Weight: len(step.Namings), Frees: true} // an erasure waits for it
		}, applyStep),
		trim: timeline.Define(db, "user.index_trim", func(in *namingsThrough) timeline.Plan {
			return timeline.Plan{Slot: timeline.Slot(in.Shard), Lane: timeline.Bulk, Frees: true}
		}, func(tx *timeline.Tx, in *namingsThrough) (api.Empty, error) {
			account.Namings(in.Shard).Trim(tx, in.Seq)
			return api.Empty{}, nil
		}),
	}
}

// KeepIndex keeps the index of users up to date until ctx ends. One node at a time should run it.
func (p *Profiles) KeepIndex(ctx context.Context, log *zap.Logger) {
	for clock.Sleep(ctx, indexEvery) {
		err := p.index.catchUp(ctx)
		if err == nil {
			err = p.index.dropPassed(ctx)
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("the index of users is behind, and will try again", zap.Error(err))
		}
	}
}

// CatchUpIndex precedes a change of sharding, since the index keeps order across only one.
func (p *Profiles) CatchUpIndex(ctx context.Context) error { return p.index.catchUp(ctx) }

// catchUp returns once the index has every user that was made or renamed before the call.
func (x *indexer) catchUp(ctx context.Context) error {
	for ctx.Err() == nil {
		var last bool
		step, err := timeline.Read(ctx, x.db, func(v *timeline.View) (step *indexStep, _ error) {
			step, last = x.prepare(v)
			return step, nil
		})
		if err != nil || step == nil {
			return err
		}
		if applied, err := x.apply.Do(ctx, step); err != nil || applied && last {
			return err
		}
	}
	return ctx.Err()
}

// progress also fetches the head of each shard's namings.
func (x *indexer) progress(s timeline.Source) indexProgress {
	keys := []timeline.Key{progressKey()}
	for shard := range x.db.Sharding().Widest {
		keys = append(keys, account.Namings(shard).HeadKey())
	}
	s.Prefetch(keys...)
	at, _ := timeline.GetJSON[indexProgress](s, progressKey())
	for len(at.Passed) < x.db.Sharding().Widest {
		at.Passed = append(at.Passed, 0)
	}
	return at
}

func (at indexProgress) isComplete(s timeline.Source) bool {
	for shard, passed := range at.Passed {
		if account.Namings(shard).Head(s).Seq != passed {
			return false
		}
	}
	return true
}

// prepare returns the next step, or nil if there is none, and whether it is the last.
func (x *indexer) prepare(s timeline.Source) (_ *indexStep, last bool) {
	step := &indexStep{To: x.progress(s)}
	to := &step.To
	if to.isComplete(s) {
		return nil, true
	}
	to.Steps++
	// After a change of sharding a user's namings may be in two logs, and the earlier must come first.
	if since := x.db.Sharding().Since; since == 0 || !step.addNamings(s, since) {
		step.addNamings(s, math.MaxUint64)
	}
	return step, to.isComplete(s)
}

// addNamings takes those with IDs below a bound, and reports whether there were any.
func (step *indexStep) addNamings(s timeline.Source, bound timeline.ID) bool {
	for shard, passed := range step.To.Passed {
		namings, covered := account.Namings(shard).EventsAfter(s, passed, uint64(stepUsers-len(step.Namings)))
		step.To.Passed[shard] = covered.Last
		for _, e := range namings {
			if e.ID >= bound {
				step.To.Passed[shard] = e.Seq - 1
				break
			}
			step.Namings = append(step.Namings, e.Value)
		}
	}
	return len(step.Namings) > 0
}

func applyStep(tx *timeline.Tx, step *indexStep) (applied bool, _ error) {
	if at, _ := timeline.GetJSON[indexProgress](tx, progressKey()); at.Steps+1 != step.To.Steps {
		return false, nil
	}
	var removed []string
	added := map[string]bool{}
	for _, n := range step.Namings {
		if n.User == "" { // a repair left it empty
			continue
		}
		before, entries := entriesOf(n.User, n.Was), entriesOf(n.User, n.Name)
		switch {
		case n.New:
			before = nil
		case n.Gone:
			entries = nil
		default:
			before, entries = before[1:], entries[1:]
		}
		for _, entry := range before {
			removed = append(removed, entry)
			delete(added, entry)
		}
		for _, entry := range entries {
			added[entry] = true
		}
	}
	removeEntries(tx, removed)
	addEntries(tx, slices.Sorted(maps.Keys(added)))
	timeline.PutJSON(tx, progressKey(), step.To)
	return true, nil
}

// dropPassed frees the namings that the index has taken.
func (x *indexer) dropPassed(ctx context.Context) error {
	for {
		trims, err := timeline.Read(ctx, x.db, func(v *timeline.View) (trims []namingsThrough, _ error) {
			for shard, passed := range x.progress(v).Passed {
				if account.Namings(shard).NeedsTrim(v, passed, 1) {
					trims = append(trims, namingsThrough{shard, passed})
				}
			}
			return trims, nil
		})
		if err != nil || len(trims) == 0 {
			return err
		}
		for _, trim := range trims {
			if _, err := x.trim.Do(ctx, &trim); err != nil {
				return err
			}
		}
	}
}

// Rules returns what imserver check knows of the index: once it has caught up, it has every user.
func (p *Profiles) Rules() check.Rules {
	return check.Rules{Refilled: []string{"namings"}, Reconcile: func(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
		user, isUser := account.UserOf(key.Partition.Owner())
		if !isUser || key != account.Key(user) || !timeline.Rebuilt(s) || !p.index.progress(s).isComplete(s) {
			return nil
		}
		entries := entriesOf(user, timeline.DecodeJSON[account.Account](s, value).Name)
		missing := slices.DeleteFunc(entries, func(entry string) bool { return holdsEntry(s, entry) })
		if len(missing) == 0 {
			return nil
		}
		return check.Found(indexOwner, func(tx *timeline.Tx) { addEntries(tx, missing) }, "the index of users lacks %q", user)
	}}
}
