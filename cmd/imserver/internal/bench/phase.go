package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	progressEvery = 2 * time.Second
	memoryEvery   = 5 // progress lines

	metricCPU         = "process_cpu_seconds_total"
	metricMemory      = "process_resident_memory_bytes"
	metricAllocated   = "go_memstats_alloc_bytes_total"
	metricInboxWrites = "imserver_feed_inbox_writes_total"
)

// A meter counts a phase's work as it is done.
type meter struct {
	count atomic.Int64
	times histogram
}

func (m *meter) finished(began time.Time) {
	m.count.Add(1)
	m.times.add(time.Since(began))
}

// each is the function of that name, which also counts and times every call that succeeds.
func (m *meter) each(ctx context.Context, n, workers int, f func(ctx context.Context, i int) error) error {
	return each(ctx, n, workers, func(ctx context.Context, i int) error {
		began := time.Now()
		err := f(ctx, i)
		if err == nil {
			m.finished(began)
		}
		return err
	})
}

// phase times work, shows its progress and adds it to the report.
func (r *runner) phase(ctx context.Context, name, unit string, work func(*meter) error) error {
	p := Phase{Name: name, Unit: unit, Extra: map[string]float64{}}
	m := new(meter)
	before := r.metrics(ctx)
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { r.watch(watching, &p, m) })
	began := time.Now()
	err := work(m)
	seconds := time.Since(began).Seconds()
	stop()
	watcher.Wait()

	p.Count, p.Seconds, p.Latency = m.count.Load(), round(seconds), m.times.latency()
	p.PerSecond = round(float64(p.Count) / seconds)
	if after := r.metrics(ctx); after[metricCPU] > 0 && before[metricCPU] > 0 {
		p.ServerCPU = round(max(after[metricCPU]-before[metricCPU], 0) * 1e6 / float64(max(p.Count, 1)))
		p.ServerMemory = append(p.ServerMemory, round(after[metricMemory]/(1<<20)))
	}
	r.report.Phases = append(r.report.Phases, p)
	r.progress("%s: %d %s in %.1f s", name, p.Count, unit, seconds)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (r *runner) lastPhase() *Phase { return &r.report.Phases[len(r.report.Phases)-1] }

// note adds a figure to the phase that has just ended.
func (r *runner) note(name string, value float64) { r.lastPhase().Extra[name] = round(value) }

// noteDeliveries adds the rate of deliveries to a phase whose every unit has so many recipients.
func (r *runner) noteDeliveries(recipients float64) {
	r.note("deliveries_per_second", r.lastPhase().PerSecond*recipients)
}

func (r *runner) progress(format string, args ...any) {
	_, _ = fmt.Fprintf(r.Progress, format+"\n", args...) // a closed terminal need not stop the run
}

func (r *runner) watch(ctx context.Context, p *Phase, m *meter) {
	var last int64
	lastAt := time.Now()
	for tick := 1; sleep(ctx, progressEvery) == nil; tick++ {
		count, memory := m.count.Load(), ""
		rate := float64(count-last) / time.Since(lastAt).Seconds()
		last, lastAt = count, time.Now()
		if tick%memoryEvery == 0 {
			if mib := r.metrics(ctx)[metricMemory] / (1 << 20); mib > 0 {
				p.ServerMemory = append(p.ServerMemory, round(mib))
				memory = fmt.Sprintf(", server at %.0f MiB", mib)
			}
		}
		r.progress("%s: %d %s, %.0f a second%s", p.Name, count, p.Unit, rate, memory)
	}
}

// metrics returns the server's metrics that have no labels, or none where a proxy hides them.
func (r *runner) metrics(ctx context.Context) map[string]float64 {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, err := r.get(ctx, "/metrics", "")
	if err != nil {
		return nil
	}
	defer body.Close()
	values := map[string]float64{}
	for lines := bufio.NewScanner(body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			values[name] = value
		}
	}
	return values
}

// get calls a route without the client library, with the admin key and, if one is given, as a user.
func (r *runner) get(ctx context.Context, path, user string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(r.Server, "/")+path, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+r.AdminKey)
	if user != "" {
		req.Header.Set("X-Act-As", user)
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("GET %s: %s", path, resp.Status), resp.Body.Close())
	}
	return resp.Body, nil
}

// setupWorkers is how many requests prepare a run at once.
const setupWorkers = 64

// each calls f for 0 to n-1, so many at a time, until one fails.
func each(ctx context.Context, n, workers int, f func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(n, workers) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				if err := f(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// inBatches calls f for each range of up to size numbers from 0 to n-1.
func inBatches(ctx context.Context, n, size, workers int, f func(ctx context.Context, first, end int) error) error {
	return each(ctx, (n+size-1)/size, workers, func(ctx context.Context, i int) error { return f(ctx, i*size, min((i+1)*size, n)) })
}

// pacedPhase is a phase that repeats op at a pace.
func (r *runner) pacedPhase(ctx context.Context, name, unit string, p pace, op func(ctx context.Context, worker int) bool) error {
	return r.phase(ctx, name, unit, func(m *meter) error { return p.drive(ctx, m, op) })
}

// A pace says how hard to drive an operation, and for how long.
type pace struct {
	workers  int
	rate     int // operations a second in all; 0 starts each as the worker's last one ends
	duration time.Duration
}

// drive repeats op and counts its successes. At a fixed rate, latency runs from when an
// operation was due, so a server that falls behind is not flattered.
func (p pace) drive(ctx context.Context, m *meter, op func(ctx context.Context, worker int) bool) error {
	start := time.Now()
	end := start.Add(p.duration)
	var tickets atomic.Int64
	return each(ctx, p.workers, p.workers, func(ctx context.Context, worker int) error {
		for due := start; due.Before(end); due = time.Now() { // a worker that starts late still runs once
			if p.rate > 0 {
				due = start.Add(time.Duration(float64(tickets.Add(1)-1) / float64(p.rate) * float64(time.Second)))
			}
			if !due.Before(end) {
				break
			}
			if err := sleep(ctx, time.Until(due)); err != nil {
				return err
			}
			if op(ctx, worker) {
				m.finished(due)
			}
		}
		return nil
	})
}

// succeeded counts err as a fault, unless it only comes of the run being interrupted.
func (r *runner) succeeded(ctx context.Context, err error) bool {
	if err != nil && ctx.Err() == nil {
		r.fault(faultFailed, "%v", err)
	}
	return err == nil
}
