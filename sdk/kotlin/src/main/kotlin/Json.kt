package imserver

import kotlinx.serialization.DeserializationStrategy
import kotlinx.serialization.KSerializer
import kotlinx.serialization.descriptors.PrimitiveKind
import kotlinx.serialization.descriptors.PrimitiveSerialDescriptor
import kotlinx.serialization.encoding.Decoder
import kotlinx.serialization.encoding.Encoder
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonArray
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonNull
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.json.contentOrNull
import java.time.Instant

/** A later server may add fields. */
private val lenient = Json { ignoreUnknownKeys = true }

/** Reads the server's JSON as one of the API's types, such as the answer of `search` as a [MessagePage]. */
fun <T> JsonElement.decode(type: DeserializationStrategy<T>): T = lenient.decodeFromJsonElement(type, this)

/** A generated method only calls this, so that it needs no state machine of its own, which is slow to compile. */
internal suspend fun <T> Operations.typed(op: String, fields: JsonObject, type: DeserializationStrategy<T>): T =
    call(op, fields).decode(type)

internal suspend fun <T> Operations.typedOrNull(op: String, fields: JsonObject, type: DeserializationStrategy<T>): T? =
    call(op, fields).takeIf { it.isNotEmpty() }?.decode(type)

internal fun JsonElement.string(key: String): String? = ((this as? JsonObject)?.get(key) as? JsonPrimitive)?.contentOrNull

/** An object within a request. */
interface Input {
    fun toJson(): JsonObject
}

/** A field that is null is left out, and one that [clear] names is sent as null. */
internal fun fieldsOf(vararg fields: Pair<String, Any?>, clear: Set<String> = emptySet()): JsonObject {
    val given = fields.filter { it.second != null }.associate { (key, value) -> key to jsonOf(value) }
    return JsonObject(given + clear.associateWith { JsonNull })
}

private fun jsonOf(value: Any?): JsonElement = when (value) {
    is JsonElement -> value
    is String -> JsonPrimitive(value)
    is Number -> JsonPrimitive(value)
    is Boolean -> JsonPrimitive(value)
    is Instant -> JsonPrimitive(value.toString())
    is Input -> value.toJson()
    is List<*> -> JsonArray(value.map(::jsonOf))
    is Map<*, *> -> JsonObject(value.entries.associate { it.key.toString() to jsonOf(it.value) })
    else -> throw IllegalArgumentException("a request cannot hold $value")
}

internal object InstantSerializer : KSerializer<Instant> {
    override val descriptor = PrimitiveSerialDescriptor("imserver.Instant", PrimitiveKind.STRING)

    override fun serialize(encoder: Encoder, value: Instant) = encoder.encodeString(value.toString())

    override fun deserialize(decoder: Decoder): Instant = Instant.parse(decoder.decodeString())
}
