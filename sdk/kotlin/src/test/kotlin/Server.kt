package imserver

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.flow.mapNotNull
import kotlinx.coroutines.flow.take
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeout
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonObject
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody.Companion.toRequestBody
import java.io.File
import java.nio.file.Files
import kotlin.concurrent.thread
import kotlin.time.Duration.Companion.minutes

private const val ADMIN_KEY = "a-test-key-a-test-key"

/** A real imserver process in demo mode, which all the tests share. */
object Server {
    private val directory = Files.createTempDirectory("imserver-kotlin-").toFile()
    private val flags = arrayOf("--listen", "127.0.0.1:0", "--admin-key", ADMIN_KEY, "--rate-limit", "0")
    private val process = ProcessBuilder(System.getenv("IMSERVER_BIN"), "serve", "--demo", *flags)
        .directory(directory)
        .redirectError(File(directory, "log"))
        .start()
    private val clients = ArrayList<Client>()
    val http = OkHttpClient()
    val url = process.inputStream.bufferedReader().lineSequence().firstNotNullOf { Regex("http://\\S+").find(it) }.value

    init {
        Runtime.getRuntime().addShutdownHook(
            thread(start = false) {
                process.destroyForcibly().waitFor()
                directory.deleteRecursively()
            },
        )
    }

    /** Runs one test, and closes the clients that it opened. */
    fun test(body: suspend CoroutineScope.() -> Unit): Unit = runBlocking {
        try {
            withTimeout(2.minutes, body)
        } finally {
            for (client in clients) client.close()
            clients.clear()
        }
    }

    fun storage(name: String) = FileStorage(File(directory, name))

    suspend fun open(user: String, storage: Storage? = null, token: String = token(user)): Client =
        Client.open(url, user, storage, http = http) { token }.also(clients::add)

    suspend fun connect(user: String, storage: Storage? = null): Client = open(user, storage).apply { connect() }

    /** Makes the user too. */
    fun token(user: String, ops: List<String>? = null): String {
        val (_, answer) = request("POST", "/v1/admin/tokens", fieldsOf("user" to user, "ops" to ops))
        return Json.parseToJsonElement(answer.decodeToString()).string("token")!!
    }

    /** Makes a request with the admin key, and returns the status and the body. */
    fun request(method: String, path: String, body: JsonObject? = null): Pair<Int, ByteArray> {
        val request = Request.Builder().url(url + path).header("Authorization", "Bearer $ADMIN_KEY")
        return http.newCall(request.method(method, body?.toString()?.toRequestBody()).build()).execute().use {
            it.code to it.body!!.bytes()
        }
    }
}

suspend fun codeOf(call: suspend () -> Unit): String = try {
    call()
    "no error"
} catch (error: ImException) {
    error.code
}

/** The text of a message that a user wrote, in a channel or not. */
fun textOf(update: Update): String? = when (update) {
    is Event -> update.messageCreated?.takeIf { it.from != null }?.text
    is ChannelEvent -> textOf(update.event)
    else -> null
}

suspend fun Client.texts(count: Int): List<String> = updates.mapNotNull(::textOf).take(count).toList()
