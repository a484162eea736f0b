package main

import (
	"context"
	"flag"
)

func shards(ctx context.Context, args []string, c console) error {
	var at remote
	flags := flag.NewFlagSet("imserver shards", flag.ContinueOnError)
	at.flags(flags)
	count := flags.Int("count", 0, "`number` of shards to change to, from 1 to 1024; without it the present number is shown")
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return err
	}
	admin, err := at.admin()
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
