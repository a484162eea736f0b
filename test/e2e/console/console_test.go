// Package console_test covers what the server does for the console. web/test/console.test.js drives the page itself.
package console_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

const notices, status = "/v1/admin/notices", "/v1/admin/status"

func expectMetric(t *testing.T, s *Server, line string) {
	t.Helper()
	if _, metrics := s.Admin().Raw("GET", "/metrics", nil); !strings.Contains(string(metrics), "\n"+line) {
		t.Errorf("the metrics lack %s", line)
	}
}

func TestEveryServerHasTheConsole(t *testing.T) {
	t.Parallel()
	anyone := Start(t).Bearer("")
	for path, kind := range map[string]string{
		"/console": "text/html", "/console/": "text/html", "/console/console/main.js": "text/javascript", "/console/demo/css/layout.css": "text/css",
	} {
		response, body := anyone.Raw("GET", path, nil)
		policy := response.Header.Get("Content-Security-Policy")
		if !strings.HasPrefix(response.Header.Get("Content-Type"), kind) || !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(string(body), AdminKey) {
			t.Errorf("%s gave %s with %v", path, response.Status, response.Header)
		}
	}
	for _, path := range []string{"/console/demo", "/console/web.go", "/console/../page.go", "/demo/main.js"} {
		if response, _ := anyone.Raw("GET", path, nil); response.StatusCode != http.StatusNotFound {
			t.Errorf("%s gave %s", path, response.Status)
		}
	}
}

func TestAnErrorNamesItsField(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		everyone := M{"all": true}
		for _, c := range []struct {
			method, path string
			body         M
			field        any
		}{
			{"POST", notices, M{"title": "a", "audience": M{}}, "audience"},
			{"POST", notices, M{"title": "a", "audience": M{"users": []string{".."}}}, "audience.users"},
			{"POST", notices, M{"title": "a", "audience": M{"users": []any{"ann", 7}}}, "audience.users"},
			{"POST", notices, M{"title": "a", "audience": M{"users": []string{"nobody"}}}, "audience.users"},
			{"POST", notices, M{"title": "a", "audience": M{"tags": []string{"none"}}}, "audience.tags"},
			{"POST", notices, M{"title": "a", "audience": M{"all": true, "except_tags": []string{"none"}}}, "audience.except_tags"},
			{"POST", notices, M{"title": "a", "audience": everyone, "send_at": "soon"}, "send_at"},
			{"POST", notices, M{"title": "a", "audience": everyone, "expires_at": "2001-01-01T00:00:00Z"}, "expires_at"},
			{"POST", notices, M{"title": " \t\u3000", "text": "a", "audience": everyone}, "title"},
			{"POST", notices, M{"text": "\n", "audience": everyone}, "text"},
			{"POST", notices, M{"audience": everyone}, nil},
			{"PUT", "/v1/admin/filters/f", M{"action": "mask", "words": []string{"?"}}, "words"},
			{"PUT", "/v1/admin/filters/f", M{"action": "mask", "patterns": []string{"("}}, "patterns"},
			{"PUT", "/v1/admin/filters/f", M{"words": []string{"a"}}, "action"},
		} {
			for _, node := range []*Server{s, s.Peer} { // one of which forwards to the writer
				if node == nil {
					continue
				}
				if answer := node.Admin().Try(c.method, c.path, c.body); answer.Code() == "" {
					t.Errorf("%v was accepted", c.body)
				} else {
					Expect(t, answer, M{"error": M{"field": c.field}})
				}
			}
		}
		Expect(t, s.Admin().Get(notices), M{"items": []M{}})
	})
}

func TestATagIsMadeByItsFirstMemberWhoCanThenBeFound(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		const path = "/v1/admin/tags/beta/users"
		admin, lists := s.Admin(), s.Admin()
		lists.Header.Set("Content-Type", "text/csv")
		s.User("ann")
		s.User("ben")
		var strangers strings.Builder
		for i := range 1200 {
			fmt.Fprintln(&strangers, "stranger"+fmt.Sprint(i))
		}
		Expect(t, admin.Post(path, M{"add": []string{}}), M{"size": 0})
		Expect(t, admin.Post(path, M{"add": []string{"nobody"}, "remove": []string{"ann"}}), M{"unknown": 1, "unknown_sample": []string{"nobody"}})
		Expect(t, lists.Post(path, "user\n"), M{"size": 0})
		Expect(t, lists.Post(path, strangers.String()), M{"added": 0, "unknown": 1200})
		Expect(t, admin.Get("/v1/admin/tags"), M{"items": []M{}})

		Expect(t, lists.Post(path, strangers.String()+"ann\n"), M{"added": 1, "unknown": 1200, "size": 1})
		found := admin.Get(path + "?user=ann")
		Expect(t, found, M{"items": []M{{"user": "ann"}}, "has_more": false})
		Expect(t, admin.Get(path+"?user=ann&cursor="+found.At("next_cursor").Str()), M{"items": []M{}})
		Expect(t, admin.Get(path+"?user=ben"), M{"items": []M{}})

		admin.Post("/v1/admin/tags/opted-out/users", M{})
		Expect(t, admin.Get("/v1/admin/tags"), M{"items": []M{{"tag": "beta", "size": 1}, {"tag": "opted-out", "size": 0}}})
	})
}

// unlisting fails to list a user's footprints while held is set, which stops an erasure.
type unlisting struct {
	timeline.Store
	held *atomic.Bool
}

func (u unlisting) Scan(ctx context.Context, r timeline.Range) ([]timeline.Row, error) {
	if u.held.Load() && strings.Contains(string(r.Partition), "footprints/") {
		return nil, errors.New("held back")
	}
	return u.Store.Scan(ctx, r)
}

func TestJobsAreListedAndAStalledOneShows(t *testing.T) {
	t.Parallel()
	var held atomic.Bool
	s := Start(t, Sharded, func(c *Config) {
		c.Log = zap.NewNop()
		c.Test.WrapStore = func(store timeline.Store) timeline.Store { return unlisting{store, &held} }
	})
	admin := s.Admin()
	s.User("ann")
	admin.Do("DELETE", "/v1/admin/teams/red", nil)
	testenv.Eventually(t, "the first job to end", func() bool { return admin.Get("/v1/admin/jobs").At("items", 0, "state").Str() == "done" })
	held.Store(true)
	admin.Do("DELETE", "/v1/admin/users/ann", nil)
	testenv.Eventually(t, "the stall to show", func() bool { return admin.Get(status).At("stalled_jobs").Int() == 1 })
	expectMetric(t, s, "imserver_jobs_stalled 1")
	jobs := admin.All("/v1/admin/jobs?limit=1")
	if len(jobs) != 2 {
		t.Fatal(jobs)
	}
	Expect(t, jobs[0], M{"kind": "erasure", "user": "ann", "stalled": true, "error": "held back"})
	Expect(t, jobs[1], M{"kind": "team_deletion", "stalled": nil})

	held.Store(false)
	testenv.Eventually(t, "the erasure to end", func() bool { return admin.Get("/v1/admin/jobs").At("items", 0, "state").Str() == "done" })
	Expect(t, admin.Get(status), M{"stalled_jobs": 0})
	expectMetric(t, s, "imserver_jobs_stalled 0")
}

func TestAWebhookThatIsBeingRetriedShows(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !mended.Load() {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	t.Cleanup(receiver.Close)
	s := Start(t, func(c *Config) { c.WebhookURL, c.WebhookSecret = receiver.URL, "whsec_c2VjcmV0" })
	failing := func() int { return len(s.Admin().Get(status).At("failing_webhooks").List()) }
	Expect(t, s.Admin().Get(status), M{"failing_webhooks": []string{}})
	s.User("ann").Post("/v1/messages", M{"to": "ann", "text": "hello"})
	testenv.Eventually(t, "the failure to show", func() bool { return failing() == 1 })
	endpoint := s.Admin().Get("/v1/admin/webhooks").At("items", 0)
	if !strings.Contains(endpoint.At("last_error").Str(), "500") {
		t.Error(endpoint)
	}
	expectMetric(t, s, fmt.Sprintf("imserver_webhook_failing{endpoint=%q} 1", endpoint.At("name").Str()))
	mended.Store(true)
	testenv.Eventually(t, "the retry to succeed", func() bool { return failing() == 0 })
}

func TestAnOverdueBackupShowsAcrossRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := Start(t, func(c *Config) { c.Data = dir })
	Expect(t, s.Admin().Get(status), M{"backup": M{"last_at": nil, "overdue": true}})
	s.Admin().Raw("GET", "/v1/admin/backup", nil)
	s.Restart()
	Expect(t, s.Admin().Get(status), M{"backup": M{"overdue": false}})

	longAgo := time.Unix(1e9, 0)
	testenv.Must(t, os.Chtimes(filepath.Join(dir, "last-backup"), longAgo, longAgo))
	s.Restart()
	Expect(t, s.Admin().Get(status), M{"backup": M{"last_at": "2001-09-09T01:46:40.000Z", "overdue": true}})
	expectMetric(t, s, "imserver_last_backup_timestamp_seconds 1e+09")
}
