package cassandra

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gocql/gocql"
)

// defaultReplicas is the fewest with which a quorum outlives the loss of a node.
const defaultReplicas = 3

// replicas returns how many a new keyspace gets in each datacentre, given how many nodes each has.
func (o Options) replicas(sizes map[string]int) map[string]int {
	places := slices.Collect(maps.Keys(sizes))
	if len(o.Regions) > 0 {
		places = o.Regions
	} else if o.Datacenter != "" {
		places = []string{o.Datacenter}
	}
	in := map[string]int{}
	for _, place := range places {
		in[place] = cmp.Or(o.Replication, min(max(sizes[place], 1), defaultReplicas))
	}
	return in
}

// replicationOf words the replicas in each datacentre as CQL.
func replicationOf(in map[string]int) string {
	settings := []string{`'class': 'NetworkTopologyStrategy'`}
	for _, place := range slices.Sorted(maps.Keys(in)) {
		settings = append(settings, fmt.Sprintf(`'%s': %d`, strings.ReplaceAll(place, "'", "''"), in[place]))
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
