package imserver

import kotlinx.serialization.json.JsonElement
import kotlin.time.Duration
import kotlin.time.Duration.Companion.milliseconds

/** A refusal by the server, or a failure to reach it (`unavailable`). */
class ImException(
    /** One of the API's error codes, such as `forbidden`. */
    val code: String,
    override val message: String,
    /** The request's field that is at fault, such as `audience.tags`. */
    val field: String? = null,
    /** Set with `rate_limited`. */
    val retryAfter: Duration? = null,
    /** The user whom the request names, or whose token it has, has been erased. */
    val erased: Boolean = false,
    cause: Throwable? = null,
) : Exception(message, cause) {
    internal val refusesToken get() = code == "unauthorized" || code == "token_expired"

    /** An invalid cursor is one from a server whose data has since been replaced. */
    internal val refusesCursor get() = code == "cursor_expired" || code == "invalid"

    override fun toString() = "ImException: $code: $message"
}

internal fun unavailable(message: String, cause: Throwable? = null) = ImException("unavailable", message, cause = cause)

internal fun refusalOf(error: JsonElement) = ImException(
    code = error.string("code") ?: "unavailable",
    message = error.string("message") ?: error.toString(),
    field = error.string("field"),
    retryAfter = error.string("retry_after_ms")?.toLongOrNull()?.milliseconds,
    erased = error.string("erased") == "true",
)
