package gateway

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// route matches segments before decoding them. http.ServeMux cannot: it takes a user ID of "/" for the
// end of the path.
type route struct {
	op         *api.Operation
	method     string
	segments   []string // a parameter is "{name}"; a last one of "{name...}" takes all the rest
	parameters []string // their names
}

func newRoute(op *api.Operation) route {
	method, path, _ := strings.Cut(op.Route, " ")
	r := route{op: op, method: method, segments: strings.Split(path, "/")}
	for _, segment := range r.segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			r.parameters = append(r.parameters, name)
		}
	}
	return r
}

func (r *route) matches(segments []string) bool {
	for i, want := range r.segments {
		if i < len(segments) && strings.HasSuffix(want, "...}") {
			return true
		}
		if i == len(segments) || want != segments[i] && (segments[i] == "" || !strings.HasPrefix(want, "{")) {
			return false
		}
	}
	return len(segments) == len(r.segments)
}

// find returns the request's route and sets its path values. With none, it returns the path's other methods.
func (g *Gateway) find(request *http.Request) (_ *route, allowed []string) {
	segments := strings.Split(cmp.Or(request.URL.RawPath, request.URL.EscapedPath()), "/")
	for i := range g.routes {
		r := &g.routes[i]
		if !r.matches(segments) {
			continue
		}
		if r.method != request.Method && (r.method != http.MethodGet || request.Method != http.MethodHead) {
			allowed = append(allowed, r.method)
			continue
		}
		for i, segment := range r.segments {
			if strings.HasPrefix(segment, "{") {
				value, _ := url.PathUnescape(segments[i]) // net/http has refused bad escapes
				request.SetPathValue(strings.Trim(segment, "{.}"), value)
			}
		}
		return r, nil
	}
	return nil, allowed
}
