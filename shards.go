package imserver

import (
	"context"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

type shardCount struct {
	Count int `json:"count" is:"required,min=1,max=1024"`
}

func (s *Server) setShards(ctx context.Context, r *shardCount) (shardCount, error) {
	switch {
	case r.Count < 1 || r.Count > timeline.Slots:
		return *r, problem.Invalid.Errorf("count must be from 1 to %d", timeline.Slots)
	case r.Count == s.engine.Shards() && s.node == nil:
		return *r, nil
	case s.node == nil:
		return *r, problem.Invalid.Errorf("only a cluster can change its number of shards")
	}
	if err := s.profiles.CatchUpIndex(ctx); err != nil {
		return *r, err
	}
	return *r, s.node.Reshard(ctx, r.Count)
}
