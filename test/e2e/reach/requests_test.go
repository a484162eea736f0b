package reach

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/gateway/api/tags"
	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/timeline"
)

// kindsByName says what a field names, where its tags do not. A key is a field, or an operation and a field.
// With "" the field names nothing that has a team.
var kindsByName = map[string]string{
	"post": "post", "repost": "post", "post.batch id": "post", "comment": "comment", "comment.add reply_to": "comment",
	"code": "invitation", "file": "file", "team": "team", "q": "word", "hashtag": "word",
	"call.accept id": "call", "call.signal id": "call", "call.end id": "call", "call.get id": "call",
	"notice.read id": "notice", "notice.read up_to": "notice", "scheduled.remove id": "scheduled",

	"cursor": "", "since": "", "ranking": "", "emoji": "", "device": "", "token": "", "reason": "", "client_id": "",
	"endpoint": "", "auth": "", "p256dh": "", "draft": "",
}

// extras has the fields without which no request of an operation succeeds, where its tags do not tell.
var extras = map[string]M{
	"message.append":      {"conv": thing("stream")},
	"call.accept":         {"device": "phone"},
	"call.signal":         {"device": "phone", "data": M{"sdp": "v=0"}},
	"device.put":          {"provider": "apns", "token": "00ff"},
	"follower.put":        {"user": thing("asker")},
	"vote.put":            {"options[]": 0},
	"scheduled.create":    {"send_at": tomorrow},
	"conversation.signal": {"custom": M{"said": "hello"}},
}

var tomorrow = time.Now().Add(24 * time.Hour).Format(time.RFC3339)

// companions has, for a field, another that goes with it in a request which has both.
var companions = map[string]string{"conv": "seq", "comment": "post"}

// thing is a value of a draft that stands for a thing of some scene.
type thing string

// A field is a value in a request, at any depth.
type field struct {
	tags.Field
	// path has the names that lead to it, parted by dots, with [] after each that is a list.
	path string
	// kind is a key of kinds, or "".
	kind string
}

// A draft is a request whose things have no scene yet. It has a value for each path.
type draft map[string]any

// A form is what the tags of an operation's request say.
type form struct {
	op     string
	fields []field
	// oneOf has the fields of which exactly one is given.
	oneOf []string
	// unknown has the fields that could name something, and of which the walk has not been told.
	unknown []string
}

func formOf(op api.Operation) *form {
	f := &form{op: nameOf(op)}
	if op.Description.Request != nil {
		request := tags.ValueType(reflect.TypeOf(op.Description.Request))
		f.oneOf = tags.Declared[api.Schema](request).OneOf
		f.addFields("", request)
	}
	for i, one := range f.fields {
		nested := strings.Contains(one.path, ".")
		f.fields[i].Required = !nested && (one.Required || strings.Contains(op.Route, "{"+one.Name+"}"))
	}
	return f
}

func (f *form) addFields(prefix string, object reflect.Type) {
	for _, member := range tags.Fields(object) {
		path, t := prefix+member.Name, tags.ValueType(member.Type)
		if t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8 {
			path, t = path+"[]", tags.ValueType(t.Elem())
		}
		if tags.IsObject(t) {
			f.addFields(path+".", t)
			continue
		}
		if member.Enum == nil {
			member.Enum = tags.Declared[api.Schema](t).Enum
		}
		member.Type = t
		kind, known := f.kindOf(member)
		if !known {
			f.unknown = append(f.unknown, path)
		}
		f.fields = append(f.fields, field{member, path, kind})
	}
}

func (f *form) kindOf(member tags.Field) (kind string, known bool) {
	switch {
	case member.Format == "user":
		return "user", true
	case member.As == "Conv":
		return "conv", true
	case member.Enum != nil:
		return "", true
	}
	for _, key := range []string{f.op + " " + member.Name, member.Name} {
		if kind, known := kindsByName[key]; known {
			return kind, true
		}
	}
	if member.Format == "url" {
		return "link", true
	}
	couldName := member.Type.Kind() == reflect.String || member.Type == reflect.TypeFor[timeline.ID]()
	return "", !couldName || member.Format == "text" || member.Format == "name"
}

// naming returns the fields that name something.
func (f *form) naming() []field {
	return slices.DeleteFunc(slices.Clone(f.fields), func(one field) bool { return one.kind == "" })
}

// drafts returns the requests that have a field, or with the zero field the smallest ones: one for each
// combination of the values of their fields.
func (f *form) drafts(target field) []draft {
	all := []draft{{}}
	for _, one := range f.fields {
		values := f.valuesOf(one, target)
		if values == nil {
			continue
		}
		var longer []draft
		for _, d := range all {
			for _, value := range values {
				longer = append(longer, with(d, M{one.path: value}))
			}
		}
		all = longer
	}
	return all
}

// valuesOf returns what is tried in a field of the requests for a target, or nil if they leave it out.
func (f *form) valuesOf(one, target field) (values []any) {
	if value, given := extras[f.op][one.path]; given {
		return []any{value}
	}
	parent, _, nested := strings.Cut(one.path, ".")
	switch {
	case one.Required, one.path == target.path, one.path == "text", one.path == companions[target.path]:
	case nested && one.Name == "url" && strings.HasPrefix(target.path, parent+"."): // a thumbnail needs its attachment
	case len(f.oneOf) > 0 && one.path == f.oneOf[0] && !slices.Contains(f.oneOf, target.path) && !slices.Contains(f.oneOf, companions[target.path]):
	default:
		return nil
	}
	for _, name := range kinds[one.kind] {
		values = append(values, thing(name))
	}
	for _, word := range one.Enum {
		values = append(values, word)
	}
	switch {
	case values != nil:
		return values
	case one.Name == "seq":
		return []any{subject}
	case one.Type.Kind() == reflect.String:
		return []any{"hello " + secret(ours)}
	case one.Type.Kind() == reflect.Bool:
		return []any{true}
	}
	return []any{1}
}

// targets returns the fields that a reading operation is tried with: none, each that names something, and each
// that chooses what is read.
func (f *form) targets() []field {
	chooses := func(one field) bool {
		return !one.Required && (one.kind != "" || one.Enum != nil || one.Type.Kind() == reflect.Bool)
	}
	return append([]field{{}}, slices.DeleteFunc(slices.Clone(f.fields), func(one field) bool { return !chooses(one) })...)
}

// request gives each thing the value that resolve returns.
func (d draft) request(resolve func(path, name string) string) M {
	request := M{}
	for _, path := range slices.Sorted(maps.Keys(d)) {
		value := d[path]
		if name, isThing := value.(thing); isThing {
			value = resolve(path, string(name))
		}
		put(request, path, value)
	}
	return request
}

// in returns the request with the things of one scene.
func (d draft) in(c *scene) M { return d.request(func(_, name string) string { return c.get(name) }) }

// put sets a value in an object, and makes the objects and the lists of one item that lead to it.
func put(object M, path string, value any) {
	step, rest, nested := strings.Cut(path, ".")
	name, isList := strings.CutSuffix(step, "[]")
	if nested {
		inner, _ := object[name].(M)
		if list, begun := object[name].([]any); begun {
			inner = list[0].(M)
		}
		inner = with(M{}, inner)
		put(inner, rest, value)
		value = inner
	}
	if isList {
		value = []any{value}
	}
	object[name] = value
}

func (d draft) String() string { return strings.TrimPrefix(fmt.Sprint(M(d)), "map") }
