package gateway

import (
	"context"
	"crypto/subtle"
	"net/http"
	"net/url"
	"strings"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/gateway/anonymous"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline/problem"
)

type withoutAdmin struct{}

// WithoutAdmin returns a context for the requests of a port that serves only users. There the admin's routes and
// the console are not found, and no admin key is known.
func WithoutAdmin(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutAdmin{}, true)
}

func servesAdmin(r *http.Request) bool { return r.Context().Value(withoutAdmin{}) == nil }

// isAdminOnly reports whether a request is for one of the admin's routes, which may be nil, or for the console.
func isAdminOnly(r *http.Request, found *route) bool {
	path := r.URL.Path + "/"
	return found != nil && found.op.Access == api.ForAdmin || strings.HasPrefix(path, "/v1/admin/") || strings.HasPrefix(path, "/console/")
}

// identify returns who made an HTTP request, and the rights of their token.
func (g *Gateway) identify(r *http.Request, op *api.Operation) (api.Caller, *session.Rights, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	access, actAs := op.Access, r.Header.Get("X-Act-As")
	admin, err := g.adminWith(r, token)
	if admin.Admin {
		anonymous.From(r.Context()).SetAuthenticated(true)
	}
	switch {
	case err != nil:
		return api.Caller{}, nil, err
	case access == api.ForAnyone: // no credential is needed, but a key that reads reports may be shown more
		return api.Caller{Admin: admin.Admin && actAs == "" && (admin.Key == nil || g.options.Gate.ReadsReports(admin.Key))}, nil, nil
	case token == "":
		return api.Caller{}, nil, problem.Unauthorized.Errorf("the header Authorization: Bearer … is required")
	case admin.Key != nil && actAs != "":
		return api.Caller{}, nil, problem.Forbidden.Errorf("only --admin-key acts as a user")
	case admin.Key != nil:
		return admin, nil, control.PermitKey(admin.Key, op)
	case admin.Admin:
		user, err := url.PathUnescape(actAs)
		if err != nil && access != api.ForAdmin {
			return api.Caller{}, nil, problem.Invalid.Errorf("X-Act-As must be a percent-encoded user ID")
		}
		caller, err := g.asAdmin(r.Context(), access, user)
		return caller, nil, err
	case access == api.ForAdmin:
		return api.Caller{}, nil, problem.Unauthorized.Errorf("this route takes the admin key")
	case actAs != "" && !servesAdmin(r):
		return api.Caller{}, nil, problem.Forbidden.Errorf("X-Act-As is served on --admin-listen")
	}
	id, err := g.authenticate(r.Context(), token)
	if err == nil && actAs != "" {
		err = problem.Forbidden.Errorf("X-Act-As takes the admin key")
	}
	return api.Caller{User: id.User}, id.Rights, err
}

// authenticate takes a request out of the anonymous budget before the store is read, so that a slow one evicts nobody.
func (g *Gateway) authenticate(ctx context.Context, token string) (session.Identity, error) {
	id, err := g.options.Sessions.Verify(ctx, token)
	if err != nil {
		return session.Identity{}, err
	}
	charged := anonymous.From(ctx)
	charged.SetUser(id.User)
	if _, err = g.options.Sessions.Recheck(ctx, id); err != nil {
		charged.SetAuthenticated(false)
	}
	return id, err
}

// adminWith returns the admin whose key a token is, or the zero Caller.
func (g *Gateway) adminWith(r *http.Request, token string) (api.Caller, error) {
	if !servesAdmin(r) {
		return api.Caller{}, nil
	}
	if isKey(token, g.options.AdminKey) || isKey(token, g.options.OldAdminKey) {
		return api.Caller{Admin: true}, nil
	}
	key, err := g.options.Gate.Keys.Find(r.Context(), token)
	return api.Caller{Admin: key != nil, Key: key}, err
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
