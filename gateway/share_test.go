package gateway_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	imsync "github.com/imserver/imserver/sync"
	"github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/storetest"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/user/account"
)

// barrier holds up all who pass, until it is opened, and counts how many were inside at once.
type barrier struct {
	opened chan struct{}
	open   func()

	mu           sync.Mutex
	inside, most int
}

func newBarrier() *barrier {
	opened := make(chan struct{})
	return &barrier{opened: opened, open: sync.OnceFunc(func() { close(opened) })}
}

func (b *barrier) add(delta int) (most int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inside += delta
	b.most = max(b.most, b.inside)
	return b.most
}

func (b *barrier) pass() {
	b.add(+1)
	<-b.opened
	b.add(-1)
}

func (b *barrier) await(t *testing.T, n int) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(n, " to be held up"), func() bool { return b.add(0) >= n })
}

func (b *barrier) expectMost(t *testing.T, want int) {
	t.Helper()
	if most := b.add(0); most != want {
		t.Errorf("%d ran at once, want %d", most, want)
	}
}

// rig is a gateway whose operations, and whose store if asked, wait at a barrier.
type rig struct {
	*servertest.Server
	*barrier
	timeline.Store
	hub        *bus.Hub
	holdsStore atomic.Bool
}

func (r *rig) Get(ctx context.Context, keys ...timeline.Key) ([][]byte, error) {
	if r.holdsStore.Load() && keys[0].Row == account.Key("").Row {
		r.pass()
	}
	return r.Store.Get(ctx, keys...)
}

type rigRequest struct {
	api.Wait
	Padding string `json:"padding"`
	Bytes   int    `json:"bytes"` // of the reply
}

func (r *rigRequest) reply() jsontext.Value {
	return jsontext.Value(`"` + strings.Repeat("x", r.Bytes) + `"`)
}

func startRig(t *testing.T) *rig { return startRigWithCores(t, 0) }

func startRigWithCores(t *testing.T, cores int) *rig {
	t.Parallel()
	r := &rig{barrier: newBarrier(), Store: storetest.InMemory(t, 1)}
	db, log := timeline.New(r, timeline.Options{}), zap.NewNop()
	r.hub = db.Hub()
	accounts := account.NewRegistry(db, db)
	g, err := gateway.New(gateway.Options{
		Sessions: session.New(session.Options{DB: db, Accounts: accounts, Secret: []byte(servertest.JWTSecret)}),
		Sync:     imsync.New(db, time.Hour), Accounts: accounts, Hub: r.hub, Log: log, Metrics: prometheus.NewRegistry(),
		UserCores: cores, Timing: api.Timing{CoreTurn: time.Hour},
		Operations: []api.Operation{
			api.Op("quick", "GET /quick", func(_ context.Context, _ api.Caller, in *rigRequest) (jsontext.Value, error) { return in.reply(), nil }).NamesNobody(),
			api.Op("read", "GET /read", func(_ context.Context, _ api.Caller, in *rigRequest) (jsontext.Value, error) {
				r.pass()
				return in.reply(), nil
			}).NamesNobody(),
			api.Ordered("write", "POST /write", func(_ context.Context, _ api.Caller, in *rigRequest) (api.Pending, error) {
				return func(_ context.Context, done func(any, error)) { go func() { r.pass(); done(in.reply(), nil) }() }, nil
			}).NamesNobody(),
		},
	})
	check(t, err)
	storetest.Start(t, db)
	web := httptest.NewServer(g)
	t.Cleanup(func() { r.open(); g.Shutdown(t.Context()); web.Close() })
	r.Server = servertest.At(t, web.URL)
	return r
}

func (r *rig) user(id string) *servertest.Client {
	return r.Bearer(servertest.Token(servertest.M{"sub": id, "exp": time.Now().Add(time.Hour).Unix()}))
}

func flood(user *servertest.Client, requests int, op string, data any) *servertest.Socket {
	socket := user.Connect("")
	for range requests {
		socket.Send(op, data)
	}
	return socket
}

// outcomes counts the next replies by their error codes.
func outcomes(socket *servertest.Socket, replies int) map[string]int {
	codes := map[string]int{}
	for range replies {
		codes[socket.Frame(func(frame servertest.Value) bool { return frame.At("id").Exists() }).Code()]++
	}
	return codes
}

func awaitCode(t *testing.T, user *servertest.Client, code string) {
	t.Helper()
	testenv.Eventually(t, "the code "+code, func() bool { return user.Try("GET", "/quick", nil).Code() == code })
}

func TestAUsersReadsTakeTurnsAndOnlySoManyWait(t *testing.T) {
	r := startRig(t)
	alice := r.user("alice")
	var sockets []*servertest.Socket
	for range 4 {
		socket := flood(alice, 128, "read", nil)
		socket.Do("ping", nil)
		sockets = append(sockets, socket)
	}
	r.await(t, 8)
	servertest.Expect(t, sockets[0].Try("quick", nil), servertest.M{"error": servertest.M{"code": "rate_limited"}})
	alice.Fails("rate_limited", "GET", "/quick", nil)
	r.user("bob").Get("/quick")

	r.open()
	for _, socket := range sockets {
		if codes := outcomes(socket, 128); codes[""] != 128 {
			t.Errorf("those that waited came to %v", codes)
		}
	}
	r.expectMost(t, 8)
	alice.Get("/quick")
}

func TestAUsersRequestsShareTheirCores(t *testing.T) {
	r := startRigWithCores(t, 2)
	alice := r.user("alice")
	writes := flood(alice, 5, "write", nil) // which give theirs back once they have started
	r.await(t, 5)
	reads := flood(alice, 8, "read", nil)
	reads.Do("ping", nil)
	r.await(t, 5+2)
	late := flood(alice, 1, "write", servertest.M{"padding": strings.Repeat("x", 9<<10)})
	r.user("bob").Get("/quick")
	r.expectMost(t, 5+2)
	r.open()
	for socket, replies := range map[*servertest.Socket]int{writes: 5, reads: 8, late: 1} {
		if codes := outcomes(socket, replies); codes[""] != replies {
			t.Errorf("those that waited came to %v", codes)
		}
	}
}

func TestALongPollGivesItsCoreBack(t *testing.T) {
	r := startRigWithCores(t, 1)
	alice := r.user("alice")
	flood(alice, 3, "read", servertest.M{"wait": 55})
	r.await(t, 3)
	alice.Get("/quick")
}

func TestAUserHasOnlySoManyLongPolls(t *testing.T) {
	r := startRig(t)
	alice := r.user("alice")
	socket := flood(alice, 33, "read", servertest.M{"wait": 55})
	r.await(t, 32)
	servertest.Expect(t, socket.Reply(34), servertest.M{"error": servertest.M{"code": "rate_limited"}})
	alice.Fails("rate_limited", "GET", "/read?wait=55", nil)
	alice.Get("/quick")
	r.open()
	outcomes(socket, 32)
	alice.Get("/read?wait=55")
}

func TestAUsersWritesWaitForEachOtherAndAreNotRefused(t *testing.T) {
	r := startRig(t)
	alice := r.user("alice")
	sockets := []*servertest.Socket{flood(alice, 256, "write", nil), flood(alice, 256, "write", nil), flood(alice, 256, "write", nil)}
	r.await(t, 256)
	alice.Get("/quick")
	r.open()
	for _, socket := range sockets {
		if codes := outcomes(socket, 256); codes[""] != 256 {
			t.Errorf("the writes came to %v", codes)
		}
	}
	r.expectMost(t, 256)
}

func TestLargeRequestsThatWaitCountAgainstTheirUser(t *testing.T) {
	r := startRig(t)
	alice := r.user("alice")
	for range 17 {
		flood(alice, 4, "write", servertest.M{"padding": strings.Repeat("x", 250<<10)})
	}
	awaitCode(t, alice, "rate_limited")
	r.open()
	awaitCode(t, alice, "")
}

func TestUnreadRepliesCountAgainstTheirUserUntilTheSocketsClose(t *testing.T) {
	r := startRig(t)
	alice := r.user("alice")
	socket := flood(alice, 8, "read", servertest.M{"wait": 55, "bytes": 16 << 20}) // more than the kernel takes
	r.await(t, 8)
	r.open()
	awaitCode(t, alice, "rate_limited")
	r.user("bob").Get("/quick")
	_ = socket.CloseNow()
	awaitCode(t, alice, "")
}

func TestOnlySoManyConnectionsRecheckAtOnceAfterAMissAndABanDoesNotWait(t *testing.T) {
	r := startRig(t)
	for i := range 50 {
		r.user(fmt.Sprint("user", i)).Connect("")
	}
	r.holdsStore.Store(true)
	r.hub.Missed()
	r.await(t, 16)
	r.expectMost(t, 16)
	for i := range 50 {
		r.hub.Publish(bus.Message{Topic: account.Topic(fmt.Sprint("user", i)), Kind: bus.Recheck})
	}
	r.await(t, 16+50)
	r.expectMost(t, 16+50)
}
