package openapi

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

// dartNames are for the schemas whose own names Flutter or the client has taken.
var dartNames = map[string]string{"Visibility": "PostVisibility", "Action": "AdminAction", "ChannelEvent": "ChannelPageItem"}

var dartKeywords = strings.Fields("assert break case catch class const continue default do else enum extends false final finally " +
	"for if in is new null rethrow return super switch this throw true try var void while with")

var dartSyntax = syntax{list: "List<%s>", dict: "Map<String, %s>", plain: map[string]string{
	"": "Object?", "object": "Json", "string": "String", "integer": "int", "number": "num", "boolean": "bool",
}}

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
	calls, creating, repeatable := g.socketCalls()
	b.WriteString("\n/// A typed method for each operation.\nmixin Operations {\n  Future<Json> call(String op, [Json fields = const {}]);\n")
	for _, r := range calls {
		d.writeMethod(b, r)
	}
	fmt.Fprintf(b, "}\n\n/// The operations that take a `client_id`.\nconst creatingOperations = {%s};\n", listed(creating, "'%s'"))
	fmt.Fprintf(b, "\n/// Those that may be sent again when their outcome is unknown.\nconst repeatableOperations = {%s};\n", listed(repeatable, "'%s'"))
	d.writeGetters(b, "EventData", g.events[api.BySync])
	d.writeGetters(b, "HintData", g.hints())
	for _, name := range sortedKeys(d.definitions) {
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
	for _, name := range sortedKeys(events) {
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
	for _, p := range s.properties() {
		field, nullable := withoutNull(p.schema)
		name, kind := dartName(p.key), d.typeOf(field, owner+typeName(p.key))
		entry := fmt.Sprintf("'%s': %s", p.key, name)
		if field.Format == "date-time" {
			kind, entry = "DateTime", entry+".toUtc().toIso8601String()"
		}
		if p.required {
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
	switch name := s.refName(); {
	case len(alternatives(s)) > 0: // of several objects, which only the caller can tell apart
		return "Json"
	case name != "" && len(d.named[name].Properties) == 0:
		return d.typeOf(d.named[name], name)
	case name != "":
		return d.defineAs(cmp.Or(dartNames[name], name), d.named[name])
	case len(s.Properties) > 0:
		return d.defineAs(d.unusedName(wanted, nil), s)
	}
	return dartSyntax.typeName(s, wanted, d.typeOf)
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
	for _, p := range s.properties() {
		text += lineComment("  /// ", p.Description) + d.getter(s, name, p)
	}
	d.definitions[name] = text + "}\n"
	return name
}

func (d *dartTypes) getter(s *schema, owner string, p property) string {
	field, nullable := withoutNull(p.schema)
	kind, value, mark := d.typeOf(field, owner+typeName(p.key)), "json['"+p.key+"']", ""
	if nullable || !p.required {
		mark = "?"
	}
	switch container, elements, isContainer := strings.Cut(kind, "<"); {
	case field.refName() == "Time" && mark == "":
		kind, value = "DateTime", "_time("+value+")!"
	case field.refName() == "Time":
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
	return fmt.Sprintf("  %s%s get %s => %s;\n", kind, mark, dartName(p.key), value)
}

func optional(kind string) string { return strings.TrimSuffix(kind, "?") + "?" }

// dartName turns message.created or client_id into messageCreated or clientId.
func dartName(name string) string {
	if slices.Contains(dartKeywords, name) {
		return name + "_"
	}
	return name[:1] + typeName(name)[1:]
}
