package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/imserver/imserver/client"
)

// numbered makes the names from first up to end.
func numbered(prefix string, first, end int) []string {
	names := make([]string, 0, end-first)
	for i := first; i < end; i++ {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

func (r *runner) createUsers(ctx context.Context, names []string) error {
	var lines bytes.Buffer
	for _, name := range names {
		fmt.Fprintf(&lines, "{\"user\":%q}\n", name)
	}
	_, err := r.importLines(ctx, &lines)
	return err
}

// importLines fails if any line does.
func (r *runner) importLines(ctx context.Context, lines io.Reader) (imported int, _ error) {
	result, err := r.admin.Import(ctx, lines)
	if len(result.Errors) > 0 {
		err = fmt.Errorf("importing: %s", result.Errors[0].Message)
	}
	return result.Imported, err
}

// awaitFanOut waits until no fan-out is queued, for as long as the backlog keeps changing.
func (r *runner) awaitFanOut(ctx context.Context) error {
	return r.awaitDrained(ctx, "fan-out", func(status client.Status) int64 {
		return status.Lanes["live"].Backlog + status.Lanes["feed"].Backlog + status.Lanes["bulk"].Backlog
	})
}

// awaitIndex waits in the same way until search, if it is on, has caught up.
func (r *runner) awaitIndex(ctx context.Context) error {
	return r.awaitDrained(ctx, "search", func(status client.Status) int64 {
		return cmp.Or(status.Search, &client.SearchStatus{}).Backlog
	})
}

func (r *runner) awaitDrained(ctx context.Context, what string, backlogOf func(client.Status) int64) error {
	last, changed, empty := int64(-1), time.Now(), 0
	return await(ctx, func() (bool, error) {
		status, err := r.admin.Status(ctx)
		backlog := backlogOf(status)
		if backlog != last {
			last, changed, empty = backlog, time.Now(), 0
		} else if time.Since(changed) > r.Patience {
			return false, fmt.Errorf("%s has stood at a backlog of %d for %v", what, backlog, r.Patience)
		}
		// Shards are counted one after another, so work that hops between them can hide from one count.
		empty++
		return backlog == 0 && empty >= 3, err
	})
}
