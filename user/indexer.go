package user

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// The index follows each shard's namings.
// Any node may prepare a step. It commits only if no other has since, so steps have one order.

const (
	stepUsers = 512
	// stepEntries bounds a step's changes to the directories, since one user may be in a hundred.
	stepEntries = 2048
	// stepSlots is how many slots a step reads while the directories are rebuilt.
	stepSlots = 64
	// indexEvery is lazy, since a search catches up for itself.
	indexEvery = 5 * time.Second
)

type indexProgress struct {
	Steps uint64 `json:"steps"`
	// Passed has the last naming taken from each shard.
	Passed []uint64 `json:"passed"`
	// Rules are the listingRules of the directories. They are empty for as long as nobody has been listed.
	Rules string `json:"rules,omitzero"`
	// Relisting is the last user to be listed by those rules, until all have been.
	Relisting *userPosition `json:"relisting,omitzero"`
}

type userPosition struct {
	Slot  timeline.Slot `json:"slot"`
	After string        `json:"after,omitzero"`
}

func progressKey() timeline.Key { return indexOwner.Key("progress") }

type indexStep struct {
	Namings  []account.Naming   `json:"namings"`
	To       indexProgress      `json:"to"`
	Listings map[string]listing `json:"listings,omitempty"`
	// Entries is how many the Listings may add or remove.
	Entries int `json:"entries,omitzero"`
}

type namingsThrough struct {
	Shard int    `json:"shard"`
	Seq   uint64 `json:"seq"`
}

type indexer struct {
	db    *timeline.DB
	reach reach.Rules
	// working is held while this node takes steps, so that searches do not all prepare the same one.
	working *semaphore.Weighted
	apply   *timeline.Command[indexStep, bool]
	trim    *timeline.Command[namingsThrough, api.Empty]
}

func newIndexer(db *timeline.DB, rules reach.Rules) *indexer {
	return &indexer{
		db: db, reach: rules, working: semaphore.NewWeighted(1),
		apply: timeline.Define(db, "user.index", func(step *indexStep) timeline.Plan {
			return timeline.Plan{Slot: indexOwner.Slot(), Lane: timeline.Bulk, Weight: max(len(step.Namings), step.Entries/4), Frees: true} // an erasure waits for it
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
	current, err := timeline.Read(ctx, x.db, func(v *timeline.View) (bool, error) { return x.isCurrent(v, x.progress(v)), nil })
	if err != nil || current {
		return err
	}
	if err := x.working.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.working.Release(1)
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

// hasOtherRules reports whether the directories must be rebuilt, as after a change of folding or of --privacy.
func (x *indexer) hasOtherRules(at indexProgress) bool {
	return at.Rules != listingRules(x.reach) && (at.Rules != "" || isDiscoverable(x.reach, account.Account{}))
}

func (x *indexer) isCurrent(s timeline.Source, at indexProgress) bool {
	return at.isComplete(s) && at.Relisting == nil && !x.hasOtherRules(at)
}

// prepare returns the next step, or nil if there is none, and whether it is the last.
func (x *indexer) prepare(s timeline.Source) (_ *indexStep, last bool) {
	step := &indexStep{To: x.progress(s), Listings: map[string]listing{}}
	to := &step.To
	if x.isCurrent(s, *to) {
		return nil, true
	}
	to.Steps++
	if x.hasOtherRules(*to) {
		to.Rules, to.Relisting = listingRules(x.reach), &userPosition{}
	}
	// After a change of sharding a user's namings may be in two logs, and the earlier must come first.
	if since := x.db.Sharding().Since; since == 0 || !x.addNamings(s, step, since) {
		x.addNamings(s, step, math.MaxUint64)
	}
	if to.Relisting != nil && to.isComplete(s) {
		x.relist(s, step)
	}
	return step, x.isCurrent(s, *to)
}

// list adds a user's listing to a step. That costs nothing where nobody has ever been listed.
func (x *indexer) list(s timeline.Source, step *indexStep, user string, l listing) {
	if l.size() > 0 {
		step.To.Rules = listingRules(x.reach)
	}
	if step.To.Rules != "" {
		step.Listings[user], step.Entries = l, step.Entries+l.size()+storedListing(s, user).size()
	}
}

// relist goes on through all users, and lists each by the present rules.
func (x *indexer) relist(s timeline.Source, step *indexStep) {
	at := step.To.Relisting
	for end := min(at.Slot+stepSlots, timeline.Slots); at.Slot < end; *at = (userPosition{Slot: at.Slot + 1}) {
		rows := s.Scan(account.Directory(at.Slot).Prefix("", stepUsers+1).After(at.After))
		var keys []timeline.Key
		for _, row := range rows {
			keys = append(keys, account.Key(row.Row), listingKey(row.Row))
		}
		s.Prefetch(keys...)
		for _, row := range rows {
			if len(step.Listings) >= stepUsers || step.Entries >= stepEntries {
				return
			}
			a, _ := account.Get(s, row.Row)
			x.list(s, step, row.Row, listingOf(x.reach, row.Row, a))
			at.After = row.Row
		}
	}
	if at.Slot == timeline.Slots {
		step.To.Relisting = nil
	}
}

// addNamings takes those with IDs below a bound, and reports whether there were any.
func (x *indexer) addNamings(s timeline.Source, step *indexStep, bound timeline.ID) bool {
	for shard, passed := range step.To.Passed {
		namings, covered := account.Namings(shard).EventsAfter(s, passed, uint64(stepUsers-len(step.Namings)))
		step.To.Passed[shard] = covered.Last
		if step.To.Rules != "" {
			var keys []timeline.Key
			for _, e := range namings {
				keys = append(keys, listingKey(e.Value.User))
			}
			s.Prefetch(keys...)
		}
		for _, e := range namings {
			if e.ID >= bound || step.Entries >= stepEntries {
				step.To.Passed[shard] = e.Seq - 1
				break
			}
			step.Namings = append(step.Namings, e.Value)
			if n := e.Value; n.Gone {
				x.list(s, step, n.User, listing{})
			} else if n.User != "" {
				x.list(s, step, n.User, listingOf(x.reach, n.User, n.Account(s)))
			}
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
	putListings(tx, step.Listings)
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

// Rules returns what imserver check knows of the index: once it has caught up, it has every user, and its
// directories agree with the accounts.
func (p *Profiles) Rules() check.Rules {
	return check.Rules{Refilled: []string{"namings"}, Reconcile: p.index.reconcile}
}

func (x *indexer) reconcile(s timeline.Source, key timeline.Key, value []byte) (found []check.Finding) {
	user, isUser := account.UserOf(key.Partition.Owner())
	isAccount := isUser && key == account.Key(user)
	listed, isListing := strings.CutPrefix(string(key.Partition), string(listingKey("").Partition))
	node, isNode := strings.CutPrefix(string(key.Partition), string(nodeOf("")))
	isScope := isNode && key.Row == sizeRow && strings.HasPrefix(node, scopeSection) && isRoot(node)
	if !isAccount && !isListing && !isScope || !timeline.Rebuilt(s) {
		return nil
	}
	switch at := x.progress(s); {
	case !at.isComplete(s):
		return nil
	case isScope:
		return checkTeam(s, node[len(scopeRoot("")):])
	case !x.isCurrent(s, at): // only a server with the same rules can say what a listing should be
	case isAccount:
		found = checkListing(s, x.reach, user)
	case s.Get(account.Key(listed)) == nil:
		return checkListing(s, x.reach, listed)
	}
	if !isAccount {
		return nil
	}
	if missing := missingEntries(s, entriesOf(user, timeline.DecodeJSON[account.Account](s, value).Name)); len(missing) > 0 {
		found = append(found, check.Found(indexOwner, func(tx *timeline.Tx) { addEntries(tx, missing) }, "the index of users lacks %q", user)...)
	}
	return found
}
