package imserver

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.launch
import kotlinx.coroutines.withTimeoutOrNull
import kotlinx.serialization.SerializationException
import kotlinx.serialization.json.JsonObject
import kotlin.time.Duration
import kotlin.time.Duration.Companion.seconds
import kotlin.time.TimeMark
import kotlin.time.TimeSource

sealed interface LinkState {
    /** [cause] says why the client gave up, such as a ban. It is null before `connect`, and after `disconnect`. */
    data class Disconnected(val cause: ImException? = null) : LinkState

    data object Connecting : LinkState

    data object Connected : LinkState
}

/** How long new tokens may be refused. A revocation also refuses those made during its own second. */
private val tokenPatience = 3.seconds

/** A socket that lasted this long resets the backoff. */
private val steady = 5.seconds

internal interface LinkListener {
    /** Where the next socket starts. */
    val cursor: String

    fun connected(cursor: String, lostHistory: Boolean)

    fun push(name: String, data: JsonObject)
}

/** Keeps a user connected, one socket after another. */
internal class Link(
    private val scope: CoroutineScope,
    private val dial: () -> Socket,
    private val user: String,
    private val tokens: Tokens,
    private val timeout: Duration,
    private val onError: (ImException) -> Unit,
) {
    val state = MutableStateFlow<LinkState>(LinkState.Disconnected())
    private val changed = Signal()
    private val hurry = Signal()
    private var running: Job? = null
    private var accepted: Socket? = null
    private var acceptedAt: TimeMark? = null
    private var refusedAt: TimeMark? = null

    /** Starts to connect, or cuts short the wait before the next attempt. */
    fun start(listener: LinkListener) {
        hurry.fire()
        if (running != null) return
        refusedAt = null
        setState(LinkState.Connecting)
        running = scope.launch { stayConnected(listener) }
    }

    fun stop(cause: ImException? = null) {
        (running ?: return).cancel()
        running = null
        accepted?.close(cause ?: unavailable("the client is disconnected"))
        setState(LinkState.Disconnected(cause))
    }

    /** Waits for a socket that the server has accepted. Only a [patient] caller waits while the link is stopped. */
    suspend fun socket(patient: Boolean = false): Socket {
        while (true) {
            accepted?.let { if (!it.ended.isCompleted) return it }
            val now = state.value
            if (now is LinkState.Disconnected && !patient) throw now.cause ?: unavailable("the client is not connected")
            changed.next.join()
        }
    }

    /** Waits out reconnections and rate limits for [timeout]. If that is infinite, it waits out a stop too. */
    suspend fun request(op: String, data: JsonObject, repeatable: Boolean = true, timeout: Duration = Duration.INFINITE): JsonObject {
        val start = TimeSource.Monotonic.markNow()
        var failures = 0
        suspend fun attempt(): JsonObject? {
            val socket = socket(patient = timeout.isInfinite())
            try {
                return socket.request(op, data)
            } catch (error: ImException) {
                val neverRan = error.code == "rate_limited" || error.refusesToken
                val mayRepeat = neverRan || (error.code == "unavailable" && repeatable)
                val wait = retryDelay(error, failures++)
                if (!mayRepeat || start.elapsedNow() + wait > timeout) throw error
                pause(wait, socket.ended)
                return null
            }
        }
        return withTimeoutOrNull(timeout) {
            var reply = attempt()
            while (reply == null) reply = attempt()
            reply
        } ?: throw unavailable("$op timed out")
    }

    private suspend fun stayConnected(listener: LinkListener) {
        var failures = 0
        while (true) {
            acceptedAt = null
            val error = serve(listener)
            acceptedAt?.let { failures = if (it.elapsedNow() > steady) 0 else minOf(failures, 3) }
            if (error.erased || isFinal(error)) {
                stop(error)
                return onError(error)
            }
            setState(LinkState.Connecting)
            onError(error)
            pause(retryDelay(error, failures++), hurry.next)
        }
    }

    private fun isFinal(error: ImException): Boolean {
        if (!error.refusesToken) {
            refusedAt = null
            return error.code == "forbidden"
        }
        tokens.discard()
        val since = refusedAt ?: TimeSource.Monotonic.markNow()
        refusedAt = since
        return since.elapsedNow() > tokenPatience
    }

    /** Runs one socket, and returns what ended it. */
    private suspend fun serve(listener: LinkListener): ImException {
        var socket: Socket? = null
        try {
            val token = tokens.get()
            socket = dial()
            greet(socket, token, listener)
            accepted = socket
            acceptedAt = TimeSource.Monotonic.markNow()
            refusedAt = null
            setState(LinkState.Connected)
            coroutineScope {
                val refreshing = launch { keepTokenFresh(socket, token) }
                for ((name, data) in socket.pushes) listener.push(name, data)
                refreshing.cancel()
            }
            return socket.ended.await()
        } catch (error: ImException) {
            // A request that the socket's end cut short does not say why it ended.
            return if (error.code == "unavailable" && socket?.ended?.isCompleted == true) socket.ended.await() else error
        } catch (error: SerializationException) {
            return unavailable("a push could not be read: ${error.message}", error)
        } finally {
            socket?.close(unavailable("the connection was given up"))
        }
    }

    private suspend fun greet(socket: Socket, token: String, listener: LinkListener) {
        suspend fun connect(cursor: String): JsonObject =
            withTimeoutOrNull(timeout) { socket.request("connect", fieldsOf("token" to token, "cursor" to cursor)) }
                ?: throw unavailable("connect timed out")

        var lostHistory = false
        val reply = try {
            connect(listener.cursor)
        } catch (error: ImException) {
            if (!error.refusesCursor) throw error
            lostHistory = true
            connect("now")
        }
        if (socket.ended.isCompleted) throw socket.ended.await()
        if (reply.string("user") != user) throw ImException("forbidden", "the token is for ${reply.string("user")}, not for $user")
        listener.connected(reply.string("cursor") ?: throw unavailable("the answer to connect has no cursor"), lostHistory)
    }

    private suspend fun keepTokenFresh(socket: Socket, first: String) {
        var token = first
        while (true) {
            delay(refreshDelay(token))
            try {
                tokens.discard()
                val fresh = tokens.get()
                socket.request("token.refresh", fieldsOf("token" to fresh))
                token = fresh
            } catch (error: ImException) {
                if (!socket.ended.isCompleted) onError(error)
            }
        }
    }

    private fun setState(now: LinkState) {
        state.value = now
        changed.fire()
    }
}
