package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// dartNames are for the schemas whose own names Flutter or the client has taken.
var dartNames = map[string]string{"Visibility": "PostVisibility", "Action": "AdminAction", "ChannelEvent": "ChannelPageItem"}

var dartKeywords = strings.Fields("assert break case catch class const continue default do else enum extends false final finally " +
	"for if in is new null rethrow return super switch this throw true try var void while with")

// dartTypes defines the types that a user's client meets, as extension types on the decoded JSON.
type dartTypes struct {
	*generator
	definitions map[string]string // by name
}

// dart writes the Dart client's types and methods.
func (g *generator) dart() []byte {
	d := &dartTypes{generator: g, definitions: map[string]string{}}
	b := bytes.NewBufferString(banner + `
/// A decoded JSON object.
typedef Json = Map<String, dynamic>;

DateTime? _time(Object? text) => text == null ? null : DateTime.parse(text as String);
`)
	calls := slices.DeleteFunc(slices.Clone(g.routes), func(r clientRoute) bool { return !r.onSocket || !r.isCall })
	var creating, repeatable []string
	b.WriteString("\n/// A typed method for each operation.\nmixin Operations {\n  Future<Json> call(String op, [Json fields = const {}]);\n")
	for _, r := range calls {
		d.writeMethod(b, r)
		if r.creates() {
			creating = append(creating, r.id)
		}
		if r.repeatable() {
			repeatable = append(repeatable, r.id)
		}
	}
	fmt.Fprintf(b, "}\n\n/// The operations that take a `client_id`.\nconst creatingOperations = {%s};\n", listed(creating, "'%s'"))
	fmt.Fprintf(b, "\n/// Those that may be sent again when their outcome is unknown.\nconst repeatableOperations = {%s};\n", listed(repeatable, "'%s'"))
	d.writeGetters(b, "EventData", g.events[api.BySync])
	hints := maps.Clone(g.events[api.ByPush])
	delete(hints, "channel") // which the client turns into events
	d.writeGetters(b, "HintData", hints)
	for _, name := range slices.Sorted(maps.Keys(d.definitions)) {
		b.WriteString("\n" + d.definitions[name])
	}
	return b.Bytes()
}

func (d *dartTypes) writeMethod(b *bytes.Buffer, r clientRoute) {
	parameters, literal := d.arguments(r.request, typeName(r.id))
	result := d.typeOf(r.response, typeName(r.id)+"Result")
	answer := fmt.Sprintf("await call('%s', %s)", r.id, literal)
	if result != "Json" {
		answer = result + "(" + answer + ")"
	}
	fmt.Fprintf(b, "\n%s  Future<%s> %s(%s) async =>\n      %s;\n", lineComment("  /// ", r.doc), result, dartName(r.id), parameters, answer)
}

func (d *dartTypes) writeGetters(b *bytes.Buffer, mixin string, events map[string]*schema) {
	fmt.Fprintf(b, "\n/// A getter for each type, which is null for every other.\nmixin %s {\n  String get type;\n  Json get data;\n", mixin)
	for _, name := range slices.Sorted(maps.Keys(events)) {
		if data := d.typeOf(events[name], typeName(name)+"Data"); data != "Json" {
			fmt.Fprintf(b, "  %s? get %s => type == '%s' ? %[1]s(data) : null;\n", data, dartName(name), name)
		}
	}
	b.WriteString("}\n")
}

// arguments returns the named parameters for an object's fields, and the map that is made of them.
func (d *dartTypes) arguments(s *schema, owner string) (parameters, literal string) {
	var declared, entries []string
	clearable := false
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		field, nullable := withoutNull(s.Properties[key])
		name, kind := dartName(key), d.typeOf(field, owner+typeName(key))
		entry := fmt.Sprintf("'%s': %s", key, name)
		if field.Format == "date-time" {
			kind, entry = "DateTime", entry+".toUtc().toIso8601String()"
		}
		if slices.Contains(s.Required, key) {
			declared, entries = append(declared, "required "+kind+" "+name), append(entries, entry)
			continue
		}
		declared, entries = append(declared, optional(kind)+" "+name), append(entries, "if ("+name+" != null) "+entry)
		clearable = clearable || nullable
	}
	if clearable {
		declared, entries = append(declared, "Set<String> clear = const {}"), append(entries, "for (final field in clear) field: null")
	}
	if declared == nil {
		return "", "{}"
	}
	return "{" + strings.Join(declared, ", ") + "}", "{" + strings.Join(entries, ", ") + "}"
}

// typeOf returns a type, without its null. It defines an object, under the name wanted if it has none.
func (d *dartTypes) typeOf(s *schema, wanted string) string {
	s, _ = withoutNull(s)
	switch values, isMap := s.Additional.(*schema); {
	case len(alternatives(s)) > 0: // of several objects, which only the caller can tell apart
		return "Json"
	case s.Ref != "":
		name := strings.TrimPrefix(s.Ref, refPrefix)
		if len(d.named[name].Properties) == 0 {
			return d.typeOf(d.named[name], name)
		}
		return d.defineAs(cmp.Or(dartNames[name], name), d.named[name])
	case isMap:
		return "Map<String, " + d.typeOf(values, wanted+"Item") + ">"
	case len(s.Properties) > 0:
		return d.defineAs(d.unusedName(wanted, nil), s)
	case s.Type == "array":
		return "List<" + d.typeOf(s.Items, wanted+"Item") + ">"
	}
	return map[string]string{"": "Object?", "object": "Json", "string": "String", "integer": "int", "number": "num", "boolean": "bool"}[s.Type]
}

func (d *dartTypes) defineAs(name string, s *schema) string {
	if _, begun := d.definitions[name]; begun {
		return name
	}
	d.definitions[name] = "" // first, for a type that holds itself
	text := lineComment("/// ", s.Description) + fmt.Sprintf("extension type %s(Json json) {\n", name)
	if s.Additional == false { // only requests are closed
		parameters, literal := d.arguments(s, name)
		text += fmt.Sprintf("  %s.of(%s) : this(%s);\n", name, parameters, literal)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		text += lineComment("  /// ", s.Properties[key].Description) + d.getter(s, name, key)
	}
	d.definitions[name] = text + "}\n"
	return name
}

func (d *dartTypes) getter(s *schema, owner, key string) string {
	field, nullable := withoutNull(s.Properties[key])
	kind, value, mark := d.typeOf(field, owner+typeName(key)), "json['"+key+"']", ""
	if nullable || !slices.Contains(s.Required, key) {
		mark = "?"
	}
	switch container, elements, isContainer := strings.Cut(kind, "<"); {
	case field.Ref == refPrefix+"Time" && mark == "":
		kind, value = "DateTime", "_time("+value+")!"
	case field.Ref == refPrefix+"Time":
		kind, value = "DateTime", "_time("+value+")"
	case kind == "Object?":
		mark = ""
	case kind == "bool" && mark != "" && s.Additional != false: // the server leaves false out
		value, mark = value+" == true", ""
	case isContainer:
		value = fmt.Sprintf("(%s as %s%s)%[3]s.cast<%s()", value, container, mark, elements)
	default:
		value += " as " + kind + mark
	}
	return fmt.Sprintf("  %s%s get %s => %s;\n", kind, mark, dartName(key), value)
}

// withoutNull looks through a union that offers one thing, or one thing and null.
func withoutNull(s *schema) (rest *schema, nullable bool) {
	all := alternatives(s)
	others := slices.DeleteFunc(slices.Clone(all), func(one *schema) bool { return one.Type == "null" })
	if len(others) == 1 {
		s = others[0]
	}
	return s, len(others) < len(all)
}

func optional(kind string) string { return strings.TrimSuffix(kind, "?") + "?" }

// dartName turns message.created or client_id into messageCreated or clientId.
func dartName(name string) string {
	if slices.Contains(dartKeywords, name) {
		return name + "_"
	}
	return name[:1] + typeName(name)[1:]
}
