package e2e

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

// expectOnceEach checks that a conversation's last n messages are m0, m1… and that each is in the user's
// sync once, in that order.
func expectOnceEach(t *testing.T, user *Client, conv string, n int) {
	t.Helper()
	var history, synced []string
	for _, m := range user.All(messagesPath(conv) + "?after=0&limit=500") {
		if !m.At("system").Exists() {
			history = append(history, m.At("text").Str())
		}
	}
	events := user.All("/v1/sync?limit=500")
	expectSeqs(t, events, 1, len(events))
	for _, e := range events {
		if e.At("data", "conv").Str() == conv && e.At("data", "text").Exists() {
			synced = append(synced, e.At("data", "text").Str())
		}
	}
	var want []string
	for i := range n {
		want = append(want, fmt.Sprint("m", i))
	}
	if fmt.Sprint(history) != fmt.Sprint(want) || fmt.Sprint(synced) != fmt.Sprint(want) {
		t.Fatalf("want m0 to m%d in %s\nhistory %v\n%s's sync %v", n-1, conv, history, user.ID, synced)
	}
}

func numbered(conv string, i int) M {
	return M{"conv": conv, "client_id": fmt.Sprint(i), "text": fmt.Sprint("m", i)}
}

func TestPowerLossLosesNothingThatWasAcknowledgedOrShown(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const seed, perLife = 7, 120
	t.Log("seed", seed)
	random, disk := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
	s := Start(t, Sharded, func(c *Config) { c.Test.FS = disk })
	alice, bob := s.User("alice"), s.User("bob")
	group, _ := newGroup(alice, "bob")

	sent := 0
	for life := range 6 {
		conv, cursor := []string{"conv:alice:bob", group}[life%2], bob.Get("/v1/sync?cursor=now").At("next_cursor").Str()
		from := life / 2 * perLife
		sender, watcher := alice.Connect("now"), bob.Connect(cursor)
		var requests []int
		for i := range perLife {
			requests = append(requests, sender.Send("message.send", numbered(conv, from+i)))
		}
		var acked []Value
		for _, id := range requests[:1+random.IntN(perLife/2)] {
			acked = append(acked, sender.Reply(id).At("data"))
		}
		shown := watcher.Events(len(acked))

		// The power fails here, with writes and fan-out in flight. Only what was synced is sure to stay.
		disk = disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: life % 3 * 40, RNG: random})
		_, _ = sender.CloseNow(), watcher.CloseNow()
		s.Restart(func(c *Config) { c.Test.FS = disk })

		Expect(t, bob.Get(fmt.Sprint("/v1/sync?limit=", len(shown), "&cursor=", cursor)), M{"items": shown})
		sender = alice.Connect("now")
		for i := range perLife {
			if again := sender.Do("message.send", numbered(conv, from+i)); i < len(acked) {
				Expect(t, again, M{"id": acked[i].At("id"), "seq": acked[i].At("seq"), "duplicate": true})
			}
		}
		_ = sender.CloseNow()
		s.Settle()
		sent = from + perLife
	}
	for _, conv := range []string{"conv:alice:bob", group} {
		expectOnceEach(t, alice, conv, sent)
		expectOnceEach(t, bob, conv, sent)
	}
}

func TestCommitsOfUnknownOutcomeRepeatAndLoseNothing(t *testing.T) {
	testenv.Slow(t)
	const seed, total = 3, 40
	t.Log("seed", seed)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	t.Parallel()
	var failing atomic.Bool
	var faults [4]atomic.Int32
	s := Start(t, Sharded, func(c *Config) {
		c.Log = zap.NewNop() // each fault would be logged
		c.Test.WrapStore = func(store timeline.Store) timeline.Store {
			return storetest.Faulty{Store: store, Next: func(int, []timeline.Write) storetest.Fault {
				mu.Lock()
				defer mu.Unlock()
				if fault := storetest.Fault(random.IntN(14)); failing.Load() && fault <= storetest.Refused {
					faults[fault].Add(1)
					return fault
				}
				return storetest.NoFault
			}}
		}
	})
	alice, bob := s.User("alice"), s.User("bob")
	group, _ := newGroup(alice, "bob")
	live := bob.Connect("")

	failing.Store(true)
	for i := range total {
		for _, conv := range []string{"conv:alice:bob", group} {
			testenv.Eventually(t, "an ack", func() bool { return alice.Try("POST", "/v1/messages", numbered(conv, i)).Code() == "" })
		}
	}
	expectSeqs(t, live.Events(2*total+1), 1, 2*total+1)
	failing.Store(false)
	s.Settle()
	for _, conv := range []string{"conv:alice:bob", group} {
		expectOnceEach(t, alice, conv, total)
		expectOnceEach(t, bob, conv, total)
	}
	if faults[storetest.Lost].Load() == 0 || faults[storetest.LandsButTimesOut].Load() == 0 || faults[storetest.Refused].Load() == 0 {
		t.Fatal("some kind of fault never happened")
	}
}

func TestAClockSetBackOverARestartRepeatsNoID(t *testing.T) {
	EachStore(t, func(t *testing.T, s *Server) {
		alice := s.User("alice")
		before := say(alice, "conv:alice:alice", "before").At("id").Str()
		s.Restart(func(c *Config) { c.Test.ClockBehind = time.Hour })
		for range 3 {
			after := say(alice, "conv:alice:alice", "after").At("id").Str()
			if after <= before {
				t.Fatalf("id %s follows %s", after, before)
			}
			before = after
		}
	})
}
