package gateway

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/session"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
)

// Call runs an operation in process, with the admin's rights, as a user if one is named. op is a name, or
// a method and a path. An error is a *problem.Error, as a client would get.
func (g *Gateway) Call(ctx context.Context, user, op string, body io.Reader, response io.Writer) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.requests.Done()
	found, err := g.callInProcess(ctx, user, op, body, &recorder{Writer: response, header: http.Header{}})
	if err != nil {
		return g.explain(found, err)
	}
	return nil
}

// CallLater runs a request that a user made earlier. It passes the gate as things stand now, but for the hook
// and a token's rights, which had their say then.
func (g *Gateway) CallLater(ctx context.Context, name string, caller api.Caller, request any) error {
	op, gate := g.byName[name], g.options.Gate
	gate.Hook = nil
	if err := gate.Permit(op, nil); err != nil && !caller.Admin {
		return err
	}
	meter := &timeline.Meter{Context: ctx}
	defer g.limiterOf(op, caller).charge(caller.User, meter)
	caller, err := gate.Pass(meter, op, caller, nil, request)
	if err == nil {
		_, err = g.call(meter, op, caller, request)
	}
	return err
}

// Authenticate checks a user's token as a request would. An error is a *problem.Error.
func (g *Gateway) Authenticate(ctx context.Context, token string) (session.Identity, error) {
	if err := g.enter(); err != nil {
		return session.Identity{}, err
	}
	defer g.requests.Done()
	id, err := g.options.Sessions.Authenticate(ctx, token)
	if err != nil {
		return session.Identity{}, problem.From(err)
	}
	return id, nil
}

func (g *Gateway) callInProcess(ctx context.Context, user, op string, body io.Reader, w http.ResponseWriter) (*api.Operation, error) {
	method, target, isRoute := strings.Cut(op, " ")
	if !isRoute {
		method, target = http.MethodPost, "/"
	}
	r, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return nil, problem.Invalid.Errorf("%s is neither an operation's name nor a method and a path", api.Quote(op))
	}
	var found *route
	if isRoute {
		found, _ = g.find(r)
	} else if named := g.byName[op]; named != nil && named.Route != "" { // the others need a socket
		found = &route{op: named}
	}
	if found == nil {
		return nil, problem.NotFound.Errorf("there is no operation %s", api.Quote(op))
	}
	caller, err := g.asAdmin(ctx, found.op.Access, user)
	if err != nil {
		return found.op, err
	}
	return found.op, g.serveAs(w, r, found, caller, nil, func() error { return nil })
}

// recorder passes a response's body on, and drops the rest.
type recorder struct {
	io.Writer
	header http.Header
}

func (r *recorder) Header() http.Header { return r.header }
func (r *recorder) WriteHeader(int)     {}
