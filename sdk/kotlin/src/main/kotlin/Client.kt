package imserver

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineDispatcher
import kotlinx.coroutines.CoroutineExceptionHandler
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.cancel
import kotlinx.coroutines.channels.BufferOverflow
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.MutableSharedFlow
import kotlinx.coroutines.flow.SharedFlow
import kotlinx.coroutines.flow.StateFlow
import kotlinx.coroutines.flow.asSharedFlow
import kotlinx.coroutines.flow.asStateFlow
import kotlinx.coroutines.isActive
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import kotlinx.serialization.json.JsonObject
import okhttp3.Dispatcher
import okhttp3.HttpUrl.Companion.toHttpUrl
import okhttp3.HttpUrl.Companion.toHttpUrlOrNull
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody
import java.util.UUID
import java.util.concurrent.Executors
import kotlin.concurrent.thread
import kotlin.time.Duration
import kotlin.time.Duration.Companion.seconds
import kotlin.time.toJavaDuration

/** OkHttp's own threads would keep a program alive for a minute after its last client has closed. */
private val daemons = Executors.newCachedThreadPool { thread(start = false, isDaemon = true, name = "imserver", block = it::run) }

/** One user's connection to imserver. Any thread may call it, and none is blocked. */
class Client private constructor(
    private val server: String,
    val user: String,
    token: suspend () -> String,
    cursor: String,
    private val timeout: Duration,
    private val http: OkHttpClient,
    /** Runs one thing at a time. It owns the state of the client and of all its parts, which therefore have no locks. */
    private val serial: CoroutineDispatcher,
    private val savedCursors: Saved,
    private val savedDrafts: Saved,
) : Operations() {
    private val reported = MutableSharedFlow<Throwable>(extraBufferCapacity = 64, onBufferOverflow = BufferOverflow.DROP_OLDEST)
    private val scope = CoroutineScope(serial + SupervisorJob() + CoroutineExceptionHandler { _, error -> report(error) })
    private val tokens = Tokens(scope, token, timeout)
    private val link = Link(scope, { Socket(scope, http, "$server/v1/ws") }, user, tokens, timeout, ::linkFailed)
    private val inbox = Inbox(serial)
    private val timelines = Timelines(scope, link, inbox, savedCursors, cursor, ::report)
    private val unsent = Outbox(scope, link, savedDrafts, ::report)

    /** Events and hints, for one collector at a time. A cursor is stored once the collector has handled what is before it. */
    val updates: Flow<Update> = inbox.updates

    val state: StateFlow<LinkState> = link.state.asStateFlow()

    /** Why a connection was lost or refused, and failures of the storage. None of them needs an answer. */
    val errors: SharedFlow<Throwable> = reported.asSharedFlow()

    /** The drafts that the server has not yet acknowledged, oldest first. */
    val outbox: StateFlow<List<JsonObject>> = unsent.drafts.asStateFlow()

    /** Tells of each draft that leaves the outbox. Those from an earlier run report only here. */
    val outcomes: SharedFlow<Outcome> = unsent.outcomes.asSharedFlow()

    /**
     * Stays connected until [disconnect], even if the caller is cancelled. It returns once connected, and fails if the client stops
     * before that. Calling it again cuts short the wait before the next attempt, as when the network comes back.
     */
    suspend fun connect(): Unit = whileOpen {
        link.start(timelines)
        link.socket()
    }

    /** Hangs up, as when the app goes to the background. The cursors and the outbox wait for [connect]. */
    fun disconnect() {
        scope.launch { link.stop() }
    }

    /**
     * Ends the client and its [updates] for good, and waits for the storage.
     * With [forget], as when the user signs out, the unsent messages are deleted. Erasure has the same effect.
     */
    suspend fun close(forget: Boolean = false): Unit = withContext(NonCancellable + serial) {
        shutDown()
        val forgotten = CompletableDeferred<Throwable?>()
        if (forget) unsent.forget { forgotten.complete(it) } else forgotten.complete(null)
        savedCursors.join()
        savedDrafts.join()
        forgotten.await()?.let { throw it }
    }

    /** Runs an operation by name. `message.send` goes through the outbox, connected or not. */
    override suspend fun call(op: String, fields: JsonObject): JsonObject = whileOpen {
        val needsId = op in creatingOperations && fields.string("client_id").isNullOrEmpty()
        val data = if (needsId) JsonObject(fields + fieldsOf("client_id" to UUID.randomUUID().toString())) else fields
        val wait = fields.string("wait")?.toDoubleOrNull()?.takeIf { it > 0 && it.isFinite() } ?: 0.0
        if (op == "message.send") send(data) else link.request(op, data, op in repeatableOperations, timeout + wait.seconds)
    }

    /** Replaces the users whose presence arrives as a [Hint]: now, on a change, and after each reconnection. */
    fun watchPresence(users: Collection<String>) {
        val copy = users.toList()
        scope.launch { timelines.watchPresence(copy) }
    }

    /**
     * Stores a file, for the attachments of a message or a post. Its type is that of [content].
     *
     * It goes with the last thing that carries it, unless [keep] is set. With [attached], it also goes after
     * a day if nothing has carried it. A picture or a video loses its position, unless [original] is set.
     */
    suspend fun upload(
        content: RequestBody,
        name: String,
        attached: Boolean = false,
        keep: Boolean = false,
        original: Boolean = false,
    ): AttachmentInput = whileOpen {
        val url = "$server/v1/files".toHttpUrl().newBuilder().addQueryParameter("name", name)
        for ((option, isSet) in listOf("attached" to attached, "keep" to keep, "original" to original)) {
            if (isSet) url.addQueryParameter(option, "true")
        }
        val stored = http.requestFile(Request.Builder().url(url.build()).post(content).build(), tokens).decode(AttachmentInput.serializer())
        // The server does not know of a prefix, and of relative links it takes only its own.
        val lacksPrefix = stored.url.startsWith("/v1/") && server.toHttpUrl().encodedPath != "/"
        if (lacksPrefix) stored.copy(url = server + stored.url) else stored
    }

    /** Deletes a file that this user uploaded, by its attachment's [url]. */
    suspend fun deleteFile(url: String) {
        val request = Request.Builder().url("$server/v1/files/${url.substringAfterLast('/')}").delete().build()
        whileOpen { http.requestFile(request, tokens) }
    }

    private suspend fun <T> whileOpen(work: suspend () -> T): T = withContext(serial) {
        if (!scope.isActive) throw unavailable("the client is closed")
        work()
    }

    private suspend fun send(draft: JsonObject): JsonObject {
        val to = draft.string("to")
        if ((to == null) == (draft.string("conv") == null)) throw ImException("invalid", "give either to or conv")
        return unsent.send(if (to == null) draft else JsonObject(draft - "to" + fieldsOf("conv" to directConv(user, to))))
    }

    private fun shutDown() {
        link.stop()
        scope.cancel()
        unsent.close(unavailable("the client is closed"))
        inbox.close()
    }

    private fun linkFailed(error: ImException) {
        report(error)
        if (!error.erased) return
        shutDown()
        unsent.forget { failure -> failure?.let(::report) }
    }

    private fun report(error: Throwable) {
        reported.tryEmit(error)
    }

    companion object {
        /**
         * Makes a client from what [storage] holds. It needs no network.
         *
         * @param token fetches a JWT for [user]: at the start, before the last one expires, and when that is refused. It may block.
         * @param cursor is where to start if none is stored: `now`, or the empty string for the oldest event kept.
         * @param http gives its connections, proxy, certificates and interceptors.
         */
        suspend fun open(
            url: String,
            user: String,
            storage: Storage? = null,
            cursor: String = "now",
            timeout: Duration = 30.seconds,
            heartbeat: Duration = 10.seconds,
            http: OkHttpClient? = null,
            token: suspend () -> String,
        ): Client = withContext(Dispatchers.IO) {
            val server = url.removeSuffix("/")
            requireNotNull(server.toHttpUrlOrNull()) { "url must be an http:// or https:// address, not $url" }
            val transport = (http?.newBuilder() ?: OkHttpClient.Builder())
                .dispatcher(Dispatcher(daemons))
                .connectTimeout(timeout.toJavaDuration())
                .readTimeout(timeout.toJavaDuration())
                .writeTimeout(timeout.toJavaDuration())
                .pingInterval(heartbeat.toJavaDuration())
                .build()
            val serial = Dispatchers.Default.limitedParallelism(1)
            val cursors = Saved.read(serial, storage, "imserver $server $user cursors")
            val drafts = Saved.read(serial, storage, "imserver $server $user outbox")
            Client(server, user, token, cursor, timeout, transport, serial, cursors, drafts).apply { scope.launch { unsent.resume() } }
        }
    }
}
