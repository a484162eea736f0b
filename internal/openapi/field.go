package openapi

import (
	"cmp"
	"encoding"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// field is a member of a JSON object, with the tags that api.Description explains.
type field struct {
	reflect.StructField
	name    string
	omitted bool // from a response, when it is empty
	is      map[string]string
}

func fieldsOf(t reflect.Type) (fields []field) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "":
			fields = append(fields, fieldsOf(valueType(f.Type))...)
		case f.IsExported() && name != "-" && options != "embed":
			is := map[string]string{}
			for word := range strings.FieldsFuncSeq(f.Tag.Get("is"), func(r rune) bool { return r == ',' }) {
				key, value, _ := strings.Cut(word, "=")
				is[key] = value
			}
			fields = append(fields, field{f, cmp.Or(name, f.Name), strings.Contains(options, "omit"), is})
		}
	}
	return fields
}

func (f field) has(word string) bool {
	_, found := f.is[word]
	return found
}

func (f field) required(d direction) bool {
	return f.has("required") || d == response && !f.omitted && !f.has("optional")
}

// property describes a field with the empty values that it may have.
func (g *schemas) property(f field, d direction) *schema {
	s := g.value(f, d)
	hasNull := f.Type.Kind() == reflect.Pointer || f.Type == reflect.TypeFor[api.Time]() || f.Type == reflect.TypeFor[api.Custom]()
	switch {
	case f.has("required"):
		return s
	case d == request:
		return g.orEmpty(f, s, &schema{Type: "null", tolerated: !isGeneric(f.Type, "Optional")})
	case hasNull && !f.omitted:
		return either(s, &schema{Type: "null"})
	}
	return s
}

// orEmpty adds to a request's optional field the empty string, if its handler cannot tell that from none.
func (g *schemas) orEmpty(f field, s *schema, others ...*schema) *schema {
	if f.Type.Kind() == reflect.String && (s.Ref != "" || s.Enum != nil || !matchesEmpty(s.Pattern) || s.MinLength != nil) {
		others = append(others, &schema{Type: "string", MaxLength: new(uint64(0)), tolerated: true})
	}
	if others == nil {
		return s
	}
	return either(s, others...)
}

func matchesEmpty(pattern string) bool {
	matches, _ := regexp.MatchString(pattern, "")
	return matches
}

func either(s *schema, others ...*schema) *schema {
	all := &schema{Description: s.Description, AnyOf: append([]*schema{s}, others...)}
	s.Description = ""
	return all
}

// value describes a field that is given.
func (g *schemas) value(f field, d direction) *schema {
	s := g.of(f.Type, d)
	item := cmp.Or(s.Items, s)
	doc := f.Tag.Get("doc")
	for _, word := range slices.Sorted(maps.Keys(f.is)) {
		switch argument := f.is[word]; word {
		case "required", "optional", "query", "min", "max":
		case "user":
			*item = *g.ref("UserID")
		case "as":
			*item = *g.ref(argument)
		case "id":
			*item = *idSchema()
		case "text", "name", "url":
			limit := map[string]uint64{"text": api.MaxTextBytes, "name": api.MaxNameBytes, "url": api.MaxURLBytes}[word]
			item.MaxLength = &limit
			doc = sentences(doc, "At most "+strconv.FormatUint(limit>>10, 10)+" KiB of UTF-8.")
		case "enum":
			if values := strings.Split(argument, "|"); d == request {
				*item = *oneOfStrings(values...)
			} else { // a later server may have more, which a generated client must not refuse
				doc = sentences(doc, "One of "+quoted(values)+".")
			}
		default:
			g.fail("the field %s has the unknown word %q in its tag", f.name, word)
		}
	}
	if d == request && f.has("required") && f.Type == reflect.TypeFor[timeline.ID]() {
		s.Not = &schema{Type: "string", Pattern: "^0+$"} // which a handler cannot tell from none
	}
	item.Pattern = cmp.Or(f.Tag.Get("pattern"), item.Pattern)
	s.Description = cmp.Or(doc, s.Description)
	g.bound(f, s, d)
	return s
}

func (g *schemas) bound(f field, s *schema, d direction) {
	least, most := &s.Minimum, &s.Maximum
	switch s.Type {
	case "array":
		least, most = &s.MinItems, &s.MaxItems
	case "string":
		least, most = &s.MinLength, &s.MaxLength
		if d == request && f.has("required") && s.Enum == nil {
			s.MinLength = new(uint64(1))
		}
	}
	for word, bound := range map[string]**uint64{"min": least, "max": most} {
		if f.has(word) {
			n, err := strconv.ParseUint(f.is[word], 10, 64)
			if err != nil {
				g.fail("the field %s: %w", f.name, err)
			}
			*bound = &n
		}
	}
}

// idSchema is what api.CheckID takes, but that a schema counts characters and not bytes.
func idSchema() *schema {
	return &schema{
		Type: "string", MinLength: new(uint64(1)), MaxLength: new(uint64(api.MaxIDBytes)),
		Pattern: `^[^\x00-\x1f\x7f-\x9f]+$`, Not: &schema{Enum: []any{".", ".."}},
	}
}

// valueType looks through pointers and api.Optional.
func valueType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return valueType(t.Elem())
	}
	if isGeneric(t, "Optional") {
		value, _ := t.FieldByName("Value")
		return valueType(value.Type)
	}
	return t
}

func isGeneric(t reflect.Type, name string) bool {
	return t.PkgPath() == reflect.TypeFor[api.Empty]().PkgPath() && strings.HasPrefix(t.Name(), name+"[")
}

func isText(t reflect.Type) bool { return t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) }

func isObject(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isText(t) }

// declared returns what a type's own Schema method says.
func declared(t reflect.Type) api.Schema {
	of := func(t reflect.Type) (s api.Schema) {
		if describer, ok := reflect.New(t).Interface().(interface{ Schema() api.Schema }); ok {
			s = describer.Schema()
		}
		return s
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && reflect.DeepEqual(of(valueType(f.Type)), of(t)) {
				return api.Schema{}
			}
		}
	}
	return of(t)
}

// nameOf returns a type's name in the document, if it has one. A list is named for its items.
func nameOf(t reflect.Type) string {
	if isGeneric(t, "List") {
		items, _ := t.FieldByName("Items")
		if name := nameOf(valueType(items.Type.Elem())); name != "" {
			return name + "Page"
		}
	}
	return declared(t).Name
}
