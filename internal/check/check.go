package check

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/internal/core"
)

const (
	rowsPerRead = 256
	readers     = 8
	menders     = 64
	// One mend may bring the next fault to light, as a new head does the holes below it.
	maxPasses = 5
)

// Options say how far a check may go, and whom it tells.
type Options struct {
	Repair bool
	// AcceptLoss lets Repair make the lossy mends too.
	AcceptLoss bool
	// AcceptClock records the present time as right, however long ago the data was last in use.
	AcceptClock bool
	// Progress is told how many rows the current pass has read.
	Progress func(rows int)
}

// Data is what is checked. Its engine leads every shard, and nothing else writes.
type Data struct {
	Store  core.Store
	Engine *core.Engine
	// Archive finds what is wrong with the cold tier, without which Store cannot be read whole. It may be nil.
	Archive func(context.Context) ([]Finding, error)
	// Queues are the dispatcher's rules, which must hold before anything is delivered.
	Queues Rules
	// Drain lands the deliveries that were waiting when the server stopped.
	Drain    func(context.Context) error
	Features []Rules
}

// Report is what a check came to.
type Report struct {
	Rows         int
	Mended, Left []Finding
	// Reconciled is false if the facts are damaged, since derived data cannot be held against them.
	Reconciled bool
}

type run struct {
	Data
	Options
	Report
	mended map[string]bool
}

// Run checks the facts first, and then what is derived from them.
func Run(ctx context.Context, data Data, o Options) (Report, error) {
	if o.Progress == nil {
		o.Progress = func(int) {}
	}
	r := &run{Data: data, Options: o, mended: map[string]bool{}}
	if r.Archive != nil {
		if err := r.settle(ctx, r.Archive); err != nil || len(r.Left) > 0 {
			return r.Report, err
		}
	}
	if err := r.settle(ctx, r.checkFacts); err != nil || len(r.Left) > 0 {
		return r.Report, err
	}
	r.Reconciled = true
	err := r.settle(ctx, r.checkDerived)
	return r.Report, err
}

// settle mends what a pass finds, and looks again: a fault counts as mended only once it is not found.
func (r *run) settle(ctx context.Context, pass func(context.Context) ([]Finding, error)) error {
	var tried []Finding
	for passes := 1; ; passes++ {
		found, err := pass(ctx)
		if err != nil {
			return err
		}
		slices.SortFunc(found, compareFindings)
		r.Left = slices.CompactFunc(found, func(a, b Finding) bool { return a.What == b.What })
		mendable := slices.DeleteFunc(slices.Clone(r.Left), func(f Finding) bool { return !r.Repair || f.Mend == nil || f.Lossy && !r.AcceptLoss })
		if len(mendable) == 0 || passes == maxPasses {
			break
		}
		if err := r.mend(ctx, mendable); err != nil {
			return err
		}
		tried = append(tried, mendable...)
	}
	for _, f := range tried {
		if _, left := slices.BinarySearchFunc(r.Left, f, compareFindings); !left && !r.mended[f.What] {
			r.mended[f.What], r.Mended = true, append(r.Mended, f)
		}
	}
	return nil
}

func compareFindings(a, b Finding) int { return strings.Compare(a.What, b.What) }

// mend puts off giving up on anything while there is still something to put back.
func (r *run) mend(ctx context.Context, findings []Finding) error {
	sound := slices.ContainsFunc(findings, func(f Finding) bool { return !f.Lossy })
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(menders)
	for _, f := range findings {
		if !f.Lossy || !sound {
			all.Go(func() error {
				return r.Engine.Do(ctx, core.Plan{Slot: f.Slot}, func(tx *core.Tx) error { f.Mend(tx); return nil })
			})
		}
	}
	return all.Wait()
}

func (r *run) checkFacts(ctx context.Context) ([]Finding, error) {
	lines := timelines{patches: map[string]Patch{}, gaps: map[string]func(core.Source, core.Owner) core.Spans{}, logged: map[core.Key][]byte{}}
	for _, rules := range append([]Rules{r.Queues}, r.Features...) {
		maps.Copy(lines.patches, rules.Patches)
		maps.Copy(lines.gaps, rules.Gaps)
		lines.refilled = append(lines.refilled, rules.Refilled...)
	}
	for shard := range r.Store.Sharding().Shards {
		missing, err := audit.Missing(ctx, r.Store, shard)
		if err != nil {
			return nil, err
		}
		maps.Copy(lines.logged, missing)
	}
	rules := []Rules{{Reconcile: lines.examine}}
	if len(lines.logged) == 0 { // or a queue whose head is about to come back would look empty
		rules = append(rules, r.Queues)
	}
	found, err := r.walk(ctx, rules)
	return append(found, lines.restorable()...), err
}

func (r *run) checkDerived(ctx context.Context) ([]Finding, error) {
	if err := r.Drain(ctx); err != nil {
		return nil, err
	}
	return r.walk(ctx, r.Features)
}

// walk shows every row to the rules. Rows that lie together share a view, since they read the same facts.
func (r *run) walk(ctx context.Context, rules []Rules) (found []Finding, _ error) {
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(readers)
	examine := func(rows []core.Write) {
		all.Go(func() error {
			some, err := core.Read(ctx, r.Store, func(v *core.View) ([]Finding, error) { return apply(v, rules, rows), nil })
			mu.Lock()
			defer mu.Unlock()
			found = append(found, some...)
			return err
		})
	}
	var rows []core.Write
	r.Rows = 0
	walkErr := r.Store.Walk(ctx, func(key core.Key, value []byte) error {
		r.Rows++
		rows = append(rows, core.Write{Key: key, Value: value})
		if len(rows) == rowsPerRead {
			examine(rows)
			r.Progress(r.Rows)
			rows = nil
		}
		return nil
	})
	examine(rows)
	if err := all.Wait(); err != nil {
		return nil, err
	}
	return found, walkErr
}

func apply(s core.Source, rules []Rules, rows []core.Write) (found []Finding) {
	for _, row := range rows {
		for _, feature := range rules {
			if feature.Reconcile != nil {
				found = append(found, feature.Reconcile(s, row.Key, row.Value)...)
			}
		}
	}
	return found
}
