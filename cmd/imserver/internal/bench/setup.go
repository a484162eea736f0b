package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"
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
	last, changed, empty := int64(-1), time.Now(), 0
	return await(ctx, func() (bool, error) {
		status, err := r.admin.Status(ctx)
		backlog := status.Lanes["live"].Backlog + status.Lanes["feed"].Backlog + status.Lanes["bulk"].Backlog
		if backlog != last {
			last, changed, empty = backlog, time.Now(), 0
		} else if time.Since(changed) > r.Patience {
			return false, fmt.Errorf("fan-out has stood at a backlog of %d for %v", backlog, r.Patience)
		}
		// Shards are counted one after another, so work that hops between them can hide from one count.
		empty++
		return backlog == 0 && empty >= 3, err
	})
}
