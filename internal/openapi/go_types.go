package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
)

var goSyntax = syntax{list: "[]%s", dict: "map[string]%s", plain: map[string]string{
	"": goJSON, "object": goJSON, "string": "string", "integer": "int64", "number": "float64", "boolean": "bool",
}}

const (
	goJSON = "json.RawMessage"
	goPage = "Page[T any]"
)

func (c *goClient) structNamed(name string) *goStruct {
	if c.structs[name] == nil {
		c.structs[name] = &goStruct{found: map[string]bool{}}
	}
	return c.structs[name]
}

// typeOf returns the default type for a schema, without its null. An object with no name takes the one wanted.
func (c *goClient) typeOf(s *schema, wanted string) string {
	s, _ = withoutNull(s)
	if name := s.refName(); name != "" {
		if c.renamed[name] != "" {
			return c.renamed[name]
		}
		return c.typeOf(c.named[name], name)
	}
	switch {
	case s.Format == "date-time":
		return "time.Time"
	case len(s.Properties) == 0:
		return goSyntax.typeName(s, wanted, c.typeOf)
	case slices.Equal(sortedKeys(s.Properties), sortedKeys(c.page.Properties)):
		return "Page[" + c.typeOf(s.Properties["items"].Items, wanted+"Item") + "]"
	}
	return wanted
}

// bind gives the structs in a Go type the fields of the schema that the type stands for.
func (c *goClient) bind(goType string, s *schema) {
	s = c.resolve(s, goType)
	values, isMap := s.Additional.(*schema)
	switch goType = strings.TrimPrefix(goType, "*"); {
	case strings.HasPrefix(goType, "[]") && s.Items != nil:
		c.bind(goType[len("[]"):], s.Items)
	case strings.HasPrefix(goType, "map[string]") && isMap:
		c.bind(goType[len("map[string]"):], values)
	case strings.HasPrefix(goType, "Page["):
		c.bind(goType[len("Page["):len(goType)-1], s.Properties["items"].Items)
	case isExported(goType) && goType != "Event" && s.Properties != nil: // writeEvent makes Event
		c.addFields(goType, s, nil)
	}
}

// resolve looks through references and null. Of a union it takes the part that has a Go type, or else the first.
func (c *goClient) resolve(s *schema, goType string) *schema {
	if name := s.refName(); name != "" {
		return c.resolve(c.named[name], goType)
	}
	all := alternatives(s)
	if len(all) == 0 {
		return s
	}
	matching := slices.IndexFunc(all, func(one *schema) bool { return c.typeOf(one, "Unnamed") == goType })
	return c.resolve(all[max(matching, 0)], goType)
}

// addFields gives a struct the fields of an object, but for those that are given in another way.
func (c *goClient) addFields(name string, s *schema, given map[string]bool) {
	t := c.structNamed(name)
	if slices.Contains(t.schemas, s) {
		return
	}
	t.schemas = append(t.schemas, s)
	for _, f := range t.fields {
		if f.key == "" && strings.HasPrefix(f.goType, "Page[") {
			c.bind(f.goType, s)
		}
	}
	for _, source := range s.fields {
		if given[source.Name] || slices.Contains(t.leftOut, source.Name) {
			continue
		}
		i := slices.IndexFunc(t.fields, func(f *goField) bool { return f.key == source.Name })
		if i < 0 {
			i, t.fields = len(t.fields), append(t.fields, &goField{key: source.Name})
		}
		f := t.fields[i]
		if !t.found[f.key] {
			t.found[f.key] = true
			c.fillIn(f, name, s, source)
		}
		c.bind(f.goType, s.Properties[f.key])
	}
}

// fillIn gives a field the defaults for whatever go_names.txt does not say of it.
func (c *goClient) fillIn(f *goField, owner string, s *schema, source field) {
	property := s.Properties[f.key]
	value, nullable := withoutNull(property)
	optional := nullable || !slices.Contains(s.Required, f.key)
	// Where the server tells a request's zero from none, the client must too. An empty client_id is filled in.
	isRequest := s.Additional == false
	zeroCounts := isRequest && f.key != "client_id" && (source.Type.Kind() == reflect.Pointer || tags.IsGeneric(source.Type, "Optional"))
	if f.goType == "" {
		f.goType = c.typeOf(value, owner+goName(f.key))
		isStruct, mustCompare := isExported(f.goType), c.structs[owner].comparable
		pointer := zeroCounts || isStruct && (optional || mustCompare)
		if isCollection(f.goType) {
			pointer = mustCompare
		}
		if pointer {
			f.goType = "*" + f.goType
		}
	}
	switch {
	case f.option != "" || !optional:
	case f.goType == goJSON || isCollection(f.goType) && !zeroCounts:
		f.option = "omitempty"
	default:
		f.option = "omitzero"
	}
	f.name, f.doc = cmp.Or(f.name, goName(f.key)), property.Description
	if value.Enum != nil {
		f.doc = sentences(f.doc, "One of "+listed(value.Enum, "`%s`")+".")
	}
}

// has reports whether a struct has a field, of its own or embedded.
func (c *goClient) has(name, key string) bool {
	if strings.HasPrefix(name, "Page[") {
		return c.page.Properties[key] != nil
	}
	return c.structs[name] != nil && (c.structs[name].found[key] || c.embeds(c.structs[name], key))
}

func (c *goClient) embeds(t *goStruct, key string) bool {
	return slices.ContainsFunc(t.fields, func(f *goField) bool { return f.key == "" && c.has(f.goType, key) })
}

// writeEvent writes Event, which has a field for the data of each type of sync event.
func (c *goClient) writeEvent(b *bytes.Buffer) {
	var fields []goField
	held := map[goField][]string{} // the types of event, by their field
	for _, event := range sortedKeys(c.events[api.BySync]) {
		data := c.events[api.BySync][event]
		f, released := c.eventFields[event]
		if !released {
			f = goField{name: goName(event), goType: c.typeOf(data, goName(event)+"Data")}
		}
		if data.refName() == "Empty" {
			continue
		}
		c.bind(f.goType, data)
		if held[f] == nil {
			fields = append(fields, f)
		}
		held[f] = append(held[f], event)
	}
	b.WriteString(goComment("Event " + c.structs["Event"].doc))
	b.WriteString("type Event struct {\nSeq int64 `json:\"seq\"`\nType string `json:\"type\"`\nData json.RawMessage `json:\"data\"`\n\n")
	for _, f := range fields {
		fmt.Fprintf(b, "%s *%s `json:\"-\"` // %s\n", f.name, f.goType, listed(held[f], "%s"))
	}
	b.WriteString("}\n\n// field returns the address of the field for the event's type, or nil.\nfunc (e *Event) field() any {\nswitch e.Type {\n")
	for _, f := range fields {
		fmt.Fprintf(b, "case %s:\nreturn &e.%s\n", listed(held[f], "%q"), f.name)
	}
	b.WriteString("}\nreturn nil\n}\n")
	delete(c.structs, "Event")
}

func (c *goClient) writeStruct(b *bytes.Buffer, name string) {
	t := c.structs[name]
	if t.schemas == nil {
		c.fail("go_names.txt: no operation uses the type %s", name)
		return
	}
	doc := cmp.Or(t.doc, sentences("is an object of the API.", t.schemas[0].Description))
	declared := name
	if t.alias {
		declared += " ="
	}
	fmt.Fprintf(b, "\n%stype %s struct {\n", goComment(strings.TrimSuffix(name, "[T any]")+" "+doc), declared)
	for _, f := range t.fields {
		switch {
		case f.key == "":
			b.WriteString(f.goType + "\n")
		case !t.found[f.key]:
			c.fail("go_names.txt: the type %s has no field %s", name, f.key)
		case !c.embeds(t, f.key):
			tag := strings.TrimSuffix(f.key+","+strings.TrimPrefix(f.option, "always"), ",")
			fmt.Fprintf(b, "%s%s %s `json:%q`\n", goComment(f.doc), f.name, f.goType, tag)
		}
	}
	b.WriteString("}\n")
}

func isExported(name string) bool { return name != "" && 'A' <= name[0] && name[0] <= 'Z' }

func isCollection(goType string) bool {
	return goType == goJSON || strings.HasPrefix(goType, "[]") || strings.HasPrefix(goType, "map[")
}

// goName turns client_id into ClientID.
func goName(key string) (name string) {
	for _, word := range words(key) {
		if slices.Contains([]string{"id", "url", "mime", "ms"}, word) {
			word = strings.ToUpper(word)
		}
		name += typeName(word)
	}
	return name
}

// goComment wraps a text, since go doc shows a field's comment as it is written.
func goComment(text string) (comment string) {
	const width = 110
	line := ""
	for _, word := range strings.Fields(text) {
		if len(line)+len(word) > width {
			comment, line = comment+lineComment("// ", line), ""
		}
		line = sentences(line, word)
	}
	return comment + lineComment("// ", line)
}
