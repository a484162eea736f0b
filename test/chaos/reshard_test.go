//go:build unix

package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// nextCount goes up and down, through counts that do and do not divide each other.
func (d *deployment) nextCount() int {
	counts := []int{16, 5, 4, 11, 64, 6}
	d.reshards++
	return counts[(d.reshards-1)%len(counts)]
}

func (d *deployment) reshard(n *node) {
	count := d.nextCount()
	resend(d.t, "the number of shards to change", func() error { return n.admin.SetShards(d.t.Context(), count) })
	if status, err := n.admin.Status(d.t.Context()); err != nil || status.Shards != count {
		d.t.Errorf("asked for %d shards, and there are %d: %v", count, status.Shards, err)
	}
}

// tryReshard leaves the outcome open, and to the cluster: it does not ask again.
func (d *deployment) tryReshard(n *node) {
	ctx, cancel := context.WithTimeout(d.t.Context(), 10*time.Second)
	defer cancel()
	n.askOnce(ctx, http.MethodPut, "/v1/admin/shards", fmt.Sprintf(`{"count": %d}`, d.nextCount()))
}

// reshardAndKill kills some or all of the nodes, at some point in a change.
func (d *deployment) reshardAndKill(n *node) {
	random := rand.New(rand.NewPCG(*seed, uint64(d.reshards)))
	var asking sync.WaitGroup
	asking.Go(func() { d.tryReshard(n) })
	time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
	victims := d.nodes[:1+random.IntN(len(d.nodes))]
	for _, victim := range victims {
		victim.kill()
	}
	asking.Wait()
	d.start(victims...)
}
