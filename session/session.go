// Package session says who is calling and who is connected.
package session

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/imserver/imserver/internal/account"
	"github.com/imserver/imserver/internal/api"
	"github.com/imserver/imserver/internal/bus"
	"github.com/imserver/imserver/internal/problem"
	"github.com/imserver/imserver/internal/timeline"
)

// Options are what a Service is made from.
type Options struct {
	Engine   *timeline.Engine
	Hub      *bus.Hub
	Log      *zap.Logger
	Accounts *account.Registry
	// Roster is nil on a node with no peers.
	Roster Roster
	// Secret signs and verifies HS256 tokens.
	Secret []byte
	// UserClaim names the claim that holds the user ID.
	UserClaim string
	Provider  Provider
}

// Service checks tokens and keeps track of this node's connections.
type Service struct {
	options  Options
	keyring  *keyring // nil without a provider
	markSeen *timeline.Command[[]seenAt, api.Empty]
	anyMoved bus.Bell
	looks    chan struct{}
	tasks    sync.WaitGroup

	mu       sync.Mutex
	devices  map[string]devices
	moved    map[string]struct{} // users who have come or gone since the last announcement
	watchers map[api.Connection]*watcher
}

// New returns a service with no connections, before the engine leads any shard.
func New(o Options) *Service {
	if o.UserClaim == "" {
		o.UserClaim = "sub"
	}
	if o.Roster == nil {
		o.Roster = alone{}
	}
	s := &Service{
		options: o, markSeen: timeline.Define(o.Engine, "presence.seen", planSeen, putSeen),
		anyMoved: bus.NewBell(), looks: make(chan struct{}, maxLooks),
		devices: map[string]devices{}, moved: map[string]struct{}{}, watchers: map[api.Connection]*watcher{},
	}
	if o.Provider.JWKSURL != "" {
		s.keyring = newKeyring(o.Provider.JWKSURL, o.Log)
	}
	return s
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return []api.Operation{api.Admin("POST /v1/admin/tokens", s.createToken), api.Ordered("presence.watch", "", s.watch)}
}

// Identity is what a valid token says.
type Identity struct {
	User    string
	Expires time.Time
	issued  int64 // Unix seconds, or 0 if the token does not say
}

// Authenticate checks a token and its user's standing. A user exists from their first valid token.
func (s *Service) Authenticate(ctx context.Context, token string) (Identity, error) {
	id, err := s.Verify(ctx, token)
	if err != nil {
		return Identity{}, err
	}
	return id, s.Recheck(ctx, id)
}

// Recheck says whether an identity has since been banned or revoked.
func (s *Service) Recheck(ctx context.Context, id Identity) error {
	a, err := s.options.Accounts.Ensure(ctx, id.User)
	switch {
	case err != nil:
		return err
	case a.Banned:
		return problem.Forbidden.Errorf("this user is banned")
	case a.RevokedThrough > 0 && id.issued <= a.RevokedThrough:
		return problem.Unauthorized.Errorf("the token has been revoked")
	}
	return nil
}
