package gateway_test

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/gateway"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline/problem"
)

// Each bound is broken in a request that is otherwise valid, so only that bound can be why it is refused.
func TestEveryBoundInATagIsRefused(t *testing.T) {
	t.Parallel()
	broken := 0
	for _, op := range append(gateway.OwnOperations(), startWhole(t).Operations()...) {
		if op.NewRequest == nil {
			continue
		}
		request := op.NewRequest()
		root := reflect.ValueOf(request).Elem()
		makeValid(root, "")
		if err := api.Validate(request); err != nil {
			t.Fatalf("%s %s: the test's own request is refused: %v", op.Name, op.Route, err)
		}
		breakEach(root, func(field string, value any) {
			var err error
			if op.Call != nil {
				_, err = op.Call(t.Context(), api.Caller{User: "ann"}, request)
			} else {
				_, err = op.Begin(t.Context(), api.Caller{User: "ann"}, request)
			}
			broken++
			if !problem.Invalid.Is(err) && !problem.TooLarge.Is(err) || !strings.Contains(problem.From(err).Message, field) {
				t.Errorf("%s %s: %s of %.40s gave %v", op.Name, op.Route, field, fmt.Sprint(value), err)
			}
		})
	}
	if broken < 200 {
		t.Errorf("only %d bounds were tried", broken)
	}
}

// give makes a pointer or an Optional hold a value, and returns that.
func give(v reflect.Value) reflect.Value {
	switch {
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return v.Elem()
	case tags.IsGeneric(v.Type(), "Optional"):
		v.FieldByName("Set").SetBool(true)
		return v.FieldByName("Value")
	}
	return v
}

// makeValid fills in the least that a struct needs. Of a OneOf it gives the field chosen, or else the first.
func makeValid(object reflect.Value, chosen string) {
	schema := tags.Declared[api.Schema](object.Type())
	if schema.OneOf != nil && !slices.Contains(schema.OneOf, chosen) {
		chosen = schema.OneOf[0]
	}
	object.SetZero()
	for _, f := range tags.Fields(object.Type()) {
		if f.Required || f.Name == chosen || schema.AnyOf != nil && f.Name == schema.AnyOf[0] {
			setValid(give(object.FieldByIndex(f.Index)), f)
		}
	}
}

func setValid(v reflect.Value, f tags.Field) {
	switch {
	case v.Kind() == reflect.String && f.Format == "url":
		v.SetString("https://example.com/")
	case v.Kind() == reflect.String:
		v.SetString(slices.Concat(f.Enum, tags.Declared[api.Schema](v.Type()).Enum, []string{"1"})[0])
	case v.Type() == reflect.TypeFor[api.Custom]():
		v.SetBytes([]byte("{}"))
	case v.Kind() == reflect.Slice:
		least := max(1, int(*cmp.Or(f.Min, new(uint64))))
		v.Set(reflect.MakeSlice(v.Type(), least, least))
		for i := range least {
			setValid(v.Index(i), f)
		}
	case v.Kind() == reflect.Struct:
		makeValid(v, "")
	case v.CanInt() || v.CanUint() || v.CanFloat():
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

// breakEach calls try with each bound of a struct broken in turn, those of the structs within it too.
func breakEach(object reflect.Value, try func(field string, value any)) {
	for _, f := range tags.Fields(object.Type()) {
		makeValid(object, f.Name)
		field := object.FieldByIndex(f.Index)
		v := give(field)
		setValid(v, f)
		set := func(v reflect.Value, value any) {
			v.Set(reflect.ValueOf(value).Convert(v.Type()))
			try(f.Name, value)
		}
		item := v
		if v.Kind() == reflect.Slice && v.Type() != reflect.TypeFor[api.Custom]() {
			item = v.Index(0)
		}
		if tags.IsObject(item.Type()) {
			breakEach(item, try)
		}
		for _, text := range badStrings(item.Type(), f) {
			set(item, text)
		}
		setValid(v, f)
		switch {
		case v.Type() == reflect.TypeFor[api.Custom]():
			set(v, []byte("[]"))
			set(v, []byte("{"+strings.Repeat(" ", 16<<10)+"}"))
		case f.Max == nil:
		case v.Kind() == reflect.String:
			set(v, strings.Repeat("1", int(*f.Max)+1))
		case v.Kind() == reflect.Slice:
			for uint64(v.Len()) <= *f.Max {
				v.Set(reflect.Append(v, v.Index(0)))
			}
			try(f.Name, v.Len())
		default:
			set(v, *f.Max+1)
		}
		switch {
		case f.Min == nil:
		case v.Kind() == reflect.String:
			set(v, strings.Repeat("1", int(*f.Min)-1))
		case v.Kind() == reflect.Slice:
			v.SetLen(int(*f.Min) - 1)
			try(f.Name, v.Len())
		default:
			set(v, int(*f.Min)-1)
		}
		if f.Required && !tags.IsObject(f.Type) {
			field.SetZero()
			try(f.Name, "nothing")
		}
	}
}

func badStrings(t reflect.Type, f tags.Field) (bad []string) {
	if t.Kind() != reflect.String {
		return nil
	}
	if f.Format == "user" || f.Format == "id" {
		bad = append(bad, "a\n", "..", strings.Repeat("1", 129))
	} else if limit := map[string]int{"text": 32 << 10, "name": 1 << 10, "url": 2 << 10}[f.Format]; limit > 0 {
		bad = append(bad, "/v1/files/"+strings.Repeat("1", limit+1-len("/v1/files/")))
	}
	if f.Format == "name" {
		bad = append(bad, "  ", "\u3000\u200b\u3164")
	}
	if f.Pattern == `\S` {
		bad = append(bad, " ")
	} else if f.Enum != nil || tags.Declared[api.Schema](t).Enum != nil || f.Pattern != "" && !f.Parsed {
		bad = append(bad, "none of them!")
	}
	return bad
}
