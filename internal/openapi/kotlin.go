package openapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
)

const kotlinHeader = banner + `@file:UseSerializers(InstantSerializer::class)

package imserver

import kotlinx.serialization.SerialName
import kotlinx.serialization.Serializable
import kotlinx.serialization.Transient
import kotlinx.serialization.UseSerializers
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonObject
import java.time.Instant

/** A typed method for each operation. */
abstract class Operations {
    abstract suspend fun call(op: String, fields: JsonObject = JsonObject(emptyMap())): JsonObject
`

// kotlinGiven are the schemas whose types the client or the JVM has already.
var kotlinGiven = map[string]string{"Time": "Instant", "Event": "Event", "ChannelEvent": "Event"}

var kotlinKeywords = strings.Fields("as break class continue do else false for fun if in interface is null object package " +
	"return super this throw true try typealias typeof val var when while")

var kotlinSyntax = syntax{list: "List<%s>", dict: "Map<String, %s>", plain: map[string]string{
	"": "JsonElement", "object": "JsonObject", "string": "String", "integer": "Long", "number": "Double", "boolean": "Boolean",
}}

// kotlinTypes defines the types that a user's client meets, as data classes.
type kotlinTypes struct {
	*generator
	definitions map[string]string // by name
}

// kotlin writes the Kotlin client's types and methods.
func (g *generator) kotlin() []byte {
	k := &kotlinTypes{generator: g, definitions: map[string]string{}}
	text := kotlinHeader
	calls, creating, repeatable := g.socketCalls()
	for _, r := range calls {
		text += k.method(r)
	}
	text += fmt.Sprintf("}\n\n/** The operations that take a `client_id`. */\ninternal val creatingOperations = setOf(%s)\n", listed(creating, "%q"))
	text += fmt.Sprintf("\n/** Those that may be sent again when their outcome is unknown. */\ninternal val repeatableOperations = setOf(%s)\n", listed(repeatable, "%q"))
	text += k.getters("EventData", g.events[api.BySync]) + k.getters("HintData", g.hints())
	for _, name := range sortedKeys(k.definitions) {
		text += "\n" + k.definitions[name]
	}
	return []byte(text)
}

func (k *kotlinTypes) method(r clientRoute) string {
	parameters := ""
	for _, p := range requiredFirst(r.request) {
		parameters += "\n        " + k.parameter(p, typeName(r.id), request) + ","
	}
	fields, clearable := kotlinFields(r.request)
	if clearable {
		parameters += "\n        clear: Set<String> = emptySet(),"
	}
	if parameters != "" {
		parameters += "\n    "
	}
	result, answer := k.typeOf(r.response, typeName(r.id)+"Result"), fmt.Sprintf("call(%q, %s)", r.id, fields)
	switch {
	case result == "JsonObject":
	case r.withheld: // a data class cannot stand for an empty object
		result, answer = result+"?", fmt.Sprintf("typedOrNull(%q, %s, %s.serializer())", r.id, fields, result)
	default:
		answer = fmt.Sprintf("typed(%q, %s, %s.serializer())", r.id, fields, result)
	}
	return fmt.Sprintf("\n%s    suspend fun %s(%s): %s = %s\n", kdoc("    ", r.doc), kotlinName(r.id), parameters, result, answer)
}

func (k *kotlinTypes) getters(name string, events map[string]*schema) string {
	text := "\n/** A getter for each type, which is null for every other. */\ninterface " + name + " {\n    val type: String\n    val data: JsonElement\n"
	for _, event := range sortedKeys(events) {
		if data := k.typeOf(events[event], typeName(event)+"Data"); data != "JsonObject" {
			text += fmt.Sprintf("    val %s: %s? get() = if (type == %q) data.decode(%[2]s.serializer()) else null\n", kotlinName(event), data, event)
		}
	}
	return text + "}\n"
}

// parameter declares a field, with a default unless it is required.
func (k *kotlinTypes) parameter(p property, owner string, d direction) string {
	_, nullable := withoutNull(p.schema)
	kind := k.typeOf(p.schema, owner+typeName(p.key))
	switch {
	case p.required && !nullable:
	case kind == "Boolean" && d == response: // the server leaves false out
		kind += " = false"
	default:
		kind += "? = null"
	}
	return kotlinName(p.key) + ": " + kind
}

// typeOf returns a type, without its null. It defines an object, under the name wanted if it has none.
func (k *kotlinTypes) typeOf(s *schema, wanted string) string {
	s, _ = withoutNull(s)
	switch name := s.refName(); {
	case kotlinGiven[name] != "":
		return kotlinGiven[name]
	case s.Format == "date-time":
		return "Instant"
	case name != "" && len(k.named[name].Properties) == 0:
		return k.typeOf(k.named[name], name)
	case name != "":
		return k.defineAs(name, k.named[name])
	case len(s.Properties) > 0:
		return k.defineAs(k.unusedName(wanted, nil), s)
	case len(alternatives(s)) > 0: // of several objects, which only the caller can tell apart
		return "JsonObject"
	}
	return kotlinSyntax.typeName(s, wanted, k.typeOf)
}

func (k *kotlinTypes) defineAs(name string, s *schema) string {
	if _, begun := k.definitions[name]; begun {
		return name
	}
	k.definitions[name] = ""              // first, for a type that holds itself
	d := direction(s.Additional == false) // only requests are closed
	text := kdoc("", s.Description) + "@Serializable\ndata class " + name + "(\n"
	for _, p := range requiredFirst(s) {
		text += kdoc("    ", p.Description) + "    "
		if strings.Contains(p.key, "_") {
			text += fmt.Sprintf("@SerialName(%q) ", p.key)
		}
		text += "val " + k.parameter(p, name, d) + ",\n"
	}
	body := ""
	if d == request {
		fields, clearable := kotlinFields(s)
		if clearable {
			text += "    @Transient val clear: Set<String> = emptySet(),\n"
		}
		body = " : Input {\n    override fun toJson(): JsonObject = " + fields + "\n}"
	}
	k.definitions[name] = text + ")" + body + "\n"
	return name
}

// kotlinFields returns the expression that makes a request's JSON, and whether null clears any of its fields.
func kotlinFields(s *schema) (expression string, clearable bool) {
	var pairs []string
	for _, p := range s.properties() {
		_, nullable := withoutNull(p.schema)
		pairs, clearable = append(pairs, fmt.Sprintf("%q to %s", p.key, kotlinName(p.key))), clearable || nullable
	}
	if clearable {
		pairs = append(pairs, "clear = clear")
	}
	return "fieldsOf(" + strings.Join(pairs, ", ") + ")", clearable
}

func requiredFirst(s *schema) []property {
	rank := map[bool]int{true: 0, false: 1}
	return slices.SortedStableFunc(slices.Values(s.properties()), func(a, b property) int { return cmp.Compare(rank[a.required], rank[b.required]) })
}

// kdoc escapes what would open or close a comment, since Kotlin's nest.
func kdoc(indent, text string) string {
	if text == "" {
		return ""
	}
	return indent + "/** " + strings.NewReplacer("\n", " ", "/*", "/&#42;", "*/", "&#42;/").Replace(text) + " */\n"
}

// kotlinName turns message.created or client_id into messageCreated or clientId.
func kotlinName(name string) string {
	if slices.Contains(kotlinKeywords, name) {
		return "`" + name + "`"
	}
	return name[:1] + typeName(name)[1:]
}
