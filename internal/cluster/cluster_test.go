package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/imserver/imserver/storage/cassandra"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
	"github.com/imserver/imserver/timeline/codec"
	"github.com/imserver/imserver/timeline/problem"
)

const shards = 4

func openStore(t *testing.T) *cassandra.Store {
	t.Parallel()
	store, err := cassandra.Open(t.Context(), cassandra.Options{
		Hosts: []string{testenv.Cassandra(t)}, Keyspace: testenv.Keyspace(t), Shards: shards, Log: zap.NewNop(),
	})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, store.Close()) })
	return store
}

// mortal is a registry whose node can die without withdrawing its record.
type mortal struct {
	Registry
	dead atomic.Bool
}

func (m *mortal) Withdraw(ctx context.Context, id string) error {
	if m.dead.Load() {
		return nil
	}
	return m.Registry.Withdraw(ctx, id)
}

type request struct {
	Shard  int
	Refuse bool
}

type testNode struct {
	*Node
	proxy *testproxy.Proxy
	// count appends to its shard's timeline, and returns the event's number.
	count *timeline.Command[request, uint64]
	close func()
}

func newNode(t *testing.T, store *cassandra.Store, secret string, alone bool) *testNode {
	log := zaptest.NewLogger(t, zaptest.Level(zap.InfoLevel))
	engine := timeline.New(store, timeline.Options{Log: log, Metrics: prometheus.NewRegistry()})
	engine.Hold()
	n := &testNode{count: timeline.Define(engine, "count",
		func(in *request) timeline.Plan { return timeline.Plan{Slot: timeline.Slot(in.Shard)} },
		func(tx *timeline.Tx, in *request) (uint64, error) {
			timeline.RawTimeline{Owner: timeline.Slot(in.Shard).Owner("o"), Name: "log"}.Head(tx) // so that a refusal is work too
			if in.Refuse {
				return 0, &problem.Error{Code: problem.RateLimited, Message: "慢一点", RetryAfterMS: 7}
			}
			return timeline.RawTimeline{Owner: timeline.Slot(in.Shard).Owner("o"), Name: "log"}.Append(tx, nil).Seq, nil
		})}
	o := Options{DB: engine, Registry: &mortal{Registry: store}, Secrets: [][]byte{[]byte(secret)}, Report: func() []byte { return []byte(n.id) }, Log: log}
	var err error
	if !alone {
		o.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		n.proxy = testproxy.Start(t, o.Listener.Addr().String())
		o.Address = n.proxy.Address()
	}
	n.Node, err = New(o)
	testenv.Must(t, err)
	n.close = sync.OnceFunc(n.Close)
	t.Cleanup(n.close)
	return n
}

func join(t *testing.T, store *cassandra.Store) *testNode {
	n := newNode(t, store, "secret", false)
	testenv.Must(t, n.Join(t.Context()))
	return n
}

func (n *testNode) die() {
	n.Registry.(*mortal).dead.Store(true)
	n.close()
}

func (n *testNode) leads() (led []int) {
	for shard := range shards {
		if n.DB.Leads(shard) {
			led = append(led, shard)
		}
	}
	return led
}

func awaitShare(t *testing.T, nodes ...*testNode) {
	t.Helper()
	testenv.Eventually(t, "the shards are shared out", func() bool {
		var all []int
		for _, n := range nodes {
			if all = append(all, n.leads()...); len(n.leads()) < shards/len(nodes) || !n.settled(n.currentView()) {
				return false
			}
		}
		slices.Sort(all)
		return slices.Equal(all, []int{0, 1, 2, 3})
	})
}

func TestCallsKeepTheirOrderThroughHandovers(t *testing.T) {
	store := openStore(t)
	caller := join(t, store)
	ctx, stop := context.WithCancel(t.Context())
	var senders sync.WaitGroup
	var succeeded atomic.Int64
	for shard := range shards {
		senders.Go(func() {
			answers := make(chan chan uint64, 32) // this many are in flight
			senders.Go(func() {
				var last uint64
				for answer := range answers {
					if seq := <-answer; seq > last {
						last = seq
						succeeded.Add(1)
					} else if seq != 0 {
						t.Errorf("shard %d: a later call got %d after %d", shard, seq, last)
					}
				}
			})
			for clock.Sleep(ctx, time.Millisecond) {
				answer := make(chan uint64, 1)
				answers <- answer
				caller.count.Start(&request{Shard: shard}, func(seq uint64, _ error) { answer <- seq })
			}
			close(answers)
		})
	}
	progress := func() {
		target := succeeded.Load() + 400
		testenv.Eventually(t, "calls succeed", func() bool { return succeeded.Load() > target })
	}
	previous := join(t, store)
	for range 3 {
		next := join(t, store)
		awaitShare(t, caller, previous, next)
		progress()
		previous.HandOver(t.Context())
		if led := previous.leads(); len(led) > 0 {
			t.Errorf("after handing over, a node still leads %v", led)
		}
		previous.close()
		previous = next
	}
	progress()
	stop()
	senders.Wait()
}

func TestARefusalAndItsWorkSurviveTheTrip(t *testing.T) {
	store := openStore(t)
	a, b := join(t, store), join(t, store)
	awaitShare(t, a, b)
	_, err := a.count.Do(t.Context(), &request{Shard: b.leads()[0], Refuse: true})
	if got := *problem.From(err); got != (problem.Error{Code: problem.RateLimited, Message: "慢一点", RetryAfterMS: 7}) {
		t.Errorf("got %+v", got)
	}
	for _, refuse := range []bool{false, true} {
		work := func(from *testNode) int {
			meter := &timeline.Meter{Context: t.Context()}
			if _, err := from.count.Do(meter, &request{Shard: b.leads()[0], Refuse: refuse}); (err != nil) != refuse {
				t.Fatal(err)
			}
			return meter.Work()
		}
		if forwarded, local := work(a), work(b); forwarded != local || local == 0 {
			t.Errorf("with Refuse %v, the work is %d from another node and %d from the leader", refuse, forwarded, local)
		}
	}
	if r := a.Reports(t.Context()); len(r) != 2 || string(r[0].Body) != a.id || string(r[1].Body) != b.id || r[1].Address != b.Address {
		t.Errorf("got the reports %+v", r)
	}
}

func TestADeadNodesShardsAreTakenOver(t *testing.T) {
	store := openStore(t)
	a, b := join(t, store), join(t, store)
	awaitShare(t, a, b)
	in := &request{Shard: b.leads()[0]}
	before, err := a.count.Do(t.Context(), in)
	testenv.Must(t, err)
	lastAlive := time.Now()
	b.die()
	var after uint64
	testenv.Eventually(t, "writes resume", func() bool { after, err = a.count.Do(t.Context(), in); return err == nil })
	if after != before+1 {
		t.Errorf("event %d followed event %d", after, before)
	}
	if took := time.Since(lastAlive); took < time.Second {
		t.Errorf("the takeover came after %v, while a paused writer's previews may still be alive", took)
	}
}

func TestANodeThatNobodyCanReachGivesUpItsShards(t *testing.T) {
	store := openStore(t)
	a, b, c := join(t, store), join(t, store), join(t, store)
	awaitShare(t, a, b, c)
	c.proxy.Cut(testproxy.Reset)
	awaitShare(t, a, b)
	if c.Ready() == nil {
		t.Error("it still says that it is ready")
	}
	c.proxy.Mend()
	awaitShare(t, a, b, c)
}

func TestALoneNodeReplacesItsGhost(t *testing.T) {
	store := openStore(t)
	for want := range uint64(2) {
		n := newNode(t, store, "secret"+strconv.FormatUint(want, 10), true)
		testenv.Must(t, n.Join(t.Context()))
		if seq, err := n.count.Do(t.Context(), &request{}); seq != want+1 {
			t.Fatalf("got %d, %v", seq, err)
		}
		n.die()
	}
}

func TestAMisfitRefusesToStart(t *testing.T) {
	store := openStore(t)
	running := join(t, store)
	for why, misfit := range map[string]*testNode{
		"--jwt-secret":     newNode(t, store, "another", false),
		"--cluster-listen": newNode(t, store, "secret", true),
	} {
		if err := misfit.Join(t.Context()); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want a refusal that names %s", err, why)
		}
		misfit.close()
	}
	awaitShare(t, running)
}

func TestThePortRefusesCallersWithoutTheSecret(t *testing.T) {
	n := join(t, openStore(t))
	report := func(secret string) (string, error) {
		caller, err := newIdentity([]byte(secret))
		testenv.Must(t, err)
		caller.tls.VerifyConnection = nil // only the node's check is under test
		conn, err := tls.Dial("tcp", n.Address, caller.tls)
		if err != nil {
			return "", err
		}
		ctx, answered := context.WithCancel(t.Context())
		defer answered()
		var body []byte
		w := newWire(conn)
		w.send(reportFrame, 1, nil)
		err = w.run(ctx.Done(), func(k kind, _ uint64, frame codec.Reader) {
			if k == outputFrame {
				body = frame
				answered()
			}
		})
		return string(body), err
	}
	if body, err := report("secret"); body != n.id {
		t.Errorf("with the secret: %q, %v", body, err)
	}
	if body, err := report("guess"); body != "" || err == nil || errors.Is(err, context.Canceled) {
		t.Errorf("without it: %q, %v", body, err)
	}
}

func TestANodeThatCanReachNobodyLeadsNothing(t *testing.T) {
	members := view{{ID: "a", Willing: true}, {ID: "b", Willing: true}, {ID: "c", Willing: true, Unreachable: []string{"a", "b"}}}
	if leaders := members.assign(6); slices.Contains(leaders, "c") || !slices.Contains(leaders, "a") || !slices.Contains(leaders, "b") {
		t.Fatal(leaders)
	}
}

func TestShardsAreSpreadEvenly(t *testing.T) {
	var members view
	for nodes := 1; nodes <= 20; nodes++ {
		members = append(members, member{ID: fmt.Sprint("node", nodes), Willing: true})
		leaders, load := members.assign(16), map[string]int{}
		for _, leader := range leaders {
			load[leader]++
		}
		for _, m := range members {
			if load[m.ID] < 16/nodes || load[m.ID] > (16+nodes-1)/nodes {
				t.Fatalf("%d nodes: %v", nodes, load)
			}
		}
		if slices.Reverse(members); !slices.Equal(members.assign(16), leaders) {
			t.Fatalf("%d nodes: the order of the members changes the result", nodes)
		}
	}
}
