package operations

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func setShards(t *testing.T, s *Server, count int) {
	t.Helper()
	testenv.Eventually(t, "the number of shards to change", func() bool {
		return s.Admin().Try("PUT", "/v1/admin/shards", M{"count": count}).At("count").Int() == count
	})
	testenv.Eventually(t, "the other node to follow", func() bool { return s.Peer.DB().Shards() == count })
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"shards": count})
}

func TestOnlyAClusterChangesItsNumberOfShards(t *testing.T) {
	t.Parallel()
	admin := Start(t).Admin()
	for _, count := range []int{-1, 0, 2, 1025} {
		admin.Fails("invalid", "PUT", "/v1/admin/shards", M{"count": count})
	}
}

// slotJobs count their runs in their own slots.
type slotJobs struct {
	broken atomic.Bool
	mu     sync.Mutex
	start  map[*imserver.Server]*timeline.Command[slotJob, struct{}]
}

type slotJob struct {
	Slot    timeline.Slot
	At      time.Time
	Fragile bool
}

func (j slotJob) key() timeline.Key { return j.Slot.Owner("runs").Key(fmt.Sprint(j.Fragile)) }

func (all *slotJobs) setUp(s *imserver.Server) {
	job := timeline.NewJob(s.DB(), "test.job", timeline.Bulk, func(_ context.Context, j slotJob) (timeline.Slice, error) {
		if j.Fragile && all.broken.Load() {
			return timeline.Slice{}, timeline.Permanent(errors.New("broken"))
		}
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			tx.Put(j.key(), append(slices.Clone(tx.Get(j.key())), '+'))
			return nil
		}}, nil
	})
	all.mu.Lock()
	defer all.mu.Unlock()
	all.start[s] = timeline.Define(s.DB(), "test.start", func(j *slotJob) timeline.Plan { return timeline.Plan{Slot: j.Slot} },
		func(tx *timeline.Tx, j *slotJob) (struct{}, error) {
			job.StartAt(tx, j.Slot, *j, j.At)
			return struct{}{}, nil
		})
}

func TestTimersAndParkedJobsOutlastChangesOfTheNumberOfShards(t *testing.T) {
	t.Parallel()
	jobs := &slotJobs{start: map[*imserver.Server]*timeline.Command[slotJob, struct{}]{}}
	jobs.broken.Store(true)
	s := Start(t, Clustered(t), func(c *Config) { c.Setup, c.Log = jobs.setUp, zap.NewNop() })
	var keys []timeline.Key
	for round, count := range []int{7, 3} {
		for slot := range timeline.Slot(10) {
			slot += timeline.Slot(100 * round)
			for _, j := range []slotJob{{Slot: slot, Fragile: true}, {Slot: slot, At: time.Now().Add(time.Duration(slot%10) * time.Second)}} {
				_, err := jobs.start[s.Server].Do(t.Context(), &j)
				testenv.Must(t, err)
				keys = append(keys, j.key())
			}
		}
		setShards(t, s, count)
	}
	var parked []Value
	testenv.Eventually(t, "the parked jobs to reach their shards", func() bool {
		parked = s.Admin().All("/v1/admin/parked")
		return len(parked) == len(keys)/2
	})
	jobs.broken.Store(false)
	for _, job := range parked {
		testenv.Eventually(t, "a parked job to be retried", func() bool {
			response, _ := s.Admin().Raw("POST", "/v1/admin/parked/"+job.At("id").Str()+"/retry", nil)
			return response.StatusCode == 200
		})
	}
	testenv.Eventually(t, "each job to have run once", func() bool {
		runs, err := s.DB().Get(t.Context(), keys...)
		return err == nil && !slices.ContainsFunc(runs, func(run []byte) bool { return string(run) != "+" })
	})
	Expect(t, s.Admin().Get("/v1/admin/status").At("lanes", "bulk"), M{"parked": 0})
}

func TestWhatIsKeptForEachShardFollowsTheirNumber(t *testing.T) {
	t.Parallel()
	address, index := testenv.OpenSearch(t)
	s := Start(t, Clustered(t), func(c *Config) { c.Search, c.AuditRetention = address+"?index="+index, time.Hour })
	ann, admin := s.User("ann"), s.Admin()
	const peers = 8
	for round, count := range []int{6, 2, 4} {
		for i := range peers {
			user := fmt.Sprint("user-", i)
			admin.Do("PUT", "/v1/admin/users/"+user, M{"name": fmt.Sprint("round", round)})
			ann.Post("/v1/messages", M{"to": user, "text": "needle"})
		}
		setShards(t, s, count)
		testenv.Eventually(t, "each message to be found once", func() bool {
			return len(ann.Try("GET", "/v1/search?limit=100&q=needle", nil).At("items").List()) == peers*(round+1)
		})
		if found := admin.All("/v1/admin/users?q=" + url.QueryEscape(fmt.Sprint("round", round))); len(found) != peers {
			t.Errorf("%d users are found by their new name", len(found))
		}
	}
	s.Restart()
	Expect(t, s.Admin().Get("/v1/admin/status"), M{"shards": 4})
	s.Stop()
	report, err := imserver.Check(t.Context(), s.Config.Config, imserver.CheckOptions{})
	if err != nil || len(report.Left) > 0 {
		t.Errorf("check found %v: %v", report.Left, err)
	}
}
