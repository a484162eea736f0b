//go:build unix

package chaos_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/imserver/imserver"
	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/internal/hooks"
	"github.com/imserver/imserver/test/simulated"
	"github.com/imserver/imserver/test/testenv"
)

var simulationLog = flag.Bool("chaos.log", false, "show the simulated nodes' logs")

// simulation is whole servers in this process, with Redis away throughout. Two are in the first of three regions.
type simulation struct {
	*deployment
	world    *simulated.World
	machines map[*node]*simulated.Machine
	random   *rand.Rand
	closing  sync.WaitGroup
}

var regions = []string{"first", "second", "third"}

func TestSimulation(t *testing.T) {
	simulate(t, func(s *simulation) { s.endure(s.faults, *minFaults, 0) })
}

// On the fake clock a wait is the protocol's alone, so the targets can be asserted. Faults without one are left
// out, since a write that they delay may land during the next.
func TestSimulatedStallsMeetTheirTargets(t *testing.T) {
	simulate(t, func(s *simulation) {
		targeted := slices.DeleteFunc(s.faults(), func(f fault) bool { return stallTargets[f.name] == 0 })
		stalls := s.endure(func() []fault { return targeted }, *minFaults, 0)
		for _, f := range targeted {
			if worst := slices.Max(stalls[f.name]); worst > stallTargets[f.name] {
				s.t.Errorf("%s: a request waited %v, and the target is %v", f.name, worst, stallTargets[f.name])
			}
		}
	})
}

func simulate(t *testing.T, run func(*simulation)) {
	testenv.Slow(t)
	t.Logf("seed %d", *seed)
	logging.Disable()
	noRedis := "redis://" + testenv.FreeAddress(t)
	testenv.OnFakeClock(t, func(t *testing.T) {
		s := startSimulation(t, noRedis)
		s.crowd = gather(t, s.deployment)
		run(s)
	})
}

func startSimulation(t *testing.T, redis string) *simulation {
	s := &simulation{world: simulated.New(*seed, *shards), machines: map[*node]*simulated.Machine{}, random: rand.New(rand.NewPCG(*seed, 1))}
	s.deployment = &deployment{t: t, users: 12, rate: 25, web: &http.Client{Transport: &http.Transport{DialContext: s.world.Dial, MaxIdleConnsPerHost: 64}}}
	for i, rank := range []int{0, 0, 1, 2} {
		n := &node{url: fmt.Sprintf("http://127.0.0.%d:1", i+1), address: fmt.Sprintf("127.0.0.%d:2", i+1), rank: rank, web: s.web}
		n.admin = client.NewAdmin(n.url, adminKey, client.WithHTTPClient(s.web))
		n.launch = func() { s.launch(n, redis) }
		s.nodes = append(s.nodes, n)
	}
	t.Cleanup(func() {
		for _, n := range s.nodes {
			n.kill()
		}
		s.closing.Wait()
		time.Sleep(time.Minute) // for what is still on its way, since the clock stops with the test
	})
	s.start(s.nodes...)
	s.awaitSettled()
	return s
}

func (s *simulation) launch(n *node, redis string) {
	machine, err := s.world.Boot(s.t.Context(), n.address)
	testenv.Must(s.t, err)
	config := imserver.Config{AdminKey: adminKey, JWTSecret: jwtSecret, RateLimit: imserver.NoLimit, Cluster: imserver.ClusterConfig{
		Cassandra: []string{"simulated"}, Redis: redis, Listen: n.address, Regions: regions, Datacenter: regions[n.rank],
	}}
	if *simulationLog {
		config.Log = zaptest.NewLogger(s.t, zaptest.Level(zap.InfoLevel)).Named(n.address)
	}
	changes := hooks.Hooks{Machine: machine}
	changes.RollCalls.Every = 8
	server, err := imserver.New(hooks.With(s.t.Context(), changes), config)
	testenv.Must(s.t, err)
	var sockets sync.Map
	web := &http.Server{Handler: server, ConnState: func(conn net.Conn, state http.ConnState) {
		if sockets.Store(conn, true); state == http.StateClosed {
			sockets.Delete(conn)
		}
	}}
	listener := s.world.Listen(n.url[len("http://"):])
	s.closing.Go(func() { _ = web.Serve(listener) }) // until it is closed
	s.machines[n] = machine
	n.stop = func(with syscall.Signal) (err error) {
		if with == syscall.SIGTERM {
			err = server.Close()
		}
		machine.Kill()
		_ = listener.Close()
		for conn := range sockets.Range {
			_ = conn.(net.Conn).Close()
		}
		s.closing.Go(func() { _ = server.Close() }) // which nobody sees
		return err
	}
}

func (s *simulation) faults() []fault {
	flaky := simulated.Faults{Drop: 0.02, LoseAnswer: 0.02, LandLate: 0.02, Repeat: 0.2, Reset: 0.02}
	return s.chosen([]fault{
		{nodeKilled, s.killNode},
		{rollingRestart, s.restartEach},
		{"node restarted at once", s.restartAtOnce},
		{nodePaused, s.freezeForGood},
		{"node cut off", s.isolate(simulated.CutOff)},
		{"node cut off from its peers", s.isolate(simulated.Faults{NoLinks: true})},
		{"node deposed while it writes", s.isolate(simulated.Faults{NoLinks: true, NoRegistry: true})},
		{"requests dropped", s.afflict(simulated.Faults{Drop: 0.3})},
		{"requests delayed", s.afflict(simulated.Faults{Delay: 700 * time.Millisecond})},
		{"requests repeated", s.afflict(simulated.Faults{Repeat: 1})},
		{"requests that land and time out", s.afflict(simulated.Faults{LoseAnswer: 0.3})},
		{"requests that time out and land", s.afflict(simulated.Faults{LandLate: 0.3})},
		{"links reset", s.afflict(simulated.Faults{Reset: 0.1})},
		{regionLost, s.loseRegion},
		{resharded, s.reshard},
		{reshardedAndKilled, s.reshardAndKill},
		{resharded + " among other faults", func(n *node) { s.during(flaky, s.nodes, func() { s.tryReshard(n) }) }},
	})
}

func (s *simulation) during(f simulated.Faults, victims []*node, meanwhile func()) {
	for _, n := range victims {
		s.machines[n].Suffer(f)
	}
	meanwhile()
	for _, n := range victims {
		s.machines[n].Suffer(simulated.Faults{})
	}
}

// afflict lasts for a few seconds, on the victim or on all.
func (s *simulation) afflict(f simulated.Faults) func(*node) {
	return func(n *node) {
		victims := [][]*node{{n}, s.nodes}[s.random.IntN(2)]
		s.during(f, victims, func() { time.Sleep(time.Duration(1+s.random.IntN(5)) * time.Second) })
	}
}

// isolate leaves one of the writing nodes with its clients, until the others have moved on.
func (s *simulation) isolate(f simulated.Faults) func(*node) {
	return func(*node) {
		n := s.nodes[s.random.IntN(2)]
		s.during(f, []*node{n}, func() { s.carryOnWithout(n) })
	}
}

// freezeForGood is a node that falls silent with its links open, as in a power cut.
func (s *simulation) freezeForGood(*node) {
	n := s.nodes[s.random.IntN(2)]
	s.machines[n].Suffer(simulated.CutOff)
	s.carryOnWithout(n)
	s.restartAtOnce(n)
}

func (s *simulation) loseRegion(*node) {
	s.during(simulated.CutOff, s.nodes[:2], func() {
		s.carryOnWithout(s.nodes[:2]...)
		s.expectUnavailable(s.nodes[0])
	})
}
