package main

import (
	"context"
	"errors"

	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver"
)

func migrateData(ctx context.Context, args []string, c console) error {
	config, meter := imserver.Config{Log: newLog(c, zapcore.WarnLevel)}, newProgress(c)
	flags := newFlags("migrate")
	flags.StringVar(&config.Data, "data", "./data", "`directory` of the embedded store to copy")
	flags.StringVar(&config.Files, "files", "", "`place` to copy the uploads to: the cluster's directory or s3:// URL")
	uploads := flags.String("from-files", "", "`directory` that the uploads are in, if the embedded server had --files")
	cassandraFlags(flags, &config.Cluster)
	newKeyspaceFlags(flags, &config.Cluster)
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return err
	}
	if len(config.Cluster.Cassandra) == 0 {
		return errors.New("--cassandra is required")
	}
	copied, err := imserver.Migrate(ctx, config, *uploads, func(step string, rows int) { meter.report("%d rows %s", rows, step) })
	if err != nil {
		return err
	}
	c.printf("Copied %d rows and %d waiting jobs to keyspace %s, and verified them.\n", copied.Rows, copied.Jobs, config.Cluster.Keyspace)
	switch {
	case config.Files == "":
		c.printf("No uploads were copied, since --files was not given: the nodes' --files must be where they are now.\n")
	case copied.LeftBehind > 0:
		c.printf("%d uploads are in --files. %d more were not found, and their links do not work.\n", copied.Uploads, copied.LeftBehind)
	default:
		c.printf("All %d uploads are in --files.\n", copied.Uploads)
	}
	if copied.Archived > 0 {
		c.printf("%d buckets of history stay in the archive: give every node the same --archive, and do not start the old server again.\n", copied.Archived)
	}
	c.printf("Start the nodes with the same --admin-key and --jwt-secret, so that tokens stay valid.\n")
	return nil
}
