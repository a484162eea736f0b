package imserver

import (
	"context"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

func (s *Server) monitoring() []api.Operation {
	s.watchNode()
	forAdmin := func(route string, h http.HandlerFunc) api.Operation {
		return api.Raw(route, api.ForAdmin, func(w http.ResponseWriter, r *http.Request, _ api.Caller) error { h(w, r); return nil })
	}
	return []api.Operation{
		api.Raw("GET /healthz", api.ForAnyone, healthy).ID("health").Returns(api.Empty{}).Doc("Answer while the process runs."),
		api.Raw("GET /readyz", api.ForAnyone, s.ready).ID("ready").Returns(api.Empty{}).Doc("Answer while the node can serve."),
		api.Admin("GET /v1/admin/status", s.status).ID("admin.status").Doc("Report nodes, connections and fan-out backlogs."),
		api.Admin("PUT /v1/admin/shards", s.setShards).ID("admin.shards.set").
			Doc("Change a running cluster's number of shards. Writes pause for a moment, and the search index is built anew."),
		api.Admin("GET /v1/admin/parked", s.listParked).ID("admin.parked.list").Doc("List parked events."),
		api.Admin("POST /v1/admin/parked/{id}/retry", s.retryParked).ID("admin.parked.retry").
			Doc("Put a parked event back in its queue."),
		api.Raw("GET /v1/admin/backup", api.ForAdmin, s.serveBackup).ID("admin.backup").Downloads("application/octet-stream").
			Doc("Download a snapshot of an embedded server."),
		forAdmin("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}).ServeHTTP).ID("metrics").Downloads("text/plain").
			Doc("Get Prometheus metrics."),
		forAdmin("GET /debug/pprof/profile", pprof.Profile).Hidden(),
		forAdmin("GET /debug/pprof/trace", pprof.Trace).Hidden(),
		forAdmin("GET /debug/pprof/{profile...}", pprof.Index).Hidden(),
	}
}

func (s *Server) watchNode() {
	metrics := promauto.With(s.registry)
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
		func() float64 { return float64(s.messages.Load()) })
	gauge("imserver_shards", "Shards in the deployment.", s.engine.Shards)
	gauge("imserver_shards_led", "Shards that this node writes for.", func() int { return len(s.report().Node.Shards) })
	probe("imserver_ready", "Whether /readyz succeeds.", func(ctx context.Context) bool { return s.checkReady(ctx) == nil })
	if s.redis != nil {
		probe("imserver_redis_up", "Whether Redis takes this node's writes and messages.", s.redis.Answers)
	}
}

func healthy(w http.ResponseWriter, _ *http.Request, _ api.Caller) error {
	return api.Respond(w, http.StatusOK, api.Empty{})
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if err := s.checkReady(r.Context()); err != nil {
		return err
	}
	return api.Respond(w, http.StatusOK, api.Empty{})
}

func (s *Server) checkReady(ctx context.Context) error {
	if s.stopping.Load() {
		return problem.Unavailable.Errorf("the server is stopping")
	}
	if s.node != nil {
		if err := s.node.Ready(); err != nil {
			return problem.Unavailable.Errorf("%v", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if _, err := s.engine.Get(ctx, timeline.NewestIDKey(0)); err != nil {
		return problem.Unavailable.Errorf("the store is not answering")
	}
	return nil
}
