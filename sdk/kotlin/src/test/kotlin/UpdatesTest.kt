package imserver

import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.flow.filterIsInstance
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.mapNotNull
import kotlinx.coroutines.launch
import org.junit.Assert.assertEquals
import org.junit.Test
import java.net.InetAddress
import java.net.ServerSocket
import kotlin.time.Duration.Companion.milliseconds

class UpdatesTest {
    @Test
    fun aCursorIsStoredOnceItsEventsAreHandled() = Server.test {
        val storage = Server.storage("cursor")
        val writer = Server.connect("writer")
        val first = Server.connect("resumer", storage)
        val channel = writer.channelCreate(name = "News", members = listOf(first.user)).conv
        first.updates.first { (it as? Event)?.conversationUpdated?.conv == channel }
        writer.messageSend(conv = channel, text = "handled")
        first.updates.collect { update ->
            when (textOf(update)) {
                "handled" -> writer.messageSend(to = first.user, text = "died on")
                "died on" -> {
                    writer.messageSend(conv = channel, text = "not reached")
                    first.close()
                }
            }
        }
        assertEquals(listOf("died on", "not reached"), Server.connect(first.user, storage).texts(2).sorted())
    }

    @Test
    fun aCollectorThatFailsOrIsCancelledLeavesItsUpdate() = Server.test {
        val client = Server.connect("rotated")
        for (text in listOf("one", "two", "three")) client.messageSend(to = client.user, text = text)
        assertEquals(listOf("one"), client.texts(1))
        assertEquals("two", runCatching { client.updates.mapNotNull(::textOf).collect { error(it) } }.exceptionOrNull()?.message)
        val heard = CompletableDeferred<String>()
        val screen = launch {
            client.updates.mapNotNull(::textOf).collect {
                heard.complete(it)
                awaitCancellation()
            }
        }
        assertEquals("two", heard.await())
        screen.cancelAndJoin()
        assertEquals(listOf("two", "three"), client.texts(2))
    }

    @Test
    fun aSlowCollectorMissesNothing() = Server.test {
        val reader = Server.connect("slow")
        val writer = Server.connect("hasty")
        val sent = List(1100) { "$it" }
        for (text in sent) writer.messageSend(to = reader.user, text = text)
        assertEquals(sent, reader.texts(sent.size))
    }

    @Test
    fun presenceIsWatchedAgainAfterADisconnection() = Server.test {
        val watcher = Server.connect("watcher")
        val friend = Server.connect("friend")
        watcher.friendAdd(user = friend.user)
        friend.friendAdd(user = watcher.user)
        watcher.watchPresence(listOf(friend.user))
        watcher.updates.first { (it as? Hint)?.presence?.online == true }
        watcher.disconnect()
        assertEquals("unavailable", codeOf { watcher.conversationList() })
        assertEquals(LinkState.Disconnected(), watcher.state.value)
        val sending = async { watcher.messageSend(to = friend.user, text = "later") }
        watcher.connect()
        watcher.updates.first { (it as? Hint)?.presence?.online == true }
        assertEquals("later", sending.await().text)
    }

    @Test
    fun signalsAndCallsArrive() = Server.test {
        val caller = Server.connect("caller")
        val callee = Server.connect("callee")
        val conv = caller.messageSend(to = callee.user, text = "ready?").conv
        val offer = fieldsOf("sdp" to "v=0")
        caller.conversationSignal(conv = conv, custom = offer)
        assertEquals(offer, callee.updates.mapNotNull { (it as? Hint)?.signal }.first().custom)
        val id = caller.callStart(to = callee.user, device = "phone").id
        assertEquals("ringing", callee.updates.mapNotNull { (it as? Event)?.callUpdated }.first().state)
        callee.callAccept(id = id, device = "tablet")
        caller.callSignal(id = id, device = "phone", data = offer)
        assertEquals(offer, callee.updates.mapNotNull { (it as? Hint)?.call }.first().data)
        assertEquals("completed", caller.callEnd(id = id).reason)
    }

    @Test
    fun aServerThatSaysNothingIsReportedAndTriedAgain() = Server.test {
        ServerSocket(0, 0, InetAddress.getByName("127.0.0.1")).use { silent ->
            val client = Client.open("http://127.0.0.1:${silent.localPort}", "patient", timeout = 50.milliseconds) { "token" }
            val connecting = async { codeOf { client.connect() } }
            repeat(2) { assertEquals("unavailable", client.errors.filterIsInstance<ImException>().first().code) }
            assertEquals(LinkState.Connecting, client.state.value)
            client.close()
            assertEquals("unavailable", connecting.await())
        }
    }

    @Test
    fun aTokenForAnotherUserEndsTheClient() = Server.test {
        val client = Server.open("mistaken", token = Server.token("someone else"))
        val reported = async(start = CoroutineStart.UNDISPATCHED) { client.errors.first() }
        assertEquals("forbidden", codeOf { client.connect() })
        assertEquals(LinkState.Disconnected(reported.await() as ImException), client.state.value)
    }
}
