package gateway

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/problem"
)

// identify returns who made an HTTP request, and the rights of their token.
func (g *Gateway) identify(r *http.Request, access api.Access) (api.Caller, *session.Rights, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	isBearer, actAs := strings.EqualFold(scheme, "Bearer") && token != "", r.Header.Get("X-Act-As")
	isAdmin := isBearer && (isKey(token, g.options.AdminKey) || isKey(token, g.options.OldAdminKey))
	if access == api.ForAnyone { // no credential is needed, but the admin key may be shown more
		return api.Caller{Admin: isAdmin && actAs == ""}, nil, nil
	}
	if !isBearer {
		return api.Caller{}, nil, problem.Unauthorized.Errorf("the header Authorization: Bearer … is required")
	}
	switch {
	case isAdmin:
		user, err := url.PathUnescape(actAs)
		if err != nil && access != api.ForAdmin {
			return api.Caller{}, nil, problem.Invalid.Errorf("X-Act-As must be a percent-encoded user ID")
		}
		caller, err := g.asAdmin(r.Context(), access, user)
		return caller, nil, err
	case access == api.ForAdmin:
		return api.Caller{}, nil, problem.Unauthorized.Errorf("this route takes the admin key")
	}
	id, err := g.options.Sessions.Authenticate(r.Context(), token)
	if err == nil && actAs != "" {
		err = problem.Forbidden.Errorf("X-Act-As takes the admin key")
	}
	return api.Caller{User: id.User}, id.Rights, err
}

func isKey(token, key string) bool {
	return key != "" && subtle.ConstantTimeCompare([]byte(token), []byte(key)) == 1
}

// asAdmin returns the caller who has the admin key, and acts as a user if one is named.
func (g *Gateway) asAdmin(ctx context.Context, access api.Access, user string) (api.Caller, error) {
	switch {
	case access == api.ForAdmin, user == "" && access != api.ForUsers:
		return api.Caller{Admin: true}, nil
	case user == "":
		return api.Caller{}, problem.Unauthorized.Errorf("this route takes a user's token, or the admin key with X-Act-As")
	}
	if err := api.CheckID("X-Act-As", user); err != nil {
		return api.Caller{}, err
	}
	return api.Caller{User: user, Admin: true}, g.options.Accounts.RequireNow(ctx, user)
}
