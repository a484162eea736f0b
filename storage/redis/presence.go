package redis

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/clock"
)

// Each node keeps a hash of its own users' connection counts, and reads those of its live peers. So a
// node that dies takes its users with it, and nobody has to clean up.
//
// Every write, and one a second at least, raises a version in the hash. A node that finds another
// version than it expects (Redis was flushed, restored or replaced) writes the whole hash again.

const (
	rosterLife   = 10 * time.Second
	usersPerHSet = 1000
	versionField = "\x00version" // no user ID holds a control character
	rebuiltField = "\x00rebuilt" // written last, and different each time
)

// Roster implements session.Roster.
type Roster struct {
	client *Client
	node   string
	peers  func() []string
	wanted bus.Bell

	// These belong to the writing loop.
	version int64             // of the hash in Redis; 0 if it must be written whole
	seen    map[string]string // each peer's rebuiltField

	mu      sync.Mutex
	counts  map[string]int
	changed map[string]int
	written chan struct{} // closed once changed has been sent
	down    bool
}

// Roster returns this node's roster. peers lists the IDs of the other nodes that are alive.
func (c *Client) Roster(node string, peers func() []string) *Roster {
	return &Roster{
		client: c, node: node, peers: peers, wanted: bus.NewBell(),
		counts: map[string]int{}, changed: map[string]int{}, written: make(chan struct{}),
	}
}

func (r *Roster) key(node string) string { return r.client.prefix + "presence:" + node }

// Set implements session.Roster.
func (r *Roster) Set(user string, connections int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[user], r.changed[user] = connections, connections
	if connections == 0 {
		delete(r.counts, user)
	}
	r.wanted.Ring()
}

// Flush implements session.Roster.
func (r *Roster) Flush(ctx context.Context) {
	r.mu.Lock()
	written, down := r.written, r.down
	r.mu.Unlock()
	if !down {
		r.wanted.Ring()
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

// Elsewhere implements session.Roster.
func (r *Roster) Elsewhere(ctx context.Context, users []string) (connections []int, complete bool) {
	connections = make([]int, len(users))
	r.mu.Lock()
	down := r.down
	r.mu.Unlock()
	if down {
		return connections, false
	}
	answers, err := r.askPeers(ctx, append([]string{rebuiltField}, users...))
	complete = err == nil
	for _, fields := range answers {
		complete = complete && fields[0] != nil
		for i, field := range fields[1:] {
			text, _ := field.(string)
			count, _ := strconv.Atoi(text) // a user who is not there has none
			connections[i] += count
		}
	}
	return connections, complete
}

func (r *Roster) askPeers(ctx context.Context, fields []string) (map[string][]any, error) {
	pipeline, asked := r.client.rdb.Pipeline(), map[string]*goredis.SliceCmd{}
	for _, peer := range r.peers() {
		asked[peer] = pipeline.HMGet(ctx, r.key(peer), fields...)
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	answers := map[string][]any{}
	for peer, answer := range asked {
		answers[peer] = answer.Val()
	}
	return answers, nil
}

// Start keeps the hash up to date until stop. It calls shifted whenever the counts of the other nodes
// may have changed wholesale: one has come or gone, or has had to write its hash again.
func (r *Roster) Start(shifted func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		beat := time.NewTicker(beatEvery)
		defer beat.Stop()
		for ctx.Err() == nil {
			if r.write(ctx) != nil {
				clock.Sleep(ctx, reconnectWait)
			}
			select {
			case <-beat.C:
				if r.peersShifted(ctx) {
					shifted()
				}
			case <-r.wanted:
			case <-ctx.Done():
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

func (r *Roster) peersShifted(ctx context.Context) bool {
	answers, _ := r.askPeers(ctx, []string{rebuiltField}) // with no answer, none of them can be seen
	before := r.seen
	r.seen = map[string]string{}
	for peer, fields := range answers {
		r.seen[peer], _ = fields[0].(string)
	}
	return !maps.Equal(before, r.seen)
}

func (r *Roster) write(ctx context.Context) error {
	r.mu.Lock()
	changed, written := r.changed, r.written
	r.changed, r.written = map[string]int{}, make(chan struct{})
	r.mu.Unlock()
	defer close(written)

	version, err := r.send(ctx, changed, false)
	if err == nil && (r.version == 0 || version != r.version+1) {
		r.mu.Lock()
		all := maps.Clone(r.counts)
		r.mu.Unlock()
		version, err = r.send(ctx, all, true)
	}
	r.version = version
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = err != nil
	return err
}

// send returns the hash's new version, or 0 after an error.
func (r *Roster) send(ctx context.Context, counts map[string]int, whole bool) (int64, error) {
	pipeline, key := r.client.rdb.Pipeline(), r.key(r.node)
	var present []any
	for user, count := range counts {
		if count == 0 {
			pipeline.HDel(ctx, key, user)
		} else {
			present = append(present, user, count)
		}
	}
	if whole {
		now := time.Now().UnixMicro() // as a version, it is one that no earlier copy of the hash has
		pipeline.Unlink(ctx, key)
		present = append(append([]any{versionField, now}, present...), rebuiltField, now)
	}
	for some := range slices.Chunk(present, 2*usersPerHSet) {
		pipeline.HSet(ctx, key, some...)
	}
	version := pipeline.HIncrBy(ctx, key, versionField, 1)
	pipeline.Expire(ctx, key, rosterLife)
	if _, err := pipeline.Exec(ctx); err != nil || version.Val() == 1 { // 1: the hash vanished on the way
		return 0, err
	}
	return version.Val(), nil
}
