package bench

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func targetAt(server string) Target {
	return Target{Server: server, AdminKey: servertest.AdminKey, Patience: time.Minute, Progress: io.Discard}
}

func TestEveryOperationHasAnEntry(t *testing.T) {
	s := servertest.Start(t)
	r := &runner{Target: targetAt(s.URL), http: http.DefaultClient}
	routes, rows, err := r.rows(t.Context(), []string{"*"}, true)
	testenv.Must(t, err)
	served := slices.Collect(maps.Keys(routes))
	for _, op := range s.Operations() {
		if op.Name != "" {
			served = append(served, op.Name) // the document lacks those that only a socket has
		}
	}
	for _, op := range served {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.op == op }) {
			t.Errorf("%s needs an entry in table.go", op)
		}
	}
	for _, e := range table {
		for op := range strings.FieldsSeq(e.ops + " " + e.before + " " + e.after) {
			if !slices.Contains(served, op) {
				t.Errorf("the server has no %s", op)
			}
		}
	}
}

func TestARefusalIsCountedAndNotTimed(t *testing.T) {
	server, err := url.Parse(servertest.Start(t).URL)
	testenv.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/admin/me" {
			http.Error(w, `{"error":{"code":"forbidden","message":"no"}}`, http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	report, err := Run(t.Context(), targetAt(front.URL), Operations{Operations: []string{"admin.me"}, Size: 10, Samples: 3})
	if err == nil || len(report.Rows) != 1 || report.Rows[0].Figures["refused"] != 6 || report.Rows[0].Figures["small_ms"] != 0 {
		t.Errorf("got %v and %+v", err, report.Rows)
	}
}
