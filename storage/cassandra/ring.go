package cassandra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gocql/gocql"
)

// askTimeout is long enough that a node which is merely busy is not passed over.
const askTimeout = 15 * time.Second

// ring is what Cassandra's nodes say of themselves at a start.
type ring struct {
	// sizes counts the nodes, up or down, by datacentre.
	sizes map[string]int
	// nodes are those that the driver may talk to, and holds to be up.
	nodes []node
}

// node is one node's commitlog_sync, or why that could not be read.
type node struct {
	address, sync string
	err           error
}

// askRing asks each node by itself, since the tables that it reads are local to a node.
func askRing(ctx context.Context, session *gocql.Session, policy *coordinators) (ring, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	hosts := policy.hosts()
	r := ring{nodes: make([]node, len(hosts))}
	sizes, failures := make([]map[string]int, len(hosts)), make([]error, len(hosts))
	var all sync.WaitGroup
	for i, host := range hosts {
		all.Go(func() {
			n := &r.nodes[i]
			n.address = host.Info().ConnectAddress().String()
			n.err = queryAt(ctx, session, host, `SELECT value FROM system_views.settings WHERE name = 'commitlog_sync'`).Scan(&n.sync)
			sizes[i], failures[i] = countNodes(ctx, session, host)
		})
	}
	all.Wait()
	answered := slices.Index(failures, nil)
	if answered < 0 {
		return r, errors.Join(append(failures, errors.New("no node listed its peers"))...)
	}
	r.sizes = sizes[answered]
	return r, nil
}

func countNodes(ctx context.Context, session *gocql.Session, host gocql.SelectedHost) (map[string]int, error) {
	sizes := map[string]int{}
	for _, table := range []string{"system.local", "system.peers"} {
		rows := queryAt(ctx, session, host, `SELECT data_center FROM `+table).Iter()
		for datacenter := ""; rows.Scan(&datacenter); {
			if datacenter != "" { // a node that has left may leave an empty row
				sizes[datacenter]++
			}
		}
		if err := rows.Close(); err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

// checkSync refuses a ring with a node that acknowledges before it syncs. If it allows one, or cannot tell
// whether there is one, it returns a warning.
func (r ring) checkSync(o Options) (warning string, _ error) {
	var periodic, warnings []string
	for _, n := range r.nodes {
		if n.err != nil {
			warnings = append(warnings, fmt.Sprintf("commitlog_sync could not be read on %s, where it must be batch or group: %v", n.address, n.err))
		} else if n.sync == "periodic" {
			periodic = append(periodic, n.address)
		}
	}
	down := -len(r.nodes)
	for datacenter, size := range r.sizes {
		if o.Datacenter == "" || o.Datacenter == datacenter {
			down += size
		}
	}
	if down > 0 {
		warnings = append(warnings, fmt.Sprintf("commitlog_sync could not be read on the nodes that were down (%d), where it must be batch or group", down))
	}
	if len(periodic) > 0 {
		risk := "commitlog_sync is periodic on " + strings.Join(periodic, ", ") + ", so a power cut can lose acknowledged messages"
		if !o.AllowUnsynced {
			return "", errors.New(risk + ": in cassandra.yaml set commitlog_sync: batch, remove commitlog_sync_period and restart the node, or accept that with --allow-unsynced-store")
		}
		warnings = append(warnings, risk)
	}
	return strings.Join(warnings, "; "), nil
}

// SyncWarning says why an acknowledged write may not be on disk, as far as was known at the start, or is empty.
func (s *Store) SyncWarning() string { return s.syncWarning }
