package cassandra

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/gocql/gocql"
)

// replication returns that of a new keyspace, as CQL.
func (o Options) replication() string {
	places := o.Regions
	if len(places) == 0 {
		places = []string{cmp.Or(o.Datacenter, "replication_factor")}
	}
	settings := []string{`'class': 'NetworkTopologyStrategy'`}
	for _, place := range places {
		settings = append(settings, fmt.Sprintf(`'%s': %d`, strings.ReplaceAll(place, "'", "''"), max(o.Replication, 1)))
	}
	return "{" + strings.Join(settings, ", ") + "}"
}

// countReplicas asks the keyspace, which may have been made by hand.
func (s *Store) countReplicas(ctx context.Context, session *gocql.Session, keyspace string, o Options) (int, error) {
	var replication map[string]string
	query := session.Query(`SELECT replication FROM system_schema.keyspaces WHERE keyspace_name = ?`, keyspace)
	if err := s.selectRow(ctx, query, &replication); err != nil {
		return 0, err
	}
	return o.checkReplication(replication)
}

func (o Options) checkReplication(replication map[string]string) (replicas int, _ error) {
	in := map[string]int{}
	for place, setting := range replication {
		in[place], _ = strconv.Atoi(setting) // the class counts as none
		replicas += in[place]
	}
	byDatacenter := strings.HasSuffix(replication["class"], "NetworkTopologyStrategy")
	if o.Datacenter != "" && byDatacenter && in[o.Datacenter] == 0 { // on which the driver would panic
		return 0, fmt.Errorf("it has no replicas in the datacentre %s; its replication is %v", o.Datacenter, replication)
	}
	// With under half in each region, every quorum spans two, and one is left after the loss of any.
	for _, region := range o.Regions {
		if in[region] == 0 || 2*in[region] >= replicas {
			return 0, fmt.Errorf("each region needs some of the replicas and fewer than half, which takes three regions, and %s has %d; its replication is %v",
				region, in[region], replication)
		}
	}
	return replicas, nil
}
