package api

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/imserver/imserver/gateway/api/tags"
)

// Field is the way to some strings in a request.
type Field struct {
	Name string
	// IsConv says that it holds a conversation's name.
	IsConv bool
	format string
	// path has an index, as reflect.Value.FieldByIndex takes it, for each struct on the way.
	path [][]int
}

// Strings appends those of the field's values that are not empty. They can be set. request is a pointer,
// or for a Raw route its query.
func (f *Field) Strings(to []reflect.Value, request any) []reflect.Value {
	if query, isRaw := request.(map[string]*string); isRaw {
		return appendStrings(to, reflect.ValueOf(query[f.Name]), nil)
	}
	return appendStrings(to, reflect.ValueOf(request), f.path)
}

func appendStrings(to []reflect.Value, v reflect.Value, path [][]int) []reflect.Value {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		return appendStrings(to, v.Elem(), path)
	case kind == reflect.Struct && len(path) > 0:
		return appendStrings(to, member(v, path[0]), path[1:])
	case kind == reflect.String && v.Len() > 0:
		return append(to, v)
	case kind == reflect.Slice:
		for i := range v.Len() {
			to = appendStrings(to, v.Index(i), path)
		}
	}
	return to
}

func (o *Operation) field(name string) Field {
	for _, f := range o.fields() {
		if f.Name == name {
			return f
		}
	}
	panic(fmt.Sprintf("api: %s %s declares the field %s, which its request does not have", o.Name, o.Route, name))
}

// fields returns the request's fields, at every depth.
func (o *Operation) fields() []Field {
	if o.Description.Request == nil {
		return nil
	}
	return Field{}.expand(reflect.TypeOf(o.Description.Request), nil)
}

// expand returns the field, whose type is t, and those within it. It does not enter a struct that it is already in.
func (f Field) expand(t reflect.Type, within []reflect.Type) []Field {
	switch {
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice:
		return f.expand(t.Elem(), within)
	case tags.IsGeneric(t, "Optional"):
		value, _ := t.FieldByName("Value")
		f.path = append(slices.Clip(f.path), value.Index)
		return f.expand(value.Type, within)
	case !tags.IsObject(t) || slices.Contains(within, t):
		return []Field{f}
	}
	all, prefix := []Field{f}, f.Name
	if prefix != "" {
		prefix += "."
	}
	for _, tagged := range tags.Fields(t) {
		inner := Field{prefix + tagged.Name, tagged.As == "Conv", tagged.Format, append(slices.Clip(f.path), tagged.Index)}
		all = append(all, inner.expand(tagged.Type, append(within, t))...)
	}
	return all
}
