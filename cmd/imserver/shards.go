package main

import (
	"context"
)

func shards(ctx context.Context, args []string, c console) error {
	flags := newFlags("shards")
	count := flags.Int("count", 0, "`number` of shards to change to, from 1 to 1024; without it the present number is shown")
	admin, err := adminCommandWithNone(flags, args, c)
	if err == nil && *count != 0 {
		err = admin.SetShards(ctx, *count)
	}
	if err != nil {
		return err
	}
	status, err := admin.Status(ctx)
	if err == nil {
		c.printf("Shards: %d.\n", status.Shards)
	}
	return err
}
