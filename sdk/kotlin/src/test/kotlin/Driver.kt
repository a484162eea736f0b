package imserver

import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.cancelChildren
import kotlinx.coroutines.flow.filterIsInstance
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.launch
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withContext
import okhttp3.OkHttpClient
import okhttp3.Request
import java.io.PrintStream

/** The driver for the scenarios of test/clients, whose doc.go says what it reads and writes. */
fun main(arguments: Array<String>): Unit = runBlocking {
    val (url, user) = arguments
    val out = PrintStream(System.out, true, "UTF-8")
    val http = OkHttpClient()
    val client = Client.open(url, user, http = http) {
        http.newCall(Request.Builder().url("$url/token").build()).execute().use { it.body!!.string() }
    }

    fun show(topic: String, message: Message?) {
        if (message?.from != null && message.from != user) out.println("$topic ${message.text}")
    }

    launch {
        client.updates.collect { update ->
            when (update) {
                is Event -> show("message", update.messageCreated)
                is ChannelEvent -> show("channel", update.event.messageCreated)
                is Reset -> out.println(if (update.channel == null) "message reset" else "channel reset")
                is Hint -> {}
            }
        }
    }
    client.connect()
    out.println("state connected")
    launch { out.println("state ended ${client.state.filterIsInstance<LinkState.Disconnected>().first().cause?.code}") }

    val input = System.`in`.bufferedReader()
    while (true) {
        val (conv, text) = withContext(Dispatchers.IO) { input.readLine() }?.split(" ") ?: break
        launch(start = CoroutineStart.UNDISPATCHED) {
            try {
                out.println("outbox sent ${client.messageSend(conv = conv, text = text).text}")
            } catch (error: ImException) {
                out.println("outbox failed ${error.code}")
            }
        }
    }
    coroutineContext.cancelChildren()
    client.close()
}
