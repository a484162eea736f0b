package openapi

import (
	"fmt"
	"math"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline"
)

// schema is the part of JSON Schema that the API needs.
type schema struct {
	Ref         string             `json:"$ref,omitzero"`
	Type        string             `json:"type,omitzero"`
	Description string             `json:"description,omitzero"`
	Format      string             `json:"format,omitzero"`
	Pattern     string             `json:"pattern,omitzero"`
	Enum        []any              `json:"enum,omitzero"`
	Minimum     *uint64            `json:"minimum,omitzero"`
	Maximum     *uint64            `json:"maximum,omitzero"`
	MinLength   *uint64            `json:"minLength,omitzero"`
	MaxLength   *uint64            `json:"maxLength,omitzero"`
	MinItems    *uint64            `json:"minItems,omitzero"`
	MaxItems    *uint64            `json:"maxItems,omitzero"`
	Items       *schema            `json:"items,omitzero"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Additional  any                `json:"additionalProperties,omitzero"` // false, or a *schema
	AllOf       []any              `json:"allOf,omitzero"`
	AnyOf       []*schema          `json:"anyOf,omitzero"`
	OneOf       []*schema          `json:"oneOf,omitzero"`
	Not         *schema            `json:"not,omitzero"`

	tolerated bool     // an alternative that the server takes for absent, and that clients are not offered
	exclusive []string // properties of which exactly one is given
	fields    []field  // of an object, in the order that its Go type declares them
}

const refPrefix = "#/components/schemas/"

func object(properties map[string]*schema) *schema {
	return &schema{Type: "object", Properties: properties, Required: sortedKeys(properties)}
}

func oneOfStrings(values ...string) *schema {
	s := &schema{Type: "string"}
	for _, value := range values {
		s.Enum = append(s.Enum, value)
	}
	return s
}

// direction matters since the server is strict about unknown fields and lenient about missing ones, and
// clients must be the opposite.
type direction bool

const (
	request  direction = true
	response direction = false
)

// schemas turns Go types into schemas, and keeps those that have names.
type schemas struct {
	named  map[string]*schema
	owners map[string]reflect.Type
	used   map[string]bool
	faults []error
}

func newSchemas() *schemas {
	user := idSchema()
	user.Description = "The application's own ID: 1 to 128 bytes of UTF-8 with no control character, and not `.` or `..`."
	return &schemas{owners: map[string]reflect.Type{}, used: map[string]bool{}, named: map[string]*schema{
		"UserID": user,
		"ID":     {Type: "string", Pattern: "^0*[0-8]?[0-9]{1,18}$", Description: "A 64-bit number that the server made, written as a string."},
		"Time": {
			Type: "string", Format: "date-time", Pattern: `^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`, Description: "UTC, to the millisecond.",
		},
		"Custom": {Type: "object", Description: "The application's own data, at most 16 KiB, returned as it was sent."},
	}}
}

func (g *schemas) fail(format string, args ...any) {
	g.faults = append(g.faults, fmt.Errorf(format, args...))
}

func (g *schemas) ref(name string) *schema {
	g.used[name] = true
	return &schema{Ref: refPrefix + name}
}

// define names a schema that no Go type has.
func (g *schemas) define(name string, s *schema) *schema {
	if g.named[name] != nil {
		g.fail("two schemas are named %s", name)
	}
	g.named[name] = s
	return g.ref(name)
}

// ofValue describes the response, or the data of an event, that a value stands for.
func (g *schemas) ofValue(what string, value any) *schema {
	switch value := value.(type) {
	case nil, jsontext.Value, api.List[jsontext.Value]:
		g.fail("%s does not declare the Go type that describes its JSON", what)
		return &schema{}
	case api.AnyOf:
		s := &schema{}
		for _, one := range value {
			s.AnyOf = append(s.AnyOf, g.ofValue(what, one))
		}
		return s
	}
	return g.of(reflect.TypeOf(value), response)
}

func (g *schemas) of(t reflect.Type, d direction) *schema {
	t = tags.ValueType(t)
	switch t {
	case reflect.TypeFor[timeline.ID]():
		return g.ref("ID")
	case reflect.TypeFor[api.Custom]():
		return g.ref("Custom")
	case reflect.TypeFor[jsontext.Value]():
		return &schema{}
	case reflect.TypeFor[api.Time]():
		if d == request {
			return &schema{Type: "string", Format: "date-time"}
		}
		return g.ref("Time")
	}
	name := nameOf(t)
	if name == "" {
		return g.inline(t, d)
	}
	if d == request && tags.IsObject(t) {
		name += "Input"
	}
	if g.owners[name] != t {
		g.owners[name] = t // first, for a type that holds itself
		g.define(name, g.inline(t, d))
	}
	return g.ref(name)
}

func (g *schemas) inline(t reflect.Type, d direction) *schema {
	own := tags.Declared[api.Schema](t)
	switch kind := t.Kind(); {
	case tags.IsObject(t):
		return g.ofFields(own, tags.Fields(t), d)
	case kind == reflect.String || tags.IsText(t):
		s := oneOfStrings(own.Enum...)
		s.Pattern, s.Description = own.Pattern, own.Doc
		return s
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case kind >= reflect.Uint && kind <= reflect.Uint64 && d == request:
		return &schema{Type: "integer", Minimum: new(uint64(0)), Maximum: new(uint64(math.MaxUint64) >> (64 - t.Bits()))}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return &schema{Type: "integer"}
	case kind == reflect.Float64:
		return &schema{Type: "number"}
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &schema{Type: "string", Format: "byte"}
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: g.of(t.Elem(), d)}
	case kind == reflect.Map:
		return &schema{Type: "object", Additional: g.of(t.Elem(), d)}
	case kind != reflect.Interface:
		g.fail("%s has no schema", t)
	}
	return &schema{}
}

func (g *schemas) ofFields(own api.Schema, fields []field, d direction) *schema {
	s := &schema{Type: "object", Description: own.Doc, Properties: map[string]*schema{}, exclusive: own.OneOf, fields: fields}
	for _, f := range fields {
		s.Properties[f.Name] = g.property(f, d)
		if isRequired(f, d) {
			s.Required = append(s.Required, f.Name)
		}
	}
	if d == response {
		return s
	}
	// Rules go under allOf, where generators do not take them for the object's whole shape.
	s.Additional = false
	if own.OneOf != nil {
		s.AllOf = append(s.AllOf, &schema{OneOf: given(own.OneOf, nil, "")})
		s.Description = sentences(s.Description, "Give exactly one of "+quoted(own.OneOf)+".")
	}
	if own.AnyOf != nil {
		s.AllOf = append(s.AllOf, &schema{AnyOf: given(own.AnyOf, nil, "", false, []any{})})
		s.Description = sentences(s.Description, "Give at least one of "+quoted(own.AnyOf)+".")
	}
	if own.Rule != "" {
		s.AllOf = append(s.AllOf, jsontext.Value(own.Rule))
	}
	return s
}

// given returns, for each field, the rule that it is there and is none of the values that count as absent.
func given(names []string, absent ...any) (rules []*schema) {
	for _, name := range names {
		rules = append(rules, &schema{Required: []string{name}, Properties: map[string]*schema{name: {Not: &schema{Enum: absent}}}})
	}
	return rules
}

func quoted(words []string) string { return "`" + strings.Join(words, "`, `") + "`" }

func sentences(first, second string) string { return strings.TrimSpace(first + " " + second) }
