package main

import (
	"cmp"
	"context"
	"errors"

	"go.uber.org/zap/zapcore"

	"github.com/imserver/imserver"
)

func migrateData(ctx context.Context, args []string, c console) error {
	from, to, err := parseMigration(args, c)
	if err != nil {
		return err
	}
	meter := newProgress(c)
	copied, err := imserver.MigrateBetween(ctx, from, to, func(step string, rows int) { meter.report("%d rows %s", rows, step) })
	if err != nil {
		return err
	}
	c.printf("Copied %d rows and %d waiting jobs to %s, and verified them.\n", copied.Rows, copied.Jobs, cmp.Or(to.Data, "keyspace "+to.Cluster.Keyspace))
	switch {
	case to.Files == "" && to.Data == "":
		c.printf("No uploads were copied, since --files was not given: the nodes' --files must be where they are now.\n")
	case copied.LeftBehind > 0:
		c.printf("%d uploads are at the new place. %d more were not found, and their links do not work.\n", copied.Uploads, copied.LeftBehind)
	default:
		c.printf("All %d uploads are at the new place.\n", copied.Uploads)
	}
	if copied.Archived > 0 {
		c.printf("%d buckets of history stay in the archive: give every node the same --archive.\n", copied.Archived)
	}
	c.printf("Neither store deletes from the old --files or --archive until it is started with --take-over, as its log will say.\n")
	c.printf("Serve with the same --admin-key and --jwt-secret, so that tokens stay valid.\n")
	return nil
}

// parseMigration gives the credentials and TLS flags to both sides, since either may be on Cassandra.
func parseMigration(args []string, c console) (from, to imserver.Config, _ error) {
	var source imserver.ClusterConfig
	flags := newFlags("migrate")
	flags.StringVar(&from.Data, "data", "./data", "`directory` of the embedded store to copy")
	flags.StringVar(&source.Postgres, "from-postgres", "", "`URL` of the PostgreSQL database to copy, in place of --data")
	listFlag(flags, &source.Cassandra, "from-cassandra", "contact `points` of the Cassandra to copy, in place of --data")
	flags.StringVar(&source.Keyspace, "from-keyspace", "", "`name` of the schema or keyspace to copy, if it is not --keyspace")
	flags.StringVar(&from.Files, "from-files", "", "`place` that the uploads are in, if the old server had --files")
	flags.StringVar(&to.Data, "to-data", "", "`directory` of the embedded store to make, in place of --postgres or --cassandra")
	flags.StringVar(&to.Files, "files", "", "`place` to copy the uploads to: a directory or an s3:// URL")
	cassandraFlags(flags, &to.Cluster)
	newKeyspaceFlags(flags, &to.Cluster)
	if err := parseOnlyFlags(flags, args, c); err != nil {
		return from, to, err
	}
	if source.Postgres != "" && len(source.Cassandra) > 0 {
		return from, to, errors.New("give --from-postgres or --from-cassandra, not both")
	}
	if toCluster := to.Cluster.Postgres != "" || len(to.Cluster.Cassandra) > 0; toCluster == (to.Data != "") {
		return from, to, errors.New("give one target: --postgres, --cassandra or --to-data")
	}
	from.Cluster = to.Cluster
	from.Cluster.Postgres, from.Cluster.Cassandra, from.Cluster.Keyspace = source.Postgres, source.Cassandra, cmp.Or(source.Keyspace, to.Cluster.Keyspace)
	from.Cluster.Shards, from.Cluster.Replication = 0, 0 // which are those of the new keyspace
	from.Cluster.AllowUnsyncedStore = true               // or the data could not be moved off such a store
	from.Log = newLog(c, zapcore.WarnLevel)
	to.Log = from.Log
	return from, to, nil
}
