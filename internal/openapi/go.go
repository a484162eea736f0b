package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"go/format"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// goClient writes the Go client's methods and types. A method of go_names.txt keeps its signature, and
// new fields join its structs. An operation that has no such method, or a field that those cannot
// carry, gets a method that takes one struct, so that later fields never change a signature.
type goClient struct {
	*generator
	page        *schema
	methods     []goMethod
	structs     map[string]*goStruct
	renamed     map[string]string  // Go types, by schema
	eventFields map[string]goField // by the type of sync event
	pushTypes   map[string]string  // by push
}

// goFiles returns the Go client's methods and its types.
func (g *generator) goFiles() (methods, types []byte) {
	c := &goClient{
		generator: g, page: g.inline(reflect.TypeFor[api.List[string]](), response), structs: map[string]*goStruct{},
		renamed: map[string]string{}, eventFields: map[string]goField{}, pushTypes: map[string]string{},
	}
	c.readNames(goNames)
	c.addFields(goPage, c.page, nil)
	c.bind("Paging", g.inline(reflect.TypeFor[api.Page](), request))
	c.bind("Error", g.named["Error"].Properties["error"])

	b := goFile("context", "io", "time")
	carried := map[string]map[string]bool{} // the request's fields that some method can give, by operation
	for _, m := range c.methods {
		i := slices.IndexFunc(g.routes, func(r clientRoute) bool { return r.id == m.op })
		if i < 0 {
			g.fail("go_names.txt: there is no operation %s", m.op)
			continue
		}
		given := c.writeMethod(b, g.routes[i], m)
		maps.Copy(given, carried[m.op])
		carried[m.op] = given
	}
	for _, r := range g.routes {
		lacks := func(key string) bool { return !carried[r.id][key] }
		if carried[r.id] == nil || slices.ContainsFunc(sortedKeys(r.request.Properties), lacks) || c.losesResponse(r) {
			c.writeMethod(b, r, c.defaultMethod(r))
		}
	}
	methods = c.formatted(b)

	b = goFile("encoding/json", "time")
	c.writeEvent(b)
	for _, push := range sortedKeys(c.pushTypes) {
		c.bind(c.pushTypes[push], g.events[api.ByPush][push])
	}
	for _, name := range sortedKeys(c.structs) {
		c.writeStruct(b, name)
	}
	return methods, c.formatted(b)
}

func goFile(imports ...string) *bytes.Buffer {
	return bytes.NewBufferString(banner + "\npackage client\n\nimport (\n\"" + strings.Join(imports, "\"\n\"") + "\"\n)\n\n")
}

func (c *goClient) formatted(b *bytes.Buffer) []byte {
	source, err := format.Source(b.Bytes())
	if err != nil {
		c.fail("the Go client: %w", err)
	}
	return source
}

// losesResponse reports whether a response has a field that is in no type or result, and does not repeat the request.
func (c *goClient) losesResponse(r clientRoute) bool {
	if r.response == nil {
		return false
	}
	s := c.resolve(r.response, "")
	for _, t := range c.structs {
		if slices.Contains(t.schemas, s) {
			return false
		}
	}
	return slices.ContainsFunc(sortedKeys(s.Properties), func(key string) bool {
		return r.request.Properties[key] == nil && !slices.ContainsFunc(c.methods, func(m goMethod) bool {
			return m.op == r.id && (m.returns == key || c.has(m.result, key))
		})
	})
}

func (c *goClient) defaultMethod(r clientRoute) goMethod {
	m := goMethod{op: r.id, name: goName(strings.TrimPrefix(r.id, "admin.")), values: map[string]string{}}
	if slices.ContainsFunc(c.methods, func(other goMethod) bool {
		return other.name == m.name && strings.HasPrefix(other.op, "admin.") == r.admin
	}) {
		m.name += "Fully"
	}
	takes, returns := goName(r.id)+"Request", goName(r.id)+"Result"
	c.structNamed(takes).doc = sentences("is the request of "+r.id+".", r.request.Description)
	m.parameters = []goField{{name: "request", goType: takes}}
	if r.uploads && !r.isCall {
		m.parameters = append(m.parameters, goField{name: "contentType", goType: "string"}, goField{name: "content", goType: "io.Reader"})
	}
	switch {
	case r.response == nil:
		m.result = "io.ReadCloser"
	case r.response.refName() != "Empty":
		m.result = c.typeOf(r.response, returns)
	}
	if m.result == returns {
		c.structNamed(returns).doc = "is the response to " + r.id + "."
	}
	m.result = strings.Replace(m.result, goJSON, "any", 1) // of several objects, which only the caller can tell apart
	return m
}

// writeMethod returns the request's fields that the method can give.
func (c *goClient) writeMethod(b *bytes.Buffer, r clientRoute, m goMethod) map[string]bool {
	receiver, transport := "c *Client", "c.http"
	operation := fmt.Sprintf("method: %q, path: %q", r.method, r.path)
	if r.admin || m.receiver == "Admin" {
		receiver, transport = "a *Admin", "a.http"
	} else if r.onSocket {
		transport, operation = "c.transport", fmt.Sprintf("name: %q, %s", r.id, operation)
	}
	if r.query != nil {
		operation += ", query: []string{" + listed(r.query, "%q") + "}"
	}
	doc := cmp.Or(m.doc, "calls "+r.id+": "+strings.ToLower(r.doc[:1])+r.doc[1:])
	function, arguments, declared := "call", []string{"ctx", transport, "op"}, []string{"ctx context.Context"}
	for _, p := range m.parameters {
		declared = append(declared, p.name+" "+p.goType)
		if p.goType == "io.Reader" {
			function, doc = "upload", doc+" It is tried once, over HTTP."
			arguments = append(arguments, cmp.Or(m.contentType, "contentType"), p.name)
		}
	}
	prelude, parts, given := c.requestOf(r, m)
	call := "(" + strings.Join(append(arguments, parts...), ", ") + ")"
	results, body := "("+m.result+", error)", "return "+function+"["+m.result+"]"+call
	switch {
	case r.response == nil:
		body, doc = "return download"+call, doc+" The caller closes the result."
	case m.result == "":
		results, body = "error", "_, err := "+function+"[struct{}]"+call+"\nreturn err"
	case m.returns != "":
		if picked := c.resolve(r.response, "").Properties[m.returns]; picked != nil {
			c.bind(m.result, picked)
		} else {
			c.fail("go_names.txt: the response to %s has no field %s", r.id, m.returns)
		}
		body = fmt.Sprintf("type response struct{ Value %s `json:%q` }\nresult, err := %s[response]%s\nreturn result.Value, err", m.result, m.returns, function, call)
	default:
		c.bind(m.result, r.response)
	}
	fmt.Fprintf(b, "%sfunc (%s) %s(%s) %s {\nop := operation{%s}\n%s%s\n}\n\n",
		goComment(m.name+" "+doc), receiver, m.name, strings.Join(declared, ", "), results, operation, prelude, body)
	return given
}

// requestOf returns the structs and the map that make up a method's request, the statement that must
// run before they are sent, and the fields that they hold.
func (c *goClient) requestOf(r clientRoute, m goMethod) (prelude string, parts []string, given map[string]bool) {
	values, given := maps.Clone(m.values), map[string]bool{}
	for _, p := range m.parameters {
		if !isExported(p.goType) && r.request.Properties[p.name] != nil && values[p.name] == "" {
			values[p.name] = p.name
		}
	}
	for key := range values {
		given[key] = true
		if r.request.Properties[key] == nil {
			c.fail("go_names.txt: the request of %s has no field %s", r.id, key)
		}
	}
	for _, p := range slices.Backward(m.parameters) { // Paging, which comes last, takes its fields first
		if !isExported(p.goType) {
			continue
		}
		if p.goType != "Paging" {
			c.addFields(p.goType, r.request, given)
		}
		for key := range r.request.Properties {
			given[key] = given[key] || c.has(p.goType, key)
		}
		if r.creates() && c.has(p.goType, "client_id") {
			prelude = fmt.Sprintf("%s.ClientID = orNewID(%[1]s.ClientID)\n", p.name)
		}
		parts = slices.Insert(parts, 0, p.name)
	}
	if r.creates() && !given["client_id"] {
		values["client_id"], given["client_id"] = `orNewID("")`, true
	}
	var entries []string
	for _, key := range sortedKeys(values) {
		entries = append(entries, fmt.Sprintf("%q: %s", key, values[key]))
	}
	if entries != nil {
		parts = slices.Insert(parts, 0, "fields{"+strings.Join(entries, ", ")+"}")
	}
	maps.DeleteFunc(given, func(_ string, is bool) bool { return !is })
	return prelude, parts, given
}
