package imserver

import (
	"cmp"
	"context"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/timeline"
)

type nodeStatus struct {
	ID            string `json:"id"`
	Address       string `json:"address"`
	Version       string `json:"version"`
	Format        int    `json:"format" doc:"The stored format that the node writes."`
	Shards        []int  `json:"shards"`
	Connections   int    `json:"connections"`
	MessagesTotal uint64 `json:"messages_total"`
	StoreWarning  string `json:"store_warning,omitzero" doc:"Why the store may acknowledge a write before it is on disk, as the node found at its start."`
	Unreachable   bool   `json:"unreachable,omitzero" doc:"The node did not answer, so its figures are missing."`
}

type status struct {
	Version       string                         `json:"version"`
	Format        int                            `json:"format" doc:"The stored format."`
	Node          string                         `json:"node" doc:"The node that answered."`
	Nodes         []nodeStatus                   `json:"nodes"`
	Shards        int                            `json:"shards"`
	Connections   int                            `json:"connections"`
	MessagesTotal uint64                         `json:"messages_total"`
	Lanes         map[string]timeline.LaneStatus `json:"lanes" doc:"By name: live, feed, bulk, webhook and push."`
	Search        search.Status                  `json:"search,omitzero" doc:"Left out while search is off."`
	Upgrade       *upgrade.Status                `json:"upgrade,omitzero" doc:"Left out unless a store of an earlier format is still being upgraded."`
}

func (nodeStatus) Schema() api.Schema { return api.Schema{Name: "Node"} }
func (status) Schema() api.Schema     { return api.Schema{Name: "Status"} }

// report is one node's part of the status.
type report struct {
	Node   nodeStatus                     `json:"node"`
	Lanes  map[string]timeline.LaneStatus `json:"lanes"`
	Search search.Status                  `json:"search,omitzero"`
}

func (s *Server) report() report {
	r := report{
		Node: nodeStatus{
			ID: "embedded", Address: s.config.Address, Version: s.config.Version, Format: timeline.Format,
			Connections: s.gateway.Connections(), MessagesTotal: s.messages.Load(),
		},
		Lanes: map[string]timeline.LaneStatus{}, Search: s.searchStatus(),
	}
	if store, ok := s.shared.(interface{ SyncWarning() string }); ok {
		r.Node.StoreWarning = store.SyncWarning()
	}
	for shard := range s.engine.Shards() {
		if s.engine.Leads(shard) {
			r.Node.Shards = append(r.Node.Shards, shard)
		}
	}
	for _, lane := range timeline.Lanes() {
		r.Lanes[lane.String()] = s.db.LaneStatus(lane)
	}
	return r
}

func (s *Server) encodeReport() []byte {
	encoded, _ := json.Marshal(s.report()) // it holds only numbers and the server's own words
	return encoded
}

// reports has this node's first.
func (s *Server) reports(ctx context.Context) (all []report) {
	if s.node == nil {
		return []report{s.report()}
	}
	for _, member := range s.node.Reports(ctx) {
		var r report
		r.Node.Unreachable = json.Unmarshal(member.Body, &r) != nil
		r.Node.ID, r.Node.Address = member.ID, cmp.Or(member.Address, s.config.Address)
		r.Node.Version, r.Node.Format = member.Version, timeline.Format
		all = append(all, r)
	}
	return all
}

func (s *Server) status(ctx context.Context, _ *api.Empty) (status, error) {
	reports := s.reports(ctx)
	whole := status{Version: s.config.Version, Format: timeline.Format, Node: reports[0].Node.ID, Shards: s.engine.Shards(), Lanes: map[string]timeline.LaneStatus{}}
	led := map[int]bool{}
	var searches []search.Status
	for _, r := range reports {
		searches = append(searches, r.Search)
		whole.Nodes = append(whole.Nodes, r.Node)
		whole.Connections += r.Node.Connections
		whole.MessagesTotal += r.Node.MessagesTotal
		for _, shard := range r.Node.Shards {
			led[shard] = true
		}
	}
	if searches[0].State != "" {
		whole.Search = search.Sum(searches, whole.Shards)
	}
	slices.SortFunc(whole.Nodes, func(a, b nodeStatus) int { return cmp.Compare(a.Address, b.Address) })
	for _, lane := range timeline.Lanes() {
		// The backlog of a shard that nobody reported is unknown, which must not read as idle.
		sum := timeline.LaneStatus{Backlog: uint64(whole.Shards - len(led))}
		for _, r := range reports {
			part := r.Lanes[lane.String()]
			sum.Backlog, sum.Parked, sum.OldestAgeMS = sum.Backlog+part.Backlog, sum.Parked+part.Parked, max(sum.OldestAgeMS, part.OldestAgeMS)
		}
		whole.Lanes[lane.String()] = sum
	}
	whole.Upgrade = s.rebuild.Status(ctx)
	return whole, nil
}

func (s *Server) listParked(ctx context.Context, r *api.Page) (page api.List[timeline.ParkedJob], err error) {
	cursors := api.CursorsOf[timeline.ID]("parked")
	last, err := cursors.Parse(r.Cursor)
	if err != nil {
		return page, err
	}
	if page.Items, err = s.db.Parked(ctx, last, r.Size()+1); len(page.Items) > r.Size() {
		page.Items, page.HasMore = page.Items[:r.Size()], true
	}
	if len(page.Items) > 0 {
		last = page.Items[len(page.Items)-1].ID
	}
	page.NextCursor = cursors.At(last)
	return page, err
}

type parkedRequest struct {
	ID timeline.ID `json:"id"`
}

func (s *Server) retryParked(ctx context.Context, r *parkedRequest) (api.Empty, error) {
	return api.Empty{}, s.db.RetryParked(ctx, r.ID)
}
