package operations

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/imserver/imserver/internal/repair"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// Each zip in testdata/killed is the directory of a release's embedded server, which kill -9 ended in the
// middle of a broadcast to reader-0, reader-1… and of a group's fan-out to member-0, member-1… Its acked.json
// says what had been acknowledged.
func TestWorkThatAKilledReleaseLeftQueuedIsFinished(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, name := range []string{"format-1", "format-2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture, err := zip.OpenReader(filepath.Join("testdata", "killed", name+".zip"))
			testenv.Must(t, err)
			defer fixture.Close()
			var acked struct {
				Broadcasts                 []string
				Readers, Members, Messages int
			}
			testenv.Must(t, json.Unmarshal(entry(t, fixture, "acked.json"), &acked))
			dir := t.TempDir()
			testenv.Must(t, os.CopyFS(dir, fixture))
			s := Start(t, onDisk(filepath.Join(dir, "data")), keptForEver, soonAfter(t, fixture))

			for _, id := range acked.Broadcasts {
				path := Path("/v1/admin/notices/%s", id)
				testenv.Eventually(t, "the broadcast to end", func() bool { return s.Admin().Get(path).At("state").Str() == "done" })
				Expect(t, s.Admin().Get(path), M{"delivered": acked.Readers})
			}
			s.Settle()
			for i := 0; i < acked.Readers; i += 97 {
				if notices := as(s, fmt.Sprint("reader-", i)).All("/v1/notices"); len(notices) != len(acked.Broadcasts) {
					t.Fatalf("reader %d has %d notices of %d", i, len(notices), len(acked.Broadcasts))
				}
			}
			for i := range acked.Members {
				next := 2 // after the group's announcement
				for _, e := range as(s, fmt.Sprint("member-", i)).All("/v1/sync") {
					if e.At("data", "text").Str() == "hello" {
						Expect(t, e.At("data"), M{"seq": next})
						next++
					}
				}
				if next-2 != acked.Messages {
					t.Fatalf("member %d has %d messages of %d", i, next-2, acked.Messages)
				}
			}
			expectSound(t, runCheck(t, s, repair.Options{}))
		})
	}
}
