package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/imserver/imserver/gateway/buffer"
	"github.com/imserver/imserver/timeline/problem"
)

// The limits of a frame or a JSON body.
const (
	MaxJSONBytes = 256 << 10
	maxJSONDepth = 32
)

// Decode reads a request, and does not Validate it. It refuses unknown and repeated fields, invalid UTF-8, lone surrogates and
// deep nesting, and says where. No bytes mean {}.
func Decode(data []byte, request any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if tooDeep(data) {
		return problem.Invalid.Errorf("JSON may be nested at most %d deep", maxJSONDepth)
	}
	if err := json.Unmarshal(data, request, json.RejectUnknownMembers(true)); err != nil {
		return explain(err)
	}
	return nil
}

func tooDeep(data []byte) bool {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= maxJSONDepth {
		return false
	}
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(data)); tokens.StackDepth() <= maxJSONDepth; {
		if _, err := tokens.ReadToken(); err != nil {
			return false
		}
	}
	return true
}

// explain turns a JSON error into one for the client.
func explain(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return problem.Invalid.Errorf("malformed JSON in %s, at byte %d: %v", fieldName(syntax.JSONPointer), syntax.ByteOffset, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return problem.Invalid.Errorf("malformed JSON")
	case errors.Is(err, json.ErrUnknownName):
		return problem.Invalid.Errorf("unknown field %s", fieldName(semantic.JSONPointer))
	}
	return problem.At(fieldPath(semantic.JSONPointer), problem.Invalid.Errorf("%s must be %s", fieldName(semantic.JSONPointer), describe(semantic.GoType)))
}

// fieldPath names a field as Validate does, which is without the indexes of items.
func fieldPath(p jsontext.Pointer) string {
	isIndex := func(token string) bool { return strings.Trim(token, "0123456789") == "" }
	return strings.Join(slices.DeleteFunc(slices.Collect(p.Tokens()), isIndex), ".")
}

func fieldName(p jsontext.Pointer) string {
	if p == "" {
		return "the request"
	}
	return Quote(strings.ReplaceAll(string(p[1:]), "/", "."))
}

// describe says in a client's words what a field of this type takes.
func describe(t reflect.Type) string {
	switch {
	case t == nil:
		return "of another type"
	case t == reflect.TypeFor[Time]():
		return "an RFC 3339 time, such as 2030-01-31T09:00:00Z"
	case t.Name() == "ID":
		return "an ID from this server, written as a string"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	case reflect.Float64:
		return "a number"
	case reflect.Uint64:
		return "a whole number, 0 or more"
	case reflect.Pointer:
		return describe(t.Elem())
	default:
		return "a whole number"
	}
}

// Text returns r as UTF-8 with no byte order mark, whichever mark it began with.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// DecodeBody is Decode for an HTTP body.
func DecodeBody(body io.Reader, request any) error {
	if body == http.NoBody {
		return nil
	}
	data, err := io.ReadAll(io.LimitReader(Text(body), MaxJSONBytes+1))
	switch {
	case problem.Invalid.Is(err):
		return err
	case err != nil:
		return problem.Invalid.Errorf("the body did not arrive whole")
	case len(data) > MaxJSONBytes:
		return problem.TooLarge.Errorf("a JSON body may be at most %d KiB", MaxJSONBytes>>10)
	}
	return Decode(data, request)
}

// Encode returns a response's JSON. A jsontext.Value is taken to be valid already.
func Encode(response any) ([]byte, error) {
	if ready, ok := response.(jsontext.Value); ok {
		return ready, nil
	}
	return json.Marshal(response)
}

// Respond writes a JSON response.
func Respond(w http.ResponseWriter, status int, response any) error {
	body, err := Encode(response)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)+1)) // chunks would take one more system call
	w.WriteHeader(status)
	line := buffer.Borrow() // or the final newline would cost an allocation
	defer buffer.GiveBack(line)
	*line = append(append(*line, body...), '\n')
	_, _ = w.Write(*line) // nothing can be told to a client that has gone
	return nil
}
