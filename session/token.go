package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

// clockSkew is how far a token's nbf may be ahead of this clock. Its exp is exact.
const clockSkew = time.Minute

var (
	errNoKeys  = problem.Unavailable.Errorf("the provider's keys could not be fetched, so the token cannot be checked yet")
	errExpired = problem.TokenExpired.Errorf("the token has expired")
)

// Verify checks a token alone, and not its user's standing.
func (s *Service) Verify(ctx context.Context, token string) (Identity, error) {
	if token == "" {
		return Identity{}, problem.Unauthorized.Errorf("a token is required")
	}
	claims := jwt.MapClaims{}
	parsed, err := jwt.ParseWithClaims(token, claims, s.secrets,
		jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew))
	var from origin
	if s.issuers != nil && parsed != nil && parsed.Method != nil && slices.Contains(providedAlgorithms, parsed.Method.Alg()) {
		from, err = s.verifyProvided(ctx, token, claims)
	}
	switch {
	case errors.Is(err, errNoKeys):
		return Identity{}, err
	case errors.Is(err, jwt.ErrTokenExpired):
		return Identity{}, errExpired
	case err != nil && s.options.Authenticate != nil:
		return s.verifyByProgram(ctx, token)
	case err != nil:
		return Identity{}, problem.Unauthorized.Errorf("the token is not valid: %.200v", err)
	}
	return s.identityOf(claims, from)
}

// secrets is a jwt.Keyfunc.
func (s *Service) secrets(*jwt.Token) (any, error) {
	if len(s.options.OldSecret) == 0 {
		return s.options.Secret, nil
	}
	return jwt.VerificationKeySet{Keys: []jwt.VerificationKey{s.options.Secret, s.options.OldSecret}}, nil
}

func (s *Service) verifyByProgram(ctx context.Context, token string) (Identity, error) {
	id, err := s.options.Authenticate(ctx, token)
	switch {
	case errors.Is(err, timeline.ErrUnavailable):
		return Identity{}, problem.Unavailable.Errorf("the token cannot be checked now")
	case err != nil || api.CheckID("user", id.User) != nil:
		return Identity{}, problem.Unauthorized.Errorf("the token is not valid")
	case id.Expires.IsZero():
		id.Expires = time.Now().Add(defaultTokenLife)
	case !time.Now().Before(id.Expires):
		return Identity{}, errExpired
	}
	return id, nil
}

func (s *Service) identityOf(claims jwt.MapClaims, from origin) (Identity, error) {
	expires, _ := claims.GetExpirationTime() // the parser has checked it, but with the skew
	if !time.Now().Before(expires.Time) {
		return Identity{}, errExpired
	}
	user, _ := claims[s.options.UserClaim].(string)
	if err := api.CheckID("the token's string claim "+s.options.UserClaim, user); err != nil {
		return Identity{}, problem.Unauthorized.Errorf("%s", problem.From(err).Message)
	}
	id := Identity{User: user, Expires: expires.Time, Rights: rightsIn(claims), origin: from, teams: teamsIn(claims)}
	if issued, _ := claims.GetIssuedAt(); issued != nil {
		id.Issued = issued.Time
	}
	return id, nil
}

// teamsIn reads the claim im_teams: a list, or one name, since some providers can add only strings.
// Whatever is not a string becomes an empty name, which no new user can be given.
func teamsIn(claims jwt.MapClaims) *account.Teams {
	claim := claims["im_teams"]
	if claim == nil {
		return nil
	}
	list, isList := claim.([]any)
	if !isList {
		list = []any{claim}
	}
	teams := make(account.Teams, len(list))
	for i, item := range list {
		teams[i], _ = item.(string)
	}
	return &teams
}
