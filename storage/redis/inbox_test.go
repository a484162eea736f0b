package redis

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/imserver/imserver/feed/inbox"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
)

func openForInboxes(t *testing.T, url string) *Client {
	t.Helper()
	client, err := Open(t.Context(), Options{URL: url, Keyspace: testenv.Keyspace(t), Log: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestInboxes(t *testing.T) {
	t.Parallel()
	client := openForInboxes(t, testenv.Redis(t))
	storetest.Inboxes(t, client.Inboxes(), func(name inbox.Name, d time.Duration) {
		if err := client.rdb.PExpire(t.Context(), client.inboxKey(name.Feed, name.User), inbox.Life-d).Err(); err != nil {
			t.Fatal(err)
		}
	})
}

// roundTrips counts commands and pipelines.
type roundTrips struct{ atomic.Int64 }

func (*roundTrips) DialHook(next goredis.DialHook) goredis.DialHook { return next }

func (r *roundTrips) ProcessHook(next goredis.ProcessHook) goredis.ProcessHook {
	return func(ctx context.Context, cmd goredis.Cmder) error { r.Add(1); return next(ctx, cmd) }
}

func (r *roundTrips) ProcessPipelineHook(next goredis.ProcessPipelineHook) goredis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []goredis.Cmder) error { r.Add(1); return next(ctx, cmds) }
}

func TestReadingAnInboxTakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	server, ctx, name := testenv.StartRedis(t), t.Context(), inbox.Name{Feed: "home", User: "alice"}
	client := openForInboxes(t, "redis://"+server.Address)
	boxes, trips := client.Inboxes(), new(roundTrips)
	ticket, err := boxes.Begin(ctx, name)
	testenv.Must(t, err)
	testenv.Must(t, boxes.Complete(ctx, name, ticket, 1, inbox.Window{}))
	server.Do("SCRIPT", "FLUSH")
	if _, found, err := boxes.Read(ctx, name, 1, 1, 1); !found {
		t.Fatal("the inbox is missing once Redis has forgotten the script", err)
	}
	client.rdb.AddHook(trips)
	if _, found, err := boxes.Read(ctx, name, 1, 1, 1); !found || trips.Load() != 1 {
		t.Fatalf("found: %t, in %d round trips: %v", found, trips.Load(), err)
	}
}

func TestAnInboxFromARestoredSnapshotCountsAsMissing(t *testing.T) {
	t.Parallel()
	server, ctx, name := testenv.StartRedis(t), t.Context(), inbox.Name{Feed: "home", User: "alice"}
	before := openForInboxes(t, "redis://"+server.Address)
	mark, err := before.Inboxes().Begin(ctx, name)
	if err != nil || before.Inboxes().Complete(ctx, name, mark, 1, inbox.Window{}) != nil || before.rdb.Save(ctx).Err() != nil {
		t.Fatal("could not save an inbox", err)
	}
	if _, found, err := before.Inboxes().Read(ctx, name, 1, 1, 1); !found {
		t.Fatal("the inbox is missing from the start", err)
	}
	server.Kill()
	server.Start()
	after := openForInboxes(t, "redis://"+server.Address)
	after.prefix = before.prefix
	if after.rdb.Exists(ctx, after.inboxKey(name.Feed, name.User)).Val() != 1 {
		t.Fatal("the snapshot was not restored")
	}
	if _, found, err := after.Inboxes().Read(ctx, name, 1, 1, 1); found || err != nil {
		t.Fatal("the restored inbox was trusted", err)
	}
}

func TestAnInboxWhoseSlotMovesAwayAndBackMissesNoPost(t *testing.T) {
	t.Parallel()
	primaries, ctx, name := testenv.StartRedisCluster(t, 2), t.Context(), inbox.Name{Feed: "home", User: "alice"}
	client := openForInboxes(t, "redis://"+primaries[0].Address)
	boxes, key := client.Inboxes(), client.inboxKey(name.Feed, name.User)
	slot := client.rdb.ClusterKeySlot(ctx, key).Val()
	from, to := primaries[slot/8192], primaries[1-slot/8192]
	push := func(id timeline.ID) {
		_, err := boxes.Push(ctx, name.Feed, []string{name.User}, id, inbox.Feed)
		testenv.Must(t, err)
	}
	move := func() {
		fromID, toID := from.Do("CLUSTER", "MYID"), to.Do("CLUSTER", "MYID")
		to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", fromID)
		from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", toID)
		from.Do("MIGRATE", "127.0.0.1", to.Port(), key, 0, 10_000)
		to.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
		from.Do("CLUSTER", "SETSLOT", slot, "NODE", toID)
		testenv.Eventually(t, "the old owner to learn the new one's epoch", func() bool {
			epoch := regexp.MustCompile(`cluster_current_epoch:\d+`)
			return epoch.FindString(from.Do("CLUSTER", "INFO")) == epoch.FindString(to.Do("CLUSTER", "INFO"))
		})
		from, to = to, from
	}
	ticket, err := boxes.Begin(ctx, name)
	testenv.Must(t, err)
	testenv.Must(t, boxes.Complete(ctx, name, ticket, 1, inbox.Window{}))
	push(100)
	move()
	push(200)
	move()
	push(300)
	fresh := openForInboxes(t, "redis://"+from.Address)
	fresh.prefix = client.prefix
	fresh.splitIntoParts()
	if got, found, err := fresh.Inboxes().Read(ctx, name, 1, 1000, 10); !found || !slices.Equal(got.IDs, []timeline.ID{300, 200, 100}) {
		t.Fatalf("the inbox reads %v, %t, %v", got.IDs, found, err)
	}
}

// Redis Cloud and Redis Software refuse a script that asks about the server.
func TestTheInboxScriptTouchesOnlyItsKeys(t *testing.T) {
	calls := regexp.MustCompile(`redis\.p?call\('(\w+)'`).FindAllStringSubmatch(inboxScript, -1)
	if len(calls) != strings.Count(inboxScript, "redis.") {
		t.Fatal("the script calls Redis in a way that this test does not know")
	}
	for _, call := range calls {
		if !slices.Contains([]string{"GET", "SET", "APPEND", "DEL", "PEXPIRE", "PTTL"}, call[1]) {
			t.Errorf("the script calls %s", call[1])
		}
	}
}

func TestARedisThatRefusesInfoDoesNotCountAsUp(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := openForInboxes(t, "redis://"+server.Address)
	if !client.Answers(t.Context()) {
		t.Fatal("it is down from the start")
	}
	server.Do("ACL", "SETUSER", "default", "-info")
	if client.Answers(t.Context()) {
		t.Fatal("it counts as up, though every feed would be rebuilt on each read")
	}
}
