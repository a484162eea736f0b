package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/imserver/imserver/storage/journal"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/clock"
)

// A node claims a shard in two steps: it announces the shard, and then sees that nobody else has. Of two
// that try at once at least one sees the other, so rivals do not turn each other's writes into failures.
// It announces that it has let go only once its writer has stopped. Each change is followed by a nudge to
// the others, so a handover takes a few round trips rather than a few heartbeats.

const (
	probeEvery = 5 * time.Second
	// failedTermRest keeps a shard that cannot be claimed from being tried in a tight loop.
	failedTermRest = 100 * time.Millisecond
)

// leadership belongs to Join, and then to the goroutine in govern.
type leadership struct {
	beat  uint64
	terms map[int]*term // by shard
	// Until doubtUntil, a member that is missing may only have been cut off from the registry as this one was.
	doubtUntil  time.Time
	failing     bool
	reported    []string            // the incompatible members that were logged
	sightings   map[string]sighting // by member
	incarnation uint64              // the store's, when the terms began
	phase       journal.Phase
	resume      func()      // nil unless the db is paused
	changing    atomic.Bool // this node is carrying out a change of sharding
}

// term is this node's hold on one shard.
type term struct {
	end  context.CancelFunc // nil until the shard is announced and unopposed
	over atomic.Bool
}

func (l *leadership) shards() []int { return slices.Sorted(maps.Keys(l.terms)) }

func (n *Node) govern() {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		n.step()
		select {
		case <-ticker.C:
		case <-n.wake:
		case <-n.life.Done():
			return
		}
	}
}

func (n *Node) step() {
	maps.DeleteFunc(n.terms, func(_ int, t *term) bool { return t.over.Load() })
	began, before := time.Now(), n.currentView()
	n.expireKept(maxPause)
	members, state, err := n.look()
	if before != nil && n.lapsed() {
		// Others may have led these shards meanwhile, and left duties that only a new term would find.
		n.releaseAll()
		n.doubtUntil = time.Now().Add(ghostWait)
	}
	if current := n.DB.Incarnation(); current != n.incarnation {
		n.incarnation = current
		n.releaseAll() // their writers are fenced, which an idle one would not notice
	}
	n.noteFailure(err)
	if err != nil {
		return
	}
	n.announced.Store(&began)
	members = n.evictDead(n.compatible(members), began)
	for _, m := range before {
		if time.Now().Before(n.doubtUntil) && !slices.ContainsFunc(members, func(seen member) bool { return seen.ID == m.ID }) {
			members = append(members, m)
		}
	}
	n.adopt(members)
	if before == nil || before[0].Willing != members[0].Willing || !slices.Equal(before[0].Shards, members[0].Shards) {
		n.nudge()
	}
	if n.followSharding(members, state) {
		return
	}
	for shard, leader := range members.assign(n.DB.Shards()) {
		n.reconcile(shard, leader, members.rival(n.id, shard) != nil)
	}
}

// look makes this beat's reads side by side, since across regions each takes a while.
func (n *Node) look() (members view, state journal.State, err error) {
	ctx, cancel := context.WithTimeout(n.life, lapse)
	defer cancel()
	var reading errgroup.Group
	reading.Go(func() (err error) {
		state, err = n.Registry.Journals().State(ctx)
		return err
	})
	reading.Go(func() error {
		_, err := n.DB.CheckIncarnation(ctx)
		return err
	})
	members, err = n.exchange(n.life)
	err = cmp.Or(err, reading.Wait())
	return members, state, err
}

// compatible drops the members that this node cannot run beside. Join refuses to start next to one, but
// one may have started while this node's record had lapsed. The smaller side then stands down, or the two
// would depose each other's writers without end.
func (n *Node) compatible(members view) (ours view) {
	var theirs view
	for _, m := range members {
		if n.objection(m) == nil {
			ours = append(ours, m)
		} else if m.Willing {
			theirs = append(theirs, m)
		}
	}
	for _, m := range theirs {
		if !slices.Contains(n.reported, m.ID) {
			n.reported = append(n.reported, m.ID)
			n.Log.Error("this node or another must be stopped, and meanwhile stands down", zap.Error(n.objection(m)))
		}
	}
	if theirs.outnumbers(ours) {
		n.outvotedBy.Store(&theirs[0])
		n.releaseAll()
	} else {
		n.outvotedBy.Store(nil)
	}
	return ours
}

func (n *Node) noteFailure(err error) {
	switch {
	case n.life.Err() != nil:
	case err != nil && !n.failing:
		n.Log.Error("cannot reach the store", zap.Error(err))
	case err == nil && n.failing:
		n.Log.Info("the store is back")
	}
	n.failing = err != nil
}

func (n *Node) reconcile(shard int, leader string, opposed bool) {
	t := n.terms[shard]
	switch {
	case t == nil && leader == n.id && !opposed:
		n.terms[shard] = &term{}
		n.wake.Ring()
	case t == nil:
	case opposed, leader != n.id && (leader != "" || t.end == nil):
		n.release(shard)
	case t.end == nil:
		n.lead(shard, t)
	}
}

func (n *Node) releaseAll() {
	for shard := range n.terms {
		n.release(shard)
	}
}

func (n *Node) release(shard int) {
	if t := n.terms[shard]; t.end != nil {
		t.end()
	} else {
		delete(n.terms, shard)
		n.wake.Ring()
	}
}

func (n *Node) lead(shard int, t *term) {
	ctx, end := context.WithCancel(n.life)
	t.end = end
	n.running.Go(func() {
		defer end()
		err := n.DB.Lead(ctx, shard, func() {
			n.Log.Debug("leading a shard", zap.Int("shard", shard))
			n.ringForwarders()
		})
		if err != nil && ctx.Err() == nil {
			n.Log.Warn("lost a shard", zap.Error(err))
			clock.Sleep(ctx, failedTermRest)
		}
		t.over.Store(true)
		n.wake.Ring()
	})
}

// probe ends the term of an idle writer that was deposed without this node's noticing.
func probe(term *timeline.Term) func(context.Context) {
	return func(ctx context.Context) {
		for clock.Sleep(ctx, probeEvery) {
			_ = term.Do(ctx, timeline.Plan{Lane: timeline.Live}, func(*timeline.Tx) error { return nil }) // the writer acts on a failure
		}
	}
}

// adopt keeps one link to each of the other members.
func (n *Node) adopt(members view) {
	n.mu.Lock()
	n.view = members
	for _, m := range members[1:] {
		if n.links[m.ID] == nil {
			n.Log.Info("a node has joined", zap.String("node", m.ID), zap.String("address", m.Address))
			n.links[m.ID] = n.connect(m.Address, n.identities.sharedWith(m))
		}
	}
	for id, l := range n.links {
		if !slices.ContainsFunc(members, func(m member) bool { return m.ID == id }) {
			n.Log.Info("a node has left", zap.String("node", id))
			l.end()
			delete(n.links, id)
		}
	}
	n.mu.Unlock()
	n.ringForwarders()
}

func (n *Node) nudge() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.links {
		l.nudge()
	}
}

func (n *Node) unreachable() (ids []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, l := range n.links {
		if l.broken() {
			ids = append(ids, id)
		}
	}
	return ids
}
