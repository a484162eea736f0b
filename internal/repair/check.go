// Package repair holds a stopped deployment's data against what must be true of it, and mends it.
// It knows only timelines; each feature brings the rules of its own layout.
package repair

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/internal/audit"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/check"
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

// Data is what is checked. Its DB leads every shard, and nothing else writes.
type Data struct {
	Store timeline.Store
	DB    *timeline.DB
	// Archive finds what is wrong with the cold tier, without which Store cannot be read whole.
	Archive  func(context.Context) ([]check.Finding, error)
	Features []check.Rules
}

// Report is what a check came to.
type Report struct {
	Rows         int
	Mended, Left []check.Finding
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
	if err := r.mendAll(ctx, r.Archive); err != nil || len(r.Left) > 0 {
		return r.Report, err
	}
	if err := r.mendAll(ctx, r.checkFacts); err != nil || len(r.Left) > 0 {
		return r.Report, err
	}
	r.Reconciled = true
	err := r.mendAll(ctx, r.checkDerived)
	return r.Report, err
}

// mendAll mends what a pass finds, and looks again: a fault counts as mended only once it is not found.
func (r *run) mendAll(ctx context.Context, pass func(context.Context) ([]check.Finding, error)) error {
	var tried []check.Finding
	for passes := 1; ; passes++ {
		found, err := pass(ctx)
		if err != nil {
			return err
		}
		slices.SortFunc(found, compareFindings)
		r.Left = slices.CompactFunc(found, func(a, b check.Finding) bool { return a.What == b.What })
		mendable := slices.DeleteFunc(slices.Clone(r.Left), func(f check.Finding) bool { return !r.Repair || f.Mend == nil || f.Lossy && !r.AcceptLoss })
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

func compareFindings(a, b check.Finding) int { return strings.Compare(a.What, b.What) }

// mend makes lossy mends only once no lossless one is left, since that may bring the data back.
func (r *run) mend(ctx context.Context, findings []check.Finding) error {
	anyLossless := slices.ContainsFunc(findings, func(f check.Finding) bool { return !f.Lossy })
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(menders)
	for _, f := range findings {
		if !f.Lossy || !anyLossless {
			all.Go(func() error {
				return r.DB.Do(ctx, timeline.Plan{Slot: f.Slot}, func(tx *timeline.Tx) error { f.Mend(tx); return nil })
			})
		}
	}
	return all.Wait()
}

func (r *run) checkFacts(ctx context.Context) ([]check.Finding, error) {
	lines := timelines{patches: map[string]check.Patch{}, gaps: map[string]func(timeline.Source, timeline.Owner) timeline.Spans{}, logged: map[timeline.Key][]byte{}}
	for _, rules := range r.Features {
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
	rules := []check.Rules{{Reconcile: lines.examine}}
	if len(lines.logged) == 0 { // or a queue whose head is about to come back would look empty
		rules = append(rules, check.Rules{Reconcile: checkQueues})
	}
	found, err := r.walk(ctx, rules)
	return append(found, lines.restorable()...), err
}

// checkQueues finds targets that would skip deliveries, which must be mended before anything is delivered.
func checkQueues(s timeline.Source, key timeline.Key, value []byte) []check.Finding {
	fault, mend := timeline.Overrun(s, key, value)
	if mend == nil {
		return nil
	}
	return check.Found(key.Partition.Owner(), mend, "%s", fault)
}

func (r *run) checkDerived(ctx context.Context) ([]check.Finding, error) {
	if err := r.DB.Drain(ctx); err != nil { // the deliveries that were waiting when the server stopped
		return nil, err
	}
	return r.walk(ctx, r.Features)
}

// walk shows every row to the rules. Rows that lie together share a view, since they read the same facts.
func (r *run) walk(ctx context.Context, rules []check.Rules) (found []check.Finding, _ error) {
	var mu sync.Mutex
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(readers)
	examine := func(rows []timeline.Write) {
		all.Go(func() error {
			some, err := timeline.Read(ctx, r.Store, func(v *timeline.View) ([]check.Finding, error) { return apply(v, rules, rows), nil })
			mu.Lock()
			defer mu.Unlock()
			found = append(found, some...)
			return err
		})
	}
	var rows []timeline.Write
	r.Rows = 0
	walkErr := r.Store.Walk(ctx, "", func(key timeline.Key, value []byte) error {
		r.Rows++
		rows = append(rows, timeline.Write{Key: key, Value: value})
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

func apply(s timeline.Source, rules []check.Rules, rows []timeline.Write) (found []check.Finding) {
	for _, row := range rows {
		for _, feature := range rules {
			if feature.Reconcile != nil {
				found = append(found, feature.Reconcile(s, row.Key, row.Value)...)
			}
		}
	}
	return found
}
