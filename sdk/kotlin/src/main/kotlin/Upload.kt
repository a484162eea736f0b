package imserver

import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.serialization.json.Json
import kotlinx.serialization.json.JsonObject
import okhttp3.Call
import okhttp3.Callback
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.Response
import java.io.IOException
import kotlin.coroutines.resumeWithException

/** The same file, to send it on in another message or post. */
fun Attachment.toInput(): AttachmentInput = Json.encodeToJsonElement(Attachment.serializer(), this).decode(AttachmentInput.serializer())

/** Posts or deletes a file as the user, once more with a new token if the old one is refused. */
internal suspend fun OkHttpClient.requestFile(request: Request, tokens: Tokens): JsonObject = try {
    send(request, tokens.get())
} catch (error: ImException) {
    if (error.refusesToken) tokens.discard()
    if (!error.refusesToken || request.body?.isOneShot() == true) throw error
    send(request, tokens.get())
}

private suspend fun OkHttpClient.send(request: Request, token: String): JsonObject {
    val call = newCall(request.newBuilder().header("Authorization", "Bearer $token").build())
    return suspendCancellableCoroutine { caller ->
        caller.invokeOnCancellation { call.cancel() }
        call.enqueue(
            object : Callback {
                override fun onResponse(call: Call, response: Response) = caller.resumeWith(runCatching { response.use(::answerOf) })

                override fun onFailure(call: Call, e: IOException) = caller.resumeWithException(unavailable("the request failed: $e", e))
            },
        )
    }
}

private fun answerOf(response: Response): JsonObject {
    val body = runCatching { Json.parseToJsonElement(response.body?.string().orEmpty()) }.getOrNull() as? JsonObject
    body?.get("error")?.let { throw refusalOf(it) }
    if (body != null && response.isSuccessful) return body
    throw unavailable("${response.request.url.host} answered HTTP ${response.code}, not as imserver does")
}
