package push_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// watched is a store that notes the rows of push, and of jobs, that are written to it.
type watched struct {
	timeline.Store
	mu   sync.Mutex
	rows map[timeline.Key]bool
}

func (w *watched) option(c *Config) {
	c.Test.WrapStore = func(store timeline.Store) timeline.Store { w.Store = store; return w }
}

func (w *watched) Claim(ctx context.Context, shard int) (timeline.Journal, error) {
	journal, err := w.Store.Claim(ctx, shard)
	return watchedJournal{journal, w}, err
}

type watchedJournal struct {
	timeline.Journal
	*watched
}

func (j watchedJournal) Commit(ctx context.Context, writes []timeline.Write) error {
	j.mu.Lock()
	for _, w := range writes {
		if strings.Contains(string(w.Key.Partition)+w.Key.Row+string(w.Value), "push") && j.rows != nil {
			j.rows[w.Key] = true
		}
	}
	j.mu.Unlock()
	return j.Journal.Commit(ctx, writes)
}

// during returns the rows that are written while something is done.
func (w *watched) during(do func()) []timeline.Key {
	w.mu.Lock()
	w.rows = map[timeline.Key]bool{}
	w.mu.Unlock()
	do()
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.rows))
}

func TestNothingIsWrittenWhileNobodyHasADevice(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	f, store := newFakes(t), new(watched)
	s := Start(t, Sharded, f.option, store.option)
	ann, ben := s.User("ann"), s.User("ben")
	chat := func() {
		ben.Post("/v1/conversations/conv:ann:ben/read", M{"seq": tell(ann, "ben", "hi").At("seq")})
		s.Settle()
	}
	rows := store.during(func() {
		s.Admin().Post("/v1/admin/notices", M{"text": "hi", "audience": M{"all": true}})
		chat()
	})
	if len(rows) > 0 {
		t.Errorf("before any device, these were written: %q", rows)
	}

	// Each registration races with the job that the removal before it began.
	for i := range 15 {
		f.register(ben, "apns", "phone")
		tell(ann, "ben", fmt.Sprint(i))
		expectAlerts(t, f, "phone", fmt.Sprint(i))
		ben.Do("DELETE", "/v1/devices/phone", nil)
	}
	testenv.Eventually(t, "a message to cost nothing again", func() bool { return len(store.during(chat)) == 0 })
	f.register(ben, "apns", "phone")
	if len(store.during(chat)) == 0 {
		t.Error("the test does not see push's rows")
	}
}

func TestCheckMendsWhatIsDerivedFromDevices(t *testing.T) {
	t.Parallel()
	f := newFakes(t)
	s := Start(t, f.option, func(c *Config) { c.Data, c.Test.FS = t.TempDir(), nil })
	ann, ben := s.User("ann"), s.User("ben")
	f.register(ann, "fcm", "lost")
	f.register(ben, "apns", "phone")
	tell(ann, "ben", "before")
	expectAlerts(t, f, "phone", "before")
	check := func(mended int) {
		t.Helper()
		s.Stop()
		report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{Repair: true})
		if err != nil || len(report.Mended) != mended || len(report.Left) > 0 {
			t.Fatalf("check gave %+v, %v", report, err)
		}
		s.Restart()
	}
	check(0)
	testenv.Must(t, s.DB().Do(t.Context(), timeline.Plan{}, func(tx *timeline.Tx) error {
		tx.Delete(account.Owner("ann").Key("devices")) // which leaves a count, a queue and a holder
		tx.Delete(account.Slot("ben").Owner("push").Key("users"))
		tx.Delete(timeline.Slot(0).Owner("push").Key("switch"))
		return nil
	}))
	check(5)
	tell(ann, "ben", "after")
	f.next("phone", func(body Value) bool { return body.At("aps", "alert", "body").Str() == "after" })
}
