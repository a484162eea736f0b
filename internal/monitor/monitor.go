// Package monitor shows a server to its operator: probes, metrics, profiles, the status and parked events.
package monitor

import (
	"context"
	"net/http"
	"net/http/pprof"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/internal/node"
	"github.com/imserver/imserver/internal/stores"
	"github.com/imserver/imserver/internal/upgrade"
	"github.com/imserver/imserver/search"
	"github.com/imserver/imserver/timeline"
)

// Monitor is fixed once the server has started.
type Monitor struct {
	Stores           *stores.Stores
	Node             *node.Node
	Rebuild          *upgrade.Rebuild
	Version, Address string
	Connections      func() int
	// Search gives the state of this node's shards, and is nil while search is off.
	Search func() search.Status
	// FailingWebhooks and StalledJobs read the store, so every node has the same answers.
	FailingWebhooks func(context.Context) ([]string, error)
	StalledJobs     func(context.Context) (int, error)
	// Messages counts those that this node's writers committed.
	Messages atomic.Uint64
}

// Operations returns its rows of the gateway's table.
func (m *Monitor) Operations() []api.Operation {
	forAdmin := func(route string, h http.HandlerFunc) api.Operation {
		return api.Raw(route, api.ForAdmin, func(w http.ResponseWriter, r *http.Request, _ api.Caller) error { h(w, r); return nil })
	}
	return []api.Operation{
		api.Raw("GET /healthz", api.ForAnyone, healthy).ID("health").Returns(api.Empty{}).Doc("Answer while the process runs."),
		api.Raw("GET /readyz", api.ForAnyone, m.ready).ID("ready").Returns(api.Empty{}).Doc("Answer while the node can serve."),
		api.Admin("GET /v1/admin/status", m.status).ID("admin.status").Doc("Report nodes, connections and fan-out backlogs."),
		api.Admin("GET /v1/admin/parked", m.listParked).ID("admin.parked.list").Doc("List parked events."),
		api.Admin("POST /v1/admin/parked/{id}/retry", m.retryParked).ID("admin.parked.retry").
			Doc("Put a parked event back in its queue."),
		forAdmin("GET /metrics", promhttp.HandlerFor(m.Stores.Metrics, promhttp.HandlerOpts{}).ServeHTTP).ID("metrics").Downloads("text/plain").
			Doc("Get Prometheus metrics."),
		forAdmin("GET /debug/pprof/profile", pprof.Profile).Hidden(),
		forAdmin("GET /debug/pprof/trace", pprof.Trace).Hidden(),
		forAdmin("GET /debug/pprof/{profile...}", pprof.Index).Hidden(),
	}
}

// RegisterMetrics adds the metrics of the node as a whole.
func (m *Monitor) RegisterMetrics() {
	metrics := promauto.With(m.Stores.Metrics)
	gauge := func(name, help string, value func() int) {
		metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	probe := func(name, help string, holds func(context.Context) bool) {
		gauge(name, help, func() int {
			if holds(context.Background()) {
				return 1
			}
			return 0
		})
	}
	metrics.NewCounterFunc(prometheus.CounterOpts{Name: "imserver_messages_total", Help: "Messages that this node committed."},
		func() float64 { return float64(m.Messages.Load()) })
	gauge("imserver_shards", "Shards in the deployment.", m.Node.DB.Shards)
	gauge("imserver_shards_led", "Shards that this node writes for.", func() int { return len(m.report().Node.Shards) })
	gauge("imserver_jobs_stalled", "Erasures, recalls and team deletions that have failed or get no further.",
		func() int { return briefly(context.Background(), m.StalledJobs) })
	probe("imserver_ready", "Whether /readyz succeeds.", func(ctx context.Context) bool { return m.Node.Ready(ctx) == nil })
	if m.Stores.Redis != nil {
		probe("imserver_redis_up", "Whether Redis takes this node's writes and messages.", m.Stores.Redis.Answers)
	}
}

func healthy(w http.ResponseWriter, _ *http.Request, _ api.Caller) error {
	return api.Respond(w, http.StatusOK, api.Empty{})
}

func (m *Monitor) ready(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if err := m.Node.Ready(r.Context()); err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, api.Empty{})
}

func (m *Monitor) listParked(ctx context.Context, r *api.Page) (page api.List[timeline.ParkedJob], err error) {
	cursors := api.CursorsOf[timeline.ID]("parked")
	last, err := cursors.Parse(r.Cursor)
	if err != nil {
		return page, err
	}
	if page.Items, err = m.Node.DB.Parked(ctx, last, r.Size()+1); len(page.Items) > r.Size() {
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

func (m *Monitor) retryParked(ctx context.Context, r *parkedRequest) (api.Empty, error) {
	return api.Empty{}, m.Node.DB.RetryParked(ctx, r.ID)
}
