package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// Operations times each operation by itself, over HTTP and over a socket. It then adds states of ten times the size
// to the store, and times the same kind of requests on those.
type Operations struct {
	Operations []string // patterns
	Size       int      // of each list in the small store
	Samples    int
	Seed       uint64
}

// The targets by which rows are ordered: the worst is the furthest past either.
const (
	targetMedianMS = 5
	targetRatio    = 1.3
)

// timeForEach cuts short the samples of a slow operation, such as a backup.
const timeForEach = 2 * time.Second

func (b Operations) check() error {
	return errors.Join(within("size", b.Size, 10, 5000), positive("samples", b.Samples))
}

// A timing is a row's over one transport, on the small store and on the large.
type timing struct {
	row      row
	onSocket bool
	times    [2]histogram
	refused  atomic.Int64
}

func (b Operations) run(ctx context.Context, r *runner) error {
	routes, rows, err := r.rows(ctx, b.Operations, true)
	if err != nil {
		return err
	}
	var timings []*timing
	for store, size := range []int{b.Size, 10 * b.Size} {
		everyday := sizes{func(limit int) int { return min(limit, size) }, func(r *rand.Rand, limit int) int { return 1 + r.IntN(min(limit, 20)) }}
		s, err := r.newScene(ctx, fmt.Sprint(size, "-"), b.Seed, everyday, routes, rows)
		if err != nil {
			return err
		}
		for _, row := range rows {
			if !s.available(ctx, row) || store > 0 {
				continue
			}
			if row.method != "" {
				timings = append(timings, &timing{row: row})
			}
			if row.onSocket {
				timings = append(timings, &timing{row: row, onSocket: true})
			}
		}
		err = r.phase(ctx, fmt.Sprint("lists of ", size), "requests", func(m *meter) error { return b.sample(ctx, s, timings, store, m) })
		s.socket.close()
		if err != nil {
			return err
		}
	}
	r.reportTimings(timings)
	return nil
}

// sample goes round the timings in a new order each time, so that a busy moment falls on all alike.
func (b Operations) sample(ctx context.Context, s *scene, timings []*timing, store int, m *meter) error {
	order := rand.New(rand.NewPCG(b.Seed, 0))
	spent := make([]time.Duration, len(timings))
	for range b.Samples {
		for _, i := range order.Perm(len(timings)) {
			if spent[i] > timeForEach {
				continue
			}
			t := timings[i]
			s.counted(ctx, t.row, &t.refused, s.try(ctx, t.row, t.onSocket, func(send call) ([]byte, error) {
				if err := s.awaitDeliveries(ctx); err != nil {
					return nil, err
				}
				began := time.Now()
				answer, err := send()
				spent[i] += time.Since(began)
				if err == nil {
					t.times[store].add(time.Since(began))
					m.finished(began)
				}
				return answer, err
			}))
		}
	}
	return context.Cause(ctx)
}

// awaitDeliveries keeps a request from being timed behind the deliveries of the one before. It does not wait for
// updates that are held back for a moment, which count in the backlog but have no age.
func (r *runner) awaitDeliveries(ctx context.Context) error {
	for looked := false; ; looked = true {
		status, err := r.admin.Status(ctx)
		if live := status.Lanes["live"]; err != nil || live.Backlog == 0 || looked && live.OldestAgeMS == 0 {
			return err
		}
		if err := sleep(ctx, 2*time.Millisecond); err != nil {
			return err
		}
	}
}

func (r *runner) reportTimings(timings []*timing) {
	r.report.Columns = []string{"small_ms", "large_ms", "ratio", "refused"}
	for _, t := range timings {
		small, large := cmp.Or(t.times[0].latency(), &Latency{}).P50, cmp.Or(t.times[1].latency(), &Latency{}).P50
		r.addRow(t.row, small, large, large/max(small, 0.001), float64(t.refused.Load()))
		r.report.Rows[len(r.report.Rows)-1].Name += map[bool]string{false: ", HTTP", true: ", socket"}[t.onSocket]
	}
	excess := func(row Row) float64 {
		return max(row.Figures["large_ms"]/targetMedianMS, row.Figures["ratio"]/targetRatio)
	}
	slices.SortStableFunc(r.report.Rows, func(x, y Row) int { return cmp.Compare(excess(y), excess(x)) })
}

// counted reports whether a trial succeeded. One that did not is a fault, and the first of each row is shown.
func (r *runner) counted(ctx context.Context, row row, refused *atomic.Int64, err error) bool {
	if err == nil {
		return true
	}
	if err = fmt.Errorf("%s: %w", row.name(), err); refused.Add(1) == 1 {
		r.progress("%v", err)
	}
	return r.succeeded(ctx, err)
}
