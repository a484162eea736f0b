package imserver

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.launch
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.jsonObject
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.Response
import okhttp3.WebSocket
import okhttp3.WebSocketListener

private val closeCodes = mapOf(4401 to "unauthorized", 4403 to "forbidden")

/** One WebSocket, from dialling to its end. It pairs replies with requests, which wait until it has opened. */
internal class Socket(private val scope: CoroutineScope, http: OkHttpClient, url: String) {
    /** Completes with the cause. */
    val ended = CompletableDeferred<ImException>()

    /** Each push's name and data. It is closed at the end. */
    val pushes = Channel<Pair<String, JsonObject>>(Channel.UNLIMITED)

    private val pending = HashMap<Long, CompletableDeferred<JsonObject>>()
    private var lastId = 0L
    private var hasAnswered = false
    private val ws = http.newWebSocket(Request.Builder().url(url).build(), Listener())

    suspend fun request(op: String, data: JsonObject): JsonObject {
        if (ended.isCompleted) throw unavailable("the connection has closed")
        val id = ++lastId
        ws.send(encodeRequest(id, op, data)) // if it cannot, the socket ends
        try {
            return pending.getOrPut(id) { CompletableDeferred() }.await()
        } finally {
            pending.remove(id)
        }
    }

    fun close(cause: ImException) {
        if (!ended.complete(cause)) return
        pushes.close()
        for (reply in pending.values) reply.completeExceptionally(unavailable(cause.message, cause))
        if (hasAnswered) ws.close(1000, null) else ws.cancel()
    }

    private fun receive(frame: JsonObject) {
        hasAnswered = true
        val id = frame.string("id")?.toLongOrNull()
        val push = frame.string("push")
        val data = frame["data"] as? JsonObject
        val error = frame["error"]?.let(::refusalOf)
        when {
            push != null && data != null -> pushes.trySend(push to data)
            id != null && error != null -> pending[id]?.completeExceptionally(error)
            id != null && data != null -> pending[id]?.complete(data)
            error != null -> close(error) // about the connection itself, such as an expired token
        }
    }

    /** Runs on OkHttp's threads, and so only passes things to the scope. What it throws comes back to [onFailure]. */
    private inner class Listener : WebSocketListener() {
        override fun onMessage(webSocket: WebSocket, text: String) {
            val frame = Json.parseToJsonElement(text).jsonObject
            scope.launch { receive(frame) }
        }

        override fun onClosing(webSocket: WebSocket, code: Int, reason: String) {
            scope.launch { close(ImException(closeCodes[code] ?: "unavailable", "the connection closed with code $code $reason".trim())) }
        }

        override fun onFailure(webSocket: WebSocket, t: Throwable, response: Response?) {
            scope.launch { close(unavailable("the connection failed: $t", t)) }
        }
    }
}
