package imserver

import (
	"errors"
	"net/http"
	"slices"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// The values of ClusterConfig.Role.
const (
	gatewayRole = "gateway"
	workerRole  = "worker"
)

var workerPaths = []string{"/healthz", "/readyz", "/metrics", "/v1/admin/status"}

func (c *ClusterConfig) checkRole() error {
	switch {
	case c.Role != "" && c.Role != gatewayRole && c.Role != workerRole:
		return errors.New("--role must be gateway or worker; without it a node does both")
	case c.Role != "" && c.Listen == "":
		return errors.New("--role needs --cassandra and --cluster-listen")
	}
	return nil
}

// ServeHTTP serves the API and its WebSocket. Under a path prefix, mount it with http.StripPrefix.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.config.Cluster.Role == workerRole && !slices.Contains(workerPaths, r.URL.Path) {
		refusal := problem.From(problem.NotFound.Errorf("this node is a worker, which answers only health, status and metrics"))
		_ = api.Respond(w, http.StatusNotFound, map[string]any{"error": refusal}) // the caller has gone
		return
	}
	s.gateway.ServeHTTP(w, r)
}
