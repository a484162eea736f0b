package imserver

import kotlinx.coroutines.NonCancellable
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.withContext
import kotlin.time.Duration.Companion.milliseconds
import kotlin.time.TimeSource

/** A model yields faster than a user may write, so two parts are at least this far apart. */
private val partInterval = 50.milliseconds

/**
 * Sends a message whose text grows as [chunks] emits, and returns the whole. If [chunks] fails or the caller is cancelled,
 * the message ends as `interrupted`.
 *
 * With the [clientId] of an earlier call, a finished message is returned as it is, and [chunks] is not collected.
 * The text of an unfinished one is replaced, once [chunks] has ended.
 */
suspend fun Client.stream(
    chunks: Flow<String>,
    to: String? = null,
    conv: String? = null,
    clientId: String? = null,
    thread: Long? = null,
    replyTo: Long? = null,
): Message {
    val message = messageSend(to = to, conv = conv, clientId = clientId, thread = thread, replyTo = replyTo, streaming = true)
    val parts = message.parts ?: 0
    when {
        parts > 0 || message.interrupted -> {
            if (message.streaming) messageAppend(conv = message.conv, seq = message.seq, part = parts + 1, done = true, interrupted = true)
            messageEdit(conv = message.conv, seq = message.seq, text = chunks.toList().joinToString(""))
        }
        message.streaming -> appendAll(message, chunks)
        else -> return message
    }
    return messageGet(conv = message.conv, seq = message.seq)
}

private suspend fun Client.appendAll(message: Message, chunks: Flow<String>) {
    var part = 1L
    var text = ""
    var interrupted = true
    var due = TimeSource.Monotonic.markNow()
    try {
        chunks.collect { chunk ->
            text += chunk
            if (text.isEmpty() || text.last().isHighSurrogate() || due.hasNotPassedNow()) return@collect
            // A part that was cancelled on its way may have been stored, and the last one could then not take its number.
            withContext(NonCancellable) {
                messageAppend(conv = message.conv, seq = message.seq, part = part, text = text)
                part++
                text = ""
            }
            due = TimeSource.Monotonic.markNow() + partInterval
        }
        interrupted = false
    } finally {
        withContext(NonCancellable) {
            messageAppend(conv = message.conv, seq = message.seq, part = part, text = text, done = true, interrupted = interrupted)
        }
    }
}
