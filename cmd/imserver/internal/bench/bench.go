// Package bench loads a running server through the Go client, and checks that
// everything it sends arrives once and in order.
package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/timeline/clock"
)

// A Target is the server to load.
type Target struct {
	Server   string
	AdminKey string
	Patience time.Duration // after which a message counts as lost
	Progress io.Writer
}

// A Benchmark is one kind of load, with its settings.
type Benchmark interface {
	check() error
	run(ctx context.Context, r *runner) error
}

// Run runs a benchmark with users of its own, who stay on the server. The report holds
// what was measured even if there is an error, and any fault in it is an error.
func Run(ctx context.Context, target Target, b Benchmark) (Report, error) {
	if err := errors.Join(b.check(), positive("patience", target.Patience)); err != nil {
		return Report{}, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: 1024}
	defer transport.CloseIdleConnections()
	r := &runner{Target: target, http: &http.Client{Transport: transport}}
	r.report = Report{Users: "bench-" + strings.ToLower(rand.Text()[:6]) + "-", Faults: map[string]int{}, Skipped: map[string]string{}}
	r.admin = client.NewAdmin(target.Server, target.AdminKey, client.WithHTTPClient(r.http))
	if _, err := r.admin.Status(ctx); err != nil {
		return Report{}, fmt.Errorf("asking the server for its status: %w", err)
	}
	err := b.run(ctx, r)
	r.report.Reconnects = r.reconnects.Load()
	if err == nil && len(r.report.Faults) > 0 {
		err = fmt.Errorf("the run had faults; the first: %s", r.report.FirstFault)
	}
	return r.report, err
}

// A runner is the state of one run.
type runner struct {
	Target
	http       *http.Client
	admin      *client.Admin
	reconnects atomic.Int64

	mu     sync.Mutex // guards the report's faults; its phases are added by one goroutine
	report Report
}

// The kinds of fault.
const (
	faultFailed     = "failed"
	faultLost       = "lost"
	faultRepeated   = "repeated"
	faultDisordered = "out_of_order"
	faultWrong      = "wrong"
)

func (r *runner) fault(kind, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.report.FirstFault == "" {
		r.report.FirstFault = kind + ": " + fmt.Sprintf(format, args...)
	}
	r.report.Faults[kind]++
}

func (r *runner) userName(i int) string { return fmt.Sprint(r.report.Users, i) }

func (r *runner) client(user string) *client.Client {
	return client.New(r.Server, r.admin.Tokens(user), client.WithHTTPClient(r.http))
}

// await polls a condition until it holds or fails.
func await(ctx context.Context, holds func() (bool, error)) error {
	for {
		if ok, err := holds(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 && clock.Sleep(ctx, d) {
		return nil
	}
	return context.Cause(ctx)
}

func positive[N int | time.Duration](flag string, n N) error {
	if n <= 0 {
		return fmt.Errorf("--%s must be above 0", flag)
	}
	return nil
}

func within(flag string, n, least, most int) error {
	if n < least || n > most {
		return fmt.Errorf("--%s must be from %d to %d", flag, least, most)
	}
	return nil
}
