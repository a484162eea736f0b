package chat

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/imserver/imserver"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// rollCalls gives groups of more than some members a roll, and calls it after so much news.
func rollCalls(above, every uint64) Option {
	return func(c *Config) { c.Test.RollCalls.Above, c.Test.RollCalls.Every = above, every }
}

// onCommit shows each commit's writes to a function, which says what goes wrong with it.
func onCommit(next func([]timeline.Write) storetest.Fault) Option {
	return func(c *Config) {
		c.Test.WrapStore = func(store timeline.Store) timeline.Store {
			return storetest.Faulty{Store: store, Next: func(_ int, writes []timeline.Write) storetest.Fault { return next(writes) }}
		}
	}
}

// countingUsersRows counts the writes to users' own rows, but for when they were last seen.
func countingUsersRows(rows *atomic.Int64) Option {
	return onCommit(func(writes []timeline.Write) storetest.Fault {
		for _, w := range writes {
			if _, isUsers := account.UserOf(w.Key.Partition.Owner()); isUsers && w.Key.Row != "last-seen" {
				rows.Add(1)
			}
		}
		return storetest.NoFault
	})
}

// sayMany sends numbered messages without waiting for each.
func (r room) sayMany(from *Socket, n int) (said []string) {
	var ids []int
	for i := range n {
		said = append(said, fmt.Sprint(i))
		if ids = append(ids, from.Send("message.send", M{"conv": r, "text": said[i]})); len(ids) == 100 || i == n-1 {
			for _, id := range ids {
				from.Reply(id)
			}
			ids = nil
		}
	}
	return said
}

func synced(user *Client) []Value { return user.All("/v1/sync?limit=500") }

func TestAMessageWritesRowsOnlyForMembersWhoAreHere(t *testing.T) {
	t.Parallel()
	var rows atomic.Int64
	s := Start(t, countingUsersRows(&rows))
	ann := s.User("ann")
	r := create(ann, "group", nil, crowd(s, 100)...)
	r.say(ann, "leaves a footprint")
	cost := func(do func()) int64 {
		s.Settle()
		before := rows.Load()
		do()
		s.Settle()
		return rows.Load() - before
	}
	same(t, "rows for a message, its edit and its recall", cost(func() {
		path := r.path("/messages/", r.say(ann, "a").At("seq"))
		ann.Do("PATCH", path, M{"text": "b"})
		ann.Do("DELETE", path, nil)
	}), 0)
	u0 := s.User("u0")
	same(t, "rows for a list", cost(func() { Expect(t, u0.Get("/v1/conversations?archived=true"), M{"total_unread": 1}) }), 0)

	socket := u0.Connect("now")
	same(t, "rows for a message with one member here", cost(func() { r.say(ann, "c") }), 3) // an entry, an event and its head
	for socket.Event().At("data", "text").Str() != "c" {                                    // the edit may have been held back
	}
}

func TestTheRollIsCalledAgainAndOnlyTheConnectedAnswer(t *testing.T) {
	t.Parallel()
	var rows atomic.Int64
	s := Start(t, countingUsersRows(&rows), rollCalls(1, 10))
	ann, ben, cat := s.User("ann"), s.User("ben"), s.User("cat")
	r := create(ann, "group", nil, "ben", "cat")
	s.Settle()
	synced(ben)
	socket := cat.Connect("now")
	for i := range 12 {
		r.say(ann, fmt.Sprint(i))
		Expect(t, socket.Event(), M{"seq": i + 2, "data": M{"text": fmt.Sprint(i)}})
	}
	s.Settle()
	before := rows.Load()
	r.say(ann, "last")
	s.Settle()
	same(t, "rows for the one who is still here", rows.Load()-before, 3)
	same(t, "the messages of the one who left", len(ofType(synced(ben), "message.created")), 14)
}

func TestDevicesThatReturnTogetherGetEachEventOnceThoughCommitsFail(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var faults atomic.Int32
	s := Start(t, Sharded, rollCalls(1, 0), onCommit(func(writes []timeline.Write) storetest.Fault {
		settles := slices.ContainsFunc(writes, func(w timeline.Write) bool { return w.Key == account.Owner("ben").Key("debts") })
		if settles && faults.Load() > 0 && faults.Add(-1) >= 0 {
			return storetest.Refused
		}
		return storetest.NoFault
	}))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	want := r.sayMany(ann.Connect("now"), 600) // more than one run
	s.Settle()
	faults.Store(2)
	sockets := []*Socket{ben.Connect(""), ben.Connect("")}
	want = append(want, r.sayMany(ann.Connect("now"), 50)...)
	for _, socket := range sockets {
		same(t, "the texts", slices.Equal(texts(ofType(socket.Events(1+len(want)), "message.created")), want), true)
	}
	s.Settle()
	same(t, "the events", len(synced(ben)), 1+len(want))
	expectSound(t, s)
}

func TestNowIsPastAllThatIsOwedAndALongPollIsWoken(t *testing.T) {
	t.Parallel()
	s := Start(t, rollCalls(1, 1))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	r.sayMany(ann.Connect("now"), 600)
	s.Settle()
	cursor := ben.Get("/v1/sync?cursor=now").At("next_cursor").Str()
	for seq := 602; seq < 605; seq++ {
		var page Value
		var polling sync.WaitGroup
		polling.Go(func() { page = ben.Get("/v1/sync?wait=50&cursor=" + cursor) })
		r.say(ann, "new")
		polling.Wait()
		Expect(t, page.At("items"), []M{{"seq": seq, "data": M{"seq": seq}}})
		cursor = page.At("next_cursor").Str()
	}
}

func TestASocketsBacklogEndsOnlyOnceAllIsSettled(t *testing.T) {
	t.Parallel()
	s := Start(t, rollCalls(1, 0))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	s.Settle()
	cursor := ben.Get("/v1/sync?cursor=now").At("next_cursor").Str()
	r.sayMany(ann.Connect("now"), 1100) // a roll call, and more than one run after it
	s.Settle()
	socket, events := ben.Connect(cursor), 0
	for more := true; more; {
		page := socket.Push("sync")
		events, more = events+len(page.At("items").List()), page.At("has_more").Bool()
	}
	same(t, "the events of the backlog", events, 1100)
}

func TestOneWhoWasRemovedWhileAwayGetsNothingOfTheGroup(t *testing.T) {
	t.Parallel()
	s := Start(t, rollCalls(1, 0))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	r.say(ann, "before")
	ann.Do("DELETE", r.path("/members/ben"), nil)
	r.say(ann, "after")
	s.Settle()
	Expect(t, ben.Get("/v1/sync"), M{"items": []M{{"type": "redacted"}, {"type": "conversation.removed"}}, "has_more": false})
	Expect(t, ben.Get("/v1/conversations"), M{"items": []M{}, "total_unread": 0})
	expectSound(t, s)
}

func TestALongListPutsWhatIsOwedInItsPlace(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	s := Start(t, rollCalls(1, 0))
	ann, ben := s.User("ann"), s.User("ben")
	var rooms []room
	for range 260 { // more than a list has without an index, and than a user may have debts
		rooms = append(rooms, create(ann, "group", nil, "ben"))
	}
	s.Settle()
	for _, r := range []room{rooms[7], rooms[258], rooms[100], rooms[101], rooms[102], rooms[0]} {
		r.say(ann, "a")
		rooms = append(slices.DeleteFunc(rooms, func(other room) bool { return other == r }), r)
	}
	s.Settle()
	slices.Reverse(rooms)
	var listed []room
	for _, v := range ben.All("/v1/conversations?limit=2") {
		listed = append(listed, room(v.At("conv").Str()))
	}
	same(t, "the order", slices.Equal(listed, rooms), true)
	Expect(t, ben.Get("/v1/conversations?limit=1"), M{"total_unread": 6})
	expectSound(t, s)
}

type fillingDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *fillingDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: 10 << 30, AvailBytes: d.free.Load()}, nil
}

func TestReadsGoOnWhileAFullDiskKeepsWhatIsOwedWaiting(t *testing.T) {
	t.Parallel()
	disk := &fillingDisk{FS: vfs.NewMem()}
	disk.free.Store(1 << 30)
	s := Start(t, rollCalls(1, 0), func(c *Config) { c.Test.FS = disk })
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	r.say(ann, "owed")
	s.Settle()
	disk.free.Store(20 << 20)
	r.refuses(ann, "unavailable")
	Expect(t, ben.Get("/v1/sync"), M{"items": []M{{"seq": 1}}, "has_more": false})
	Expect(t, ben.Get("/v1/conversations?archived=true"), M{"total_unread": 1})
	socket := ben.Connect("")
	for socket.Push("sync").At("has_more").Bool() { // the backlog must end, though something is owed
	}
	disk.free.Store(1 << 30)
	Expect(t, socket.Events(2)[1], M{"seq": 2, "data": M{"text": "owed"}})
}

func isLogged(key timeline.Key) bool { return key.IsEvent() && strings.HasPrefix(key.Row, "news@") }

func watched(store *timeline.Store) Option {
	return func(c *Config) {
		c.Test.WrapStore = func(opened timeline.Store) timeline.Store { *store = opened; return opened }
	}
}

// keysIn returns the keys of a store that match.
func keysIn(t *testing.T, store timeline.Store, matches func(timeline.Key) bool) (keys []timeline.Key) {
	testenv.Must(t, store.Walk(t.Context(), "", func(key timeline.Key, _ []byte) error {
		if matches(key) {
			keys = append(keys, key)
		}
		return nil
	}))
	return keys
}

func TestWhatIsOwedPastRetentionEndsCursorsAndLeavesTheListRight(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	var store timeline.Store
	s := Start(t, rollCalls(1, 0), watched(&store))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	r.sayMany(ann.Connect("now"), 600)
	ben.Do("PATCH", r.path(), M{"pinned": true})
	s.Settle()
	cursor := ben.Get("/v1/sync?limit=500").At("next_cursor").Str()

	s.Restart(func(c *Config) { c.SyncRetention = time.Millisecond })
	testenv.Eventually(t, "the log to go", func() bool { return len(keysIn(t, store, isLogged)) == 0 })
	s.Restart(func(c *Config) { c.SyncRetention = time.Hour })
	ben.Fails("cursor_expired", "GET", "/v1/sync?cursor="+cursor, nil)
	socket := ben.Connect("now")
	r.say(ann, "new")
	Expect(t, socket.Event(), M{"data": M{"text": "new"}})
	Expect(t, ben.Get("/v1/conversations?archived=true"), M{"total_unread": 601})
	expectSound(t, s)
}

func TestCheckMendsALostDebtOrLog(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for found, lost := range map[string]func(timeline.Key) bool{
		`"ben" would miss the news`: func(key timeline.Key) bool { return key == account.Owner("ben").Key("debts") },
		`"ben" is wrongly owed`:     func(key timeline.Key) bool { return key.Row == "roll" },
		"the news timeline":         isLogged,
	} {
		t.Run(found, func(t *testing.T) {
			t.Parallel()
			var store timeline.Store
			s := Start(t, rollCalls(1, 0), watched(&store))
			ann, ben := s.User("ann"), s.User("ben")
			r := create(ann, "group", nil, "ben")
			r.say(ann, "owed")
			s.Settle()
			keys := keysIn(t, store, lost)
			s.Restart(func(c *Config) {
				c.Test.WrapStore = func(opened timeline.Store) timeline.Store {
					journal, err := opened.Claim(t.Context(), 0)
					testenv.Must(t, err)
					for _, key := range keys {
						testenv.Must(t, journal.Commit(t.Context(), []timeline.Write{{Key: key}}))
					}
					keys = nil
					return opened
				}
			})
			s.Stop()
			report, err := imserver.Check(s.Config.Context(t.Context()), s.Config.Config, imserver.CheckOptions{Repair: true, AcceptLoss: true})
			if err != nil || len(report.Left) > 0 || !strings.Contains(fmt.Sprint(report.Mended), found) {
				t.Fatalf("want %s; mended %v, and left %v: %v", found, report.Mended, report.Left, err)
			}
			s.Restart()
			socket := ben.Connect("now")
			r.say(ann, "new")
			Expect(t, socket.Event(), M{"data": M{"text": "new"}})
			Expect(t, ben.Get("/v1/conversations?archived=true"), M{"total_unread": 2})
		})
	}
}

func TestAMemberWhoIsAwayIsExportedAndErased(t *testing.T) {
	t.Parallel()
	var store timeline.Store
	s := Start(t, rollCalls(1, 0), watched(&store))
	ann, ben := s.User("ann"), s.User("ben")
	r := create(ann, "group", nil, "ben")
	r.say(ben, "his own")
	s.Settle()
	if _, export := s.Admin().Raw("GET", "/v1/admin/users/ben/export", nil); !strings.Contains(string(export), `"role":"member"`) {
		t.Fatalf("the export lacks the group: %s", export)
	}
	job := s.Admin().Do("DELETE", "/v1/admin/users/ben", nil).At("id").Str()
	testenv.Eventually(t, "the erasure", func() bool { return s.Admin().Get("/v1/admin/jobs/"+job).At("state").Str() == "done" })
	same(t, "his debts", keysIn(t, store, func(key timeline.Key) bool { return key == account.Owner("ben").Key("debts") }), nil)
	same(t, "the texts that another is owed", texts(ofType(synced(ann), "message.created")), nil)
	expectSound(t, s)
}
