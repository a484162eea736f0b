package main

import (
	"flag"

	"github.com/imserver/imserver"
)

func clusterFlags(flags *flag.FlagSet, c *imserver.ClusterConfig) {
	cassandraFlags(flags, c)
	newKeyspaceFlags(flags, c)
	redisFlags(flags, c)
	flags.StringVar(&c.Listen, "cluster-listen", "", "`address` for the other nodes; without it this node runs alone")
	flags.StringVar(&c.Role, "role", "", "`role` of this node: a gateway leads no shard, and a worker serves no client; without it a node does both")
	flags.StringVar(&c.Advertise, "cluster-advertise", "", "`address` that the other nodes dial, if it is not --cluster-listen")
}

func cassandraFlags(flags *flag.FlagSet, c *imserver.ClusterConfig) {
	flags.StringVar(&c.Postgres, "postgres", "", "`URL` of a PostgreSQL database to store in, as libpq takes it")
	listFlag(flags, &c.Cassandra, "cassandra", "contact `points` of a cluster's Cassandra, HOST:PORT separated by commas")
	flags.StringVar(&c.Keyspace, "keyspace", "imserver", "`name` of the PostgreSQL schema or Cassandra keyspace, which also starts every Redis key")
	flags.BoolVar(&c.AllowUnsyncedStore, "allow-unsynced-store", false, "accept a store that acknowledges a write before it is on disk, so that a power cut can lose messages")
	flags.StringVar(&c.Datacenter, "cassandra-datacenter", "", "`name` of the local datacentre")
	listFlag(flags, &c.Regions, "regions", "`datacentres` that hold replicas, three or more, in the order that writers prefer")
	flags.StringVar(&c.User, "cassandra-user", "", "`role` to log in to Cassandra as")
	flags.StringVar(&c.Password, "cassandra-password", "", "`password` of that role")
	flags.BoolVar(&c.CassandraTLS, "cassandra-tls", false, "use TLS to Cassandra")
	flags.StringVar(&c.CassandraCA, "cassandra-ca", "", "PEM `file` of the authority to trust in place of the system's; implies --cassandra-tls")
	flags.StringVar(&c.CassandraCert, "cassandra-cert", "", "PEM `file` of a client certificate; implies --cassandra-tls")
	flags.StringVar(&c.CassandraKey, "cassandra-key", "", "PEM `file` of its key, unless that is in the same file")
}

func newKeyspaceFlags(flags *flag.FlagSet, c *imserver.ClusterConfig) {
	flags.IntVar(&c.Replication, "replication", 0, "`replicas` of a new keyspace, in each region (default 3, or as many as there are nodes if fewer)")
	flags.IntVar(&c.Shards, "shards", 0, "`number` of shards in a new keyspace, and so the most nodes that write (default 16)")
}

func redisFlags(flags *flag.FlagSet, c *imserver.ClusterConfig) {
	flags.StringVar(&c.Redis, "redis", "", "`URL` of a Redis server or cluster: redis:// or rediss://, with ?master_name= for Sentinel")
	flags.StringVar(&c.RedisCA, "redis-ca", "", "PEM `file` of the authority to trust for rediss://")
	flags.StringVar(&c.RedisCert, "redis-cert", "", "PEM `file` of a client certificate for rediss://")
	flags.StringVar(&c.RedisKey, "redis-key", "", "PEM `file` of its key, unless that is in the same file")
}
