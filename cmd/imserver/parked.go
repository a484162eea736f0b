package main

import (
	"context"
	"slices"

	"github.com/imserver/imserver/client"
)

func parked(ctx context.Context, args []string, c console) error {
	var retry []string
	flags := newFlags("parked")
	listFlag(flags, &retry, "retry", "`IDs` to put back in their queues, separated by commas, or the word all")
	admin, err := adminCommandWithNone(flags, args, c)
	if err != nil {
		return err
	}
	if len(retry) == 0 {
		return listParked(ctx, admin, c)
	}
	if slices.Equal(retry, []string{"all"}) {
		// All are listed first, or one that is parked again at once would be met again without end.
		retry = nil
		if err := eachParked(ctx, admin, func(e client.ParkedEvent) { retry = append(retry, e.ID) }); err != nil {
			return err
		}
	}
	for _, id := range retry {
		if err := admin.RetryParked(ctx, id); err != nil {
			return err
		}
	}
	c.printf("Queued again: %d.\n", len(retry))
	return nil
}

func listParked(ctx context.Context, admin *client.Admin, c console) error {
	listed := 0
	err := eachParked(ctx, admin, func(e client.ParkedEvent) {
		listed++
		c.printf("%s  %-7s  %s  %q\n", e.ID, e.Lane, e.Job, e.Cause)
	})
	if err == nil && listed == 0 {
		c.printf("Nothing is parked.\n")
	}
	return err
}

func eachParked(ctx context.Context, admin *client.Admin, visit func(client.ParkedEvent)) error {
	return eachItem(func(p client.Paging) (client.Page[client.ParkedEvent], error) { return admin.Parked(ctx, p) }, visit)
}
