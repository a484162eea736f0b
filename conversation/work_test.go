package conversation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/imserver/imserver/conversation/internal/chatlist"
	"github.com/imserver/imserver/conversation/internal/conv"
	"github.com/imserver/imserver/conversation/internal/membership"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// meteredChat is a testChat that counts work. Its owner is ann, and only bob is connected.
type meteredChat struct {
	testChat
	t       testing.TB
	store   timeline.Store
	metered *timeline.Command[func(*timeline.Tx), struct{}]
}

// newMeteredChat holds the lanes if asked to, so that nothing is delivered and no job runs.
func newMeteredChat(t testing.TB, kind conv.Kind, held bool) *meteredChat {
	c := &meteredChat{t: t, store: storetest.InMemory(t, 1)}
	c.Service, c.conv = newServiceOn(t, c.store, time.Hour), conv.Between("ann", "bob")
	c.options.Online = func(_ context.Context, users []string) (online []bool) {
		for _, user := range users {
			online = append(online, user == "bob")
		}
		return online
	}
	c.metered = timeline.Define(c.options.DB, "metered", func(*func(*timeline.Tx)) timeline.Plan { return timeline.Plan{} },
		func(tx *timeline.Tx, run *func(*timeline.Tx)) (struct{}, error) { (*run)(tx); return struct{}{}, nil })
	if held {
		c.options.DB.Hold()
	}
	c.commit = storetest.Start(t, c.options.DB)
	c.commit(func(tx *timeline.Tx) {
		account.Create(tx, "ann")
		account.Create(tx, "bob")
		if kind != conv.Direct {
			c.conv = conv.Keyed(kind, "key")
			tx.Fail(c.establish(tx, c.as("ann"), groupFields{Members: []string{"bob"}}))
		}
	})
	return c
}

func (c *meteredChat) workOf(do func(context.Context) error) int {
	c.t.Helper()
	meter := &timeline.Meter{Context: c.t.Context()}
	testenv.Must(c.t, do(meter))
	return meter.Work()
}

func (c *meteredChat) workInWriter(run func(*timeline.Tx)) int {
	c.t.Helper()
	return c.workOf(func(ctx context.Context) error { _, err := c.metered.Do(ctx, &run); return err })
}

func (c *meteredChat) addMembers(n int) (users []string) {
	c.commit(func(tx *timeline.Tx) {
		for i := range n {
			users = append(users, fmt.Sprint("u", i))
			account.Create(tx, users[i])
		}
		tx.Fail(c.join(tx, c.as("ann"), slices.Clone(users)))
	})
	return users
}

// finish returns a function that runs an ordered operation to its end.
func finish(ctx context.Context) func(api.Pending, error) error {
	return func(write api.Pending, err error) error {
		if err != nil {
			return err
		}
		done := make(chan error, 1)
		write(ctx, func(_ any, err error) { done <- err })
		return <-done
	}
}

// frames is a listener or a connection that keeps the frames which it is given.
type frames struct {
	mu  sync.Mutex
	all []string
}

func (f *frames) Push(frame []byte) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = append(f.all, string(frame))
	return true
}

func (f *frames) Receive(m bus.Message) {
	if m.Kind == bus.Frame {
		f.Push(m.Data)
	}
}

func (f *frames) Missed() {}

func (f *frames) String() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.all, "\n")
}

func (c *meteredChat) listen(user string) *frames {
	heard := new(frames)
	c.options.DB.Hub().Subscribe(c.t.Context(), account.Topic(user), heard)
	return heard
}

var ann = api.Caller{User: "ann"}

// stream sends a streamed message and some parts, and returns the command that resends it.
func (c *meteredChat) stream(parts int, text string) *sendCommand {
	send := &sendCommand{draft: draft{Actor: c.as("ann"), ClientID: "1", Content: []byte(`{"text":"","streaming":true}`), Streaming: true}, Permit: granted}
	c.commit(func(tx *timeline.Tx) { _, err := c.runSend(tx, send); tx.Fail(err) })
	for first := 1; first <= parts; first += 64 {
		c.commit(func(tx *timeline.Tx) {
			target := messageCommand{c.as("ann"), c.conv.Messages().Head(tx).Seq, granted}
			for part := first; part < first+64 && part <= parts; part++ {
				_, err := c.streams.runAppend(tx, &appendCommand{messageCommand: target, partFields: partFields{uint64(part), text}})
				tx.Fail(err)
			}
		})
	}
	return send
}

func TestAResendOfAStreamCostsByItsTextAndNotItsParts(t *testing.T) {
	for _, text := range []string{"", "é"} {
		c := newMeteredChat(t, conv.Direct, true)
		resend := c.stream(2000, text)
		var m *message
		work := c.workInWriter(func(tx *timeline.Tx) {
			shown, err := c.runSend(tx, resend)
			tx.Fail(err)
			m = parseMessage(tx, conv.Stored{JSON: shown})
		})
		if work > 30 || m.Text != strings.Repeat(text, 2000) || m.Parts != 2000 || m.Version != 2001 {
			t.Errorf("parts of %q: work %d, for %d bytes in %d parts at version %d", text, work, len(m.Text), m.Parts, m.Version)
		}
	}
}

func TestAStreamWithARowForEachPartGoesOn(t *testing.T) {
	c := newMeteredChat(t, conv.Direct, true)
	c.stream(0, "")
	c.commit(func(tx *timeline.Tx) { // as format 2 stores two parts
		tx.Put(chunkKey(c.conv, 1, 1), []byte("a"))
		tx.Put(chunkKey(c.conv, 1, 2), []byte("b"))
		tx.Put(streamKey(c.conv, 1), codec.New(16).Uint(2).Uint(2).Uint(uint64(api.TimeOf(tx.Now()))).Bool(false))
	})
	c.commit(func(tx *timeline.Tx) {
		long := strings.Repeat("c", 600)
		for i, in := range []appendCommand{{partFields: partFields{Text: long}}, {partFields: partFields{Text: "dd"}}, {MaskSoFar: 3, Done: true}} {
			in.messageCommand, in.Part = messageCommand{c.as("ann"), 1, granted}, uint64(3+i)
			_, err := c.streams.runAppend(tx, &in)
			tx.Fail(err)
		}
		if m := parseMessage(tx, c.stored(tx, 1)); m.Text != "ab"+long[1:]+"***" || m.Version != 6 {
			t.Errorf("it ended as %+v", m)
		}
	})
}

// BenchmarkBurstOfResends times what a bystander waits behind one user's whole burst.
func BenchmarkBurstOfResends(b *testing.B) {
	for name, text := range map[string]string{"65536 empty parts": "", "32768 parts of a byte": "a"} {
		b.Run(name, func(b *testing.B) {
			c := newMeteredChat(b, conv.Direct, true)
			resend := c.stream(65536>>len(text), text)
			work := 0
			for b.Loop() {
				work = c.workOf(func(ctx context.Context) error {
					for range 200 {
						c.send.Bind(resend)(ctx, func(any, error) {})
					}
					c.commit(func(*timeline.Tx) {})
					return nil
				})
			}
			b.ReportMetric(float64(work)/200, "work/resend")
		})
	}
}

func (c *meteredChat) setRetention(tx *timeline.Tx, user string, seconds uint64) error {
	settings := &settingsEdit{RetentionSeconds: api.Optional[uint64]{Set: true, Value: seconds}}
	_, err := c.runUpdate(tx, &updateCommand{Actor: c.as(user), detailsEdit: detailsEdit{Settings: settings}, Permit: granted})
	return err
}

// changeRetention makes n changes, with a message under each. The lives alternate between a day and another.
func (c *meteredChat) changeRetention(user string, n int, other uint64) {
	c.commit(func(tx *timeline.Tx) {
		for i := range n {
			tx.Fail(c.setRetention(tx, user, []uint64{86400, other}[i%2]))
			c.write(tx, user, content{Text: "a"}, 0)
		}
	})
}

// addReaders adds members who may read all of the history, and have each read another amount of it.
func (c *meteredChat) addReaders(n int) []string {
	users := c.addMembers(n)
	c.commit(func(tx *timeline.Tx) {
		for i, user := range users {
			membership.Put(tx, c.conv, user, membership.Member{Read: uint64(i) % c.conv.Messages().Head(tx).Seq})
		}
	})
	return users
}

func TestChangesOfRetentionMakeNoSendOrSweepDearer(t *testing.T) {
	work := func(changes int) (send, recount int) {
		c := newMeteredChat(t, conv.Group, true)
		c.changeRetention("ann", changes, 3600)
		c.addMembers(100)
		send = c.workInWriter(func(tx *timeline.Tx) { c.write(tx, "ann", content{Text: "a"}, 0) })
		return send, c.workInWriter(func(tx *timeline.Tx) { c.afterExpiry(tx, c.conv, c.conv.Messages().Head(tx).Seq) })
	}
	send, recount := work(1)
	const periodsRow = 16
	if laterSend, laterRecount := work(998); laterSend > send || laterRecount > recount+periodsRow {
		t.Errorf("a send's work went from %d to %d, and that of the members' counts from %d to %d", send, laterSend, recount, laterRecount)
	}
}

func TestARunningCountGivesEachMemberTheirUnread(t *testing.T) {
	c := newMeteredChat(t, conv.Group, true)
	c.changeRetention("ann", 10, 3600)
	users := c.addReaders(30)
	c.commit(func(tx *timeline.Tx) {
		const dropped, hidden = 7, 13 // the changes' messages are 3, 5, 7… 21, and the rest are announcements
		c.conv.ChangeSettings(tx, func(set *conv.Settings) { set.Expiry.Through = dropped })
		for _, user := range users[5:15] {
			_, err := c.runHide(tx, &messageCommand{Actor: c.as(user), Seq: hidden})
			tx.Fail(err)
		}
		got := map[string]uint64{}
		for unread, some := range membership.ByUnread(tx, c.conv, 21) {
			for _, user := range some {
				got[user] = unread
			}
		}
		for i, user := range users {
			m, _ := membership.Find(tx, c.conv, user)
			want := uint64(0)
			for seq := uint64(dropped + 2); seq <= 21; seq += 2 {
				if seq > m.Read && (seq != hidden || i < 5 || i >= 15) {
					want++
				}
			}
			if alone := c.as(user).Unread(tx, m); got[user] != want || alone != want {
				t.Errorf("having read %d, %s has %d unread, and %d by themself, want %d", m.Read, user, got[user], alone, want)
			}
		}
	})
}

func TestNobodyUsesUpAnothersChangesOfRetention(t *testing.T) {
	testenv.Slow(t)
	for _, kind := range []conv.Kind{conv.Direct, conv.Group} {
		c := newMeteredChat(t, kind, true)
		if kind == conv.Group {
			c.commit(func(tx *timeline.Tx) { c.setRole(tx, c.conv, "bob", membership.RoleAdmin) })
		}
		set := func(user string, seconds uint64) error {
			run := func(tx *timeline.Tx) {
				tx.Fail(c.setRetention(tx, user, seconds))
				c.write(tx, "bob", content{Text: "a"}, 0)
			}
			_, err := c.metered.Do(t.Context(), &run)
			return err
		}
		c.changeRetention("bob", 1000, 3600)
		if err := set("bob", 60); !problem.Conflict.Is(err) {
			t.Errorf("in a %s, one change too many gave %v", kind, err)
		}
		if err := errors.Join(set("bob", 0), set("ann", 60)); err != nil {
			t.Errorf("in a %s: %v", kind, err)
		}
	}
}

// BenchmarkSendAfterChangesOfRetention sends a message of one second to 2,000 members, and waits until it is dropped.
// Meanwhile a bystander writes every millisecond.
func BenchmarkSendAfterChangesOfRetention(b *testing.B) {
	for _, changes := range []int{1, 998} {
		b.Run(fmt.Sprint(changes), func(b *testing.B) {
			c := newMeteredChat(b, conv.Group, false)
			var longest time.Duration
			sendAndAwaitSweep := func() (work int) {
				var seq uint64
				work = c.workInWriter(func(tx *timeline.Tx) { seq = c.write(tx, "ann", content{Text: "a"}, 0) })
				for stored := true; stored || c.options.DB.LaneStatus(timeline.Live).Backlog > 0; time.Sleep(time.Millisecond) {
					began := time.Now()
					c.commit(func(tx *timeline.Tx) { stored = c.conv.Messages().Event(tx, seq).Seq != 0 })
					longest = max(longest, time.Since(began))
				}
				return work
			}
			c.changeRetention("ann", changes-1, 1)
			c.commit(func(tx *timeline.Tx) { tx.Fail(c.setRetention(tx, "ann", 1)) })
			sendAndAwaitSweep()
			c.addReaders(membership.MaxMembers - 2)
			sendAndAwaitSweep()
			longest = 0
			work := 0
			for b.Loop() {
				work = sendAndAwaitSweep()
			}
			b.ReportMetric(float64(work), "work/send")
			b.ReportMetric(longest.Seconds()*1000, "longest-wait-ms")
		})
	}
}

func TestAFloodedGroupCanStillBeModerated(t *testing.T) {
	c, ctx := newMeteredChat(t, conv.Group, true), t.Context()
	users, name := c.addMembers(20), c.conv.Name
	var seq uint64
	c.commit(func(tx *timeline.Tx) { seq = c.write(tx, "bob", content{Text: "spam"}, 0) })
	fill := func(n int) error {
		run := func(tx *timeline.Tx) {
			for range n {
				c.tell(tx, c.conv, users, conv.News{What: conv.WasUpdated}, nil)
			}
		}
		_, err := c.metered.Do(ctx, &run)
		return err
	}
	for n := 1 << 13; n > 0; n /= 2 {
		_ = fill(n) // the backlog takes each that fits, and so ends up full
	}
	update := func(r updateRequest) error { r.Conv = name; return finish(ctx)(c.beginUpdate(ctx, ann, &r)) }
	settings := func(s settingsEdit) error { return update(updateRequest{detailsEdit: detailsEdit{Settings: &s}}) }
	for what, err := range map[string]error{
		"a send":     finish(ctx)(c.beginSend(ctx, api.Caller{User: "bob"}, &sendRequest{Conv: name, Text: "more"})),
		"an opening": settings(settingsEdit{Join: api.Optional[string]{Set: true, Value: conv.Open}}),
	} {
		if !problem.Unavailable.Is(err) {
			t.Errorf("%s gave %v", what, err)
		}
	}
	muted := api.Optional[api.Time]{Set: true, Value: api.TimeOf(time.Now().Add(time.Hour))}
	for what, err := range map[string]error{
		"a read mark":    finish(ctx)(c.beginMark(conv.WasRead)(ctx, ann, &markRequest{name, &seq})),
		"a recall":       finish(ctx)(c.beginRecall(ctx, ann, &messageRequest{name, seq})),
		"hiding":         finish(ctx)(c.beginHide(ctx, ann, &messageRequest{name, seq})),
		"one's own mute": update(updateRequest{ownEdit: ownEdit{Muted: api.Optional[bool]{Set: true, Value: true}}}),
		"a mute":         finish(ctx)(c.beginPutMember(ctx, ann, &putMemberRequest{memberRequest: memberRequest{name, users[0]}, MutedUntil: muted})),
		"a removal":      finish(ctx)(c.beginRemoveMember(ctx, ann, &memberRequest{name, users[1]})),
		"a ban":          finish(ctx)(c.beginBan(ctx, ann, &banRequest{memberRequest: memberRequest{name, "bob"}})),
		"slow mode":      settings(settingsEdit{SlowModeSeconds: api.Optional[uint64]{Set: true, Value: 9}}),
		"admins only":    settings(settingsEdit{Post: api.Optional[string]{Set: true, Value: conv.Admins}}),
	} {
		if err != nil {
			t.Errorf("%s gave %v", what, err)
		}
	}
}

func TestHintsCostNothingForMembersWhoAreAway(t *testing.T) {
	c := newMeteredChat(t, conv.Group, true)
	c.addMembers(90)
	c.stream(0, "")
	name, bob, away := c.conv.Name, c.listen("bob"), c.listen("u0")
	var seq uint64
	c.commit(func(tx *timeline.Tx) {
		seq = c.conv.Messages().Head(tx).Seq
		c.write(tx, "bob", content{Text: "a"}, 0)
	})
	for push, do := range map[string]func(context.Context) error{
		"typing": func(ctx context.Context) error { _, err := c.typing(ctx, ann, &convRequest{name}); return err },
		"signal": func(ctx context.Context) error {
			return finish(ctx)(c.beginSignal(ctx, ann, &signalRequest{convRequest{name}, api.Custom("{}")}))
		},
		"read": func(ctx context.Context) error {
			return finish(ctx)(c.beginMark(conv.WasRead)(ctx, ann, &markRequest{name, new(seq + 1)}))
		},
		"part": func(ctx context.Context) error {
			return finish(ctx)(c.streams.beginAppend(ctx, ann, &appendRequest{messageRequest: messageRequest{name, seq}, partFields: partFields{1, "a"}}))
		},
	} {
		if work := c.workOf(do); work > 60 || !strings.Contains(bob.String(), `"`+push+`"`) {
			t.Errorf("%s took %d of work, and bob has %s", push, work, bob)
		}
	}
	if away.String() != "" {
		t.Errorf("a member who is away was published %s", away)
	}
}

func TestALargeGroupsPartsKeepTheirOrderAndSkipThoseWhoHidThem(t *testing.T) {
	c, ctx := newMeteredChat(t, conv.Group, true), t.Context()
	c.addMembers(smallAudience)
	c.stream(0, "")
	target, bob := messageRequest{Conv: c.conv.Name}, c.listen("bob")
	c.commit(func(tx *timeline.Tx) { target.Seq = c.conv.Messages().Head(tx).Seq })
	begin := func(part uint64) (api.Pending, error) {
		return c.streams.beginAppend(ctx, ann, &appendRequest{messageRequest: target, partFields: partFields{part, "a"}})
	}
	var answered sync.WaitGroup
	var want frames
	for part := uint64(1); part <= 50; part++ {
		write, err := begin(part)
		testenv.Must(t, err)
		answered.Add(1)
		write(ctx, func(any, error) { answered.Done() })
		frame, _ := partPush.Frame(partData{conv.MessageRef{Conv: c.conv, Seq: target.Seq}, part, "a"})
		want.Push(frame)
	}
	answered.Wait()
	testenv.Must(t, finish(ctx)(begin(50)))
	testenv.Must(t, finish(ctx)(c.beginHide(ctx, api.Caller{User: "bob"}, &target)))
	testenv.Must(t, finish(ctx)(begin(51)))
	if bob.String() != want.String() {
		t.Errorf("bob got %s", bob)
	}
}

// The second Service is another node, which is told only that the channel has changed, as it is while Redis is away.
func TestANodeReadsAChannelsMissedChangesOnce(t *testing.T) {
	c := newMeteredChat(t, conv.Channel, false)
	users, store := c.addMembers(40), &storetest.Counting{Store: c.store}
	node := newServiceOn(t, store, 0)
	t.Cleanup(func() { testenv.Must(t, node.followers.Close()) })
	conns := map[string]*frames{}
	for _, user := range users {
		testenv.Eventually(t, "the news of joining", func() (joined bool) {
			c.commit(func(tx *timeline.Tx) { joined = len(chatlist.JoinedChannels(tx, user)) > 0 })
			return joined
		})
		start, err := node.followers.Prepare(t.Context(), user)
		testenv.Must(t, err)
		conns[user] = new(frames)
		start(conns[user])
	}
	awaitAll := func(text string) {
		node.options.DB.Hub().MissedOn(c.conv.Name)
		for _, user := range users {
			testenv.Eventually(t, text, func() bool { return strings.Contains(conns[user].String(), text) })
		}
	}
	// A connection that is still reading for itself reads again, so this waits for a round in which none was.
	round := 0
	testenv.Eventually(t, "a change that takes fewer reads than there are connections", func() bool {
		round++
		text := fmt.Sprint("round-", round, ".")
		c.commit(func(tx *timeline.Tx) { c.write(tx, "ann", content{Text: text}, 0) })
		before := store.Gets.Load()
		awaitAll(text)
		return store.Gets.Load()-before < int64(len(users))/2
	})

	// One removal is named by a later change, and the other by none yet.
	c.commit(func(tx *timeline.Tx) {
		c.write(tx, "ann", content{Text: "secret"}, 0)
		c.remove(tx, c.as("ann"), users[:1], "removed", nil)
		c.write(tx, "ann", content{Text: "secret too"}, 0)
		c.remove(tx, c.as("ann"), users[1:2], "removed", nil)
	})
	removed := users[:2]
	users = users[2:]
	awaitAll("secret too")
	testenv.Must(t, node.followers.Close())
	for _, user := range removed {
		if strings.Contains(conns[user].String(), "secret") {
			t.Errorf("%s was pushed %s", user, conns[user])
		}
	}
}
