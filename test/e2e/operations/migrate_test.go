package operations

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// park stores a parked job that, once retried, starts a broadcast that does not exist.
func park(t *testing.T, s *Server, id timeline.ID) {
	t.Helper()
	withStore(t, s.Config, func(store timeline.Store) {
		write(t, store,
			timeline.Write{Key: timeline.ShardOwner(0).Part("parked").Key(id.Row()), Value: []byte(`{"name":"broadcast.count","slot":` +
				timeline.ID(id.Slot()).String() + `,"state":{"id":"1"},"due":1,"failures":12,"lane":3,"cause":"a test"}`)})
	})
}

func TestAMigrationCarriesEverythingOver(t *testing.T) {
	t.Parallel()
	cluster := onCassandra(t)
	var listening atomic.Bool
	var heard sync.Map // by ID
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if listening.Load() {
			heard.Store(r.Header.Get("Webhook-Id"), true)
		} else {
			<-r.Context().Done() // so the webhooks stay in their queue, which has one job
		}
	}))
	defer receiver.Close()
	hooked := func(c *Config) { c.WebhookURL, c.WebhookSecret = receiver.URL, "whsec_c2VjcmV0" }

	old := Start(t, onDisk(t.TempDir()), auditedFor(time.Hour))
	want := addSample(t, old)
	old.Restart(hooked)
	strand(old)
	parked := timeline.FirstID(time.Now()) | 7<<12
	park(t, old, parked)

	config := old.Config
	cluster(&config)
	config.Files = t.TempDir()
	interrupt(t, config, "copied")
	if err := config.Refusal(t); err == nil || !strings.Contains(err.Error(), "has not finished") {
		t.Fatalf("starting on half a migration gave %v", err)
	}
	interrupt(t, config, "verified")
	withStore(t, config, func(store timeline.Store) { // as if the source had changed between the runs
		write(t, store, timeline.Write{Key: timeline.NewOwner("gone").Key("row"), Value: []byte{}},
			timeline.Write{Key: timeline.NewOwner(direct).Key("member/" + bob), Value: []byte{}})
	})
	elsewhere := filepath.Join(t.TempDir(), "uploads") // as if the old server had --files
	testenv.Must(t, os.Rename(filepath.Join(config.Data, "files"), elsewhere))
	if _, err := imserver.Migrate(config.Context(t.Context()), config.Config, "", func(string, int) {}); err == nil || !strings.Contains(err.Error(), "--from-files") {
		t.Fatalf("migrating without the uploads gave %v", err)
	}
	copied, err := imserver.Migrate(config.Context(t.Context()), config.Config, elsewhere, func(string, int) {})
	if testenv.Must(t, err); copied.Jobs != 5 {
		t.Fatalf("%d jobs were copied, want that of the webhooks' queue, an upload's expiry and its charge, a scheduled broadcast and a parked job", copied.Jobs)
	}
	if _, err := imserver.Migrate(config.Context(t.Context()), config.Config, "", func(string, int) {}); err == nil || !strings.Contains(err.Error(), "already holds data") {
		t.Fatalf("migrating onto data gave %v", err)
	}

	listening.Store(true)
	s := Start(t, cluster, hooked, func(c *Config) { c.Files, c.Test.ClockBehind = config.Files, time.Hour })
	testenv.Eventually(t, "both webhooks from before the move", func() bool {
		ids := 0
		for range heard.Range {
			ids++
		}
		return ids == 2
	})
	want.expectIn(t, s)
	want.expectUploadIn(t, s)
	expectStrandedDelivered(t, s)
	expectWritable(t, s)
	Expect(t, s.Admin().Get("/v1/admin/parked").At("items"), []M{{"id": parked, "lane": "bulk", "cause": "a test"}})
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"lanes": M{"bulk": M{"parked": 1}}})
	s.Admin().Post("/v1/admin/parked/"+parked.String()+"/retry", nil)
	s.Admin().Fails("not_found", "POST", "/v1/admin/parked/"+parked.String()+"/retry", nil)
	s.Settle()
	Expect(t, s.Admin().Get("/v1/admin/parked"), M{"items": []M{}, "has_more": false})
	expectSound(t, runCheck(t, s, repair.Options{}))
}

func TestAMigrationGoesThroughEveryStoreAndBack(t *testing.T) {
	t.Parallel()
	inPostgres, uploads := OnPostgres(t), t.TempDir()
	targets := []Option{func(c *Config) { inPostgres(c); c.Files, c.Search = uploads, "postgres" }, onCassandra(t), onDisk(t.TempDir())}
	s := Start(t, onDisk(t.TempDir()))
	addDebts(s)
	want := addSample(t, s)
	strand(s)
	for i, target := range targets {
		s.Stop()
		var to Config
		target(&to)
		copied, err := imserver.MigrateBetween(t.Context(), s.Config.Config, to.Config, nil)
		if testenv.Must(t, err); copied.Uploads != 1 || copied.LeftBehind != 0 {
			t.Fatalf("move %d came to %+v", i+1, copied)
		}
		if _, err := imserver.MigrateBetween(t.Context(), s.Config.Config, to.Config, nil); err == nil || !strings.Contains(err.Error(), "already holds data") {
			t.Fatalf("move %d, made again, gave %v", i+1, err)
		}
		s = Start(t, target)
		want.expectIn(t, s) // which follows cursors from the first store
		want.expectUploadIn(t, s)
		expectDebtsSettled(t, s, i)
		if to.Search != "" {
			testenv.Eventually(t, "the index to be built", func() bool {
				return len(as(s, alice).Try("GET", "/v1/search?in=posts&q=liked", nil).At("items").List()) > 0
			})
		}
	}
	expectStrandedDelivered(t, s)
	expectWritable(t, s)
	expectSound(t, runCheck(t, s, repair.Options{}))
}

func interrupt(t *testing.T, config Config, at string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := imserver.Migrate(config.Context(ctx), config.Config, "", func(step string, rows int) {
		if step == at && rows == 50 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("a migration that was stopped while rows were %s gave %v", at, err)
	}
}
