package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/datadir"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/timeline"
)

const (
	// backupDue leaves a daily backup two hours to finish.
	backupDue     = 26 * time.Hour
	storePatience = time.Second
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
	Lanes         map[string]timeline.LaneStatus `json:"lanes" doc:"By name: live, feed, bulk, webhook, push and preview."`
	Search        search.Status                  `json:"search,omitzero" doc:"Left out while search is off."`
	Upgrade       *upgrade.Status                `json:"upgrade,omitzero" doc:"Left out unless a store of an earlier format is still being upgraded."`

	FailingWebhooks []string      `json:"failing_webhooks" doc:"The endpoints whose events are being retried."`
	StalledJobs     int           `json:"stalled_jobs" doc:"How many jobs have failed or get no further."`
	Backup          *backupStatus `json:"backup,omitzero" doc:"Only of an embedded store on a disk."`
}

type backupStatus struct {
	LastAt  api.Time `json:"last_at" doc:"When a whole backup was last sent."`
	Overdue bool     `json:"overdue" doc:"There has been none for 26 hours."`
}

func (nodeStatus) Schema() api.Schema { return api.Schema{Name: "Node"} }
func (status) Schema() api.Schema     { return api.Schema{Name: "Status"} }

// report is one node's part of the status.
type report struct {
	Node   nodeStatus                     `json:"node"`
	Lanes  map[string]timeline.LaneStatus `json:"lanes"`
	Search search.Status                  `json:"search,omitzero"`
}

func (m *Monitor) report() report {
	r := report{
		Node: nodeStatus{
			ID: "embedded", Address: m.Address, Version: m.Version, Format: timeline.Format,
			Connections: m.Connections(), MessagesTotal: m.Messages.Load(),
		},
		Lanes: map[string]timeline.LaneStatus{},
	}
	if m.Search != nil {
		r.Search = m.Search()
	}
	if store, ok := m.Stores.Shared.(interface{ SyncWarning() string }); ok {
		r.Node.StoreWarning = store.SyncWarning()
	}
	for shard := range m.Node.DB.Shards() {
		if m.Node.DB.Leads(shard) {
			r.Node.Shards = append(r.Node.Shards, shard)
		}
	}
	for _, lane := range timeline.Lanes() {
		r.Lanes[lane.String()] = m.Node.DB.LaneStatus(lane)
	}
	return r
}

// Report is what this node answers when another asks for its part of the status.
func (m *Monitor) Report() []byte {
	encoded, _ := json.Marshal(m.report()) // it holds only numbers and the server's own words
	return encoded
}

// reports has this node's first.
func (m *Monitor) reports(ctx context.Context) (all []report) {
	if m.Node.Cluster == nil {
		return []report{m.report()}
	}
	for _, member := range m.Node.Cluster.Reports(ctx) {
		var r report
		r.Node.Unreachable = json.Unmarshal(member.Body, &r) != nil
		r.Node.ID, r.Node.Address = member.ID, cmp.Or(member.Address, m.Address)
		r.Node.Version, r.Node.Format = member.Version, timeline.Format
		all = append(all, r)
	}
	return all
}

func (m *Monitor) status(ctx context.Context, _ *api.Empty) (status, error) {
	reports := m.reports(ctx)
	whole := status{Version: m.Version, Format: timeline.Format, Node: reports[0].Node.ID, Shards: m.Node.DB.Shards(), Lanes: map[string]timeline.LaneStatus{}}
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
	whole.Upgrade = m.Rebuild.Status(ctx)
	whole.FailingWebhooks, whole.StalledJobs, whole.Backup = briefly(ctx, m.FailingWebhooks), briefly(ctx, m.StalledJobs), m.backup()
	return whole, nil
}

// briefly gives the zero value while the store is away, since the status and the metrics are needed most then.
func briefly[T any](ctx context.Context, read func(context.Context) (T, error)) T {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	value, _ := read(ctx)
	return value
}

func (m *Monitor) backup() *backupStatus {
	if m.Stores.Embedded == nil || m.Stores.Data == datadir.InMemory {
		return nil
	}
	if at, ever := datadir.LastBackup(m.Stores.Data); ever {
		return &backupStatus{LastAt: api.TimeOf(at), Overdue: time.Since(at) > backupDue}
	}
	return &backupStatus{Overdue: true}
}
