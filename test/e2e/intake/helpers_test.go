package intake

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/storage/lock"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// eachStore is EachStore with a directory for the files, which a cluster's nodes share.
func eachStore(t *testing.T, test func(*testing.T, *Server), options ...Option) {
	dir := t.TempDir()
	ownDirectory := func(c *Config) {
		var err error
		c.Files, err = os.MkdirTemp(dir, "")
		testenv.Must(t, err)
	}
	EachStore(t, test, append(options, ownDirectory)...)
}

func blobsOf(s *Server) int {
	found, _ := filepath.Glob(filepath.Join(s.Config.Files, "??", "*"))
	return len(slices.DeleteFunc(found, func(path string) bool { return filepath.Base(path) == lock.Name }))
}

func statusOf(s *Server, link string) int {
	response, _ := s.Bearer("").Raw(http.MethodGet, link, nil)
	return response.StatusCode
}

// expectSound stops the server.
func expectSound(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	s.Stop()
	report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{})
	testenv.Must(t, err)
	if len(report.Left) > 0 || !report.Reconciled {
		t.Fatalf("check found %+v", report.Left)
	}
}
