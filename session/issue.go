package session

import (
	"context"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/user/account"
)

const defaultTokenLife = 24 * time.Hour

type tokenRequest struct {
	User       string   `json:"user" is:"required,user"`
	TTLSeconds *uint64  `json:"ttl_seconds" is:"min=1,max=315360000"`
	Ops        []string `json:"ops" is:"max=200" doc:"All that the token may call: names of operations, prefix.*, or read."`
	account.TeamsEdit
}

type tokenResponse struct {
	Token     string   `json:"token"`
	ExpiresAt api.Time `json:"expires_at" is:"required"`
}

func (s *Service) createToken(ctx context.Context, r *tokenRequest) (tokenResponse, error) {
	life := defaultTokenLife
	if r.TTLSeconds != nil {
		life = time.Duration(*r.TTLSeconds) * time.Second
	}
	claims := jwt.MapClaims{s.options.UserClaim: r.User}
	if r.Ops != nil {
		if err := s.checkRights(r.Ops); err != nil {
			return tokenResponse{}, err
		}
		claims[rightsClaim] = r.Ops
	}
	if r.Teams.Set {
		if err := s.options.Accounts.SetTeams(ctx, r.User, r.TeamsEdit); err != nil {
			return tokenResponse{}, err
		}
	} else if _, err := s.options.Accounts.Ensure(ctx, r.User); err != nil {
		return tokenResponse{}, err
	}
	now := time.Now()
	expires := now.Add(life + time.Second - 1).Truncate(time.Second) // exp counts whole seconds
	claims["iat"], claims["exp"] = now.Unix(), expires.Unix()
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(s.signingSecret())
	return tokenResponse{token, api.TimeOf(expires)}, err
}

func (s *Service) checkRights(entries []string) error {
	needed := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return slices.Contains(alwaysAllowed, entry) })
	if _, err := Select(s.options.Table(), needed); err != nil {
		return problem.Invalid.Errorf("ops: %v", err)
	}
	return nil
}

// signingSecret returns the old secret until every node has the new one, so that all accept the token.
func (s *Service) signingSecret() []byte {
	if len(s.options.OldSecret) > 0 && !s.options.AllHaveSecret() {
		return s.options.OldSecret
	}
	return s.options.Secret
}

type loginRequest struct {
	User string `json:"user" is:"required,user"`
}

// DemoLogin returns the route that gives anyone a token for any user.
func (s *Service) DemoLogin() api.Operation {
	return api.Admin("POST /v1/demo/login", func(ctx context.Context, r *loginRequest) (tokenResponse, error) {
		return s.createToken(ctx, &tokenRequest{User: r.User})
	}).For(api.ForAnyone).ID("demo.login").Doc("Get anyone's token, on a server run with --demo.")
}
