package session

import (
	"context"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	maxConnectionsPerUser = 32
	// rosterTimeout is how long a new connection waits for the roster. After that, this node's count must do.
	rosterTimeout = 500 * time.Millisecond
)

// Roster shares each node's count of a user's connections with the other nodes. It may lose them for a while.
type Roster interface {
	// Set records this node's count, without blocking.
	Set(user string, connections int)
	// Flush waits until other nodes can see what was Set, or promptly gives up.
	Flush(ctx context.Context)
	// Elsewhere returns each user's connections on the other nodes, and whether all of those were heard from.
	Elsewhere(ctx context.Context, users []string) (connections []int, complete bool)
}

// noRoster is the roster of a node with no peers.
type noRoster struct{}

func (noRoster) Set(string, int)       {}
func (noRoster) Flush(context.Context) {}
func (noRoster) Elsewhere(_ context.Context, users []string) ([]int, bool) {
	return make([]int, len(users)), true
}

// devices is what this node knows of one user. It outlives their last connection until left is stored.
type devices struct {
	connections int
	left        api.Time
}

// Attach counts a connection as one of the user's devices.
func (s *Service) Attach(ctx context.Context, user string, _ api.Connection) error {
	// A child of the connection's context would leave a map in it for as long as the connection lasts.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rosterTimeout)
	defer cancel()
	elsewhere, _ := s.options.Roster.Elsewhere(ctx, []string{user})
	if !s.count(user, +1, maxConnectionsPerUser-elsewhere[0]) {
		return problem.Invalid.Errorf("a user may have at most %d connections", maxConnectionsPerUser)
	}
	s.options.Roster.Flush(ctx)
	return nil
}

// Detach undoes Attach.
func (s *Service) Detach(user string, c api.Connection) {
	s.count(user, -1, maxConnectionsPerUser)
	s.mu.Lock()
	w := s.watchers[c]
	delete(s.watchers, c)
	s.mu.Unlock()
	if w != nil {
		w.stop()
	}
}

// count changes a user's connections on this node, unless that would pass the limit.
func (s *Service) count(user string, delta, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.devices[user]
	if d.connections+delta > limit {
		return false
	}
	if d.connections == 0 || d.connections+delta == 0 {
		s.changed[user] = struct{}{}
		s.anyChanged.Ring()
	}
	d.connections += delta
	if d.connections > 0 {
		s.options.Roster.Set(user, d.connections)
	} else {
		d.left = api.TimeOf(time.Now())
	}
	s.devices[user] = d
	return true
}

// Online says of each user whether they have a connection to any node.
func (s *Service) Online(ctx context.Context, users []string) []bool {
	found, _ := s.locate(ctx, users)
	online := make([]bool, len(users))
	for i, d := range found {
		online[i] = d.connections > 0
	}
	return online
}

// Absent says of each user whether they surely have no connection, which nobody does while a node is unheard from.
func (s *Service) Absent(ctx context.Context, users []string) []bool {
	found, complete := s.locate(ctx, users)
	absent := make([]bool, len(users))
	for i, d := range found {
		absent[i] = complete && d.connections == 0
	}
	return absent
}

// locate returns each user's devices on all nodes, and whether every node was heard from.
func (s *Service) locate(ctx context.Context, users []string) (found []devices, complete bool) {
	elsewhere, complete := s.options.Roster.Elsewhere(ctx, users)
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, user := range users {
		found = append(found, devices{s.devices[user].connections + elsewhere[i], s.devices[user].left})
	}
	return found, complete
}
