package imserver

import kotlinx.coroutines.delay
import kotlinx.coroutines.flow.asFlow
import kotlinx.coroutines.flow.flow
import okhttp3.MediaType.Companion.toMediaType
import okhttp3.RequestBody.Companion.asRequestBody
import okhttp3.RequestBody.Companion.toRequestBody
import org.junit.Assert.assertArrayEquals
import org.junit.Assert.assertEquals
import org.junit.Assert.assertFalse
import org.junit.Assert.assertNull
import org.junit.Assert.assertTrue
import org.junit.Test
import java.io.File
import java.time.Instant
import java.util.concurrent.TimeUnit

class CallsTest {
    @Test
    fun areTyped() = Server.test {
        val client = Server.connect("typist")
        val group = client.groupCreate(name = "Club", settings = GroupCreateSettings(join = "open", slowModeSeconds = 5))
        assertEquals(listOf("group", "open", false), listOf(group.kind, group.settings.join, group.muted))
        val cleared = client.conversationUpdate(group.conv, settings = ConversationUpdateSettings(clear = setOf("slow_mode_seconds")))
        assertEquals(group.settings.copy(slowModeSeconds = 0), cleared?.settings)

        val file = client.upload(byteArrayOf(1, 2, 3).toRequestBody(), name = "图 1+.bin")
        val message = client.messageSend(conv = group.conv, attachments = listOf(file))
        assertEquals(listOf("图 1+.bin", 3L), listOf(file.name, file.size))
        assertEquals(listOf(file), message.attachments?.map { it.toInput() })
        assertEquals(1L, client.reactionAdd(conv = group.conv, seq = message.seq, emoji = "👍")?.reactions?.get("👍")?.count)

        val until = Instant.parse("2100-01-01T00:00:00Z")
        assertEquals(until, client.inviteCreate(conv = group.conv, expiresAt = until).expiresAt)
        assertEquals("Ty", client.userUpdate(name = "Ty")?.name)
        assertEquals("", client.userUpdate(clear = setOf("name"))?.name)
        assertEquals("not_found", codeOf { client.userGet(user = "nobody") })
    }

    @Test
    fun reachPollsSchedulesAndPrivacy() = Server.test {
        val client = Server.connect("organiser")
        val conv = client.groupCreate(name = "Lunch").conv
        val seq = client.messageSend(conv = conv, text = "Where?", poll = NewPollInput(options = listOf("here", "there"))).seq
        assertEquals(listOf(0L, 1L), client.votePut(conv = conv, seq = seq, options = listOf(1))?.poll?.options?.map { it.votes })
        val id = client.scheduledCreate(conv = conv, text = "Now", sendAt = Instant.now().plusSeconds(3600)).id
        assertEquals(listOf(id), client.scheduledList().items.map { it.id })
        client.userUpdate(privacy = PrivacyEditInput(messages = "request"))
        assertEquals("request", client.userMe().privacy?.messages)
    }

    @Test
    fun returnNullToATokenThatMayNotRead() = Server.test {
        val message = Server.connect("narrow").messageSend(to = "narrow", text = "secret")
        val client = Server.open("narrow", token = Server.token("narrow", ops = listOf("sync", "reaction.add")))
        client.connect()
        assertNull(client.reactionAdd(conv = message.conv, seq = message.seq, emoji = "👍"))
    }

    @Test
    fun anUploadTakesItsOptions() = Server.test {
        val client = Server.connect("photographer")
        val photo = File("../../files/internal/location/testdata/sample.jpg")
        val content = photo.asRequestBody("image/jpeg".toMediaType())
        val kept = client.upload(content, name = "a.jpg", keep = true, original = true)
        val attached = client.upload(content, name = "b.jpg", attached = true)
        assertFalse(Server.request("GET", attached.url).second.contentEquals(photo.readBytes()))
        val sent = client.messageSend(to = client.user, attachments = listOf(kept, attached))
        client.messageRecall(conv = sent.conv, seq = sent.seq)
        while (Server.request("GET", attached.url).first != 404) delay(20) // no event tells of it
        assertArrayEquals(photo.readBytes(), Server.request("GET", kept.url).second)
        client.deleteFile(kept.url)
        assertEquals(404, Server.request("GET", kept.url).first)
        assertEquals("invalid", codeOf { client.upload(content, name = "c.jpg", attached = true, keep = true) })
        assertEquals("too_large", codeOf { client.upload(ByteArray(51 shl 20).toRequestBody(), name = "d.bin") })
    }

    @Test
    fun anUploadReplacesARefusedToken() = Server.test {
        val tokens = listOf("stale", Server.token("uploader")).iterator()
        val client = Client.open(Server.url, "uploader", http = Server.http) { tokens.next() }
        assertEquals(5L, client.upload("hello".toRequestBody(), name = "a.txt").size)
        client.close()
        assertEquals("unavailable", codeOf { client.upload("hello".toRequestBody(), name = "b.txt") })
    }

    @Test
    fun aStreamThatWasCutShortIsReplaced() = Server.test {
        val bot = Server.connect("crasher")
        val crashed = bot.messageSend(to = bot.user, clientId = "crashed", streaming = true)
        bot.messageAppend(conv = crashed.conv, seq = crashed.seq, part = 1, text = "old")
        val failing = flow {
            emit("old")
            throw ImException("unavailable", "the model is away")
        }
        assertEquals("unavailable", codeOf { bot.stream(failing, to = bot.user, clientId = "failed") })
        for ((i, clientId) in listOf("crashed", "failed", "fresh").withIndex()) {
            for (text in listOf("😀 new", "never read")) {
                val whole = bot.stream(text.chunked(1).asFlow(), to = bot.user, clientId = clientId)
                assertEquals(listOf(i + 1L, "😀 new", false, false), listOf(whole.seq, whole.text, whole.streaming, whole.interrupted))
            }
        }
    }

    /** scripts/kotlin has built it outside the checkout, on the installed library. */
    @Test
    fun theReadmeExampleRunsAndEnds() {
        val command = ProcessBuilder("java", "-XX:TieredStopAtLevel=1", "-cp", "classes:dependency/*", "ExampleKt")
        command.directory(File("target/example")).redirectError(ProcessBuilder.Redirect.INHERIT)
        command.environment()["IMSERVER_SERVER"] = Server.url
        val example = command.start()
        try {
            assertTrue("it did not end", example.waitFor(50, TimeUnit.SECONDS)) // a thread of OkHttp's own would stay for 60
            assertEquals("alice: Hello\n" to 0, example.inputStream.readBytes().decodeToString() to example.exitValue())
        } finally {
            example.destroyForcibly()
        }
    }
}
