// Package tags parses the struct tags that package api explains. It serves both the validation of requests
// and the OpenAPI document, so that the two cannot disagree. An operation has no need of it.
package tags

import (
	"cmp"
	"encoding"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Field is a member of a JSON object.
type Field struct {
	// Name is the name in JSON, and Index the way to the field, as reflect.Value.FieldByIndex takes it.
	Name  string
	Index []int
	Type  reflect.Type
	// Omitted says that JSON leaves the field out when it is empty.
	Omitted      bool
	Doc, Pattern string

	// The rest are the words of the tag is. Format is user, id, text, name or url.
	Required, Optional, Query, Parsed bool
	Format, As                        string
	Enum                              []string
	Min, Max                          *uint64
}

// Fields returns a struct's members, those of embedded structs among them. It panics on a malformed tag.
func Fields(t reflect.Type) (fields []Field) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && IsObject(ValueType(f.Type)):
			for _, inner := range Fields(ValueType(f.Type)) {
				inner.Index = slices.Concat(f.Index, inner.Index)
				fields = append(fields, inner)
			}
		case f.IsExported() && name != "-" && options != "embed":
			field := Field{
				Name: cmp.Or(name, f.Name), Index: f.Index, Type: f.Type, Omitted: strings.Contains(options, "omit"),
				Doc: f.Tag.Get("doc"), Pattern: f.Tag.Get("pattern"),
			}
			for word := range strings.SplitSeq(f.Tag.Get("is"), ",") {
				if !field.add(word) {
					panic(fmt.Sprintf("api: the field %s of %s has the unknown word %q in its tag", f.Name, t, word))
				}
			}
			fields = append(fields, field)
		}
	}
	return fields
}

func (f *Field) add(word string) (known bool) {
	key, argument, _ := strings.Cut(word, "=")
	number, notNumber := strconv.ParseUint(argument, 10, 64)
	switch {
	case word == "":
	case word == "required":
		f.Required = true
	case word == "optional":
		f.Optional = true
	case word == "query":
		f.Query = true
	case word == "parsed":
		f.Parsed = true
	case slices.Contains([]string{"user", "id", "text", "name", "url"}, word):
		f.Format = word
	case key == "as" && argument != "":
		f.As = argument
	case key == "enum" && argument != "":
		f.Enum = strings.Split(argument, "|")
	case key == "min" && notNumber == nil:
		f.Min = &number
	case key == "max" && notNumber == nil:
		f.Max = &number
	default:
		return false
	}
	return true
}

// ValueType looks through pointers and api.Optional.
func ValueType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return ValueType(t.Elem())
	}
	if IsGeneric(t, "Optional") {
		value, _ := t.FieldByName("Value")
		return ValueType(value.Type)
	}
	return t
}

// IsGeneric reports whether t is an instance of package api's generic type of this name.
func IsGeneric(t reflect.Type, name string) bool {
	return t.PkgPath() == path.Dir(reflect.TypeFor[Field]().PkgPath()) && strings.HasPrefix(t.Name(), name+"[")
}

// IsText reports whether t writes itself as a JSON string.
func IsText(t reflect.Type) bool { return t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) }

// IsObject reports whether t is a struct whose fields show in JSON.
func IsObject(t reflect.Type) bool { return t.Kind() == reflect.Struct && !IsText(t) }

// Declared returns what t's own Schema method says, and nothing for one that it only has by embedding.
// Schema is api.Schema, which this package cannot import.
func Declared[Schema any](t reflect.Type) (none Schema) {
	of := func(t reflect.Type) Schema {
		if describer, ok := reflect.New(t).Interface().(interface{ Schema() Schema }); ok {
			return describer.Schema()
		}
		return none
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if f.Anonymous && reflect.DeepEqual(of(ValueType(f.Type)), of(t)) {
				return none
			}
		}
	}
	return of(t)
}
