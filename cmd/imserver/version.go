package main

import (
	"context"
	"runtime/debug"
)

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

func printVersion(_ context.Context, _ []string, c console) error {
	c.printf("imserver %s\n", version())
	return nil
}
