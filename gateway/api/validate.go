package api

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline/problem"
)

// Validate checks a struct, or a pointer to one, against its tags and its Schema. Op, Ordered and Admin do
// so before they call their handlers, which leaves it to a Raw route to call.
func Validate(request any) error {
	return planFor(reflect.TypeOf(request)).check(reflect.ValueOf(request))
}

// A rule checks a value of one type. Tags are parsed and names are joined when a rule is compiled, so that
// a valid request costs no allocation.
type rule func(reflect.Value) error

// A plan is what is worked out once for a type of request.
type plan struct {
	check  rule
	fields []tags.Field
}

var plans sync.Map // of reflect.Type to *plan

func planFor(t reflect.Type) *plan {
	if known, found := plans.Load(t); found {
		return known.(*plan)
	}
	p := &plan{check: all(compiler{}.field("", tags.Field{Type: t, Required: t.Kind() == reflect.Struct}))}
	if object := tags.ValueType(t); tags.IsObject(object) {
		p.fields = tags.Fields(object)
	}
	plans.Store(t, p)
	return p
}

// compiler holds the structs whose rules are being compiled, for a type that contains itself. Its methods
// take the name by which errors call the value.
type compiler map[reflect.Type]*rule

// field applies the rules of a field's value if the request gives it. It returns none if there is nothing to check.
func (c compiler) field(name string, f tags.Field) []rule {
	valueType := tags.ValueType(f.Type)
	rules := c.value(name, valueType, f)
	// A struct that is empty is left to its own rules, which can say what it lacks.
	if !f.Required && rules == nil || f.Required && f.Type == valueType && tags.IsObject(valueType) {
		return rules
	}
	check, given := all(rules), givenValue(f.Type)
	return []rule{func(v reflect.Value) error {
		v, isGiven := given(v)
		switch {
		case f.Required && (!isGiven || isEmpty(v)):
			return problem.Invalid.Errorf("%s is required", name)
		case !isGiven:
			return nil
		}
		return check(v)
	}}
}

// givenValue returns a function that looks through pointers and Optional, and reports whether there is a
// value. A field that is neither cannot tell its zero value from none.
func givenValue(t reflect.Type) func(reflect.Value) (reflect.Value, bool) {
	valueType := tags.ValueType(t)
	if t == valueType {
		return func(v reflect.Value) (reflect.Value, bool) { return v, v.IsValid() && !v.IsZero() }
	}
	return func(v reflect.Value) (reflect.Value, bool) {
		for v.IsValid() && v.Type() != valueType {
			if v.Kind() == reflect.Pointer {
				v = v.Elem()
			} else if set, null := v.Field(0).Bool(), v.Field(1).Bool(); set && !null { // an Optional
				v = v.Field(2)
			} else {
				return v, false
			}
		}
		return v, v.IsValid()
	}
}

func isEmpty(v reflect.Value) bool {
	return (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.Len() == 0
}

func all(rules []rule) rule {
	if len(rules) == 1 {
		return rules[0]
	}
	return func(v reflect.Value) error {
		for _, check := range rules {
			if err := check(v); err != nil {
				return err
			}
		}
		return nil
	}
}

// value returns the rules of a value of type t, which is f's own or that of its items.
func (c compiler) value(name string, t reflect.Type, f tags.Field) (rules []rule) {
	if f.Min != nil || f.Max != nil {
		rules = append(rules, boundsRule(name, t, f.Min, f.Max))
	}
	switch {
	case t.Kind() == reflect.String:
		return append(rules, stringRules(name, t, f)...)
	case t == reflect.TypeFor[Custom]():
		return append(rules, func(v reflect.Value) error { return checkCustom(name, v.Bytes()) })
	case tags.IsText(t): // it parses itself
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return append(rules, c.items(name, t, f)...)
	case f.Format != "" || f.Enum != nil || f.Pattern != "":
		panic(fmt.Sprintf("api: the tags of %s are for a string, and not for %s", name, t))
	case t == reflect.TypeFor[Attachment]():
		return append(rules, checkLinks, c.object(name, t))
	case t.Kind() == reflect.Struct:
		return append(rules, c.object(name, t))
	}
	return rules
}

func (c compiler) items(name string, t reflect.Type, f tags.Field) []rule {
	f.Min, f.Max = nil, nil
	itemType := tags.ValueType(t.Elem())
	if itemType.Kind() == reflect.String {
		name = "each of " + name
	}
	rules := c.value(name, itemType, f)
	if rules == nil {
		return nil
	}
	check := all(rules)
	if itemType != t.Elem() {
		f.Type, f.Required = t.Elem(), false
		check = all(c.field(name, f))
	}
	if t.Kind() == reflect.Map {
		return []rule{func(v reflect.Value) (err error) {
			for entry := v.MapRange(); err == nil && entry.Next(); {
				err = check(entry.Value())
			}
			return err
		}}
	}
	return []rule{func(v reflect.Value) (err error) {
		for i := 0; err == nil && i < v.Len(); i++ {
			err = check(v.Index(i))
		}
		return err
	}}
}

func (c compiler) object(name string, t reflect.Type) rule {
	if outer := c[t]; outer != nil {
		return func(v reflect.Value) error { return (*outer)(v) }
	}
	var whole rule
	c[t] = &whole
	defer delete(c, t)
	fields, schema := tags.Fields(t), tags.Declared[Schema](t)
	var rules []rule
	if schema.OneOf != nil {
		rules = append(rules, choiceRule(name, fields, schema.OneOf, true))
	}
	if schema.AnyOf != nil {
		rules = append(rules, choiceRule(name, fields, schema.AnyOf, false))
	}
	for _, f := range fields {
		path := strings.TrimPrefix(name+"."+f.Name, ".")
		for _, check := range c.field(path, f) {
			rules = append(rules, func(v reflect.Value) error { return problem.At(path, check(member(v, f.Index))) })
		}
	}
	whole = all(rules)
	return whole
}

// member returns the invalid Value for a field of an embedded pointer that is nil.
func member(object reflect.Value, index []int) reflect.Value {
	v, _ := object.FieldByIndexErr(index)
	return v
}

// choiceRule is Schema.OneOf if exactlyOne is set, and otherwise Schema.AnyOf.
func choiceRule(name string, fields []tags.Field, choices []string, exactlyOne bool) rule {
	var tests []func(reflect.Value) bool
	for _, choice := range choices {
		i := slices.IndexFunc(fields, func(f tags.Field) bool { return f.Name == choice })
		if i < 0 {
			panic(fmt.Sprintf("api: a Schema names the field %s, which does not exist", choice))
		}
		index, given := fields[i].Index, givenValue(fields[i].Type)
		tests = append(tests, func(object reflect.Value) bool {
			v, isGiven := given(member(object, index))
			return isGiven && (exactlyOne || !isEmpty(v))
		})
	}
	needed := inWords(choices, "or")
	if exactlyOne {
		needed = "exactly one of " + inWords(choices, "and")
	}
	return func(v reflect.Value) error {
		count := 0
		for _, isGiven := range tests {
			if (exactlyOne || count == 0) && isGiven(v) {
				count++
			}
		}
		switch {
		case count == 1:
			return nil
		case name == "":
			return problem.Invalid.Errorf("%s is required", needed)
		}
		return problem.Invalid.Errorf("%s needs %s", name, needed)
	}
}

// inWords lists words as in "a, b or c".
func inWords(words []string, conjunction string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

func stringRules(name string, t reflect.Type, f tags.Field) (rules []rule) {
	switch f.Format {
	case "user", "id":
		rules = append(rules, func(v reflect.Value) error { return CheckID(name, v.String()) })
	case "text", "name", "url":
		limit := map[string]int{"text": MaxTextBytes, "name": MaxNameBytes, "url": MaxURLBytes}[f.Format]
		rules = append(rules, func(v reflect.Value) error { return CheckSize(name, v.Len(), limit) })
	}
	if f.Format == "name" {
		rules = append(rules, must(name, "have more than spaces", func(v reflect.Value) bool { return !IsBlank(v.String()) }))
	}
	schema := tags.Declared[Schema](t)
	for _, values := range [][]string{f.Enum, schema.Enum} {
		if values != nil {
			rules = append(rules, must(name, "be "+inWords(values, "or"), func(v reflect.Value) bool { return slices.Contains(values, v.String()) }))
		}
	}
	for _, pattern := range []string{f.Pattern, schema.Pattern} {
		if pattern != "" && !f.Parsed {
			compiled := regexp.MustCompile(pattern)
			rules = append(rules, must(name, "match "+pattern, func(v reflect.Value) bool { return compiled.MatchString(v.String()) }))
		}
	}
	return rules
}

// must refuses as invalid a value of which holds is false.
func must(name, demand string, holds func(reflect.Value) bool) rule {
	return func(v reflect.Value) error {
		if !holds(v) {
			return problem.Invalid.Errorf("%s must %s", name, demand)
		}
		return nil
	}
}

func boundsRule(name string, t reflect.Type, least, most *uint64) rule {
	low, high, span := math.Inf(-1), math.Inf(1), ""
	switch {
	case most == nil:
		low, span = float64(*least), fmt.Sprintf("at least %d", *least)
	case least == nil:
		high, span = float64(*most), fmt.Sprintf("at most %d", *most)
	default:
		low, high, span = float64(*least), float64(*most), fmt.Sprintf("%d to %d", *least, *most)
	}
	within := func(n float64) bool { return low <= n && n <= high } // which NaN is not
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String && least == nil:
		return func(v reflect.Value) error { return CheckSize(name, v.Len(), int(*most)) }
	case t.Kind() == reflect.String:
		return must(name, "be "+span+" bytes", func(v reflect.Value) bool { return within(float64(v.Len())) })
	case t.Kind() == reflect.Slice:
		return must(name, "hold "+span, func(v reflect.Value) bool { return within(float64(v.Len())) })
	case zero.CanInt():
		return must(name, "be "+span, func(v reflect.Value) bool { return within(float64(v.Int())) })
	case zero.CanUint():
		return must(name, "be "+span, func(v reflect.Value) bool { return within(float64(v.Uint())) })
	case zero.CanFloat():
		return must(name, "be "+span, func(v reflect.Value) bool { return within(v.Float()) })
	}
	panic(fmt.Sprintf("api: %s has min or max, which %s cannot have", name, t))
}
