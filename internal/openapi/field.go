package openapi

import (
	"cmp"
	"reflect"
	"regexp"
	"strconv"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline"
)

// field is a member of a JSON object.
type field = tags.Field

func isRequired(f field, d direction) bool {
	return f.Required || d == response && !f.Omitted && !f.Optional
}

// property describes a field with the empty values that it may have.
func (g *schemas) property(f field, d direction) *schema {
	s := g.value(f, d)
	hasNull := f.Type.Kind() == reflect.Pointer || f.Type == reflect.TypeFor[api.Time]() || f.Type == reflect.TypeFor[api.Custom]()
	switch {
	case f.Required:
		return s
	case d == request:
		return g.orEmpty(f, s, &schema{Type: "null", tolerated: !tags.IsGeneric(f.Type, "Optional")})
	case hasNull && !f.Omitted, tags.IsGeneric(f.Type, "Optional"):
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
	doc := f.Doc
	if f.As != "" {
		*item = *g.ref(f.As)
	}
	if f.Enum != nil && d == request {
		*item = *oneOfStrings(f.Enum...)
	} else if f.Enum != nil { // a later server may have more, which a generated client must not refuse
		doc = sentences(doc, "One of "+quoted(f.Enum)+".")
	}
	switch f.Format {
	case "user":
		*item = *g.ref("UserID")
	case "id":
		*item = *idSchema()
	case "text", "name", "url":
		limit := map[string]uint64{"text": api.MaxTextBytes, "name": api.MaxNameBytes, "url": api.MaxURLBytes}[f.Format]
		item.MaxLength = &limit
		doc = sentences(doc, "At most "+strconv.FormatUint(limit>>10, 10)+" KiB of UTF-8.")
	}
	if d == request && f.Required && f.Type == reflect.TypeFor[timeline.ID]() {
		s.Not = &schema{Type: "string", Pattern: "^0+$"} // which a handler cannot tell from none
	}
	item.Pattern = cmp.Or(f.Pattern, item.Pattern)
	s.Description = cmp.Or(doc, s.Description)
	bound(f, s, d)
	return s
}

func bound(f field, s *schema, d direction) {
	least, most := &s.Minimum, &s.Maximum
	switch s.Type {
	case "array":
		least, most = &s.MinItems, &s.MaxItems
	case "string":
		least, most = &s.MinLength, &s.MaxLength
		if d == request && f.Required && s.Enum == nil {
			s.MinLength = new(uint64(1))
		}
	}
	*least, *most = cmp.Or(f.Min, *least), cmp.Or(f.Max, *most)
}

// idSchema is what api.CheckID takes, but that a schema counts characters and not bytes.
func idSchema() *schema {
	return &schema{
		Type: "string", MinLength: new(uint64(1)), MaxLength: new(uint64(api.MaxIDBytes)),
		Pattern: `^[^\x00-\x1f\x7f-\x9f]+$`, Not: &schema{Enum: []any{".", ".."}},
	}
}

// nameOf returns a type's name in the document, if it has one. A list is named for its items.
func nameOf(t reflect.Type) string {
	if tags.IsGeneric(t, "List") {
		items, _ := t.FieldByName("Items")
		if name := nameOf(tags.ValueType(items.Type.Elem())); name != "" {
			return name + "Page"
		}
	}
	return tags.Declared[api.Schema](t).Name
}
