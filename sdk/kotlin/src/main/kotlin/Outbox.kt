package imserver

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.MutableSharedFlow
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.launch
import kotlinx.serialization.json.JsonArray
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.jsonArray
import kotlinx.serialization.json.jsonObject

private const val MAX_DRAFTS = 1000

/** How a draft left the outbox. */
sealed interface Outcome {
    /** The fields of `message.send`, with `conv` and `client_id`. */
    val draft: JsonObject

    data class Sent(override val draft: JsonObject, val message: Message) : Outcome

    data class Failed(override val draft: JsonObject, val error: ImException) : Outcome
}

/**
 * Messages that the server has not yet acknowledged.
 *
 * A draft is stored before it is first sent and keeps its `client_id`, so a resend makes nothing new.
 * Each conversation has one in flight: with more, one that is told to try again would be overtaken.
 */
internal class Outbox(
    private val scope: CoroutineScope,
    private val link: Link,
    private val saved: Saved,
    private val onError: (Throwable) -> Unit,
) {
    private class Entry(val draft: JsonObject, var isStored: Boolean) {
        val conv = draft.string("conv")
        val result = CompletableDeferred<JsonObject>()
    }

    private val entries = saved.initial?.jsonArray.orEmpty().mapTo(ArrayList()) { Entry(it.jsonObject, isStored = true) }
    private val draining = HashSet<String?>()
    val drafts = MutableStateFlow(entries.map { it.draft })
    val outcomes = MutableSharedFlow<Outcome>(extraBufferCapacity = Channel.UNLIMITED)

    /** Starts on the drafts of an earlier run. */
    fun resume() = entries.forEach { drain(it.conv) }

    /** The draft stays if the caller is cancelled. */
    suspend fun send(draft: JsonObject): JsonObject {
        if (entries.size >= MAX_DRAFTS) throw ImException("invalid", "the outbox already holds $MAX_DRAFTS messages")
        encodeRequest(0, "message.send", draft) // what cannot be sent is not stored
        val entry = Entry(draft, isStored = false)
        entries.add(entry)
        save { failure ->
            entry.isStored = failure == null
            if (failure != null) {
                entries.remove(entry)
                publish()
                entry.result.completeExceptionally(failure)
            }
            drain(entry.conv)
        }
        return entry.result.await()
    }

    /** Fails those who wait. The drafts stay in the storage. */
    fun close(cause: ImException) = entries.forEach { it.result.completeExceptionally(cause) }

    /** Deletes the drafts of an outbox that is closed, from the storage too. */
    fun forget(done: (failure: Throwable?) -> Unit) {
        entries.clear()
        save(done)
    }

    private fun drain(conv: String?) {
        if (!draining.add(conv)) return
        scope.launch {
            try {
                while (true) deliver(entries.find { it.conv == conv }?.takeIf { it.isStored } ?: break)
            } finally {
                draining.remove(conv)
            }
        }
    }

    private suspend fun deliver(entry: Entry) {
        val reply = try {
            link.request("message.send", entry.draft)
        } catch (error: ImException) {
            remove(entry)
            entry.result.completeExceptionally(error)
            return outcomes.emit(Outcome.Failed(entry.draft, error))
        }
        remove(entry)
        entry.result.complete(reply)
        outcomes.emit(Outcome.Sent(entry.draft, reply.decode(Message.serializer())))
    }

    private fun remove(entry: Entry) {
        entries.remove(entry)
        save { failure -> failure?.let(onError) }
    }

    private fun save(done: (failure: Throwable?) -> Unit) {
        publish()
        saved.write({ JsonArray(drafts.value) }, done)
    }

    private fun publish() {
        drafts.value = entries.map { it.draft }
    }
}
