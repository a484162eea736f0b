package imserver

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Deferred
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.withTimeout
import kotlinx.serialization.json.Json
import okio.ByteString.Companion.decodeBase64
import kotlin.time.Duration
import kotlin.time.Duration.Companion.milliseconds

/** Holds the current token. */
internal class Tokens(private val scope: CoroutineScope, private val source: suspend () -> String, private val timeout: Duration) {
    private var current: Deferred<String>? = null

    suspend fun get(): String {
        val asked = current ?: scope.async(Dispatchers.IO) { source() }
        current = asked
        try {
            return withTimeout(timeout) { asked.await() }
        } catch (error: Exception) {
            currentCoroutineContext().ensureActive()
            asked.cancel()
            if (current === asked) discard()
            throw if (error is ImException && error.erased) error else unavailable("the token function failed: $error", error)
        }
    }

    /** Makes the next [get] ask the application again. */
    fun discard() {
        current = null
    }
}

/** Most of the way to a token's expiry. Where this clock cannot tell, the server's refusal prompts the renewal. */
internal fun refreshDelay(token: String): Duration {
    // The server has accepted it, but a server's own Authenticate may accept any text.
    val claims = token.split('.').getOrNull(1)?.decodeBase64()?.utf8().orEmpty()
    val expiry = runCatching { Json.parseToJsonElement(claims) }.getOrNull()?.string("exp")?.toDoubleOrNull() ?: return Duration.INFINITE
    val leftMs = expiry * 1000 - System.currentTimeMillis()
    return if (leftMs > 0) maxOf(leftMs * 0.7, 500.0).milliseconds else Duration.INFINITE
}
