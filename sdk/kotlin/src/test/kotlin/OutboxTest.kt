package imserver

import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitAll
import kotlinx.coroutines.cancelAndJoin
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.take
import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.launch
import kotlinx.serialization.json.JsonObject
import org.junit.Assert.assertEquals
import org.junit.Assert.assertTrue
import org.junit.Test
import java.io.IOException

class OutboxTest {
    @Test
    fun outlivesTheApp() = Server.test {
        val storage = Server.storage("outbox")
        val reader = Server.connect("😀:%")
        val offline = Server.open("ｆ", storage)
        val waiting = listOf(reader.user to "one", "nobody" to "astray", reader.user to "two").map { (to, text) ->
            async(start = CoroutineStart.UNDISPATCHED) { codeOf { offline.messageSend(to = to, text = text) } }
        }
        offline.close()
        assertEquals(List(3) { "unavailable" }, waiting.awaitAll())
        assertEquals(0, Server.open("another user", storage).outbox.value.size)

        val restarted = Server.open("ｆ", storage)
        assertEquals(listOf("one", "astray", "two"), restarted.outbox.value.map { it.string("text") })
        val outcomes = async(start = CoroutineStart.UNDISPATCHED) { restarted.outcomes.take(3).toList() }
        restarted.connect()
        assertEquals(listOf("not_found"), outcomes.await().filterIsInstance<Outcome.Failed>().map { it.error.code })
        assertEquals(listOf("one", "two"), reader.texts(2))
        restarted.close()
        assertEquals(0, Server.open("ｆ", storage).outbox.value.size)
    }

    @Test
    fun outlivesACallerWhoIsCancelled() = Server.test {
        val client = Server.open("impatient")
        val screen = launch { client.messageSend(to = client.user, text = "still sent") }
        client.outbox.first { it.isNotEmpty() }
        screen.cancelAndJoin()
        client.connect()
        assertEquals(listOf("still sent"), client.texts(1))
    }

    @Test
    fun goesWithAUserWhoSignsOutOrIsErased() = Server.test {
        for (user in listOf("leaving", "unwanted")) {
            val token = Server.token(user)
            val storage = Server.storage(user)
            val first = Server.open(user, storage, token)
            launch(start = CoroutineStart.UNDISPATCHED) { codeOf { first.messageSend(to = user, text = "unsent") } }
            first.close()
            val second = Server.open(user, storage, token)
            assertEquals(1, second.outbox.value.size)
            if (user == "unwanted") {
                Server.request("DELETE", "/v1/admin/users/$user")
                assertEquals("unauthorized", codeOf { second.connect() })
                assertEquals(true, (second.state.value as LinkState.Disconnected).cause?.erased)
            }
            second.close(forget = user == "leaving")
            assertEquals(0, Server.open(user, storage, token).outbox.value.size)
        }
    }

    @Test
    fun sendsNothingThatItCannotStore() = Server.test {
        val disk = object : Storage {
            @Volatile var isFull = true

            override suspend fun read(key: String): String? = null

            override suspend fun write(key: String, value: String) {
                if (isFull) throw IOException("full")
            }
        }
        val client = Server.connect("hoarder", disk)
        assertTrue(runCatching { client.messageSend(to = client.user, text = "lost") }.exceptionOrNull() is IOException)
        assertEquals(0, client.outbox.value.size)
        disk.isFull = false
        assertEquals(1, client.messageSend(to = client.user, text = "kept").seq)
    }

    @Test
    fun refusesWhatTheServerCouldNotRead() = Server.test {
        val client = Server.connect("careless")
        fun nested(depth: Int): JsonObject = fieldsOf("in" to if (depth > 1) nested(depth - 1) else 1)
        assertEquals("invalid", codeOf { client.messageSend(to = client.user, text = "😀".substring(1)) })
        assertEquals("invalid", codeOf { client.messageSend(to = client.user, custom = fieldsOf("n" to Double.NaN)) })
        assertEquals("invalid", codeOf { client.messageSend(to = client.user, custom = nested(31)) })
        assertEquals("too_large", codeOf { client.messageSend(to = client.user, text = "长".repeat(100_000)) })
        assertEquals("invalid", codeOf { client.messageSend(text = "to whom?") })
        assertEquals(1, client.messageSend(to = client.user, custom = nested(30)).seq)
    }
}
