package imserver

import kotlinx.serialization.json.JsonArray
import kotlinx.serialization.json.JsonElement
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.JsonPrimitive
import okio.utf8Size

private const val MAX_BYTES = 256 * 1024
private const val MAX_DEPTH = 32
private val notFinite = setOf("NaN", "Infinity", "-Infinity")

/** Encodes a request. It refuses what the server could not answer by ID, since that would be resent for ever. */
internal fun encodeRequest(id: Long, op: String, data: JsonObject): String {
    checkReadable(data, depth = 2)
    val frame = fieldsOf("id" to id, "op" to op, "data" to data).toString()
    if (frame.utf8Size() > MAX_BYTES) throw ImException("too_large", "a request may be at most 256 KiB")
    // OkHttp would send a question mark in its place.
    if (!Charsets.UTF_8.newEncoder().canEncode(frame)) throw ImException("invalid", "a string holds a lone surrogate")
    return frame
}

private fun checkReadable(value: JsonElement, depth: Int) {
    val parts = when (value) {
        is JsonObject -> value.values
        is JsonArray -> value
        is JsonPrimitive -> {
            if (!value.isString && value.content in notFinite) throw ImException("invalid", "JSON cannot hold $value")
            return
        }
    }
    if (depth > MAX_DEPTH) throw ImException("invalid", "a request may be nested at most $MAX_DEPTH deep")
    for (part in parts) checkReadable(part, depth + 1)
}
