//go:build unix

package chaos_test

import (
	"flag"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/test/testenv"
	"github.com/imserver/imserver/test/testproxy"
)

var regionTrip = flag.Duration("chaos.regions", 0, "make each of three Cassandra nodes a region, with this round trip between them")

// joinRegion puts a proxy where the other Cassandra nodes reach one. Each answers over a connection of its
// own, so cutting the proxy leaves it deaf.
func (d *deployment) joinRegion(i int, port int) {
	at := func(host string) string { return net.JoinHostPort(fmt.Sprint(host, i+1), fmt.Sprint(port+1)) }
	border := testproxy.StartAt(d.t, at("127.0.1."), at("127.0.0."))
	border.Delay(*regionTrip / 2)
	d.borders = append(d.borders, border)
}

// placeInRegion gives the flags of a node beside the i-th Cassandra node. Redis is in the first region.
func (d *deployment) placeInRegion(n *node, i int) []string {
	_, port, _ := net.SplitHostPort(d.cassandra)
	n.rank = i
	n.peers.Delay(*regionTrip / 2)
	if i > 0 {
		n.redis.Delay(*regionTrip / 2)
	}
	return []string{
		"--cassandra", fmt.Sprint("127.0.0.", i+1, ":", port), "--replication", "1",
		"--regions", "region1,region2,region3", "--cassandra-datacenter", fmt.Sprint("region", i+1),
	}
}

// cutRegion takes the region that writers prefer away from the others, with Redis, and leaves it its clients.
func (d *deployment) cutRegion(*node) {
	ways := []*testproxy.Proxy{d.borders[0], d.nodes[0].peers, d.nodes[1].redis, d.nodes[2].redis}
	for _, way := range ways {
		way.Cut(testproxy.Swallow)
	}
	d.carryOnWithout(d.nodes[0])
	d.t.Logf("without the region, the longest wait was %v", d.crowd.takeLongestWait())
	d.expectUnavailable(d.nodes[0])
	for _, way := range ways {
		way.Mend()
	}
}

func (d *deployment) killRegion(*node) {
	d.nodes[0].kill()
	d.launcher("kill", 0)
	d.redis.Kill()
	d.awaitSettled(d.nodes[0])
	d.crowd.awaitDelivery()
	d.t.Logf("without the region, the longest wait was %v", d.crowd.takeLongestWait())
	d.redis.Start()
	d.launcher("start", 0)
	d.start(d.nodes[0])
}

// reportLatencies times one send after another from each region.
func (d *deployment) reportLatencies(t *testing.T) {
	for i, n := range d.nodes {
		from, to := fmt.Sprint("from-", i), fmt.Sprint("to-", i)
		for _, user := range []string{from, to} {
			_, err := n.admin.PutUser(t.Context(), user, client.UserEdit{})
			testenv.Must(t, err)
		}
		var took []time.Duration
		for range 100 {
			began := time.Now()
			_, err := n.admin.ActAs(from).Send(t.Context(), client.Draft{To: to, Text: "hello"})
			testenv.Must(t, err)
			took = append(took, time.Since(began).Round(time.Millisecond))
		}
		slices.Sort(took)
		t.Logf("a send from region %d: median %v, worst %v", i+1, took[len(took)/2], took[len(took)-1])
	}
}
