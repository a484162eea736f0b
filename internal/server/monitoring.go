package server

import (
	"context"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

func (s *Server) monitoring() []api.Operation {
	s.registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "imserver_messages_total", Help: "Messages that this node committed."},
		func() float64 { return float64(s.messages.Load()) }))
	forAdmin := func(route string, h http.HandlerFunc) api.Operation {
		return api.Raw(route, api.ForAdmin, func(w http.ResponseWriter, r *http.Request, _ api.Caller) error { h(w, r); return nil })
	}
	return []api.Operation{
		api.Raw("GET /healthz", api.ForAnyone, func(w http.ResponseWriter, _ *http.Request, _ api.Caller) error {
			return api.Respond(w, http.StatusOK, api.Empty{})
		}),
		api.Raw("GET /readyz", api.ForAnyone, s.ready),
		api.Admin("GET /v1/admin/status", s.status),
		api.Admin("GET /v1/admin/parked", s.listParked),
		api.Admin("POST /v1/admin/parked/{id}/retry", s.retryParked),
		api.Raw("GET /v1/admin/backup", api.ForAdmin, s.serveBackup),
		forAdmin("GET /metrics", promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}).ServeHTTP),
		forAdmin("GET /debug/pprof/profile", pprof.Profile),
		forAdmin("GET /debug/pprof/trace", pprof.Trace),
		forAdmin("GET /debug/pprof/{profile...}", pprof.Index),
	}
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request, _ api.Caller) error {
	if s.stopping.Load() {
		return problem.Unavailable.Errorf("the server is stopping")
	}
	if s.node != nil {
		if err := s.node.Ready(); err != nil {
			return problem.Unavailable.Errorf("%v", err)
		}
	}
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
	defer cancel()
	if _, err := s.engine.Get(ctx, timeline.NewestIDKey(0)); err != nil {
		return problem.Unavailable.Errorf("the store is not answering")
	}
	return api.Respond(w, http.StatusOK, api.Empty{})
}
