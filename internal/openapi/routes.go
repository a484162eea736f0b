package openapi

import (
	"reflect"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
)

// harmlessTwice are the writes without a client_id that a client may send again when their outcome is
// unknown. A late repeat of any other could undo what was done in between.
var harmlessTwice = []string{"admin.token", "call.accept", "call.end", "conversation.delivered", "conversation.read", "message.append", "message.hide"}

// clientRoute is a route as a client library needs it.
type clientRoute struct {
	id, method, path, doc string
	query                 []string // the fields that go in the query although there is a body
	request, response     *schema  // response is nil for a download
	admin                 bool
	onSocket              bool
	uploads               bool
	isCall                bool // JSON both ways
	withheld              bool // a token that may not read the response gets an empty object
}

func (g *generator) addClientRoute(op api.Operation, id string, takes reflect.Type, answer *schema) {
	method, path, _ := strings.Cut(op.Route, " ")
	if op.Access == api.ForAnyone || !strings.HasPrefix(path, "/v1/") {
		return
	}
	r := clientRoute{
		id: id, method: method, path: path, doc: op.Description.Text, request: g.inline(takes, request), response: answer,
		admin: op.Access == api.ForAdmin, onSocket: op.Name != "", uploads: op.Description.Uploads != nil,
		withheld: op.Showing.Readers != nil && op.Showing.Fields == nil,
	}
	hasJSONBody := false
	for _, f := range tags.Fields(takes) {
		switch {
		case r.inPath(f.Name):
			r.request.Required = append(r.request.Required, f.Name)
		case f.Query:
			r.query = append(r.query, f.Name)
		default:
			hasJSONBody = true
		}
	}
	r.isCall = answer != nil && (!r.uploads || hasJSONBody)
	g.routes = append(g.routes, r)
}

// socketCalls returns what a user's client calls over its socket, and the IDs of those that create and that may be repeated.
func (g *generator) socketCalls() (calls []clientRoute, creating, repeatable []string) {
	calls = slices.DeleteFunc(slices.Clone(g.routes), func(r clientRoute) bool { return !r.onSocket || !r.isCall })
	for _, r := range calls {
		if r.creates() {
			creating = append(creating, r.id)
		}
		if r.repeatable() {
			repeatable = append(repeatable, r.id)
		}
	}
	return calls, creating, repeatable
}

func (r clientRoute) inPath(field string) bool { return strings.Contains(r.path, "{"+field+"}") }

func (r clientRoute) creates() bool { return r.request.Properties["client_id"] != nil }

func (r clientRoute) repeatable() bool {
	return r.method == "GET" || r.creates() || slices.Contains(harmlessTwice, r.id)
}

// inURL is what is left of the request when the body is a file.
func (r clientRoute) inURL() *schema {
	s := &schema{Type: "object", Required: r.request.Required, Properties: map[string]*schema{}}
	for name, p := range r.request.Properties {
		if r.inPath(name) || slices.Contains(r.query, name) {
			s.Properties[name] = p
		}
	}
	return s
}
