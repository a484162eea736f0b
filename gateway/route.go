package gateway

import (
	"cmp"
	"encoding"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

// route matches segments before decoding them. http.ServeMux cannot: it takes a user ID of "/" for the
// end of the path.
type route struct {
	op       *api.Operation
	method   string
	segments []string         // a parameter is "{name}"; a last one of "{name...}" takes all the rest
	fields   map[string][]int // of the request, by JSON name
}

func newRoute(op *api.Operation) route {
	method, path, _ := strings.Cut(op.Route, " ")
	r := route{op: op, method: method, segments: strings.Split(path, "/"), fields: map[string][]int{}}
	if op.NewRequest != nil {
		for _, field := range reflect.VisibleFields(reflect.TypeOf(op.NewRequest()).Elem()) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				r.fields[name] = field.Index
			}
		}
	}
	return r
}

func (r *route) matches(segments []string) bool {
	for i, want := range r.segments {
		if i < len(segments) && strings.HasSuffix(want, "...}") {
			return true
		}
		if i == len(segments) || want != segments[i] && (segments[i] == "" || !strings.HasPrefix(want, "{")) {
			return false
		}
	}
	return len(segments) == len(r.segments)
}

// find returns the request's route and sets its path values. With none, it returns the path's other methods.
func (g *Gateway) find(request *http.Request) (_ *route, allowed []string) {
	segments := strings.Split(cmp.Or(request.URL.RawPath, request.URL.EscapedPath()), "/")
	for i := range g.routes {
		r := &g.routes[i]
		if !r.matches(segments) {
			continue
		}
		if r.method != request.Method && (r.method != http.MethodGet || request.Method != http.MethodHead) {
			allowed = append(allowed, r.method)
			continue
		}
		for i, segment := range r.segments {
			if strings.HasPrefix(segment, "{") {
				value, _ := url.PathUnescape(segments[i]) // net/http has refused bad escapes
				request.SetPathValue(strings.Trim(segment, "{.}"), value)
			}
		}
		return r, nil
	}
	return nil, allowed
}

// decode builds an operation's request from the body, then the query, then the path.
func (r *route) decode(request *http.Request) (any, error) {
	decoded := r.op.NewRequest()
	if err := api.DecodeBody(request.Body, decoded); err != nil {
		return nil, err
	}
	parameters, err := url.ParseQuery(request.URL.RawQuery)
	if err != nil {
		return nil, problem.Invalid.Errorf("malformed query: %.100v", err)
	}
	for _, segment := range r.segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			parameters.Set(name, request.PathValue(name))
		}
	}
	for name, values := range parameters {
		index, known := r.fields[name]
		if !known {
			return nil, problem.Invalid.Errorf("unknown parameter %s", api.Quote(name))
		}
		field := reflect.ValueOf(decoded).Elem().FieldByIndex(index)
		if len(values) > 1 && field.Kind() != reflect.Slice {
			return nil, problem.Invalid.Errorf("%s is given more than once", name)
		}
		for _, value := range values {
			if !utf8.ValidString(value) {
				return nil, problem.Invalid.Errorf("%s is not valid UTF-8", name)
			}
			if !setField(field, value) {
				return nil, problem.Invalid.Errorf("%s must be %s", name, api.Describe(field.Type()))
			}
		}
	}
	return decoded, nil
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
