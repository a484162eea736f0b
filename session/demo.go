package session

import (
	"context"

	"github.com/imserver/imserver/gateway/api"
)

type loginRequest struct {
	User string `json:"user" is:"required,user"`
}

// DemoLogin returns the route that gives anyone a token for any user.
func (s *Service) DemoLogin() api.Operation {
	return api.Admin("POST /v1/demo/login", func(ctx context.Context, r *loginRequest) (tokenResponse, error) {
		return s.createToken(ctx, &tokenRequest{User: r.User})
	}).For(api.ForAnyone).ID("demo.login").Doc("Get anyone's token, on a server run with --demo.")
}
