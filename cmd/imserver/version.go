package main

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/imserver/imserver/timeline"
)

// version is the tag or commit that Go stamped into the binary.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}

func printVersion(_ context.Context, args []string, c console) error {
	if err := parseOnlyFlags(newFlags("version"), args, c); err != nil {
		return err
	}
	c.printf("imserver %s (data format %d, %s, %s/%s)\n", version(), timeline.Format, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
