package imserver

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.launch
import kotlinx.serialization.json.JsonObject
import kotlinx.serialization.json.JsonPrimitive
import kotlinx.serialization.json.jsonArray
import kotlinx.serialization.json.jsonObject
import kotlinx.serialization.json.jsonPrimitive

/** The name of the user's own cursor among those of channels. */
private const val OWN = "sync"

/** Follows a user's own timeline, those of their channels and the presence of others, into the inbox. */
internal class Timelines(
    private val scope: CoroutineScope,
    private val link: Link,
    private val inbox: Inbox,
    private val saved: Saved,
    private var start: String,
    private val onError: (Throwable) -> Unit,
) : LinkListener {
    /** The cursor after what the application has handled of each timeline. */
    private val handled = saved.initial?.jsonObject.orEmpty().toMutableMap()
    private val own = follow(OWN, { read("sync", it).decode(EventPage.serializer()) }, ::deliverOwn)
    private val channels = HashMap<String, Follower>()
    private var hasListed = false
    private var watched: List<String>? = null
    private var watching: Job? = null

    override val cursor get() = own.cursor ?: start

    override fun connected(cursor: String, lostHistory: Boolean) {
        start = "now"
        own.resume(cursor, lostHistory)
        for (channel in channels.values) channel.catchUp()
        if (!hasListed) findChannels()
        watched?.let(::watchPresence)
    }

    override fun push(name: String, data: JsonObject) {
        when {
            name == "sync" -> own.push(data.decode(EventPage.serializer()))
            name == "channel" -> data.string("conv")?.let { channel(it).push(data.decode(EventPage.serializer())) }
            inbox.hasRoom -> inbox.put(Hint(name, data))
        }
    }

    fun watchPresence(users: List<String>) {
        watched = users
        watching?.cancel() // or a repeat of an earlier set could overtake this one
        watching = scope.launch {
            val page = link.request("presence.watch", fieldsOf("users" to users))
            for (item in page.getValue("items").jsonArray) push("presence", item.jsonObject)
        }
    }

    private fun deliverOwn(events: List<Event>, lost: Boolean) {
        if (lost) {
            inbox.put(Reset())
            findChannels() // the joins among the lost events are not known
        }
        for (event in events) {
            inbox.put(event)
            // A read decides whether the user is in the channel, since the event may be an old one.
            if (event.type == "conversation.updated" || event.type == "conversation.removed") catchUpIfChannel(event.data.string("conv"))
        }
    }

    private fun channel(conv: String): Follower = channels.getOrPut(conv) {
        follow(conv, { read("conversation.sync", it, "conv" to conv).decode(EventPage.serializer()) }) { events, lost ->
            if (lost) inbox.put(Reset(conv))
            for (event in events) inbox.put(ChannelEvent(conv, event))
        }
    }

    private fun follow(timeline: String, read: suspend (String) -> EventPage, deliver: (List<Event>, Boolean) -> Unit): Follower =
        Follower(scope, inbox, handled[timeline]?.jsonPrimitive?.content, read) { events, cursor, lost ->
            deliver(events, lost)
            inbox.whenHandled {
                if (cursor == null) handled.remove(timeline) else handled[timeline] = JsonPrimitive(cursor)
                saved.write({ JsonObject(handled) }) { failure -> failure?.let(onError) }
            }
        }

    private fun catchUpIfChannel(conv: String?) {
        if (conv != null && conv.startsWith("channel:")) channel(conv).catchUp()
    }

    /** Gives a quiet channel a cursor too, or what it got during an outage would be missed. */
    private fun findChannels() {
        hasListed = true
        // If the token may not list them, the scope reports that, and their pushes are still heard.
        scope.launch {
            for (archived in listOf(false, true)) {
                var cursor = ""
                do {
                    val page = read("conversation.list", cursor, "archived" to archived).decode(ConversationList.serializer())
                    for (conversation in page.items) catchUpIfChannel(conversation.conv)
                    cursor = page.nextCursor
                } while (page.hasMore)
            }
        }
    }

    private suspend fun read(op: String, cursor: String, vararg fields: Pair<String, Any>): JsonObject =
        link.request(op, fieldsOf("cursor" to cursor, "limit" to 200, *fields))
}
