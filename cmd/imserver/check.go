package main

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/repair"
	"github.com/imserver/imserver/timeline/check"
)

func checkData(ctx context.Context, args []string, c console) error {
	config, meter := imserver.Config{Log: newLog(c, zapcore.ErrorLevel)}, newProgress(c)
	options := repair.Options{Progress: func(rows int) { meter.report("%d rows read", rows) }}
	flags := newFlags("check")
	flags.StringVar(&config.Data, "data", "./data", "`directory` of the embedded store")
	cassandraFlags(flags, &config.Cluster)
	redisFlags(flags, &config.Cluster)
	archiveFlag(flags, &config)
	flags.BoolVar(&options.Repair, "repair", false, "put back what the audit log holds, and rebuild derived data")
	flags.BoolVar(&options.AcceptLoss, "accept-loss", false, "with --repair, also give up on what is lost, so that the rest can be read")
	flags.BoolVar(&options.AcceptClock, "accept-clock", false, "take this machine's clock as right, however long the data has been unused")
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return err
	}
	if options.AcceptLoss && !options.Repair {
		return errors.New("--accept-loss needs --repair")
	}
	report, err := imserver.Check(ctx, config, options)
	for _, f := range report.Mended {
		c.printf("%s: %s\n", label(f, "repaired", "given up"), f.What)
	}
	if err != nil {
		return err
	}
	for _, f := range report.Left {
		c.printf("%s: %s\n", label(f, "found", "lost"), f.What)
	}
	c.printf("Checked %d rows. Faults mended: %d. Faults left: %d.\n", report.Rows, len(report.Mended), len(report.Left))
	if !report.Reconciled {
		c.printf("Lists and counts are checked once these faults are gone.\n")
	}
	if options.Repair && (len(config.Cluster.Cassandra) > 0 || config.Cluster.Postgres != "") && config.Cluster.Redis == "" {
		c.printf("Feed inboxes were left as they are. Give --redis too, or restart Redis, to have them rebuilt.\n")
	}
	return advise(report.Left, options)
}

func label(f check.Finding, sound, lossy string) string {
	if f.Lossy {
		return lossy
	}
	return sound
}

// advise returns the error that says what to do about the faults left.
func advise(left []check.Finding, asked repair.Options) error {
	lost := 0
	for _, f := range left {
		if f.Lossy {
			lost++
		}
	}
	switch {
	case len(left) == 0:
		return nil
	case lost < len(left) && !asked.Repair:
		return fmt.Errorf("the data has faults, and --repair can mend %d of the %d", len(left)-lost, len(left))
	case lost > 0 && !asked.AcceptLoss:
		return errors.New("no audit log holds what is lost: restore a backup, or go on without it by --repair --accept-loss")
	}
	return errors.New("some faults could not be mended: restore a backup")
}
