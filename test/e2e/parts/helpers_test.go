package parts

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"strings"
	"testing"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

func pathOf(message Value) string {
	return Path("/v1/conversations/%s/messages/%d", message.At("conv").Str(), message.At("seq").Int())
}

// create makes a "group" or a "channel".
func create(owner *Client, kind string, members ...string) string {
	return owner.Post("/v1/"+kind+"s", M{"name": kind, "members": members}).At("conv").Str()
}

func withFiles(t *testing.T) Option { return func(c *Config) { c.Files = t.TempDir() } }

func picture() []byte {
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 8, 8)))
	return encoded.Bytes()
}

func isServed(s *Server, link string) bool {
	response, _ := s.Bearer("").Raw("GET", link, nil)
	return response.StatusCode == http.StatusOK
}

func awaitGone(t *testing.T, s *Server, links ...string) {
	t.Helper()
	for _, link := range links {
		testenv.Eventually(t, link+" to go", func() bool { return !isServed(s, link) })
	}
}

// exported returns the data of the lines of one type in a user's export.
func exported(t *testing.T, s *Server, user, lineType string) (found []Value) {
	_, text := s.Admin().Raw("GET", Path("/v1/admin/users/%s/export", user), nil)
	for line := range strings.Lines(string(text)) {
		if parsed := Parse(t, []byte(line)); parsed.At("type").Str() == lineType {
			found = append(found, parsed.At("data"))
		}
	}
	return found
}

func erase(t *testing.T, s *Server, user string) {
	job := s.Admin().Do("DELETE", Path("/v1/admin/users/%s", user), nil).At("id").Str()
	testenv.Eventually(t, "the erasure", func() bool { return s.Admin().Get("/v1/admin/jobs/"+job).At("state").Str() == "done" })
}

func same(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.500v, want %.500v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// expectSound stops the server, and holds its data against every rule of imserver check.
func expectSound(t *testing.T, s *Server) {
	t.Helper()
	s.Settle()
	s.Stop()
	report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{})
	testenv.Must(t, err)
	for _, fault := range report.Left {
		t.Error("check found:", fault.What)
	}
}
