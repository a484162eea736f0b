//go:build unix

package chaos_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/imserver/imserver/test/testenv"
)

// resumeTarget is how soon sends should resume once PostgreSQL takes writes again.
const resumeTarget = 10 * time.Second

// onPostgres starts nodes that share a Redis of their own.
func (d *deployment) onPostgres(url string, nodes int, flags ...string) {
	d.redis = testenv.StartRedis(d.t)
	for range nodes {
		address := testenv.FreeAddress(d.t)
		n := d.newNode("--postgres", url, "--shards", fmt.Sprint(*shards), "--redis", "redis://"+d.redis.Address, "--cluster-listen", address)
		n.address, n.flags = address, append(n.flags, flags...)
		d.nodes = append(d.nodes, n)
	}
	d.start(d.nodes...)
	d.awaitSettled()
}

func TestPostgresWithASynchronousStandby(t *testing.T) {
	d := newDeployment(t)
	primary, standby := newDatabase(t), newDatabase(t)
	replicate := func() {
		standby.follow(primary)
		primary.set("synchronous_standby_names", "*")
		primary.await("SELECT sync_state = 'sync' FROM pg_stat_replication")
	}
	primary.create()
	replicate()
	d.onPostgres(urlOf(standby, primary), 3) // the first host is the wrong one
	d.crowd = gather(t, d)

	restart := func(n *node) {
		primary.kill()
		d.expectUnavailable(n)
		primary.start()
		primary.await("SELECT sync_state = 'sync' FROM pg_stat_replication") // no commit returns before that
		d.awaitResumption("PostgreSQL's return")
	}
	promote := func(*node) {
		primary.kill()
		standby.promote()
		d.awaitResumption("the promotion")
		primary, standby = standby, primary
		replicate()
	}
	d.endure(func() []fault {
		faults := []fault{{nodeKilled, d.killNode}, {"PostgreSQL killed", restart}, {"synchronous standby promoted", promote}}
		if *minFaults > 0 {
			faults = append(faults, fault{nodePaused, d.pauseNode}, fault{rollingRestart, d.restartEach}, fault{"Redis killed", d.killRedis})
		}
		return d.chosen(faults)
	}, min(*minFaults, 18), 0)
}

// awaitResumption waits until every request made so far is answered. Only a long run, which has the machine to
// itself, is held to the target.
func (d *deployment) awaitResumption(after string) {
	began := time.Now()
	d.crowd.awaitAcks(1)
	eventually(d.t, "every request to be answered", func() bool {
		for _, u := range d.crowd.users {
			if u.waitingSince(began) {
				return false
			}
		}
		return true
	})
	took := time.Since(began).Round(10 * time.Millisecond)
	d.t.Logf("all sends had resumed %v after %s (target: %v)", took, after, resumeTarget)
	if *minFaults > 0 && took > resumeTarget {
		d.t.Error("that is too long")
	}
}
