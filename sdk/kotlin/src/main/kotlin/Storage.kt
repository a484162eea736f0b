package imserver

import kotlinx.coroutines.CoroutineDispatcher
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.Job
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonElement
import okio.ByteString.Companion.encodeUtf8
import java.io.File
import java.nio.file.Files
import java.nio.file.StandardCopyOption

/** Where a client keeps its cursors and its outbox between runs. A key names the server and the user. Its methods may block. */
interface Storage {
    suspend fun read(key: String): String?

    /** Replaces the whole value or none of it. Writes of one key never overlap. */
    suspend fun write(key: String, value: String)
}

/** Keeps each value in a file of one directory. */
class FileStorage(private val directory: File) : Storage {
    override suspend fun read(key: String): String? = fileOf(key).takeIf { it.exists() }?.readText()

    override suspend fun write(key: String, value: String) {
        directory.mkdirs()
        val next = File("${fileOf(key)}.next")
        next.outputStream().use {
            it.write(value.toByteArray())
            it.fd.sync()
        }
        Files.move(next.toPath(), fileOf(key).toPath(), StandardCopyOption.ATOMIC_MOVE)
    }

    /** A key may be too long for a file's name. */
    private fun fileOf(key: String) = File(directory, "imserver-${key.encodeUtf8().sha256().hex()}.json")
}

/** One JSON value in a storage, if there is one. Its writes go on after the client has closed. */
internal class Saved private constructor(
    private val scope: CoroutineScope,
    private val storage: Storage?,
    private val key: String,
    val initial: JsonElement?,
) {
    private var lastWrite: Job? = null
    private val waiting = ArrayList<(Throwable?) -> Unit>()

    /** Stores what [value] returns when its turn comes, and tells [done] of any failure. All the calls that wait share one write. */
    fun write(value: () -> JsonElement, done: (failure: Throwable?) -> Unit) {
        waiting.add(done)
        if (waiting.size > 1) return
        val previous = lastWrite
        lastWrite = scope.launch {
            previous?.join()
            val callers = waiting.toList()
            waiting.clear()
            val failure = storage?.runCatching {
                val text = value().toString()
                withContext(Dispatchers.IO) { write(key, text) }
            }?.exceptionOrNull()
            for (caller in callers) caller(failure)
        }
    }

    /** Waits until the writes so far are over, however they went. */
    suspend fun join() {
        lastWrite?.join()
    }

    companion object {
        suspend fun read(serial: CoroutineDispatcher, storage: Storage?, key: String): Saved {
            val initial = withContext(Dispatchers.IO) { storage?.read(key)?.let(Json::parseToJsonElement) }
            return Saved(CoroutineScope(serial), storage, key, initial)
        }
    }
}
