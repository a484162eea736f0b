package imserver

import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Job
import kotlinx.coroutines.launch

/**
 * Turns one timeline's pushes, which may have gaps, into events that have none.
 *
 * A push that continues from the last event is handed on, if the inbox has room.
 * Any other is dropped, and the timeline is read from its cursor.
 */
internal class Follower(
    private val scope: CoroutineScope,
    private val inbox: Inbox,
    /** After the last event handed on; null until there is somewhere to start. */
    var cursor: String?,
    private val read: suspend (cursor: String) -> EventPage,
    /** Takes the new events, the cursor after them, and whether history was lost before them. */
    private val deliver: (events: List<Event>, cursor: String?, lost: Boolean) -> Unit,
) {
    private var lastSeq = 0L // of the event before the cursor; 0 until one has been handed on
    private var seamless = false // the server promised that the next push starts at the cursor
    private var fromNow = false // the cursor was taken while pushes flowed, so the first may be from before it
    private var firstPush: EventPage? = null // kept while that is in doubt
    private var isOwn = false // the user's timeline, which they cannot leave
    private var lostHistory = false
    private var restarts = 0
    private var mustRead = false
    private var reading: Job? = null

    /** Takes the server's word that pushes go on from a cursor, which it gives for the user's own timeline. */
    fun resume(from: String, lost: Boolean) {
        isOwn = true
        if (lost) restart(lost = true)
        if (cursor == null) handOn(emptyList(), from)
        seamless = true
        fromNow = false
    }

    fun push(page: EventPage) {
        if (cursor == null || page.items.isEmpty() || (continuesWith(page) && inbox.hasRoom)) return handOn(page.items, page.nextCursor)
        seamless = false
        if (fromNow && firstPush == null) firstPush = page
        catchUp()
    }

    /** Reads on from the cursor, or finds one. */
    fun catchUp() {
        mustRead = true
        if (reading?.isActive == true) return
        reading = scope.launch {
            while (mustRead) {
                if (cursor != null) inbox.awaitRoom()
                mustRead = false
                readPage()
            }
        }
    }

    private fun continuesWith(page: EventPage) = seamless || (lastSeq > 0 && page.items.first().seq <= lastSeq + 1)

    private suspend fun readPage() {
        val from = cursor
        val restartsBefore = restarts
        val pushed = firstPush
        val page = try {
            read(from ?: "now")
        } catch (error: ImException) {
            val lost = from != null && error.refusesCursor
            val leftChannel = !isOwn && (error.code == "forbidden" || error.code == "not_found")
            if (restarts == restartsBefore && (lost || leftChannel)) {
                restart(lost)
                mustRead = mustRead || lost
            }
            return
        }
        // A first push that came during the read may or may not be covered by it.
        if (restarts != restartsBefore || firstPush !== pushed) return
        val pushIsEarlier = pushed != null && (page.items.isEmpty() || pushed.items.first().seq < page.items.first().seq)
        val next = if (pushIsEarlier) pushed else page
        mustRead = mustRead || pushIsEarlier || page.hasMore
        handOn(next.items, next.nextCursor)
    }

    private fun restart(lost: Boolean) {
        if (cursor != null && !lost) deliver(emptyList(), null, false)
        cursor = null
        firstPush = null
        lastSeq = 0
        seamless = false
        fromNow = false
        lostHistory = lostHistory || lost
        restarts++
    }

    private fun handOn(events: List<Event>, after: String) {
        val unheard = events.filter { it.seq > lastSeq }
        if (cursor != null && unheard.isEmpty()) return
        val lost = lostHistory
        lastSeq = unheard.lastOrNull()?.seq ?: lastSeq
        cursor = after
        fromNow = unheard.isEmpty()
        firstPush = null
        lostHistory = false
        deliver(unheard, after, lost)
    }
}
