package search

import "github.com/imserver/imserver/gateway/api"

// Status is how the index stands, on one node or on all.
type Status struct {
	State   string `json:"state" is:"enum=ready|building|unavailable"`
	Ready   int    `json:"shards_ready" doc:"Shards whose part of the index is built."`
	Indexed int64  `json:"indexed" doc:"Messages and posts that the builds in progress have indexed so far."`
	Backlog uint64 `json:"backlog" doc:"Changes that are not yet in the index."`
	Error   string `json:"error,omitzero" doc:"Why the index is not being kept up."`
}

// Schema names the type.
func (Status) Schema() api.Schema { return api.Schema{Name: "SearchStatus"} }

// Status returns that of the shards which this node leads.
func (s *Service) Status() Status {
	var parts []Status
	for i := range s.followers {
		if f := s.followers[i].Load(); f != nil {
			parts = append(parts, f.status())
		}
	}
	return Sum(parts, len(parts))
}

// Sum returns the status of this many shards, from those of the ones that have any.
func Sum(parts []Status, shards int) (sum Status) {
	for _, part := range parts {
		sum.Ready, sum.Indexed, sum.Backlog = sum.Ready+part.Ready, sum.Indexed+part.Indexed, sum.Backlog+part.Backlog
		if part.Error != "" {
			sum.Error = part.Error
		}
	}
	switch {
	case sum.Error != "":
		sum.State = "unavailable"
	case sum.Ready < shards:
		sum.State = "building"
	default:
		sum.State = "ready"
	}
	return sum
}
