package bench

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/client"
)

// Bystander has one user call each operation at the permitted rate, on the largest state that they can make,
// and measures what that does to two others who write to each other.
type Bystander struct {
	Bystanders
	Operations []string      // patterns
	Duration   time.Duration // of each operation
	Scale      float64       // the share of each limit that is used
	RateLimit  int           // the server's
	Seed       uint64
}

// inFlight is how many requests the user has under way, which is as many reads as the server runs for one.
const inFlight = 8

func (b Bystander) check() error {
	if !(b.Scale > 0 && b.Scale <= 1) {
		return errors.New("--scale must be above 0 and at most 1")
	}
	return errors.Join(b.Bystanders.check(), positive("duration", b.Duration), positive("rate-limit", b.RateLimit))
}

func (b Bystander) run(ctx context.Context, r *runner) error {
	routes, rows, err := r.rows(ctx, b.Operations, false)
	if err != nil {
		return err
	}
	scaled := func(limit int) int { return max(int(float64(limit)*b.Scale), min(limit, 2*inFlight)) }
	s, err := r.newScene(ctx, "", b.Seed, sizes{scaled, func(_ *rand.Rand, limit int) int { return scaled(limit) }}, routes, rows)
	if err != nil {
		return err
	}
	defer s.socket.close()
	rooms, err := r.openRooms(ctx, 1, 2, false)
	by := &bystanderChat{r: r, rooms: rooms, rate: b.Rate}
	defer by.disconnect()
	if err != nil {
		return err
	}
	err = by.during(ctx, "calm", func() error { return sleep(ctx, b.Calm) })
	r.report.Columns = []string{"p99_ms", "growth_mib", "cpu_ms_each", "alloc_kib_each", "requests", "limited", "refused", "seconds"}
	for _, row := range rows {
		if err == nil && s.available(ctx, row) {
			err = b.measure(ctx, s, by, row)
		}
	}
	slices.SortStableFunc(r.report.Rows, func(x, y Row) int { return cmp.Compare(y.Figures["p99_ms"], x.Figures["p99_ms"]) })
	return err
}

// measure adds a row to the report. It covers the requests, and the fan-out that they leave.
func (b Bystander) measure(ctx context.Context, s *scene, by *bystanderChat, row row) error {
	p := pace{workers: inFlight, rate: b.RateLimit, duration: b.Duration}
	if !row.writes() {
		p.rate = max(10*b.RateLimit, 500)
	}
	var done meter
	var started, limited, refused atomic.Int64
	before, began := s.metrics(ctx), time.Now()
	peak := s.watchMemory(ctx)
	err := by.during(ctx, row.name(), func() error {
		err := p.drive(ctx, &done, func(ctx context.Context, _ int) bool {
			if started.Add(1) > 1 && time.Since(began) > b.Duration {
				return false // the server has fallen behind the pace
			}
			return s.counted(ctx, row, &refused, s.try(ctx, row, row.method == "", patiently(ctx, &limited)))
		})
		if err != nil || !row.writes() {
			return err
		}
		return s.awaitFanOut(ctx)
	})
	after, requests, latency := s.metrics(ctx), float64(done.count.Load()), cmp.Or(s.lastPhase().Latency, &Latency{})
	s.report.Phases = s.report.Phases[:len(s.report.Phases)-1] // the row takes its place
	perRequest := func(metric string) float64 { return (after[metric] - before[metric]) / max(requests, 1) }
	growth := max(max(peak(), after[metricMemory])-before[metricMemory], 0)
	s.addRow(row, latency.P99, growth/(1<<20), perRequest(metricCPU)*1000, perRequest(metricAllocated)/1024,
		requests, float64(limited.Load()), float64(refused.Load()), time.Since(began).Seconds())
	return err
}

// patiently makes a request again for as long as the rate limit refuses it, and counts those answers.
func patiently(ctx context.Context, limited *atomic.Int64) func(call) ([]byte, error) {
	return func(send call) ([]byte, error) {
		for {
			answer, err := send()
			refusal, _ := errors.AsType[*client.Error](err)
			if refusal == nil || refusal.Code != client.ErrRateLimited {
				return answer, err
			}
			limited.Add(1)
			if err := sleep(ctx, time.Duration(refusal.RetryAfterMS+1)*time.Millisecond); err != nil {
				return nil, err
			}
		}
	}
}

// watchMemory reads the server's resident bytes until peak is called for the most that it saw.
func (r *runner) watchMemory(ctx context.Context) (peak func() float64) {
	ctx, stop := context.WithCancel(ctx)
	found := make(chan float64)
	go func() {
		var most float64
		for sleep(ctx, 200*time.Millisecond) == nil {
			most = max(most, r.metrics(ctx)[metricMemory])
		}
		found <- most
	}()
	return func() float64 { stop(); return <-found }
}
