package node

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// Shards is the feature that changes a cluster's number of shards.
type Shards struct {
	Node *Node
	// Prepare finishes the work that is tracked by shard, before their number changes.
	Prepare func(context.Context) error
}

// Operations returns its row of the gateway's table.
func (s Shards) Operations() []api.Operation {
	return []api.Operation{api.Admin("PUT /v1/admin/shards", s.set).ID("admin.shards.set").
		Doc("Change a running cluster's number of shards. Writes pause for a moment, and the search index is built anew.")}
}

type shardCount struct {
	Count int `json:"count" is:"required,min=1,max=1024"`
}

func (s Shards) set(ctx context.Context, r *shardCount) (shardCount, error) {
	switch {
	case r.Count == s.Node.DB.Shards() && s.Node.Cluster == nil:
		return *r, nil
	case s.Node.Cluster == nil:
		return *r, problem.Invalid.Errorf("only a cluster can change its number of shards")
	}
	if err := s.Prepare(ctx); err != nil {
		return *r, err
	}
	return *r, s.Node.Cluster.Reshard(ctx, r.Count)
}
