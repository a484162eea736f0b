package api

import (
	"cmp"
	"encoding"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/imserver/imserver/gateway/api/tags"
	"github.com/imserver/imserver/timeline/problem"
)

// DecodeHTTP is how the gateway fills a request: from the body, then the query, then the named path values.
func DecodeHTTP(r *http.Request, pathNames []string, request any) error {
	if err := DecodeBody(r.Body, request); err != nil {
		return err
	}
	parameters, err := parseQuery(r.URL.RawQuery)
	if err != nil {
		return err
	}
	for _, name := range pathNames {
		parameters.Set(name, r.PathValue(name))
	}
	for name, values := range parameters {
		if err := setParameter(request, name, values, false); err != nil {
			return err
		}
	}
	return nil
}

// DecodeQuery is for a Raw route. It fills the fields that are tagged query, and validates the whole request.
// Of a parameter that is repeated it takes the first value, which is the one that the hook is shown.
func DecodeQuery(query string, request any) error {
	parameters, err := parseQuery(query)
	if err != nil {
		return err
	}
	for name, values := range parameters {
		if err := setParameter(request, name, values[:1], true); err != nil {
			return err
		}
	}
	return Validate(request)
}

// CheckQuery refuses a parameter that a Raw route does not declare with Takes. A route that is open to anyone may
// ignore them, as a link or a probe needs, and so may a hidden one.
func (o *Operation) CheckQuery(query string) error {
	if o.Access == ForAnyone || o.Description.Hidden || query == "" {
		return nil
	}
	parameters, err := parseQuery(query)
	if err != nil {
		return err
	}
	fields := planFor(reflect.TypeOf(cmp.Or[any](o.Description.Request, Empty{}))).fields
	for name := range parameters {
		if !slices.ContainsFunc(fields, func(f tags.Field) bool { return f.Name == name && f.Query }) {
			return unknownParameter(name)
		}
	}
	return nil
}

func unknownParameter(name string) error {
	return problem.Invalid.Errorf("unknown parameter %s", Quote(name))
}

func parseQuery(query string) (url.Values, error) {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return nil, problem.Invalid.Errorf("malformed query: %.100v", err)
	}
	return parameters, nil
}

func setParameter(request any, name string, values []string, onlyTagged bool) error {
	fields := planFor(reflect.TypeOf(request)).fields
	i := slices.IndexFunc(fields, func(f tags.Field) bool { return f.Name == name && (f.Query || !onlyTagged) })
	if i < 0 {
		return unknownParameter(name)
	}
	field := reflect.ValueOf(request).Elem().FieldByIndex(fields[i].Index)
	if len(values) > 1 && field.Kind() != reflect.Slice {
		return problem.Invalid.Errorf("%s is given more than once", name)
	}
	for _, value := range values {
		if !utf8.ValidString(value) {
			return problem.Invalid.Errorf("%s is not valid UTF-8", name)
		}
		if !setField(field, value) {
			return problem.Invalid.Errorf("%s must be %s", name, describe(field.Type()))
		}
	}
	return nil
}

func setField(field reflect.Value, text string) bool {
	if custom, ok := field.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(text)) == nil
	}
	var value any
	var err error
	switch field.Kind() {
	case reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return setField(field.Elem(), text)
	case reflect.Slice:
		if field.Type().Elem().Kind() != reflect.String {
			return false
		}
		value = reflect.Append(field, reflect.ValueOf(text)).Interface()
	case reflect.String:
		value = text
	case reflect.Bool:
		value, err = strconv.ParseBool(text)
	case reflect.Int, reflect.Int64:
		value, err = strconv.ParseInt(text, 10, 64)
	case reflect.Uint64:
		value, err = strconv.ParseUint(text, 10, 64)
	case reflect.Float64:
		value, err = strconv.ParseFloat(text, 64)
	default:
		return false
	}
	field.Set(reflect.ValueOf(value).Convert(field.Type()))
	return err == nil
}
