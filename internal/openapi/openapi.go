// Package openapi generates the OpenAPI document and the clients' types from the table of
// operations. api.Description says how an operation describes itself, and make generate writes the files.
package openapi

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline/problem"
)

// node is a part of the document that is not a schema.
type node = map[string]any

const introduction = "Chat, feeds and notices. Every user operation also runs over the WebSocket, where its operationId is the `op`. " +
	"A request with an unknown field is refused; a client must tolerate unknown fields and values in an answer. " +
	"In an update, a field left out stays and `null` clears it. The server counts the length of a string in bytes of UTF-8."

// generator gathers what the files are written from.
type generator struct {
	*schemas
	paths    map[string]node
	ids      map[string]bool
	calls    map[string]call                    // by op
	events   map[api.Channel]map[string]*schema // the data of each, by name
	webhooks node
	routes   []clientRoute
}

// call is an operation as the WebSocket has it.
type call struct {
	request, response *schema
}

// Document returns the OpenAPI document alone.
func Document(table []api.Operation) ([]byte, error) {
	_, document, err := describe(table)
	return document, err
}

// describe fails on whatever is not described.
func describe(table []api.Operation) (*generator, []byte, error) {
	g := &generator{
		schemas: newSchemas(), paths: map[string]node{}, ids: map[string]bool{}, calls: map[string]call{}, webhooks: node{},
		events: map[api.Channel]map[string]*schema{api.BySync: {}, api.ByPush: {}, api.ByWebhook: {}},
	}
	for _, op := range table {
		for _, e := range op.Description.Events {
			g.events[e.By][e.Name] = g.ofValue("the event "+e.Name, e.Data)
		}
		if !op.Description.Hidden {
			g.addOperation(op)
		}
	}
	g.addSyncEvents()
	g.addWebhooks()
	document, err := json.Marshal(g.document(), json.Deterministic(true), jsontext.WithIndent("  "))
	for name := range g.used {
		if g.named[name] == nil {
			g.fail("no type in use has the schema %s", name)
		}
	}
	return g, document, errors.Join(append(g.faults, err)...)
}

// Generate returns the generated files, by their paths in the repository.
func Generate(table []api.Operation) (map[string][]byte, error) {
	g, document, err := describe(table)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(g.routes, func(a, b clientRoute) int { return cmp.Compare(a.id, b.id) })
	goMethods, goTypes := g.goFiles()
	python := newPython(g)
	return map[string][]byte{
		"gateway/openapi.json": append(document, '\n'), "web/sdk/src/types.js": g.types(), "web/sdk/src/creating.js": g.creating(),
		"web/sdk/src/backend/routes.js":         g.jsRoutes(),
		"sdk/python/src/imserver/types.py":      python.types(),
		"sdk/python/src/imserver/operations.py": python.operations(),
		"sdk/python/src/imserver/_routes.py":    python.routeTable(),
		"sdk/dart/lib/src/api.g.dart":           g.dart(),
		"sdk/kotlin/src/main/kotlin/Api.g.kt":   g.kotlin(),
		"client/operations.go":                  goMethods,
		"client/types.go":                       goTypes,
	}, errors.Join(g.faults...)
}

func (g *generator) document() node {
	cause := g.of(reflect.TypeFor[problem.Error](), response)
	cause.Properties["code"].Description = "One of invalid, unauthorized, token_expired, forbidden, not_found, conflict, " +
		"cursor_expired, too_large, rate_limited and unavailable. More may be added."
	refusal := g.define("Error", object(map[string]*schema{"error": cause}))
	return node{
		"openapi": "3.1.0",
		"info":    node{"title": "imserver", "version": "1", "description": introduction, "license": node{"name": "MIT", "identifier": "MIT"}},
		// Relative to /v1/openapi.json, so that it holds under any prefix.
		"servers":  []node{{"url": ".."}},
		"security": []node{{"userToken": []string{}}, {"adminKey": []string{}}},
		"paths":    g.paths,
		"webhooks": g.webhooks,
		"components": node{
			"schemas": g.named,
			"securitySchemes": node{
				"userToken": node{"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
				"adminKey":  node{"type": "http", "scheme": "bearer", "description": "The admin key. On a user's route it needs X-Act-As."},
			},
			"parameters": node{"actAs": node{
				"name": "X-Act-As", "in": "header", "schema": &schema{Type: "string"},
				"description": "With the admin key: the percent-encoded user to act as.",
			}},
			"responses": node{"Error": node{
				"description": "A refusal, with status 400, 401, 403, 404, 409, 410, 413, 429 or 503.", "content": content(refusal),
			}},
		},
	}
}

// content describes a body that is JSON, if it has a schema, or of any of the other media types.
func content(asJSON *schema, others ...string) node {
	all := node{}
	if asJSON != nil {
		all["application/json"] = node{"schema": asJSON}
	}
	for _, mediaType := range others {
		body := &schema{Type: "string"}
		if !strings.HasPrefix(mediaType, "text/") {
			body.Format = "binary"
		}
		all[mediaType] = node{"schema": body}
	}
	return all
}

func (g *generator) addOperation(op api.Operation) {
	d := op.Description
	id := cmp.Or(op.Name, d.ID)
	if id == "" || g.ids[id] || d.Text == "" {
		g.fail("%s needs a Doc, and a name or an ID of its own", cmp.Or(op.Route, op.Name))
	}
	g.ids[id] = true
	if d.Request == nil {
		d.Request = api.Empty{}
	}
	var answer *schema
	if d.Response != nil || d.Downloads == nil && id != socketID {
		answer = g.ofValue(id, d.Response)
	}
	takes := tags.ValueType(reflect.TypeOf(d.Request))
	if op.Name != "" {
		g.calls[op.Name] = call{g.inline(takes, request), answer}
	}
	if op.Route != "" {
		g.addClientRoute(op, id, takes, answer)
		op.Description.Text, answer = g.withheld(op, answer)
		g.addRoute(op, id, takes, answer)
	}
}

// withheld adds what a token that may not read is answered to an operation's text and response. The clients'
// types leave that out, so that a program with an ordinary token has no union to take apart.
func (g *generator) withheld(op api.Operation, answer *schema) (string, *schema) {
	text, shown := op.Description.Text, op.Showing
	if shown.Readers == nil {
		return text, answer
	}
	token := "A token that may call none of " + quoted(shown.Readers)
	if shown.Fields != nil {
		return sentences(text, token+" gets nothing in "+quoted(shown.Fields)+"."), answer
	}
	empty, all := g.ofValue(op.Name, api.Empty{}), slices.Clone(answer.AnyOf)
	if all == nil {
		all = []*schema{answer}
	}
	if !slices.ContainsFunc(all, func(one *schema) bool { return one.Ref == empty.Ref }) {
		all = append(all, empty)
	}
	return sentences(text, token+" gets `{}`."), &schema{AnyOf: all}
}

// socketID is the one route that has no response.
const socketID = "socket"

func (g *generator) addRoute(op api.Operation, id string, takes reflect.Type, answer *schema) {
	method, path, _ := strings.Cut(op.Route, " ")
	summary, more, _ := strings.Cut(op.Description.Text, ". ")
	responses := node{"default": node{"$ref": "#/components/responses/Error"}}
	if id == socketID {
		responses["101"] = node{"description": "Switching Protocols"}
	} else {
		responses["200"] = node{"description": "OK", "content": content(answer, op.Description.Downloads...)}
	}
	route := node{"operationId": id, "summary": strings.TrimSuffix(summary, "."), "tags": []string{tagOf(op)}, "responses": responses}
	if more != "" {
		route["description"] = more
	}
	parameters, inBody := g.parameters(op.Route, tags.Fields(takes))
	switch op.Access {
	case api.ForAnyone:
		route["security"] = []node{}
	case api.ForAdmin:
		route["security"] = []node{{"adminKey": []string{}}}
	default:
		parameters = append(parameters, node{"$ref": "#/components/parameters/actAs"})
	}
	if parameters != nil {
		route["parameters"] = parameters
	}
	if uploads := op.Description.Uploads; inBody != nil {
		body := g.ofFields(tags.Declared[api.Schema](takes), inBody, request)
		route["requestBody"] = node{"required": body.Required != nil || body.AllOf != nil, "content": content(body, uploads...)}
	} else if uploads != nil {
		route["requestBody"] = node{"content": content(nil, uploads...)}
	}
	if g.paths[path] == nil {
		g.paths[path] = node{}
	}
	g.paths[path][strings.ToLower(method)] = route
}

// parameters describes the fields that are in the path, in its order, and in the query. It returns the others.
func (g *generator) parameters(route string, fields []field) (parameters []node, inBody []field) {
	add := func(f field, in string, s *schema) {
		p := node{"name": f.Name, "in": in, "required": f.Required, "schema": s}
		if s.Description != "" {
			p["description"], s.Description = s.Description, ""
		}
		parameters = append(parameters, p)
	}
	for segment := range strings.SplitSeq(route, "/") {
		if i := slices.IndexFunc(fields, func(f field) bool { return segment == "{"+f.Name+"}" }); i >= 0 {
			fields[i].Required = true
			add(fields[i], "path", g.value(fields[i], request))
			fields = slices.Delete(fields, i, i+1)
		} else if strings.HasPrefix(segment, "{") {
			g.fail("the request of %s has no field for %s", route, segment)
		}
	}
	hasBody := !strings.HasPrefix(route, "GET ") && !strings.HasPrefix(route, "DELETE ")
	for _, f := range fields {
		switch {
		case hasBody && !f.Query:
			inBody = append(inBody, f)
		case f.Required:
			add(f, "query", g.value(f, request))
		default:
			add(f, "query", g.orEmpty(f, g.value(f, request)))
		}
	}
	return parameters, inBody
}

// tagOf groups a route. Generators make a module or a class of each group.
func tagOf(op api.Operation) string {
	if op.Access == api.ForAdmin && strings.Contains(op.Route, " /v1/admin/") {
		return "admin"
	}
	return cmp.Or(op.Description.Group, "server")
}
