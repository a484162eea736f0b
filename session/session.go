// Package session says who is calling and who is connected.
package session

import (
	"context"
	"sync"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/bus"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
	"github.com/imserver/imserver/user/reach"
)

// Options are what a Service is made from.
type Options struct {
	DB       *timeline.DB
	Reach    reach.Rules
	Accounts *account.Registry
	// Roster is nil on a node with no peers.
	Roster Roster
	// Secret signs and verifies HS256 tokens.
	Secret []byte
	// OldSecret, if set, verifies them too, and signs them until AllHaveSecret says that every node has Secret.
	OldSecret     []byte
	AllHaveSecret func() bool
	// Table returns every operation, once the server has started.
	Table func() []api.Operation
	// UserClaim names the claim that holds the user ID.
	UserClaim string
	Provider  Provider
	// Authenticate, if set, checks the tokens that are neither the server's nor the provider's.
	Authenticate func(ctx context.Context, token string) (Identity, error)
}

// Service checks tokens and keeps track of this node's connections.
type Service struct {
	options       Options
	issuers       []*issuer // nil without a provider
	markSeen      *timeline.Command[[]seenAt, api.Empty]
	anyChanged    bus.Bell
	presenceReads chan struct{}
	tasks         sync.WaitGroup

	mu       sync.Mutex
	devices  map[string]devices
	changed  map[string]struct{} // users who have come or gone since the last announcement
	watchers map[api.Connection]*watcher
}

// New returns a service with no connections, before the DB starts.
func New(o Options) *Service {
	if o.UserClaim == "" {
		o.UserClaim = "sub"
	}
	if o.Roster == nil {
		o.Roster = noRoster{}
	}
	return &Service{
		options: o, issuers: o.Provider.issuers(o.DB.Log()), markSeen: timeline.Define(o.DB, "presence.seen", planSeen, putSeen),
		anyChanged: bus.NewBell(), presenceReads: make(chan struct{}, maxPresenceReads),
		devices: map[string]devices{}, changed: map[string]struct{}{}, watchers: map[api.Connection]*watcher{},
	}
}

// Identity is what a valid token says.
type Identity struct {
	User string
	// Expires is when the user's connections close, unless they have a new token. A program's own
	// authentication may leave it out, for a day.
	Expires time.Time
	// Issued is zero if the token does not say. Such a token is refused once its user has been revoked.
	Issued time.Time
	// Rights, if set, are all that the token may call. See [Only].
	Rights *Rights

	origin origin
	// teams are those that the user starts with, if this token creates them. The pointer keeps Identity comparable.
	teams *account.Teams
}

// Authenticate checks a token and its user's standing. A user exists from their first valid token.
func (s *Service) Authenticate(ctx context.Context, token string) (Identity, error) {
	id, err := s.Verify(ctx, token)
	if err != nil {
		return Identity{}, err
	}
	_, err = s.Recheck(ctx, id)
	return id, err
}

// Recheck returns an identity's account. It fails if the identity has since been banned, revoked or erased, or its
// user given to another provider.
func (s *Service) Recheck(ctx context.Context, id Identity) (account.Account, error) {
	newcomer := account.Newcomer{User: id.User, Issuer: id.origin.name}
	if id.teams != nil {
		newcomer.Teams = *id.teams
	}
	a, err := s.options.Accounts.EnsureAs(ctx, newcomer)
	switch {
	case problem.NotFound.Is(err):
		return a, &problem.Error{Code: problem.Unauthorized, Message: "this user has been erased", Erased: true}
	case err != nil:
		return a, err
	case !s.maySignInAs(id.origin, a):
		return a, problem.Unauthorized.Errorf("this user belongs to another provider")
	case a.IsBanned(time.Now()):
		return a, problem.Forbidden.Errorf("this user is banned")
	case a.RevokedThrough > 0 && id.Issued.Unix() <= a.RevokedThrough:
		return a, problem.Unauthorized.Errorf("the token has been revoked")
	}
	return a, nil
}

// Operations returns the service's rows of the gateway's table.
func (s *Service) Operations() []api.Operation {
	return api.Group("users",
		api.Admin("POST /v1/admin/tokens", s.createToken).ID("admin.token").Doc("Issue a token, creating the user if they are new."),
		api.Ordered("presence.watch", "", s.watch).Names(api.Lists, "users").Returns(watchResponse{}).Pushes(presencePush).
			Doc("Replace the set of users whose presence this connection hears of."),
	)
}

func (tokenResponse) Schema() api.Schema { return api.Schema{Name: "Token"} }
func (userPresence) Schema() api.Schema  { return api.Schema{Name: "Presence"} }
