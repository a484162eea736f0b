package main

import (
	"context"
	"fmt"
)

func pushCommand(ctx context.Context, args []string, c console) error {
	return runAction(ctx, "push", args, c, []subcommand{
		{"test", "USER pushes to each of a user's devices, and shows each provider's answer", testPush},
	})
}

func testPush(ctx context.Context, args []string, c console) error {
	admin, user, err := adminCommandWithOne(newFlags("push test"), args, c, "give one user's ID")
	if err != nil {
		return err
	}
	results, err := admin.TestPush(ctx, user)
	if err != nil {
		return err
	}
	if len(results) == 0 {
		return fmt.Errorf("%q has no device; an app registers one with device.put", user)
	}
	failures := 0
	for _, r := range results {
		c.printf("%-7s  %-7s  %3d  %q", r.Provider, r.Outcome, r.Status, r.Device)
		if r.Outcome != "sent" {
			failures++
			c.printf("  %q", r.Reason)
		}
		c.printf("\n")
	}
	if failures > 0 {
		return fmt.Errorf("%d of %d pushes failed", failures, len(results))
	}
	return nil
}
