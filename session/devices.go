package session

import (
	"context"
	"slices"

	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/problem"
)

const maxConnectionsPerUser = 32

// Attach counts a connection as one of the user's devices.
func (s *Service) Attach(_ context.Context, user string, c api.Connection) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.devices[user]) >= maxConnectionsPerUser {
		return problem.Invalid.Errorf("a user may have at most %d connections", maxConnectionsPerUser)
	}
	s.devices[user] = append(s.devices[user], c)
	return nil
}

// Detach undoes Attach.
func (s *Service) Detach(user string, c api.Connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.devices[user] = slices.DeleteFunc(s.devices[user], func(other api.Connection) bool { return other == c })
	if len(s.devices[user]) == 0 {
		delete(s.devices, user)
	}
}

// Online says of each user whether they have a connection.
func (s *Service) Online(_ context.Context, users []string) []bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	online := make([]bool, len(users))
	for i, user := range users {
		online[i] = len(s.devices[user]) > 0
	}
	return online
}
