package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

var jsSyntax = syntax{list: "Array<%s>", dict: "Record<string, %s>", plain: map[string]string{
	"": "any", "object": "Record<string, unknown>", "integer": "number",
}}

// jsNames are for the schemas whose own names would hide one of JavaScript's.
var jsNames = map[string]string{"Error": "ErrorBody", "Event": "AnyEvent", "Node": "NodeStatus"}

func jsName(name string) string { return cmp.Or(jsNames[name], name) }

// types writes the JavaScript client's types, as JSDoc.
func (g *generator) types() []byte {
	b := bytes.NewBufferString(banner)
	for _, name := range sortedKeys(g.named) {
		s := g.named[name]
		if len(s.Properties) == 0 || isUnion(s) {
			writeComment(b, s.Description, fmt.Sprintf("@typedef {%s} %s", jsType(s), jsName(name)))
			continue
		}
		lines := []string{s.Description, "@typedef {object} " + jsName(name)}
		for _, p := range s.properties() {
			key := p.key
			if !p.required {
				key = "[" + key + "]"
			}
			lines = append(lines, sentences(fmt.Sprintf("@property {%s} %s", jsType(p.schema), key), p.Description))
		}
		writeComment(b, lines...)
	}
	calls := map[string]string{}
	for name, c := range g.calls {
		calls[name] = fmt.Sprintf("[%s, %s]", jsType(c.request), jsType(c.response))
	}
	writeTable(b, "Operations", "Every user operation, as `[what it takes, what it returns]`.", calls)
	writeTable(b, "SyncData", "The data of each type of sync event.", jsTypes(g.events[api.BySync]))
	writeTable(b, "PushData", "The data of each push that is never stored.", jsTypes(g.events[api.ByPush]))
	g.writeBackendTypes(b)
	b.WriteString("\nexport {};\n")
	return b.Bytes()
}

func (g *generator) writeBackendTypes(b *bytes.Buffer) {
	admin, uploads, downloads := map[string]string{}, map[string]string{}, map[string]string{}
	for _, r := range g.routes {
		if r.admin && r.isCall {
			admin[r.id] = fmt.Sprintf("[%s, %s]", jsType(r.request), jsType(r.response))
		}
		if r.response == nil {
			downloads[r.id] = jsType(r.request)
		} else if r.uploads {
			uploads[r.id] = fmt.Sprintf("[%s, %s]", jsType(r.inURL()), jsType(r.response))
		}
	}
	writeTable(b, "AdminOperations", "Every admin call, as `[what it takes, what it returns]`.", admin)
	writeTable(b, "Uploads", "The routes that take a file, as `[their other fields, what they return]`.", uploads)
	writeTable(b, "Downloads", "What each route that returns a file takes.", downloads)
	writeComment(b, webhookDoc, "@typedef {"+g.webhookUnion()+"} Webhook")
}

// jsRoutes writes the table from which the backend's entry makes its requests.
func (g *generator) jsRoutes() []byte {
	b := bytes.NewBufferString(banner)
	b.WriteString("\n/** @type {Record<string, import('./request.js').Route>} */\nexport const routes = {\n")
	for _, r := range g.routes {
		fmt.Fprintf(b, "  '%s': { method: '%s', path: '%s', query: [%s], creates: %t, repeatable: %t },\n",
			r.id, r.method, r.path, listed(r.query, "'%s'"), r.creates(), r.repeatable())
	}
	b.WriteString("};\n")
	return b.Bytes()
}

// creating writes the list of operations that the client gives a client_id.
func (g *generator) creating() []byte {
	b := bytes.NewBufferString(banner)
	b.WriteString("\n/** The operations that take a `client_id`. */\nexport const creating = [\n")
	for _, name := range sortedKeys(g.calls) {
		if g.calls[name].request.Properties["client_id"] != nil {
			fmt.Fprintf(b, "  '%s',\n", name)
		}
	}
	b.WriteString("];\n")
	return b.Bytes()
}

func writeComment(b *bytes.Buffer, lines ...string) {
	b.WriteString("\n/**\n")
	for _, line := range lines {
		if line != "" {
			b.WriteString(" * " + strings.ReplaceAll(line, "*/", `*\/`) + "\n")
		}
	}
	b.WriteString(" */\n")
}

func writeTable(b *bytes.Buffer, name, doc string, rows map[string]string) {
	lines := []string{doc, "@typedef {{"}
	for _, key := range sortedKeys(rows) {
		lines = append(lines, fmt.Sprintf("  '%s': %s,", key, rows[key]))
	}
	writeComment(b, append(lines, "}} "+name)...)
}

func jsTypes(all map[string]*schema) map[string]string {
	types := map[string]string{}
	for name, s := range all {
		types[name] = jsType(s)
	}
	return types
}

func jsType(s *schema) string {
	var union []string
	for _, value := range s.Enum {
		union = append(union, fmt.Sprintf("'%s'", value))
	}
	for _, one := range alternatives(s) {
		union = append(union, jsType(one))
	}
	if isUnion(s) {
		for _, chosen := range s.exclusive {
			one := &schema{Type: "object", Required: []string{chosen}, Properties: map[string]*schema{}}
			for _, key := range s.exclusive {
				one.Properties[key] = &schema{Type: "undefined"}
			}
			one.Properties[chosen] = s.Properties[chosen]
			union = append(union, jsType(one))
		}
	}
	switch {
	case union != nil:
		return strings.Join(union, " | ")
	case s.Ref != "":
		return jsName(s.refName())
	case s.Properties != nil:
		return jsObject(s)
	}
	return jsSyntax.typeName(s, "", func(item *schema, _ string) string { return jsType(item) })
}

// isUnion reports whether an object is nothing but a choice of one field.
func isUnion(s *schema) bool { return s.exclusive != nil && len(s.exclusive) == len(s.Properties) }

func jsObject(s *schema) string {
	if len(s.Properties) == 0 {
		return "object"
	}
	var members []string
	for _, p := range s.properties() {
		mark := "?"
		if p.required {
			mark = ""
		}
		members = append(members, p.key+mark+": "+jsType(p.schema))
	}
	return "{" + strings.Join(members, ", ") + "}"
}
