package timeline_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// rig is a DB whose one fanout appends its payload to a log. A target is the number of its slot.
type rig struct {
	*timeline.DB
	t       *testing.T
	fanout  *timeline.Fanout
	command *timeline.Command[func(*timeline.Tx), struct{}]
}

func logOf(target string) timeline.RawTimeline {
	slot, _ := strconv.Atoi(target)
	return timeline.RawTimeline{Owner: timeline.Slot(slot).Owner(target), Name: "log"}
}

func newRig(t *testing.T, store timeline.Store) *rig {
	r := &rig{DB: timeline.New(store, timeline.Options{}), t: t}
	r.SetFirstRetry(time.Millisecond)
	r.fanout = timeline.NewFanout(r.DB, timeline.FanoutSpec{
		Name: "test", Lane: timeline.Live, Owner: func(target string) timeline.Owner { return logOf(target).Owner },
		Land: func(tx *timeline.Tx, target string, payload, _ []byte) { logOf(target).Append(tx, payload) },
	})
	r.command = timeline.Define(r.DB, "test", func(*func(*timeline.Tx)) timeline.Plan { return timeline.Plan{} },
		func(tx *timeline.Tx, run *func(*timeline.Tx)) (struct{}, error) { (*run)(tx); return struct{}{}, nil })
	return r
}

func (r *rig) try(run func(*timeline.Tx)) error {
	_, err := r.command.Do(r.t.Context(), &run)
	return err
}

func (r *rig) do(run func(*timeline.Tx)) {
	r.t.Helper()
	if err := r.try(run); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) logged(target string) (bodies []string) {
	r.t.Helper()
	_, err := timeline.Read(r.t.Context(), r.DB, func(v *timeline.View) (any, error) {
		for _, e := range logOf(target).Events(v, 1, logOf(target).Head(v).Seq) {
			bodies = append(bodies, string(e.Body))
		}
		return nil, nil
	})
	if err != nil {
		r.t.Fatal(err)
	}
	return bodies
}

// expectCount waits for a lane to empty, and checks that a log holds 0, 1, 2… up to n.
func (r *rig) expectCount(lane timeline.Lane, target string, n int) {
	r.t.Helper()
	testenv.Eventually(r.t, "an idle lane", func() bool { return r.LaneStatus(lane).Backlog == 0 })
	bodies := r.logged(target)
	for i, body := range bodies {
		if body != fmt.Sprint(i) {
			r.t.Fatalf("event %d of %s is %s", i, target, body)
		}
	}
	if len(bodies) != n {
		r.t.Fatalf("%s has %d events, want %d", target, len(bodies), n)
	}
}

func TestAStalledTargetHoldsUpNoOtherAndTheBacklogIsBounded(t *testing.T) {
	t.Parallel()
	var stalled atomic.Bool
	store := storetest.Faulty{Store: storetest.InMemory(t, 3), Next: func(shard int, _ []timeline.Write) storetest.Fault {
		if shard == 1 && stalled.Load() {
			return storetest.Refused
		}
		return storetest.NoFault
	}}
	r := newRig(t, store)
	r.SetMaxBacklog(600)
	stop := storetest.Lead(t, r.DB)
	r.expectCount(timeline.Live, "1", 0) // every shard has read its queue
	stalled.Store(true)
	send := func(tx *timeline.Tx, i int) {
		r.fanout.Send(tx, []string{"1", "2"}, fmt.Append(nil, i), nil)
	}
	r.do(func(tx *timeline.Tx) {
		for i := range 600 {
			send(tx, i)
		}
	})
	testenv.Eventually(r.t, "the healthy target", func() bool { return len(r.logged("2")) == 600 && r.LaneStatus(timeline.Live).OldestAgeMS > 0 })
	if err := r.try(func(tx *timeline.Tx) { send(tx, 600) }); !problem.Unavailable.Is(err) || r.LaneStatus(timeline.Live).Backlog != 600 {
		t.Fatalf("past the limit: %v, %+v", err, r.LaneStatus(timeline.Live))
	}

	// A new writer reads the whole queue again, and the healthy target must skip all of it.
	stop()
	stalled.Store(false)
	r = newRig(t, store)
	storetest.Lead(t, r.DB)
	r.expectCount(timeline.Live, "1", 600)
	r.expectCount(timeline.Live, "2", 600)
	testenv.Eventually(r.t, "the queue to be dropped", func() bool {
		rows, err := store.Get(t.Context(), timeline.DeliveryQueue(0, timeline.Live).EventKey(600))
		return err == nil && rows[0] == nil
	})
}

func TestASendHasNotLandedJustBecauseItsIDIsAhead(t *testing.T) {
	t.Parallel()
	store := storetest.Faulty{Store: storetest.InMemory(t, 2), Next: func(shard int, _ []timeline.Write) storetest.Fault {
		if shard == 1 {
			return storetest.Refused
		}
		return storetest.NoFault
	}}
	r := newRig(t, store)
	stop := storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) {
		tx.Put(timeline.NewestIDKey(0), []byte(timeline.FirstID(time.Now().Add(23*time.Hour)).Row()))
	})
	stop()
	r = newRig(t, store)
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) { r.fanout.Send(tx, []string{"1"}, []byte("0"), nil) })
	if landed, err := r.Landed(t.Context(), timeline.Live, time.Now().Add(time.Second)); landed || err != nil {
		t.Errorf("a queued send counts as landed: %v, %v", landed, err)
	}
}

// counter is a job that logs one number a turn.
type counter struct {
	Target    string
	Next, End int
}

func (r *rig) counting(lane timeline.Lane, before func(counter) error) (job *timeline.Job[counter]) {
	job = timeline.NewJob(r.DB, "count", lane, func(_ context.Context, c counter) (timeline.Slice, error) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			logOf(c.Target).Append(tx, fmt.Append(nil, c.Next))
			if c.Next+1 < c.End {
				job.Start(tx, 0, counter{c.Target, c.Next + 1, c.End})
			}
			return nil
		}}, before(c)
	})
	return job
}

func TestEachSliceOfAJobCommitsOnceThroughFaults(t *testing.T) {
	t.Parallel()
	var commits, turns atomic.Int32
	r := newRig(t, storetest.Faulty{Store: storetest.InMemory(t, 1), Next: func(int, []timeline.Write) storetest.Fault {
		return map[int32]storetest.Fault{5: storetest.Lost, 11: storetest.LandsButTimesOut, 17: storetest.Refused}[commits.Add(1)%20]
	}})
	job := r.counting(timeline.Feed, func(counter) error {
		if turns.Add(1)%7 == 0 {
			return errors.New("flaky")
		}
		return nil
	})
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) { job.Start(tx, 0, counter{"0", 0, 60}) })
	testenv.Eventually(r.t, "the last slice", func() bool { return len(r.logged("0")) >= 60 })
	r.expectCount(timeline.Feed, "0", 60)
}

func TestEndlessJobsTakeTurnsWithASmallOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, storetest.InMemory(t, 1))
	job := r.counting(timeline.Bulk, func(counter) error { return nil })
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) {
		for range 3 * timeline.Workers(timeline.Bulk) {
			job.Start(tx, 0, counter{"1", 0, 1 << 40})
		}
	})
	r.do(func(tx *timeline.Tx) { job.Start(tx, 0, counter{"0", 0, 3}) })
	testenv.Eventually(r.t, "the small job", func() bool { return len(r.logged("0")) == 3 })
}

func TestAHopelessJobIsParkedUntilRetried(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func() error{
		"permanent": func() error { return timeline.Permanent(errors.New("poison")) },
		"panic":     func() error { panic("poison") },
	} {
		t.Run(name, func(t *testing.T) {
			var mended atomic.Bool
			r := newRig(t, storetest.InMemory(t, 2))
			job := r.counting(timeline.Feed, func(c counter) error {
				if c.Target == "0" && !mended.Load() {
					return fail()
				}
				return nil
			})
			storetest.Lead(t, r.DB)
			r.do(func(tx *timeline.Tx) { job.Start(tx, 0, counter{"0", 0, 2}); job.Start(tx, 0, counter{"2", 0, 2}) })
			r.expectCount(timeline.Feed, "2", 2)
			parked, err := r.Parked(t.Context(), 0, 10)
			if err != nil || len(parked) != 1 || parked[0].Lane != "feed" || r.LaneStatus(timeline.Feed).Parked != 1 {
				t.Fatal(parked, err)
			}
			mended.Store(true)
			if err := r.RetryParked(t.Context(), parked[0].ID); err != nil {
				t.Fatal(err)
			}
			r.expectCount(timeline.Feed, "0", 2)
			if err := r.RetryParked(t.Context(), parked[0].ID); !problem.NotFound.Is(err) || r.LaneStatus(timeline.Feed).Parked != 0 {
				t.Fatal(err)
			}
		})
	}
}

func TestAJobResumesSoonAfterALongOutage(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	r := newRig(t, storetest.InMemory(t, 1))
	warnings, logged := observer.New(zap.WarnLevel)
	r.SetLog(zap.New(warnings))
	job := r.counting(timeline.Feed, func(counter) error {
		if attempts.Add(1) < 30 { // doubling all the way would take hours
			return problem.Unavailable.Errorf("away")
		}
		return nil
	})
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) { job.Start(tx, 0, counter{"0", 0, 2}) })
	r.expectCount(timeline.Feed, "0", 2)
	if logged.FilterMessage("a job keeps failing").Len() != 1 {
		t.Errorf("logged %v", logged.All())
	}
}

func TestAWebhookIsDroppedAfterItsDay(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	r := newRig(t, storetest.InMemory(t, 1))
	r.counting(timeline.Webhook, func(counter) error { attempts.Add(1); return errors.New("down") })
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) {
		r.File(tx, timeline.Webhook, timeline.StoredJob{Name: "count", State: []byte("{}"), Due: tx.Now().Add(-timeline.WebhookMaxAge).UnixMilli()}, 0)
	})
	r.expectCount(timeline.Webhook, "0", 0)
	if attempts.Load() != 1 || r.LaneStatus(timeline.Webhook).Parked != 0 {
		t.Fatal(attempts.Load(), r.LaneStatus(timeline.Webhook))
	}
}

func TestADeadReceiverIsNotWaitedForOnBehalfOfWebhooksPastTheirDay(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	r := newRig(t, storetest.InMemory(t, 1))
	r.counting(timeline.Webhook, func(counter) error { attempts.Add(1); return errors.New("timed out") })
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) {
		for range 10 * timeline.Workers(timeline.Webhook) {
			r.File(tx, timeline.Webhook, timeline.StoredJob{Name: "count", State: []byte("{}"), Due: tx.Now().Add(-2 * timeline.WebhookMaxAge).UnixMilli()}, 0)
		}
	})
	r.expectCount(timeline.Webhook, "0", 0)
	if got := int(attempts.Load()); got > timeline.Workers(timeline.Webhook) {
		t.Fatalf("%d attempts were made", got)
	}
}

func TestScheduledJobsWaitForTheirTimeAcrossARestart(t *testing.T) {
	t.Parallel()
	const jobs = timeline.MaxPromoted + 50 // all due in the same millisecond
	store, due := storetest.InMemory(t, 1), time.Now().Add(300*time.Millisecond).Truncate(time.Millisecond)
	var ran sync.Map
	start := func() (*rig, *timeline.Job[counter], func()) {
		r := newRig(t, store)
		job := r.counting(timeline.Bulk, func(c counter) error {
			if ran.Store(c.Next, true); time.Now().Before(due) || c.Target != "0" {
				t.Errorf("%v ran early", c)
			}
			return nil
		})
		return r, job, storetest.Lead(t, r.DB)
	}
	r, job, stop := start()
	r.do(func(tx *timeline.Tx) {
		job.StartAt(tx, 0, counter{Target: "1"}, due.Add(time.Hour))
		for i := range jobs {
			job.StartAt(tx, 0, counter{"0", i, 0}, due)
		}
	})
	stop()
	r, _, _ = start()
	testenv.Eventually(r.t, "every job", func() bool { return len(r.logged("0")) >= jobs && r.LaneStatus(timeline.Bulk).Backlog == 0 })
	for i := range jobs {
		if _, found := ran.Load(i); !found || len(r.logged("0")) != jobs {
			t.Fatalf("job %d ran: %t; %d ran in all", i, found, len(r.logged("0")))
		}
	}
}

// piecemeal is a store that does not promise to show a commit whole.
type piecemeal struct{ timeline.Store }

func (piecemeal) Atomic() bool { return false }

func TestALiveEventIsNotStoredWithItsCauseWhereACommitCanBeSeenInPart(t *testing.T) {
	t.Parallel()
	cause, event := timeline.Slot(0).Owner("sender").Key("cause"), logOf("0").HeadKey()
	r := newRig(t, storetest.Faulty{Store: piecemeal{storetest.InMemory(t, 1)}, Next: func(_ int, writes []timeline.Write) storetest.Fault {
		written := map[timeline.Key]bool{}
		for _, w := range writes {
			written[w.Key] = true
		}
		if written[cause] && written[event] {
			t.Error("a reader could find the event and not yet its cause")
		}
		return storetest.NoFault
	}})
	storetest.Lead(t, r.DB)
	r.do(func(tx *timeline.Tx) {
		tx.Put(cause, nil)
		r.fanout.Send(tx, []string{"0"}, []byte("0"), nil)
	})
	r.expectCount(timeline.Live, "0", 1)
}

func TestAStalledTargetRefusesOnlyThoseWhoSendToIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, storetest.Faulty{Store: storetest.InMemory(t, 3), Next: func(shard int, writes []timeline.Write) storetest.Fault {
		if shard == 1 && len(writes) > 0 {
			return storetest.Refused
		}
		return storetest.NoFault
	}})
	r.SetMaxBacklog(10)
	storetest.Lead(t, r.DB)
	send := func(target string, i int) error {
		return r.try(func(tx *timeline.Tx) { r.fanout.Send(tx, []string{target}, fmt.Append(nil, i), nil) })
	}
	for i := range 10 {
		testenv.Must(t, send("1", i))
	}
	if err := send("1", 10); !problem.Unavailable.Is(err) {
		t.Fatalf("a send to the stalled shard gave %v", err)
	}
	for i := range 30 {
		testenv.Eventually(t, "a send to a healthy shard", func() bool { return send("2", i) == nil })
	}
	testenv.Eventually(t, "the healthy target", func() bool { return len(r.logged("2")) == 30 })
}

func TestAFullLaneAdmitsWhatFreesOrIsUrgent(t *testing.T) {
	t.Parallel()
	r := newRig(t, storetest.InMemory(t, 2))
	r.SetMaxBacklog(1)
	r.Hold()
	send := timeline.Define(r.DB, "send", func(plan *timeline.Plan) timeline.Plan { return *plan },
		func(tx *timeline.Tx, _ *timeline.Plan) (struct{}, error) {
			r.fanout.Send(tx, []string{"1"}, nil, nil)
			return struct{}{}, nil
		})
	storetest.Lead(t, r.DB)
	for i, plan := range []timeline.Plan{{}, {}, {Frees: true}, {Urgent: true}, {}} {
		isRefused := i > 0 && !plan.Frees && !plan.Urgent
		if _, err := send.Do(t.Context(), &plan); problem.Unavailable.Is(err) != isRefused {
			t.Errorf("send %d, with %+v, gave %v", i, plan, err)
		}
	}
}

func slots(from, to int) (targets []string) {
	for slot := from; slot < to; slot++ {
		targets = append(targets, strconv.Itoa(slot))
	}
	return targets
}

func TestASourcesSendsLandOnceAndInOrderThroughItsBacklog(t *testing.T) {
	t.Parallel()
	var commits atomic.Int32
	r := newRig(t, storetest.Faulty{Store: storetest.InMemory(t, 3), Next: func(int, []timeline.Write) storetest.Fault {
		return map[int32]storetest.Fault{7: storetest.Lost, 23: storetest.LandsButTimesOut}[commits.Add(1)%40]
	}})
	storetest.Lead(t, r.DB)
	random, source, want := rand.New(rand.NewPCG(5, 6)), timeline.Slot(0).Owner("group"), map[string][]string{}
	everyone := slots(0, 200)
	for i := range 120 {
		targets := everyone
		switch random.IntN(8) {
		case 0: // the members change
			everyone = slots(random.IntN(20), 180+random.IntN(40))
		case 1, 2, 3:
			first := random.IntN(230)
			targets = slots(first, first+1+random.IntN(3))
		}
		once := source.Once("send", fmt.Sprint(i))
		testenv.Eventually(t, "a send", func() bool {
			return nil == r.try(func(tx *timeline.Tx) {
				_, _, _ = once.Do(tx, 0, func() (uint64, error) {
					r.fanout.SendFrom(tx, source, targets, fmt.Append(nil, i), nil)
					return 1, nil
				})
			})
		})
		for _, target := range targets {
			want[target] = append(want[target], fmt.Sprint(i))
		}
	}
	for target, bodies := range want {
		testenv.Eventually(t, "the events of "+target, func() bool { return len(r.logged(target)) >= len(bodies) })
		if got := r.logged(target); !slices.Equal(got, bodies) {
			t.Fatalf("%s got %v, want %v", target, got, bodies)
		}
	}
}

func TestALargeSourceDelaysASmallOneByASliceAndIsTheOneRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, storetest.InMemory(t, 1))
	r.SetMaxSourceBacklog(50)
	var landed, landedBeforeSmall atomic.Int64
	counting := timeline.NewFanout(r.DB, timeline.FanoutSpec{
		Name: "counting", Lane: timeline.Live, Owner: timeline.NewOwner,
		Land: func(_ *timeline.Tx, target string, _, _ []byte) {
			if before := landed.Add(1); target == "bystander" {
				landedBeforeSmall.Store(before)
			}
		},
	})
	storetest.Lead(t, r.DB)
	large, small := timeline.Slot(0).Owner("large"), timeline.Slot(0).Owner("small")
	burst := func(n int) func(*timeline.Tx) {
		return func(tx *timeline.Tx) {
			for range n {
				counting.SendFrom(tx, large, slots(0, 2000), nil, nil)
			}
			counting.SendFrom(tx, small, []string{"bystander"}, nil, nil)
		}
	}
	if err := r.try(burst(51)); !problem.Unavailable.Is(err) {
		t.Fatalf("past its limit, the large source got %v", err)
	}
	r.do(burst(50))
	testenv.Eventually(t, "all to land", func() bool { return landed.Load() == 50*2000+1 })
	if before := landedBeforeSmall.Load(); before > 513 {
		t.Fatalf("the small source waited for %d landings", before)
	}
}

func TestSlowCommitsDoNotStarveALargeSource(t *testing.T) {
	t.Parallel()
	testenv.OnFakeClock(t, func(t *testing.T) {
		const commitTime, sends = 500 * time.Millisecond, 128
		remote := hooks.Remote{Store: storetest.InMemory(t, 4)}
		r := newRig(t, storetest.Faulty{Store: remote, Next: func(int, []timeline.Write) storetest.Fault {
			time.Sleep(commitTime)
			return storetest.NoFault
		}})
		storetest.Lead(t, r.DB)
		members := slots(0, 200)
		r.do(func(tx *timeline.Tx) {
			for i := range sends {
				r.fanout.SendFrom(tx, timeline.Slot(0).Owner("group"), members, fmt.Append(nil, i), nil)
			}
		})
		time.Sleep(50 * commitTime) // slices of a local store's size would need seventy or more
		for _, member := range members {
			if got := len(r.logged(member)); got != sends {
				t.Fatalf("%s has %d of %d", member, got, sends)
			}
		}
	})
}
